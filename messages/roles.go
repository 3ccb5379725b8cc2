package messages

// Role is what a key may do.
type Role string

// The roles. A caller without a key is the hub's operator, and has none.
const (
	// RoleAgent may do all that a session does.
	RoleAgent Role = "agent"
	// RoleReader may read, and take the mail that is sent to it.
	RoleReader Role = "reader"
	// RoleRepresentative may only be a representative.
	RoleRepresentative Role = "representative"
	// RoleMetrics may only fetch the hub's metrics and health.
	RoleMetrics Role = "metrics"
)

func (r Role) check() error {
	switch r {
	case "", RoleAgent, RoleReader, RoleRepresentative, RoleMetrics:
		return nil
	default:
		return Errorf(InvalidInput, "the role must be agent, reader, representative or metrics, not %q", Clip(string(r), 40))
	}
}

// Allows reports whether a key of this role may make a request. One that is not listed here is the operator's alone.
func (r Role) Allows(request Message) bool {
	switch request.(type) {
	case DescribeHub, ReleaseName, Leave, ConfirmUnread, ReportSession, RevokeOwnKey:
		return r == RoleAgent || r == RoleReader || r == RoleRepresentative
	case interface{ fenced() }:
		return r == RoleAgent || r == RoleRepresentative
	case Recall, RecallIn, LoopHistory, LoopShow, GetRun, ListOpenRuns,
		ListPeers, ListSessions, ListEvents, ReadInbox, TakeNewMail, AwaitUnread, QueryLock, ListLocks, GetState,
		ListToolSpecs, Retrieve, ListEntities, ExportRecords, CacheGet, ReadOriginal, CacheStats, GetOverview, ReadAudit:
		return r == RoleAgent || r == RoleReader
	case Remember, Forget, CheckGate, StartRun, RecordLap, AbandonRun, LoopCancel, StartGateRun, ReadPin, ReadBaselines, ReportBaseline, DefineGate, ReportUnchecked, ListAccepted, Repin, HoldLap, DropLap, SettleRun,
		SetSummary, PostMail, AcquireLock, ReleaseLock, BreakLock, RemovePeer, EndTurn, SetState, DeleteState, Hook,
		BindRepresentative, UnbindRepresentative, ResetCheckpoint,
		EntityDeclare, EntityPut, EntityDrop, UploadRecords, ImportRecords,
		ClaimKey, SettleKey, ReadKey, CacheSet, RecordCompression, CountReuse:
		return r == RoleAgent
	case ListAttention, ListProjects, ListRuns, ListMail, ListActivity, ListJobs, TailJob, ReportJob:
		return r == RoleAgent || r == RoleReader
	case DismissItem, CancelJob:
		return r == RoleAgent
	case GetLanding, ListLandings, ListQueues, TaskList, ListTasks, ListBacklogs, AwaitTask:
		return r == RoleAgent || r == RoleReader
	case QueueLanding, RetryLandings, ReopenTask, CancelLanding, SettleLanding, TakeRound, KeepRound, BeginMove, EndRound,
		TaskAdd, ImportTasks, UpdateTask, ClaimTask, RecordWork, SubmitTask:
		return r == RoleAgent
	case ListWorkers, ListSpans, ReadTranscript, RecallNotes:
		return r == RoleAgent || r == RoleReader
	case LogWork, ReadNews, HeardNews, RelayMail:
		return r == RoleAgent
	default:
		return false
	}
}
