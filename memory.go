package crewlatch

import (
	"context"

	"github.com/crewlatch/crewlatch/messages"
)

// Remember stores a memory. It is on disk and can be found when the call returns.
func (s *Session) Remember(ctx context.Context, req messages.Remember) (messages.Remembered, error) {
	return call[messages.Remembered](ctx, s, "remember", req)
}

// Recall searches the project's memories and the global ones. Without a query it lists the newest, and with an id it gives that memory's history.
func (s *Session) Recall(ctx context.Context, req messages.Recall) (messages.Recalled, error) {
	return call[messages.Recalled](ctx, s, "recall", req)
}

// Forget deletes a memory.
func (s *Session) Forget(ctx context.Context, req messages.Forget) (messages.Forgotten, error) {
	return call[messages.Forgotten](ctx, s, "forget", req)
}
