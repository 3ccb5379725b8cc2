package crewlatch

import (
	"context"

	"github.com/crewlatch/crewlatch/messages"
)

// FileRead reads lines of a text file in the session's work tree.
func (s *Session) FileRead(ctx context.Context, req messages.FileRead) (messages.FilePage, error) {
	return call[messages.FilePage](ctx, s, "file_read", req)
}

// FileSearch finds the lines of the work tree that match a regular expression.
func (s *Session) FileSearch(ctx context.Context, req messages.FileSearch) (messages.FileMatches, error) {
	return call[messages.FileMatches](ctx, s, "file_search", req)
}
