package load

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"regexp"

	"github.com/crewlatch/crewlatch/messages"
)

// agentName finds the name by which a briefing calls its agent.
var agentName = regexp.MustCompile(`you are ([\w-]+)`)

// hookEvent is what Claude Code gives a hook.
type hookEvent struct {
	Conversation string    `json:"session_id"`
	Dir          string    `json:"cwd"`
	Name         string    `json:"hook_event_name"`
	Source       string    `json:"source,omitempty"`
	Tool         string    `json:"tool_name,omitempty"`
	Input        editInput `json:"tool_input,omitzero"`
}

type editInput struct {
	Path string `json:"file_path"`
}

// hookReply is what a hook prints. It is empty if the action may go ahead.
type hookReply struct {
	Specific struct{ PermissionDecision, AdditionalContext string } `json:"hookSpecificOutput"`
}

// hook runs `crewlatch hook` for the agent. Whatever has died, it must exit with 0 and print JSON or nothing.
func (s *Seat) hook(event hookEvent) (reply hookReply, made Call) {
	event.Conversation, event.Dir = "conversation-"+s.Name, s.crew.world.Dir
	made = Call{Life: Life{Agent: s.Name}, Tool: "hook " + event.Name, Begin: s.crew.Now()}
	cmd := s.crew.world.Command("hook")
	cmd.Env, cmd.Stdin = append(cmd.Env, "CREWLATCH_AGENT="+s.Name), bytes.NewReader(messages.MustJSON(event))
	out := s.crew.world.RunCommand(cmd)
	s.hear(out.Stdout)
	var err error
	if out.Code != 0 || out.Stdout != "" && json.Unmarshal([]byte(out.Stdout), &reply) != nil {
		err = messages.Errorf(messages.Internal, "it exited with %d: %s%s", out.Code, out.Stdout, out.Stderr)
	}
	return reply, s.crew.ended(made, err)
}

// hookedEdit runs the hooks around an edit of a file that no other agent touches. They show mail, which must stay in the inbox.
func (l worker) hookedEdit() {
	if l.oneIn(4) {
		// There is no briefing if the hub is slow to answer, and no name in it while the agent has no session.
		reply, made := l.hook(hookEvent{Name: "SessionStart", Source: "compact"})
		if named := agentName.FindStringSubmatch(reply.Specific.AdditionalContext); named != nil {
			l.saw(made, l.Name, named[1])
		}
	}
	event := hookEvent{Name: "PreToolUse", Tool: "Edit", Input: editInput{filepath.Join(l.crew.world.Dir, l.Name+".txt")}}
	reply, made := l.hook(event)
	l.saw(made, "", reply.Specific.PermissionDecision)
	event.Name = "PostToolUse"
	l.hook(event)
}

// stopTurn tries to end the turn. A hook that reaches the hub in time sends an agent with a task back to it.
func (s *Seat) stopTurn() { s.hook(hookEvent{Name: "Stop"}) }
