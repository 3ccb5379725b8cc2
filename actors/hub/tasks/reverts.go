package tasks

import (
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

func (b *servedBacklog) reopenTask(call actors.Call[messages.Task], req messages.ReopenTask) {
	t, err := b.find(req.ID)
	if err != nil {
		call.FailSettled(err)
		return
	}
	b.reopen(t, req, time.Now())
	commit(b, call, t.Brief(), nil)
}

// reverted reopens the task whose work a landing has taken back, if it is such a landing.
func (b *servedBacklog) reverted(l messages.Landing) {
	if t := b.get(l.Reverts); t != nil && l.Status == messages.LandingLanded {
		b.reopen(t, messages.ReopenTask{Commit: t.Commit, Reason: l.RevertReason()}, time.Now())
		b.hub.self.Commit(b.store(), nil)
		b.dispatch()
	}
}
