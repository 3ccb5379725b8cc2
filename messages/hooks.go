package messages

import (
	"time"
)

// Limits of hooks.
const (
	// MaxHookPaths bounds the files of one edit or commit.
	MaxHookPaths = 50_000
	// RepeatedStop is how soon an identical stop event counts as the same one.
	RepeatedStop = 3 * time.Second
)

// HookKind is the moment at which a hook runs.
type HookKind string

// The kinds of hook.
const (
	HookStart HookKind = "start"
	// HookPrompt comes when the user has sent a prompt.
	HookPrompt HookKind = "prompt"
	// HookEdit comes before a tool changes Paths.
	HookEdit HookKind = "edit"
	// HookTool comes after any tool call.
	HookTool HookKind = "tool"
	// HookStop comes when the agent wants to end its turn, and HookTurnEnd when it does.
	HookStop    HookKind = "stop"
	HookTurnEnd HookKind = "turn-end"
	// HookEnd comes when the conversation is closed.
	HookEnd HookKind = "end"
	// HookIdle waits for mail.
	HookIdle HookKind = "idle"
	// HookCommit comes before git commits Paths.
	HookCommit HookKind = "commit"
	// HookHeard follows a HookTool that has passed news on to the agent.
	HookHeard HookKind = "heard"
	// HookStatus is no agent's. It asks whether stops are checked in a work tree.
	HookStatus HookKind = "status"
)

// BoundsTurn reports whether an agent's turn can begin or end at this moment.
func (k HookKind) BoundsTurn() bool {
	return k == HookStart || k == HookPrompt || k == HookStop || k == HookEnd
}

// HookOrigin is what a hook's process knows about the conversation that it serves.
type HookOrigin struct {
	// Host is claude, codex, cursor, gemini or vscode.
	Host         string `json:"host,omitempty"`
	Conversation string `json:"conversation,omitempty"`
	// Subagent is the host's id for the subagent of the conversation, if the hook runs for one.
	Subagent string `json:"subagent,omitempty"`
	// Agent is set where the user has named the agent.
	Agent string `json:"agent,omitempty"`
	// Processes are those that may have started the conversation's MCP session, nearest first, as in Join.Host.
	Processes []string `json:"processes,omitempty"`
	// Sole says that such a process holds one conversation at a time, whatever id its session was started with.
	Sole    bool   `json:"sole,omitempty"`
	Project string `json:"project"`
	// Root is the project's directory in the work tree where the agent is now.
	Root string `json:"root,omitempty"`
}

// Hook is one run of a host's hook. It needs no session, and can be repeated.
type Hook struct {
	Read[HookAnswer]
	Kind   HookKind   `json:"kind"`
	Origin HookOrigin `json:"origin"`
	// Paths are canonical.
	Paths []string `json:"paths,omitempty"`
	// Trees are the work trees that hold them.
	Trees []LockTree `json:"trees,omitempty"`
	// Silent says that the host takes no text from this hook unless it denies.
	Silent bool `json:"silent,omitempty"`
	// NoSubagents says that none of the conversation's subagents is running any more.
	NoSubagents bool `json:"no_subagents,omitempty"`
	// Woken says that a prompt is the host's news of background work, and no person's.
	Woken bool `json:"woken,omitempty"`
	// RunID is a run that the conversation's last tool call has driven.
	RunID string `json:"run_id,omitempty"`
	// Task is the one that a crew has given the agent, whose worker may have claimed others.
	Task string `json:"task,omitempty"`
	// Heard is the news that a HookHeard is about.
	Heard *HeardNews `json:"heard,omitempty"`
	// Event is the same for two firings of one stop.
	Event string        `json:"event,omitempty"`
	Wait  time.Duration `json:"wait_ns,omitempty"`
}

// MaxWait implements Waiter.
func (h Hook) MaxWait() time.Duration { return h.Wait }

// Validate checks the limits.
func (h Hook) Validate() error {
	if max(len(h.Paths), len(h.Trees)) > MaxHookPaths {
		return Errorf(TooLarge, "there are %d paths; the limit is %d", len(h.Paths), MaxHookPaths)
	}
	for _, path := range h.Paths {
		if err := (LockPath{path}).Validate(); err != nil {
			return err
		}
	}
	for _, tree := range h.Trees {
		if err := tree.Validate(); err != nil {
			return err
		}
	}
	return CallOrigin{Conversation: h.Origin.Conversation, Subagent: h.Origin.Subagent, Agent: h.Origin.Agent, Dir: h.Origin.Root}.Validate()
}

// HookAnswer has the parts that belong to the Hook's kind.
type HookAnswer struct {
	// Agent is who the hook has acted as. It is empty where that cannot be told.
	Agent string `json:"agent,omitempty"`
	// Connected says that the agent has a live session.
	Connected bool `json:"connected,omitempty"`
	// Root is the project's directory in the work tree where that session started.
	Root string `json:"root,omitempty"`
	// Edited are the work trees in which the agent has edited files in this turn. They are set at a stop, and after a call that drove a run.
	Edited []string `json:"edited,omitempty"`
	// TurnRoots is as in Baselines. It is set where a turn begins or ends.
	TurnRoots []string `json:"turn_roots,omitempty"`
	// RunDir is the directory that such a run checks.
	RunDir string `json:"run_dir,omitempty"`
	// Conflicts are the paths that others hold.
	Conflicts []LockState `json:"conflicts,omitempty"`
	// Overlaps are those that the agent has not been told of.
	Overlaps []Overlap  `json:"overlaps,omitempty"`
	Mail     NewMail    `json:"mail,omitzero"`
	Unread   UnreadNews `json:"unread,omitzero"`
	// News is what others have written on one of the agent's tasks.
	News *TaskNews `json:"news,omitempty"`
	// Replaced says that a newer HookIdle has taken this one's place.
	Replaced bool         `json:"replaced,omitempty"`
	Peers    []Peer       `json:"peers,omitempty"`
	Locks    []LockRecord `json:"locks,omitempty"`
	// Notes are the memories for a briefing. MorePinned says that not all pinned ones fit.
	Notes      []Recollection `json:"notes,omitempty"`
	MorePinned bool           `json:"more_pinned,omitempty"`
	// Baselines says that gates hold baselines in the agent's work tree. It is set where a turn begins or ends.
	Baselines bool `json:"baselines,omitempty"`
	// Pause answers a HookStatus, if one is in force.
	Pause *Pause `json:"pause,omitempty"`
	// Tasks are those that the agent has claimed or is landing; at a stop, those that hold it, or that are now blocked.
	Tasks []Task `json:"tasks,omitempty"`
	// Runs are the agent's open runs; at a stop, those that hold this conversation.
	Runs []HookRun `json:"runs,omitempty"`
}

// HookRun is an open run.
type HookRun struct {
	Run RunRecord `json:"run"`
	// After is the lap that was the last when this stop first fired. It is below
	// Run.Last.Lap if an earlier firing has run its lap already.
	After int `json:"after"`
}

// RunClaim ties a run to the one conversation that it may hold.
type RunClaim struct {
	Conversation string `json:"conversation"`
	RunID        string `json:"run_id"`
	Agent        string `json:"agent"`
}
