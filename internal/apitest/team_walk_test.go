package apitest

import (
	"bytes"
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub"
	m "github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/team"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// canary is in all that the first tenant stores, and in no request of another.
const canary = "canary"

// walker puts requests straight on the link, with none of a session's checks.
type walker struct {
	t      *testing.T
	link   *team.Client
	caller m.Caller
	events chan m.Event
}

func (h *teamHub) walker(tenant string, role m.Role, agent string) *walker {
	key := h.key(tenant, role)
	member := team.Membership{Member: m.Member{Address: h.info.Address, Pin: h.info.Pin}, Key: key.Secret}
	w := &walker{t: h.t, link: team.NewClient(member, "", nil), caller: m.Caller{Key: key.ID, Role: role, Agent: agent, Project: "name:shop"}}
	h.t.Cleanup(w.link.Close)
	if role == m.RoleMetrics {
		return w
	}
	return w.join(agent, role == m.RoleRepresentative)
}

func (w walker) join(agent string, restricted bool) *walker {
	w.caller.Agent, w.caller.Session, w.events = agent, rand.Text(), make(chan m.Event, 1000)
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		_ = w.link.Watch(ctx, m.Join{Caller: w.caller, Restricted: restricted}, func(e m.Event) { w.events <- e })
		close(w.events)
	})
	w.t.Cleanup(func() {
		cancel()
		watching.Wait()
	})
	require.Equal(w.t, "Welcome", (<-w.events).Topic)
	return &w
}

func (w *walker) Ask(ctx context.Context, request m.Message) (any, error) {
	envelope := m.Envelope{Caller: w.caller, RequestID: rand.Text()}
	if _, claims := request.(m.ClaimKey); claims {
		envelope.Key = &m.KeyUse{Key: "claimed", Attempt: "first"}
	}
	return w.link.Ask(ctx, envelope, request)
}

func must[R any](w *walker, request m.Request[R]) R {
	w.t.Helper()
	reply, err := actors.AskHub(w.t.Context(), w, request)
	require.NoError(w.t, err)
	return reply
}

// told returns all that an answer says.
func told(reply any, err error) string {
	if err != nil {
		return string(m.MustJSON(m.AsError(err)))
	}
	if original, err := m.As[[]byte](reply); err == nil {
		return string(original)
	}
	return string(m.MustJSON(reply))
}

// planted is the first tenant, with the names of what it has.
type planted struct {
	agent, representative *walker
	memory, question      uint64
	run, gateRun, paused  string
	original              string
	fence                 m.Fence
}

var (
	lockPath = m.LockPath{Path: "/src"}
	bounds   = m.Bounds{MaxIterations: 9, MaxWallclock: time.Hour}
	commit   = strings.Repeat("a", 40)
	round    = m.RoundFence{Queue: m.QueueID{Target: "main"}, Token: 1}
	claim    = m.ClaimFence{ID: "task-1", Claim: 1}
	relay    = m.RepresentativeSend{Kind: "request", Authorization: "model_advice", Message: "plain", RequestID: "r"}
)

func plant(h *teamHub, tenant string) (p planted) {
	a := h.walker(tenant, m.RoleAgent, "a")
	hidden, text := a.join(canary, false), m.MustJSON(canary+" word")
	p.agent, p.memory = a, must(hidden, m.Remember{Content: "the " + canary + " build passed"}).ID
	must(a, m.SetSummary{Summary: canary})
	must(hidden, m.PostMail{Send: m.Send{To: "a", Message: canary}})
	p.question = must(hidden, m.PostMail{Send: m.Send{To: m.DashboardAgent, Message: canary}}).ID
	must(hidden, m.AcquireLock{LockPath: lockPath})
	must(a, m.AcquireLock{LockPath: m.LockPath{Path: "/turn"}, Turn: "turn"})
	must(a, m.SetState{State: m.State{Key: "k", Value: text}})
	must(a, m.CacheSet{Key: "k", Value: text})
	p.original = must(a, m.RecordCompression{Original: text, BytesSaved: 1}).ID
	must(a, m.SettleKey{Use: m.KeyUse{Key: "k", Attempt: "first", State: m.KeyDone}, Outcome: m.Outcome{Value: text}})
	fields := append([]m.EntityField{{Name: canary, Type: m.FieldString, Filterable: true}}, declareBugs.Fields...)
	must(a, m.EntityDeclare{Name: "bug", Fields: fields})
	must(a, m.EntityPut{Entity: "bug", Records: []m.Record{{"id": m.MustJSON("1"), "title": text}}})
	must(a, m.UploadRecords{Upload: "upload", Records: m.MustJSON([]m.Record{{"title": text}})})
	p.run = must(hidden, m.StartRun{Name: "ship", Bounds: bounds}).ID
	must(hidden, m.RecordLap{RunID: p.run, Lap: m.Lap{Lap: 1, Detail: canary}})
	offer := &m.Pinned{Pin: m.Pin{Settings: canary, Gate: m.Gate{Name: "tests"}}}
	p.gateRun = must(a, m.StartGateRun{Name: canary, Bounds: bounds, Kind: m.RunByAgent, Gate: "tests", Root: "/src", Offer: offer}).Run.ID
	p.paused = must(a, m.StartGateRun{Name: "paused", Bounds: bounds, Kind: m.RunByCommand, Gate: "tests", Root: "/src"}).Run.ID
	must(a, m.RecordLap{RunID: p.paused, Lap: m.Lap{Lap: 1, Passed: true}, Status: m.StatusPause, Finding: &m.GateFinding{Pass: &m.GatePass{}}})
	must(a, m.QueueLanding{Submission: m.Submission{Queue: round.Queue, Branch: canary, Head: commit}})
	must(a, m.TakeRound{Queue: round.Queue})
	must(a, m.TaskAdd{Title: canary})
	must(a, m.TaskAdd{Title: canary})
	must(a, m.UpdateTask{TaskUpdate: m.TaskUpdate{ID: "task-2", Action: m.TaskBlock, Note: canary}})
	must(a, m.ClaimTask{})
	must(hidden, m.UpdateTask{TaskUpdate: m.TaskUpdate{ID: claim.ID, Action: m.TaskNoteAction, Note: canary}})
	must(a, m.LogWork{
		Status: m.WorkerStatus{Phase: m.PhaseAgent, Doing: canary}, Lines: []m.TranscriptLine{{Task: claim.ID, Text: canary}},
		Spans: []m.Span{{Task: claim.ID, Outcome: canary}},
	})
	p.fence.Fingerprint = must(a, m.BindRepresentative{Name: "representative", Coordinator: canary}).BindingFingerprint
	p.representative = a.join("representative", true)
	p.fence.Epoch = must(p.representative, m.ClaimBinding{Fence: p.fence, Owner: "owner"}).Epoch
	must(hidden, m.PostMail{Send: m.Send{To: "representative", Message: canary}})
	return p
}

// step is one operation, aimed at what the first tenant has.
type step struct {
	request m.Message
	// roles are the first letters of those that may make it: agent, reader, and p for the representative.
	roles string
	// foreign is the code that a second tenant gets. shows says that the first tenant finds its canary with it.
	foreign m.Code
	shows   bool
}

// steps has the reads first, while the second tenant is empty, and last what ends a session.
func steps(p planted, tenant string) []step {
	grant, hash := m.Grant{Tenant: tenant}, m.HashSecret("secret")
	return []step{
		{m.Recall{Query: "build"}, "ar", "", true},
		{m.RecallIn{Project: "name:shop", Query: "build"}, "ar", "", true},
		{m.CheckGate{Query: "build passed"}, "a", "", true},
		{m.LoopHistory{Name: "ship"}, "ar", "", true},
		{m.LoopShow{RunID: p.run}, "ar", m.NotFound, true},
		{m.GetRun{RunID: p.run}, "ar", m.NotFound, true},
		{m.ReadPin{RunID: p.gateRun}, "a", m.NotFound, true},
		{m.ListOpenRuns{}, "ar", "", true},
		{m.ReadBaselines{Root: "/src"}, "a", "", false},
		{m.ListAccepted{}, "a", "", false},
		{m.ListPeers{}, "ar", "", true},
		{m.ListSessions{}, "ar", "", true},
		{m.ListEvents{}, "ar", "", true},
		{m.AwaitUnread{}, "ar", "", true},
		{m.TakeNewMail{}, "ar", "", true},
		{m.ReadInbox{}, "ar", "", true},
		{m.QueryLock{LockPath: lockPath}, "ar", "", true},
		{m.ListLocks{}, "ar", "", true},
		{m.GetState{State: m.State{Key: "k"}}, "ar", m.NotFound, true},
		{m.CacheGet{Key: "k"}, "ar", "", true},
		{m.ReadOriginal{ID: p.original}, "ar", m.NotFound, true},
		{m.CacheStats{}, "ar", "", false},
		{m.ReadKey{Key: "k"}, "a", "", true},
		{m.ListToolSpecs{}, "ar", "", true},
		{m.ListEntities{}, "ar", "", true},
		{m.Retrieve{Entity: "bug", Op: m.RetrieveSearch, Query: "word"}, "ar", m.NotFound, true},
		{m.ExportRecords{Entity: "bug"}, "ar", m.NotFound, true},
		{m.GetOverview{}, "ar", "", true},
		{m.ListAttention{}, "ar", "", true},
		{m.ListRuns{AllProjects: true}, "ar", "", true},
		{m.ListMail{}, "ar", "", true},
		{m.ListActivity{Page: m.Page{Limit: m.MaxPageLimit}}, "ar", "", true},
		{m.ListProjects{}, "ar", "", false},
		{m.ListJobs{}, "ar", "", false},
		{m.TailJob{JobID: "job"}, "ar", m.NotFound, false},
		{m.ReportJob{}, "ar", "", false},
		{m.CancelJob{JobID: "job"}, "a", m.NotFound, false},
		{m.DismissItem{RunID: p.gateRun, MailID: p.question}, "a", "", false},
		{m.ReadAudit{}, "ar", "", true},
		{m.Hook{Kind: m.HookStart, Origin: m.HookOrigin{Agent: "a", Project: "name:shop"}}, "a", "", true},
		{m.GetLanding{Commit: commit}, "ar", m.NotFound, true},
		{m.ListLandings{}, "ar", "", true},
		{m.ListQueues{}, "ar", "", true},
		{m.TaskList{}, "ar", "", true},
		{m.ListTasks{Whole: true}, "ar", "", true},
		{m.ListBacklogs{}, "ar", "", true},
		{m.AwaitTask{ID: claim.ID}, "ar", m.NotFound, true},
		{m.ReadNews{}, "a", "", true},
		{m.RecallNotes{Task: "the build passed"}, "ar", "", true},
		{m.ListWorkers{}, "ar", "", true},
		{m.ListSpans{}, "ar", "", true},
		{m.ReadTranscript{Task: claim.ID}, "ar", "", true},
		{m.DescribeHub{}, "arp", "", false},
		{m.ConfirmUnread{Version: 1 << 62}, "arp", "", false},
		{m.ReportSession{}, "arp", "", false},

		{m.DescribeRepresentative{Fence: p.fence}, "ap", "", true},
		{m.ReadReplies{Fence: p.fence}, "ap", m.BindingMismatch, true},
		{m.AwaitReplies{Fence: p.fence}, "ap", m.BindingMismatch, false},
		{m.RenewBinding{Fence: p.fence}, "ap", m.BindingMismatch, false},
		{m.ClaimBinding{Fence: p.fence, Owner: "owner"}, "ap", m.BindingMismatch, false},
		{m.PostRelay{Fence: p.fence, RepresentativeSend: relay}, "ap", m.BindingMismatch, false},
		{m.SettleRelay{Fence: p.fence, RequestID: "r"}, "ap", m.BindingMismatch, false},
		{m.AckReply{Fence: p.fence, RepresentativeAck: m.RepresentativeAck{EntryID: 9}}, "ap", m.BindingMismatch, false},
		{m.DeliverReplies{Fence: p.fence, RepresentativeDeliver: m.RepresentativeDeliver{Through: 9}}, "ap", m.BindingMismatch, false},
		{m.ResetCheckpoint{Name: "representative"}, "a", m.NotBound, false},
		{m.UnbindRepresentative{Name: "representative"}, "a", m.NotBound, false},

		{m.Forget{ID: p.memory}, "a", m.NotFound, false},
		{m.RecordLap{RunID: p.run, Lap: m.Lap{Lap: 2}}, "a", m.NotFound, false},
		{m.HoldLap{RunID: p.gateRun}, "a", m.NotFound, false},
		{m.DropLap{RunID: p.gateRun}, "a", m.NotFound, false},
		{m.SettleRun{RunID: p.paused, Approve: true}, "a", m.InvalidInput, false},
		{m.AbandonRun{RunID: p.run}, "a", "", false},
		{m.LoopCancel{RunID: p.run}, "a", m.NotFound, false},
		{m.StartGateRun{Name: "n", Bounds: bounds, Gate: "tests", Root: "/src"}, "a", m.NotFound, false},
		{m.Repin{Root: "/src", Offer: m.Pinned{Pin: m.Pin{Gate: m.Gate{Name: "tests"}}}}, "a", "", false},
		{m.ReportBaseline{PinName: m.PinName{RunID: p.gateRun}}, "a", m.NotFound, false},
		{m.DefineGate{PinName: m.PinName{RunID: p.gateRun}}, "a", "", false},
		{m.ReportUnchecked{Root: "/src"}, "a", "", false},
		{m.RemovePeer{Name: "nobody"}, "a", m.NotFound, false},
		{m.BreakLock{LockPath: lockPath}, "a", m.NotFound, false},
		{m.ReleaseLock{LockPath: lockPath}, "a", "", false},
		{m.EndTurn{Turn: "turn"}, "a", "", false},
		{m.DeleteState{State: m.State{Key: "k"}}, "a", "", false},
		{m.EntityPut{Entity: "bug", Delete: []string{"1"}}, "a", m.NotFound, false},
		{m.EntityDrop{Name: "bug"}, "a", m.NotFound, false},
		{m.ImportRecords{Entity: "loot", Fields: declareBugs.Fields, Upload: "upload", Parts: 1}, "a", m.InvalidInput, false},

		{m.KeepRound{RoundFence: round}, "a", m.Denied, false},
		{m.BeginMove{RoundFence: round, Trial: m.Trial{Base: commit, Tested: commit, Verdict: m.CommitVerdict{Passed: true}, Merged: []m.MergedLanding{{ID: "land-1"}}}}, "a", m.Denied, false},
		{m.EndRound{RoundFence: round}, "a", m.Denied, false},
		{m.TakeRound{Queue: round.Queue}, "a", "", false},
		{m.SettleLanding{ID: "land-1"}, "a", m.NotFound, false},
		{m.CancelLanding{ID: "land-1"}, "a", m.NotFound, false},
		{m.RetryLandings{Queue: round.Queue}, "a", "", false},
		{m.ReopenTask{ID: claim.ID}, "a", m.NotFound, false},
		{m.RecordWork{ClaimFence: claim}, "a", m.NotFound, false},
		{m.HeardNews{ClaimFence: claim}, "a", m.NotFound, false},
		{m.RelayMail{ClaimFence: claim, From: "a"}, "a", m.NotFound, false},
		{m.LogWork{}, "a", "", false},
		{m.SubmitTask{ClaimFence: claim}, "a", m.NotFound, false},
		{m.UpdateTask{TaskUpdate: m.TaskUpdate{ID: claim.ID, Action: m.TaskCancel}}, "a", m.NotFound, false},
		{m.ClaimTask{}, "a", "", false},

		{m.QueueLanding{Submission: m.Submission{Queue: round.Queue, Branch: "plain", Head: commit}}, "a", "", false},
		{m.TaskAdd{Title: "plain"}, "a", "", false},
		{m.ImportTasks{}, "a", "", false},
		{m.Remember{Content: "the build passed"}, "a", "", false},
		{m.StartRun{Name: "ship", Bounds: bounds}, "a", "", false},
		{m.SetSummary{Summary: "plain"}, "a", "", false},
		{m.PostMail{Send: m.Send{To: "broadcast", Message: "plain"}}, "a", "", false},
		{m.AcquireLock{LockPath: lockPath}, "a", "", false},
		{m.SetState{State: m.State{Key: "k", Value: m.RawJSON("1")}}, "a", "", false},
		{m.CacheSet{Key: "k", Value: m.RawJSON("1")}, "a", "", false},
		{m.RecordCompression{Original: []byte("plain")}, "a", "", false},
		{m.CountReuse{Replays: 1}, "a", "", false},
		{m.ClaimKey{}, "a", "", false},
		{m.SettleKey{Use: m.KeyUse{Key: "k", Attempt: "second", State: m.KeyDone}}, "a", "", false},
		{declareBugs, "a", "", false},
		{m.UploadRecords{Upload: "upload", Records: m.RawJSON("[]")}, "a", "", false},
		{m.BindRepresentative{Name: "representative", Coordinator: "a", Rebind: true}, "a", "", false},

		{m.CreateTenant{Name: "mine"}, "", m.Denied, false},
		{m.SetQuota{Tenant: tenant, QuotaBytes: 1}, "", m.Denied, false},
		{m.ListTenants{}, "", m.Denied, false},
		{m.Invite{Grant: grant, Hash: hash}, "", m.Denied, false},
		{m.CreateKey{Grant: grant, Hash: hash}, "", m.Denied, false},
		{m.ListKeys{}, "", m.Denied, false},
		{m.RevokeKey{ID: p.agent.caller.Key}, "", m.Denied, false},
		{m.StopHub{}, "", m.Denied, false},

		{m.ReleaseName{}, "arp", "", false},
		{m.Leave{}, "arp", "", false},
		{m.RevokeOwnKey{}, "arp", "", false},
	}
}

// toolSteps has arguments for each tool, aimed at what the first tenant has.
func toolSteps(p planted) map[string]string {
	run := `{"run_id":"` + p.gateRun + `"}`
	return map[string]string{
		"recall": `{"query":"build"}`, "remember": `{"content":"plain"}`, "forget": `{"id":1}`,
		"loop_run": `{"name":"ship","gate_query":"build passed","max_iterations":1}`, "loop_lap": run, "loop_show": run, "loop_cancel": run, "loop_history": `{"name":"ship"}`,
		"mesh_peers": `{}`, "mesh_summary": `{"summary":"plain"}`, "mesh_send": `{"to":"nobody","message":"plain"}`, "mesh_inbox": `{}`, "mesh_events": `{}`, "mesh_status": `{}`,
		"mesh_lock": `{"file_path":"/src","action":"acquire"}`, "mesh_state": `{"action":"delete","key":"k"}`,
		"shell_run": `{"command":"true","idempotency_key":"k"}`, "shell_job": `{"action":"list"}`, "file_read": `{"path":"none"}`, "file_search": `{"pattern":"build"}`,
		"cache_get": `{"key":"k"}`, "cache_set": `{"key":"other","value":1}`, "cache_stats": `{}`, "compress": `{"content":"plain"}`, "retrieve": `{"ccr_id":"` + p.original + `"}`,
		"entity_declare": `{"name":"other","fields":[{"name":"f","type":"string"}]}`, "entity_put": `{"entity":"bug","delete":["1"]}`, "entity_query": `{}`,
		"land": `{}`, "task_add": `{"title":"plain"}`, "task_list": `{}`, "task_claim": `{"id":"task-1"}`, "task_finish": `{"id":"task-1"}`, "task_update": `{"id":"task-1","action":"cancel"}`,
		"cr_search_bug":         `{"query":"word"}`,
		"representative_status": `{}`, "representative_read": `{}`, "representative_ack": `{"entry_id":9}`, "representative_deliver": `{"through":9}`,
		"representative_send": string(m.MustJSON(relay)),
	}
}

// storedByFirst returns the first tenant's records, but for the tables that looking at them changes.
func (h *teamHub) storedByFirst(but ...string) []string {
	var export bytes.Buffer
	require.NoError(h.t, h.operator.ExportTenant(h.t.Context(), &export, "first"))
	return slices.DeleteFunc(strings.Split(export.String(), "\n"), func(line string) bool {
		return slices.ContainsFunc(append(but, "cache-counts"), func(table string) bool { return strings.HasPrefix(line, `{"table":"`+table) })
	})
}

func (h *teamHub) overHTTP(key, query, revision string) *mcp.ClientSession {
	transport := &mcp.StreamableClientTransport{Endpoint: "https://" + h.info.Address + "/mcp?" + query, HTTPClient: h.client(key), MaxRetries: -1}
	s := orPanic(mcp.NewClient(&mcp.Implementation{Name: "web"}, nil).Connect(h.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision}))
	h.t.Cleanup(func() { _ = s.Close() })
	return s
}

func callOver(t *testing.T, s *mcp.ClientSession, tool, args string) string {
	result, err := s.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: m.RawJSON(args)})
	require.NoError(t, err)
	return result.Content[0].(*mcp.TextContent).Text
}

// walkTools calls every tool as a session of a joined machine, and over HTTP, and returns what each was told.
func (h *teamHub) walkTools(p planted, tenant string, role m.Role, agent string) (answers []string) {
	dir := h.t.TempDir()
	writeSettings(h.t, dir, `name = "shop"`)
	local := orPanic(h.machine(tenant, role).NewSession(crewlatch.SessionOptions{Agent: agent, Dir: dir}))
	web := h.overHTTP(h.key(tenant, role).Secret, "project=shop&agent="+agent, "")
	answers = append(answers, string(m.MustJSON(orPanic(web.ListTools(h.t.Context(), nil)))))
	all := toolSteps(p)
	for _, tool := range slices.Sorted(maps.Keys(all)) {
		result, _ := local.Call(h.t.Context(), tool, m.RawJSON(all[tool]))
		for _, answer := range []string{string(result), callOver(h.t, web, tool, all[tool])} {
			assert.NotRegexp(h.t, `unknown argument|is required|"internal"`, answer, tool)
			answers = append(answers, tool+": "+answer)
		}
	}
	return answers
}

func TestEveryOperationAndToolKeepsToItsTenantAndRole(t *testing.T) {
	h, ctx := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "first", "second", "third", "fourth"), t.Context()
	p := plant(h, "first")
	all := steps(p, "first")

	t.Run("nothing is left out", func(t *testing.T) {
		quiet := slog.New(slog.DiscardHandler)
		bare := orPanic(hub.Open(hub.Options{System: actors.NewSystem(quiet), Log: quiet}))
		defer bare.Close()
		var walked []string
		for _, s := range all {
			walked = append(walked, m.Name(s.request))
		}
		assert.ElementsMatch(t, bare.Operations(), walked, "a new operation needs a step")
		offered := slices.Clone(tools.RepresentativeTools)
		for _, set := range tools.Toolsets {
			offered = append(offered, set.Tools...)
		}
		for _, tool := range offered {
			assert.Contains(t, toolSteps(p), tool.Name, "a new tool needs a step")
		}
	})

	t.Run("a second tenant finds and changes nothing", func(t *testing.T) {
		before, stranger := h.storedByFirst(), h.walker("second", m.RoleAgent, "a")
		asRepresentative := stranger.join("representative", true)
		failsWith(t, m.Denied, "own tenant", errorOf(stranger.Ask(ctx, m.ReadAudit{Tenant: "first"})))
		for _, s := range all {
			who := stranger
			if s.roles == "ap" {
				who = asRepresentative
			}
			reply, err := who.Ask(ctx, s.request)
			assert.Equal(t, s.foreign, m.CodeOf(err), "%T: %v", s.request, err)
			assert.NotContains(t, told(reply, err), canary, "%T", s.request)
		}
		for event := range stranger.events {
			assert.NotContains(t, string(m.MustJSON(event)), canary)
		}
		for _, role := range []m.Role{m.RoleAgent, m.RoleRepresentative} {
			assert.NotContains(t, strings.Join(h.walkTools(p, "third", role, map[m.Role]string{m.RoleAgent: "a", m.RoleRepresentative: "representative"}[role]), "\n"), canary)
		}
		assert.Equal(t, before, h.storedByFirst())
	})

	t.Run("another key of the tenant cannot speak for a name or a session", func(t *testing.T) {
		other := h.walker("first", m.RoleAgent, "other")
		assert.NotContains(t, told(must(other, m.GetOverview{}).Mail, nil), `"content":"`+canary)
		own := other.caller.Session
		for _, session := range []string{p.agent.caller.Session, "", own} {
			other.caller.Agent, other.caller.Session = "a", session
			assert.NotContains(t, told(other.Ask(ctx, m.ReadInbox{})), canary)
			assert.NotContains(t, told(other.Ask(ctx, m.ReadKey{Key: "k"})), canary)
			assert.NotContains(t, told(other.Ask(ctx, m.SetSummary{Summary: "forged"})), `"peer_id":"a"`)
		}
		failsWith(t, m.Denied, "another key", other.link.Watch(ctx, m.Join{Caller: p.agent.caller}, func(m.Event) { t.Error("joined") }))
	})

	t.Run("the first tenant finds its own with the same steps", func(t *testing.T) {
		for _, s := range all {
			who := p.agent
			if s.roles == "ap" {
				who = p.representative
			}
			if s.shows {
				assert.Contains(t, told(who.Ask(ctx, s.request)), canary, "%T", s.request)
			}
		}
	})

	for letter, role := range map[string]m.Role{"a": m.RoleAgent, "r": m.RoleReader, "p": m.RoleRepresentative, "m": m.RoleMetrics} {
		t.Run("the limits of "+string(role), func(t *testing.T) {
			w := h.walker("fourth", role, string(role))
			for _, s := range all {
				_, err := w.Ask(ctx, s.request)
				refused := m.CodeOf(err) == m.Denied && (strings.Contains(err.Error(), "has the role") || strings.Contains(err.Error(), "operator"))
				assert.Equal(t, !strings.Contains(s.roles, letter), refused, "%T: %v", s.request, err)
			}
		})
	}

	t.Run("no tool lets a reader or a representative change anything", func(t *testing.T) {
		presence := []string{"session", "peer", "mesh-event", "mesh-sequence", "audit", "mailbox"}
		before := h.storedByFirst(presence...)
		assert.Contains(t, strings.Join(h.walkTools(p, "first", m.RoleReader, "reader"), "\n"), canary)
		assert.NotContains(t, strings.Join(h.walkTools(p, "first", m.RoleRepresentative, "envoy"), "\n"), canary)
		assert.Equal(t, before, h.storedByFirst(presence...))
	})
}
