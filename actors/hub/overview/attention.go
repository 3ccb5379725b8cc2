package overview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub/ledger"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

type (
	// awaitItem is answered with the list's version, once that is not seen or the wait has ended.
	awaitItem struct {
		messages.Local[uint64]
		seen uint64
	}
	remove struct {
		messages.Local[messages.Done]
		ops []persistence.Op
	}
)

var kindOrder = []messages.ItemKind{
	messages.ItemDispute, messages.ItemApproval, messages.ItemLandingApproval, messages.ItemBlockedLanding,
	messages.ItemPullRequest, messages.ItemBlockedTask, messages.ItemMail, messages.ItemHaltedRun,
}

func (i *inspector) raised(n messages.AttentionRaised) {
	i.last++
	i.versions[n.Tenant] = i.last
	for call := range i.watchers {
		if call.Tenant == n.Tenant {
			delete(i.watchers, call)
			call.Reply(i.last)
		}
	}
}

func (i *inspector) awaitItem(call actors.Call[uint64], req awaitItem) {
	version := cmp.Or(i.versions[call.Tenant], i.last)
	if i.versions[call.Tenant] = version; version != req.seen || !call.MayWait() {
		call.Reply(version)
		return
	}
	i.watchers[call] = true
	call.Park(func() {
		delete(i.watchers, call)
		call.Reply(version)
	})
}

// itemList collects the items. Each is derived from the record of its subject, and so leaves the list when that changes.
type itemList struct {
	by    messages.Caller
	items []messages.AttentionItem
}

// add takes with an item what tells this occasion from the subject's others.
func (l *itemList) add(item messages.AttentionItem, occasion string) {
	sum := fnv.New64a()
	fmt.Fprintf(sum, "%q %q %q", item.Kind, item.Project, occasion)
	item.ID, item.Actions = item.Subject+"."+strconv.FormatUint(sum.Sum64(), 36), item.Kind.Actions()
	l.items = append(l.items, item)
}

func (r reader) listAttention(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.ListAttention) (a messages.Attention, err error) {
	if a.Version, err = actors.Ask(ctx, ref, from, awaitItem{seen: req.Seen}); err != nil {
		return a, err
	}
	queues, backlogs, err := queuesAndBacklogs(ctx, asCaller{r.env, actors.Origin{Caller: from.Caller}})
	if err != nil {
		return a, err
	}
	list := itemList{by: from.Caller, items: []messages.AttentionItem{}}
	unlisted := list.addTasks(backlogs)
	err = r.env.Store.View(func(snap persistence.Snapshot) error {
		list.addLandings(snap, queues)
		return errors.Join(list.addRuns(snap, persistence.OpenRuns), list.addRuns(snap, persistence.HaltedRuns), list.addMail(snap))
	})
	slices.SortStableFunc(list.items, func(a, b messages.AttentionItem) int {
		return cmp.Or(slices.Index(kindOrder, a.Kind)-slices.Index(kindOrder, b.Kind), a.Since.Compare(b.Since))
	})
	a.Count = len(list.items) + unlisted
	a.Items, _ = first(list.items, messages.MaxAttentionItems)
	return a, err
}

func queuesAndBacklogs(ctx context.Context, hub actors.Hub) ([]messages.QueueStatus, []messages.Backlog, error) {
	queues, err := actors.AskHub(ctx, hub, messages.ListQueues{})
	if err != nil {
		return nil, nil, err
	}
	backlogs, err := actors.AskHub(ctx, hub, messages.ListBacklogs{})
	return queues, backlogs, err
}

func (l *itemList) addRuns(snap persistence.Snapshot, ids persistence.Table[string]) error {
	return ids.In(l.by.Tenant).Scan(snap, persistence.Range[string]{}, func(id string) bool {
		// The calls about a run that cannot be read say so. It must not hide the others.
		run, _, _ := persistence.Runs.In(l.by.Tenant).Str(id).Get(snap)
		if run.Gate == nil || run.Status == messages.StatusRunning {
			return true
		}
		item := messages.AttentionItem{Kind: messages.ItemApproval, Subject: id, Project: run.Project, Agent: run.Agent, Title: run.Name, Detail: run.Last.Detail, Since: run.Last.TS}
		if run.Status != messages.StatusPause {
			item.Kind, item.Detail = messages.ItemHaltedRun, string(run.Reason)+": "+item.Detail
		} else if dispute := run.Gate.Last.Dispute; dispute != "" {
			item.Kind, item.Detail = messages.ItemDispute, dispute
		}
		l.add(item, strconv.Itoa(run.Last.Lap))
		return true
	})
}

// titleOf names a landing by its task, if it has one that can be read.
func (l *itemList) titleOf(snap persistence.Snapshot, project string, landing messages.Landing) string {
	task, _, _ := persistence.Tasks.In(l.by.Tenant).Str(project).Num(messages.TaskNumber(cmp.Or(landing.Task, landing.Reverts))).Get(snap)
	if task.Title != "" && landing.Reverts != "" {
		return "Revert: " + task.Title
	}
	return cmp.Or(task.Title, landing.Branch)
}

func (l *itemList) addLandings(snap persistence.Snapshot, queues []messages.QueueStatus) {
	for _, queue := range queues {
		for _, landing := range queue.Open {
			item := messages.AttentionItem{
				Subject: landing.ID, Project: queue.Project, Agent: landing.Author, Task: landing.Task,
				Title:  l.titleOf(snap, queue.Project, landing),
				Detail: strings.TrimSuffix(landing.Detail+" ("+strings.Join(landing.Files, ", ")+")", " ()"), Since: landing.QueuedAt,
			}
			if item.Kind = messages.ItemBlockedLanding; landing.Status == messages.LandingBlocked && landing.Cause != messages.BlockedByRateLimit {
				l.add(item, string(landing.Cause))
			} else if item.Kind = messages.ItemLandingApproval; landing.Status == messages.LandingAwaitingApproval {
				l.add(item, landing.Tested)
			} else if item.Kind = messages.ItemPullRequest; landing.Status == messages.LandingInReview && landing.Pull.Is(messages.PullWaiting) {
				item.Detail = strings.TrimSpace(landing.URL + " " + item.Detail)
				l.add(item, landing.Tested)
			}
		}
	}
}

// addTasks returns the number of blocked tasks that the backlogs do not list.
func (l *itemList) addTasks(backlogs []messages.Backlog) (unlisted int) {
	for _, backlog := range backlogs {
		for _, task := range backlog.Blocked {
			l.add(messages.AttentionItem{
				Kind: messages.ItemBlockedTask, Subject: task.ID, Project: backlog.Project, Agent: task.Owner,
				Task: task.ID, Title: task.Title, Detail: task.Reason,
			}, task.Reason)
		}
		unlisted += backlog.States[messages.TaskBlocked] - len(backlog.Blocked)
	}
	return unlisted
}

func (l *itemList) addMail(snap persistence.Snapshot) error {
	return persistence.PersonMail.In(l.by.Tenant).Scan(snap, persistence.Range[messages.PersonMail]{}, func(m messages.PersonMail) bool {
		if box, _, _ := persistence.Mailboxes.In(l.by.Tenant).Str(m.To).Get(snap); m.ID > box.Acked && ownsAny(snap, l.by, m.To, m.FromPeer) {
			l.add(messages.AttentionItem{
				Kind: messages.ItemMail, Subject: strconv.FormatUint(m.ID, 10), Project: m.Project, Agent: m.FromPeer,
				Title: "Mail from " + m.FromPeer, Detail: m.Content, Since: m.CreatedAt,
			}, "")
		}
		return true
	})
}

// dismiss leaves alone what is not on the caller's list.
func (r reader) dismiss(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.DismissItem) (messages.Done, error) {
	var ops []persistence.Op
	err := r.env.Store.View(func(snap persistence.Snapshot) error {
		key := persistence.PersonMail.In(from.Tenant).Num(req.MailID)
		if m, found, err := key.Get(snap); err != nil {
			return err
		} else if found && ownsAny(snap, from.Caller, m.To, m.FromPeer) {
			ops = append(ops, key.Delete())
		}
		run, _, err := persistence.Runs.In(from.Tenant).Str(req.RunID).Get(snap)
		if run.Gate == nil {
			return err
		}
		listed, _, err := ledger.HaltKey(from.Tenant, run).Get(snap)
		if listed == run.ID {
			ops = append(ops, ledger.HaltKey(from.Tenant, run).Delete())
		}
		return err
	})
	if err != nil || len(ops) == 0 {
		return messages.Done{}, err
	}
	return actors.Ask(ctx, ref, from, remove{ops: ops})
}
