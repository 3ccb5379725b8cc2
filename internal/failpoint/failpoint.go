// Package failpoint switches on the bugs that prove the fault tests' checkers.
//
// Only a binary built with the tag "failpoints" has them. In any other, On is
// always false, and the compiler drops the code behind it.
package failpoint

// Tag is the build tag, and Variable names the live failpoint to a process that was built with it.
const (
	Tag      = "failpoints"
	Variable = "CREWLATCH_FAILPOINT"
)

// SkewVariable names a file that holds a duration, by which Now is then wrong in such a process.
const SkewVariable = "CREWLATCH_SKEW_FILE"

// Name is a planted bug.
type Name string

// The failpoints. Each value says what goes wrong.
const (
	EarlyReply       Name = "a write is acknowledged before it is committed"
	IgnoreReceipt    Name = "a write that is sent again ignores its receipt"
	IgnoreKey        Name = "a keyed write ignores its key"
	FreeDeadKey      Name = "the key of a session that died is free again"
	MissChangedFile  Name = "the response cache misses a changed file"
	SwapMail         Name = "two messages change places"
	DropAck          Name = "an acknowledgement is not stored"
	SkipSlotQueue    Name = "a command does not wait for its turn"
	ForgetLocks      Name = "a hub forgets the locks when it starts"
	KeepDeadLocks    Name = "a dead session keeps its locks"
	AcceptStale      Name = "a stale revision is accepted"
	TrustDoneClaim   Name = "a claim to be done counts as a pass"
	HelperExitsEarly Name = "a helper exits with its session"
	PanicInActor     Name = "an actor panics now and then"
	UnconfirmedRead  Name = "a leader answers a read without asking whether it still leads"
	EarlyAck         Name = "a leader whose followers are silent acknowledges a write that only it has"
	TestBranchAlone  Name = "the queue tests a branch instead of its merge"
	ReuseAnyPass     Name = "a tree passes by the recorded run of another"
	LandAgain        Name = "a commit that has landed is queued again"
	DoneUnlanded     Name = "a task is done when its landing has failed"
	StealClaim       Name = "a claimed task is given to the next who asks"
	ResetCheckout    Name = "the target's checkout is reset instead of fast-forwarded"
	CleanHandover    Name = "a work tree is cleaned for its next owner"
	PublishHeld      Name = "a commit that waits for a person is put on the remote"
	KeepLeftovers    Name = "what a gate has started outlives its run"
	ProveByAnyGate   Name = "a task's own gate proves its change although it passed before"
	DropNews         Name = "a note on a claimed task is not passed on"
	RemoveDirtyTree  Name = "a work tree is removed with its uncommitted files"
)
