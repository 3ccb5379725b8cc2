package messages

import (
	"cmp"
	"strings"
	"time"
	"unicode"
)

// Limits of presence.
const (
	// MaxAgentName is in characters, before any suffix.
	MaxAgentName = 64
	suffixRoom   = 8
	// RejoinGrace is how long a restarted hub keeps the place of a session whose process still lives.
	RejoinGrace = 30 * time.Second
	// PeerRetention is how long the hub remembers an agent that it has not seen.
	PeerRetention = min(30*24*time.Hour, maxRetention)
	// MaxQueuedEvents bounds the events waiting for one session. Past it the
	// stream is cut, and the session joins again and catches up.
	MaxQueuedEvents = 256
	// maxCallerText bounds each text with which a session describes itself, in bytes. The longest is a path.
	maxCallerText = 4096
)

// Join opens a session's watch stream. The open stream is the session's presence.
type Join struct {
	// Caller.Agent is the name that the session asks for.
	Caller Caller `json:"caller"`
	// Beside acts under that name without holding it, as a CLI call does.
	Beside bool `json:"beside,omitempty"`
	// Restricted has the hub refuse the session all but OpenToRestricted requests.
	Restricted bool `json:"restricted,omitempty"`
	// Conversation is an opaque mark of the host conversation. Where the name
	// needed a suffix, the same conversation gets the same suffix again.
	Conversation string `json:"conversation,omitempty"`
	// Host tells one host process from another.
	Host string `json:"host,omitempty"`
	// DefaultName says that the user has not chosen the name, so the hub ties it to the conversation.
	DefaultName bool `json:"default_name,omitempty"`
	// Shared says that the session's server opens a session for each conversation that it hears of by CallerStarted.
	Shared      bool   `json:"shared,omitempty"`
	AgentType   string `json:"agent_type,omitempty"`
	ProjectPath string `json:"project_path,omitempty"`
	// PID is stamped by the hub's side of the link. It is 0 where the hub cannot see the process.
	PID int `json:"-"`
}

// HasConversation reports whether Conversation is the host's own id, and does not just stand in for one as Host does.
func (j Join) HasConversation() bool { return j.Conversation != "" && j.Conversation != j.Host }

// Validate checks what the hub will store.
func (j Join) Validate() error {
	if err := CheckText("session", j.Caller.Session, 64); err != nil {
		return err
	}
	// A session that rejoins asks for the name it was given, suffix included.
	return cmp.Or(checkAgentName(j.Caller.Agent, MaxAgentName+suffixRoom), CheckProject(j.Caller.Project),
		checkCallerText("project's path", j.ProjectPath), checkCallerText("conversation", j.Conversation),
		checkCallerText("host", j.Host), checkCallerText("agent's type", j.AgentType))
}

// CheckProject bounds the id of a caller's project, which goes into records and their keys.
func CheckProject(id string) error { return checkCallerText("project", id) }

func checkCallerText(name, text string) error {
	if len(text) > maxCallerText {
		return Errorf(TooLarge, "the %s has %d bytes; the limit is %d", name, len(text), maxCallerText)
	}
	return nil
}

// CheckAgentName allows letters, digits and - _ . @, so that a name is safe to
// print and never reads as an address such as "project:…". It also allows a SubagentName.
func CheckAgentName(name string) error { return checkAgentName(name, MaxAgentName) }

func checkAgentName(name string, most int) error {
	if parent := ParentOf(name); parent != "" {
		name, most = parent, MaxAgentName+suffixRoom
	}
	if err := CheckText("the agent's name", name, most); err != nil {
		return err
	}
	if name == "broadcast" {
		return Errorf(InvalidInput, `"broadcast" addresses everyone and cannot be an agent's name`)
	}
	for _, r := range name {
		if !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) && !strings.ContainsRune("-_.@", r) {
			return Errorf(InvalidInput, "the agent's name %q holds %q; use letters, digits and - _ . @", name, r)
		}
	}
	return nil
}

// Welcome is the first event of every watch stream.
type Welcome struct {
	// Agent is the name that the session got.
	Agent      string     `json:"agent"`
	HubVersion string     `json:"hub_version"`
	Unread     UnreadMail `json:"unread,omitzero"`
	// Team says that other machines use the hub, so that no session may replace it.
	Team bool `json:"team,omitempty"`
	// Lost are the newest locks that the session has lost while it was cut off.
	Lost []LostLock `json:"lost,omitempty"`
}

// Leave ends the caller's session without the grace that follows a lost link.
type Leave struct{ Release[Done] }

// ReleaseName frees the caller's name while its last calls finish.
type ReleaseName struct{ Release[Done] }

// SessionRecord is a live session. It is stored so that a restarted hub knows whom to expect.
type SessionRecord struct {
	ID      string `json:"id"`
	Agent   string `json:"agent"`
	Project string `json:"project"`
	Beside  bool   `json:"beside,omitempty"`
	PID     int    `json:"pid,omitempty"`
	// Conversation and Host are as in Join.
	Conversation string `json:"conversation,omitempty"`
	Host         string `json:"host,omitempty"`
	// Shared is as in Join, and Root is its ProjectPath.
	Shared bool   `json:"shared,omitempty"`
	Root   string `json:"root,omitempty"`
	// Standby marks a session that is Beside because a newer one of its conversation holds the name. It gets it back if that one ends first.
	Standby bool `json:"standby,omitempty"`
	// Restricted marks a representative's session, which is Beside and yet shows its agent as online.
	Restricted bool `json:"restricted,omitempty"`
	// Key is as in Caller, and Away says that such a session's link is lost and its grace is running.
	Key  string `json:"key,omitempty"`
	Away bool   `json:"away,omitempty"`
}

// ShowsOnline reports whether the session makes its agent online: it holds the name, or is a representative's or a dashboard's.
func (s SessionRecord) ShowsOnline() bool {
	return !s.Away && (!s.Beside || s.Restricted || IsDashboard(s.Agent))
}

// PeerRecord is an agent that the hub has seen.
type PeerRecord struct {
	Agent        string    `json:"agent"`
	AgentType    string    `json:"agent_type"`
	Project      string    `json:"project"`
	ProjectPath  string    `json:"project_path"`
	Conversation string    `json:"conversation,omitempty"`
	Summary      string    `json:"summary,omitempty"`
	LastSeen     time.Time `json:"last_seen"`
	// Owner is the key that the name belongs to, if any.
	Owner string `json:"owner,omitempty"`
	// Tied says that the name is the default name of Conversation, and so of no other.
	Tied bool `json:"tied,omitempty"`
}

// Retention is how long the hub remembers the peer after LastSeen.
func (p PeerRecord) Retention() time.Duration {
	if ParentOf(p.Agent) != "" {
		return SubagentRetention
	}
	return PeerRetention
}

// SessionChanged tells the hub's actors that a session has joined or given up
// its name, once that is stored and before the session learns of it.
type SessionChanged struct {
	Tenant  string
	Session SessionRecord
	Peer    PeerRecord
	// Event is EventJoined or EventLeft if the agent has come online or gone offline.
	Event string
}

// SessionEnded tells the hub's actors that a session is gone, once its record
// is deleted. An actor that misses it finds the record absent when it rebuilds.
type SessionEnded struct {
	Caller Caller
	// Left says that the session held its agent's name to the end.
	Left bool
	// CutOff says that it did not end itself, and may come back.
	CutOff bool
	// Successor is another session of its conversation, which keeps its locks. It may be empty.
	Successor string
}

// Notify asks the presence actor to put an event on a session's stream.
// Events are hints: one for a session that is not connected is dropped.
type Notify struct {
	Tenant string
	// Session is empty for every session of the tenant.
	Session string
	Event   Event
}

// ListSessions asks for the agents that are connected.
type ListSessions struct{ Read[SessionList] }

// SessionList answers ListSessions.
type SessionList struct {
	Agents []string `json:"agents"`
}
