package overview

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// reader serves requests beside the actor's mailbox.
type reader struct{ env actors.Env }

// asCaller is the hub's other actors, asked on one caller's behalf.
type asCaller struct {
	env  actors.Env
	from actors.Origin
}

func (a asCaller) Ask(ctx context.Context, request messages.Message) (any, error) {
	return a.env.Ask(ctx, a.from, request)
}

func (r reader) recall(ctx context.Context, _ *actors.Ref, from actors.Origin, req messages.RecallIn) (messages.Recalled, error) {
	from.Project = cmp.Or(req.Project, from.Project)
	return actors.AskHub(ctx, asCaller{r.env, from}, req.Recall())
}

func (r reader) overview(ctx context.Context, ref *actors.Ref, from actors.Origin, _ messages.GetOverview) (o messages.Overview, err error) {
	// holders maps each agent that is online to its session.
	holders := map[string]string{}
	// near are those of the caller's machine. What the others run stays on theirs.
	var near []string
	if err := r.env.Store.View(func(snap persistence.Snapshot) error {
		return persistence.Sessions.In(from.Tenant).Scan(snap, persistence.Range[messages.SessionRecord]{}, func(s messages.SessionRecord) bool {
			if (!s.Beside || s.Restricted) && !s.Away {
				if holders[s.Agent] = s.ID; s.Key == from.Key {
					near = append(near, s.ID)
				}
			}
			return true
		})
	}); err != nil {
		return o, err
	}
	patient := actors.Origin{Caller: from.Caller, WaitUntil: time.Now().Add(reportWait)}
	known, err := actors.Ask(ctx, ref, patient, gather{sessions: near})
	if err != nil {
		return o, err
	}
	if err := r.askOthers(ctx, asCaller{r.env, from}, &o); err != nil {
		return o, err
	}
	err = r.env.Store.View(func(snap persistence.Snapshot) error {
		runs, err := known.runs.renewed(snap, from.Tenant)
		if err != nil {
			return err
		}
		ref.Tell(shortlisted{from.Tenant, runs})
		return errors.Join(readAgents(snap, from.Tenant, holders, known.reports, &o), runs.read(snap, from.Tenant, &o), readMail(snap, from.Caller, &o))
	})
	o.Now = messages.Stamp(time.Now())
	return o, err
}

func (reader) askOthers(ctx context.Context, hub actors.Hub, o *messages.Overview) (err error) {
	if o.Hub, err = actors.AskHub(ctx, hub, messages.DescribeHub{}); err != nil {
		return err
	}
	if o.Cache, err = actors.AskHub(ctx, hub, messages.CacheStats{}); err != nil {
		return err
	}
	if o.Locks, err = actors.AskHub(ctx, hub, messages.ListLocks{}); err != nil {
		return err
	}
	o.Locks.Locks, _ = first(o.Locks.Locks, messages.OverviewLocks)
	events, err := actors.AskHub(ctx, hub, messages.ListEvents{Limit: messages.OverviewEvents})
	o.Events = events.Events
	return err
}

// first returns up to n items, and how many are left out.
func first[T any](items []T, n int) (kept []T, more int) {
	n = min(n, len(items))
	return items[:n], len(items) - n
}

func readAgents(snap persistence.Snapshot, tenant string, holders map[string]string, reports map[string]*messages.SessionReport, o *messages.Overview) error {
	online, offline := []messages.AgentOverview{}, []messages.AgentOverview{}
	err := persistence.Peers.In(tenant).Scan(snap, persistence.Range[messages.PeerRecord]{}, func(p messages.PeerRecord) bool {
		agent := messages.AgentOverview{Project: p.Project, Peer: messages.Peer{
			PeerID: p.Agent, AgentType: p.AgentType, Summary: p.Summary, ProjectPath: p.ProjectPath, Status: messages.PeerOffline, LastSeen: p.LastSeen,
		}}
		if session, held := holders[p.Agent]; held {
			agent.Status, agent.Report = messages.PeerOnline, reports[session]
			online = append(online, agent)
		} else {
			offline = append(offline, agent)
		}
		return true
	})
	slices.SortFunc(online, func(a, b messages.AgentOverview) int { return cmp.Compare(a.PeerID, b.PeerID) })
	slices.SortStableFunc(offline, func(a, b messages.AgentOverview) int { return b.LastSeen.Compare(a.LastSeen) })
	o.Agents, o.MoreAgents = first(append(online, offline...), messages.OverviewAgents)
	return err
}

// readMail merges the ends of the mailboxes. A shared message is in several, under one id.
func readMail(snap persistence.Snapshot, by messages.Caller, o *messages.Overview) error {
	var boxes []messages.MailboxRecord
	tenant := by.Tenant
	err := persistence.Mailboxes.In(tenant).Scan(snap, persistence.Range[messages.MailboxRecord]{}, func(b messages.MailboxRecord) bool {
		boxes = append(boxes, b)
		return true
	})
	o.Mail = []messages.MailOverview{}
	for _, box := range boxes {
		err = errors.Join(err, persistence.Mail.In(tenant).Str(box.Agent).Scan(snap, persistence.Range[messages.MailRecord]{Reverse: true}, func(m messages.MailRecord) bool {
			at, seen := slices.BinarySearchFunc(o.Mail, m.ID, func(have messages.MailOverview, id uint64) int { return cmp.Compare(id, have.ID) })
			if at == messages.OverviewMail {
				return false
			}
			if !seen {
				o.Mail, _ = first(slices.Insert(o.Mail, at, messages.MailOverview{Mail: m.Mail, To: map[messages.MailState][]string{}}), messages.OverviewMail)
			}
			state := stateOf(m.ID, box)
			o.Mail[at].To[state] = append(o.Mail[at].To[state], box.Agent)
			return true
		}))
	}
	for i, m := range o.Mail {
		if m.Content == "" {
			text, _, failure := persistence.SharedMail.In(tenant).Num(m.ID).Get(snap)
			o.Mail[i].Content, err = string(text), errors.Join(err, failure)
		}
		if by.Key != "" && !takesPart(snap, by, m) {
			o.Mail[i].Content = "(between agents of other machines)"
		}
	}
	return err
}

// takesPart reports whether the caller's key owns the name of a message's sender or of a recipient.
func takesPart(snap persistence.Snapshot, by messages.Caller, m messages.MailOverview) bool {
	names := []string{m.FromPeer}
	for _, recipients := range m.To {
		names = append(names, recipients...)
	}
	return slices.ContainsFunc(names, func(name string) bool {
		peer, _, err := persistence.Peers.In(by.Tenant).Str(name).Get(snap)
		return err == nil && peer.Owner == by.Key
	})
}

func stateOf(id uint64, box messages.MailboxRecord) messages.MailState {
	switch {
	case id <= box.Acked:
		return messages.MailAcknowledged
	case id <= box.Shown:
		return messages.MailRead
	default:
		return messages.MailUnread
	}
}
