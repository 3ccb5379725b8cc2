package hub

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"

	m "github.com/crewlatch/crewlatch/messages"
)

// step is one write, or one change in who is there.
type step struct {
	name string
	run  func(*trial)
}

func write(agent string, request m.Message) step {
	return step{m.Name(request), func(tr *trial) { tr.send(agent, nil, request) }}
}

func joins(agent string) step { return step{agent + " joins", func(tr *trial) { tr.join(agent) }} }

func startRun(agent, name string) step {
	return step{"StartRun", func(tr *trial) {
		tr.ids.Store(name, do(tr, agent, m.StartRun{Name: name, Bounds: m.Bounds{MaxIterations: 5, MaxWallclock: time.Hour}}).ID)
	}}
}

func post(from, to, text string) step {
	return write(from, m.PostMail{Send: m.Send{To: to, Message: text}})
}

func submission(digit string) m.Submission {
	return m.Submission{Queue: m.QueueID{Target: "main"}, Branch: "branch-" + digit, Head: strings.Repeat(digit, 40)}
}

// script uses every actor that commits. A gate and two requests wait across several steps.
func script() []step {
	path, use := m.LockPath{Path: "/p/a.go"}, m.KeyUse{Key: "k", Fingerprint: "f", Attempt: "1", State: m.KeyClaimed}
	done := use
	done.State = m.KeyDone
	var lock func() m.LockState
	var news func() m.UnreadNews
	many := make([]m.Record, 20)
	for i := range many {
		many[i] = m.Record{"id": m.MustJSON(fmt.Sprint("n", i)), "text": m.MustJSON("imported")}
	}
	return []step{
		joins("ann"), joins("bob"), joins("cy"),
		write("ann", m.SetSummary{Summary: "at work"}),
		write("ann", m.Remember{Content: "the first note"}),
		{"Remember, with requests parked", func(tr *trial) {
			do(tr, "bob", m.CheckGate{Query: "the build is green", Watch: 1, For: time.Minute})
			news = parked(tr, "cy", m.AwaitUnread{Wait: time.Hour})
			do(tr, "ann", m.Remember{Content: "the second note"})
		}},
		write("ann", m.Forget{ID: 1}),
		{"AcquireLock, with another in line", func(tr *trial) {
			do(tr, "cy", m.AcquireLock{LockPath: path})
			lock = parked(tr, "bob", m.AcquireLock{LockPath: path, Wait: 5 * time.Minute})
		}},
		write("ann", m.Remember{Content: "the build is green"}),
		{"PostMail, which wakes a reader", func(tr *trial) {
			post("ann", "cy", "wake up").run(tr)
			assert.NotZero(tr, news())
		}},
		post("ann", "bob", "one"), post("cy", "broadcast", "two"),
		{"ReadInbox, which acknowledges", func(tr *trial) {
			do(tr, "bob", m.ReadInbox{AckThrough: do(tr, "bob", m.ReadInbox{}).AckThrough})
		}},
		post("ann", "bob", "three"),
		write("ann", m.SetState{State: m.State{Action: "set", Key: "x", Value: m.RawJSON(`1`)}}),
		write("ann", m.DeleteState{State: m.State{Action: "delete", Key: "x"}}),
		write("ann", m.SetState{State: m.State{Action: "set", Key: "x", Value: m.RawJSON(`2`)}}),
		startRun("ann", "passes"), startRun("cy", "orphan"),
		{"Hook, which claims a run", func(tr *trial) {
			do(tr, "ann", m.Hook{Kind: m.HookTool, RunID: tr.id("passes"), Origin: m.HookOrigin{Conversation: "ann"}})
		}},
		{"RecordLap", func(tr *trial) {
			do(tr, "ann", m.RecordLap{RunID: tr.id("passes"), Lap: m.Lap{Lap: 1, Decision: m.DecisionDone, Passed: true}, Status: m.StatusDone})
		}},
		{"cy dies with a lock and a run", func(tr *trial) {
			tr.leave["cy"]()
			assert.True(tr, lock().Locked)
		}},
		write("bob", m.ReleaseLock{LockPath: path}),
		write("ann", m.AcquireLock{LockPath: path}),
		{"ClaimKey", func(tr *trial) { tr.send("ann", &use, m.ClaimKey{}) }},
		write("ann", m.SettleKey{Use: done, Outcome: m.Outcome{Value: m.RawJSON(`"ran"`)}}),
		write("ann", m.CacheSet{Key: "c", Value: m.RawJSON(`"kept"`), TTLSeconds: 3600}),
		{"RecordCompression", func(tr *trial) {
			tr.ids.Store("original", do(tr, "ann", m.RecordCompression{Original: bytes.Repeat([]byte("x"), 100), BytesSaved: 1}).ID)
		}},
		write("ann", m.EntityDeclare{Name: "note", Fields: []m.EntityField{{Name: "id", Type: m.FieldString}, {Name: "text", Type: m.FieldString, Searchable: true}}}),
		write("ann", m.EntityPut{Entity: "note", Records: []m.Record{{"id": m.RawJSON(`"a"`), "text": m.RawJSON(`"put"`)}}}),
		write("ann", m.UploadRecords{Upload: "u", Records: m.MustJSON(many)}),
		write("ann", m.ImportRecords{Entity: "note", Upload: "u", Parts: 1}),
		write("ann", m.BindRepresentative{Name: m.DefaultRepresentative, Coordinator: "ann"}),
		write("ann", m.UnbindRepresentative{Name: m.DefaultRepresentative}),
		{"PostMail, to a person", func(tr *trial) {
			tr.ids.Store("question", fmt.Sprint(do(tr, "ann", m.PostMail{Send: m.Send{To: m.DashboardAgent, Message: "which port?"}}).ID))
		}},
		{"DismissItem", func(tr *trial) {
			id, _ := strconv.ParseUint(tr.id("question"), 10, 64)
			do(tr, "ann", m.DismissItem{MailID: id})
		}},
		write("ann", m.TaskAdd{Title: "first", Body: "in full"}),
		write("ann", m.TaskAdd{Title: "second", After: []string{"task-1"}}),
		write("ann", m.ClaimTask{}),
		write("ann", m.UpdateTask{TaskUpdate: m.TaskUpdate{ID: "task-1", Action: m.TaskNoteAction, Note: "half done"}}),
		write("ann", m.LogWork{Lines: []m.TranscriptLine{{Task: "task-1", Text: "said"}}, Spans: []m.Span{{Task: "task-1", Tokens: 5}}}),
		write("bob", m.QueueLanding{Submission: submission("a")}),
		write("bob", m.QueueLanding{Submission: submission("b")}),
		write("bob", m.CancelLanding{ID: m.LandingID(2)}),
		write("ann", m.CreateTenant{Name: "acme"}),
		{"CreateKey", func(tr *trial) {
			tr.ids.Store("key", do(tr, "ann", m.CreateKey{Grant: m.Grant{Tenant: "acme", Role: m.RoleAgent}, Hash: m.SecretHash(strings.Repeat("a", 64))}).ID)
		}},
		{"RevokeKey", func(tr *trial) { do(tr, "ann", m.RevokeKey{ID: tr.id("key")}) }},
		write("bob", m.ReleaseName{}),
	}
}

// parked starts a request that waits, and returns the function that takes its reply.
func parked[R any](tr *trial, agent string, request m.Request[R]) func() R {
	reply := make(chan R, 1)
	go func() {
		answer := do(tr, agent, request)
		tr.events.Add(1)
		reply <- answer
	}()
	time.Sleep(time.Millisecond)
	return func() R { return <-reply }
}

type look struct {
	agent   string
	request m.Message
}

// looks are reads that change nothing that another of them shows.
func (tr *trial) looks() []look {
	looks := []look{{"bob", m.AwaitUnread{}}, {"cy", m.AwaitUnread{}}}
	for _, request := range []m.Message{
		m.ListSessions{}, m.ListPeers{}, m.ListLocks{}, m.ListEvents{After: new(uint64)}, m.ListOpenRuns{}, m.ListEntities{},
		m.ListMail{Page: m.Page{Filter: m.DashboardAgent}},
		m.Recall{Query: "note"}, m.Recall{Query: "green build"}, m.GetState{State: m.State{Action: "get", Key: "x"}},
		m.LoopHistory{Name: "passes"}, m.LoopHistory{Name: "orphan"}, m.ReadKey{Key: "k"}, m.CacheGet{Key: "c"},
		m.ListKeys{Tenant: "acme"}, m.ReadAudit{Tenant: "acme"}, m.ReadAudit{Tenant: m.LocalTenant},
		m.ReadOriginal{ID: tr.id("original")}, m.TaskList{}, m.TaskList{ID: "task-1"}, m.ListLandings{}, m.ListQueues{},
		m.ListSpans{},
	} {
		looks = append(looks, look{"ann", request})
	}
	return looks
}
