package messages

import (
	"cmp"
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
	// HookEdit comes before a tool changes Paths.
	HookEdit HookKind = "edit"
	// HookTool comes after any tool call.
	HookTool HookKind = "tool"
	// HookStop comes when the agent wants to end its turn, and HookTurnEnd when it does.
	HookStop    HookKind = "stop"
	HookTurnEnd HookKind = "turn-end"
	// HookIdle waits for mail.
	HookIdle HookKind = "idle"
	// HookCommit comes before git commits Paths.
	HookCommit HookKind = "commit"
)

// HookOrigin is what a hook's process knows about the conversation that it serves.
type HookOrigin struct {
	// Host is claude, codex, cursor or gemini.
	Host         string `json:"host,omitempty"`
	Conversation string `json:"conversation,omitempty"`
	// Agent is set where the user has named the agent.
	Agent string `json:"agent,omitempty"`
	// Processes are those that may have started the conversation's MCP session, nearest first, as in Join.Host.
	Processes []string `json:"processes,omitempty"`
	// Sole says that such a process holds one conversation at a time, whatever id its session was started with.
	Sole    bool   `json:"sole,omitempty"`
	Project string `json:"project"`
}

// Hook is one run of a host's hook. It needs no session, and can be repeated.
type Hook struct {
	Read[HookAnswer]
	Kind   HookKind   `json:"kind"`
	Origin HookOrigin `json:"origin"`
	// Paths are canonical.
	Paths []string `json:"paths,omitempty"`
	// RunID is a run that the conversation's last tool call has driven.
	RunID string `json:"run_id,omitempty"`
	// Event is the same for two firings of one stop.
	Event string        `json:"event,omitempty"`
	Wait  time.Duration `json:"wait_ns,omitempty"`
}

// MaxWait implements Waiter.
func (h Hook) MaxWait() time.Duration { return h.Wait }

// Validate checks the limits.
func (h Hook) Validate() error {
	if len(h.Paths) > MaxHookPaths {
		return Errorf(TooLarge, "there are %d paths; the limit is %d", len(h.Paths), MaxHookPaths)
	}
	for _, path := range h.Paths {
		if err := (LockPath{path}).Validate(); err != nil {
			return err
		}
	}
	if h.Origin.Agent != "" {
		if err := CheckAgentName(h.Origin.Agent); err != nil {
			return err
		}
	}
	return CheckText("conversation", cmp.Or(h.Origin.Conversation, "none"), 256)
}

// HookAnswer has the parts that belong to the Hook's kind.
type HookAnswer struct {
	// Agent is who the hook has acted as. It is empty where that cannot be told.
	Agent string `json:"agent,omitempty"`
	// Connected says that the agent has a live session.
	Connected bool `json:"connected,omitempty"`
	// Conflicts are the paths that others hold.
	Conflicts []LockState `json:"conflicts,omitempty"`
	Mail      NewMail     `json:"mail,omitzero"`
	Unread    UnreadNews  `json:"unread,omitzero"`
	// Replaced says that a newer HookIdle has taken this one's place.
	Replaced bool         `json:"replaced,omitempty"`
	Peers    []Peer       `json:"peers,omitempty"`
	Locks    []LockRecord `json:"locks,omitempty"`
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
