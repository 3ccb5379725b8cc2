package taskfile

import (
	"fmt"

	"github.com/crewlatch/crewlatch/messages"
)

// Notices collects what an import has to say, up to messages.MaxPlanNotices. The zero value is ready.
type Notices struct {
	kept []string
	more int
}

// Add takes a whole sentence.
func (n *Notices) Add(format string, args ...any) {
	if len(n.kept) == messages.MaxPlanNotices {
		n.more++
		return
	}
	n.kept = append(n.kept, fmt.Sprintf(format, args...))
}

// List returns the notices, and a last one that counts those past the limit.
func (n *Notices) List() []string {
	if n.more > 0 {
		return append(n.kept, fmt.Sprintf("There are %d more notices like these.", n.more))
	}
	return n.kept
}
