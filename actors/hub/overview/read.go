package overview

import (
	"cmp"
	"context"
	"errors"
	"maps"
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
	holders, known, err := r.sessions(ctx, ref, from, reportWait)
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
		mail, err := readMail(snap, from.Caller, messages.Page{Limit: messages.OverviewMail})
		o.Mail = mail.Mail
		return errors.Join(err, readAgents(snap, from.Tenant, holders, known.reports, &o), runs.read(snap, from.Tenant, &o))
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
	if o.Attention, err = actors.AskHub(ctx, hub, messages.ListAttention{}); err != nil {
		return err
	}
	if o.Projects, err = actors.AskHub(ctx, hub, messages.ListProjects{}); err != nil {
		return err
	}
	if o.Queues, o.Backlogs, err = queuesAndBacklogs(ctx, hub); err != nil {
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

func readAgents(snap persistence.Snapshot, tenant string, holders map[string]messages.SessionRecord, reports map[string]*messages.SessionReport, o *messages.Overview) error {
	online, offline := []messages.AgentOverview{}, []messages.AgentOverview{}
	err := persistence.Peers.In(tenant).Scan(snap, persistence.Range[messages.PeerRecord]{}, func(p messages.PeerRecord) bool {
		agent := messages.AgentOverview{Project: p.Project, Peer: messages.Peer{
			PeerID: p.Agent, AgentType: p.AgentType, Summary: p.Summary, ProjectPath: p.ProjectPath, Status: messages.PeerOffline, LastSeen: p.LastSeen,
		}}
		if session, held := holders[p.Agent]; held {
			agent.Status, agent.Report = messages.PeerOnline, reports[session.ID]
			online = append(online, agent)
		} else if !p.IsCommandLine() {
			offline = append(offline, agent)
		}
		return true
	})
	slices.SortFunc(online, func(a, b messages.AgentOverview) int { return cmp.Compare(a.PeerID, b.PeerID) })
	slices.SortStableFunc(offline, func(a, b messages.AgentOverview) int { return b.LastSeen.Compare(a.LastSeen) })
	o.Agents, o.MoreAgents = first(append(online, offline...), messages.OverviewAgents)
	return err
}

func (r reader) listProjects(_ context.Context, _ *actors.Ref, from actors.Origin, _ messages.ListProjects) ([]messages.KnownProject, error) {
	paths := map[string]string{}
	note := func(id, path, machine string) bool {
		if machine != from.Key {
			path = ""
		}
		paths[id] = cmp.Or(paths[id], path)
		return true
	}
	err := r.env.Store.View(func(snap persistence.Snapshot) error {
		return errors.Join(
			persistence.Projects.In(from.Tenant).Scan(snap, persistence.Range[messages.KnownProject]{}, func(p messages.KnownProject) bool { return note(p.ID, p.Path, p.Machine) }),
			// A store of the first release has its projects only here.
			persistence.Peers.In(from.Tenant).Scan(snap, persistence.Range[messages.PeerRecord]{}, func(p messages.PeerRecord) bool { return note(p.Project, p.ProjectPath, p.Owner) }),
		)
	})
	delete(paths, "")
	projects := []messages.KnownProject{}
	for _, id := range slices.Sorted(maps.Keys(paths)) {
		projects = append(projects, messages.KnownProject{ID: id, Path: paths[id]})
	}
	return projects, err
}

func (r reader) listActivity(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.ListActivity) (list messages.EventList, err error) {
	events := []messages.MeshEvent{}
	err = r.env.Store.View(func(snap persistence.Snapshot) error {
		return persistence.MeshEvents.In(from.Tenant).Scan(snap, persistence.Range[messages.MeshEvent]{Reverse: true}, func(e messages.MeshEvent) bool {
			if req.Keeps(e.PeerID, e.Kind, e.Target, e.Detail) {
				events = append(events, e)
			}
			return len(events) <= req.End()
		})
	})
	list.Events, list.HasMore = pageOf(events, req.Page)
	list.Count = len(list.Events)
	return list, err
}

// pageOf cuts a page from the start of a list.
func pageOf[T any](items []T, page messages.Page) (kept []T, more bool) {
	return items[min(page.Offset, len(items)):min(page.End(), len(items))], len(items) > page.End()
}

// sessions maps each agent that is online to its session, and has those of the caller's machine report. What the others run stays on theirs.
func (r reader) sessions(ctx context.Context, ref *actors.Ref, from actors.Origin, patience time.Duration) (holders map[string]messages.SessionRecord, known gathered, err error) {
	holders = map[string]messages.SessionRecord{}
	var near []string
	if err := r.env.Store.View(func(snap persistence.Snapshot) error {
		return persistence.Sessions.In(from.Tenant).Scan(snap, persistence.Range[messages.SessionRecord]{}, func(s messages.SessionRecord) bool {
			if s.ShowsOnline() {
				if holders[s.Agent] = s; s.Key == from.Key && !s.Beside {
					near = append(near, s.ID)
				}
			}
			return true
		})
	}); err != nil {
		return nil, known, err
	}
	patient := actors.Origin{Caller: from.Caller, WaitUntil: time.Now().Add(patience)}
	known, err = actors.Ask(ctx, ref, patient, gather{sessions: near, patience: patience})
	return holders, known, err
}
