package ledger

import (
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// refuseWithoutPin keeps the work tree of an unreadable pin from starting runs for as long as the pin could
// have been held. A new run would pin the protected files as they are now, which may be weakened.
func (l *ledger) refuseWithoutPin(u *persistence.Unreadable) {
	until := time.Now().Add(messages.PinRetention)
	l.self.Refuse(u, func(from actors.Origin, request messages.Message) bool {
		start, ok := request.(messages.StartGateRun)
		if report, reports := request.(messages.ReportBaseline); reports && report.RunID == "" {
			start.Root, ok = report.Root, true
		}
		return ok && from.Tenant == u.Tenant && strings.HasPrefix(u.Str(0), sharedKey(from.Caller, start.Root, "").key) && time.Now().Before(until)
	})
}
