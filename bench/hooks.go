package main

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/crewlatch/crewlatch/bench/rig"
)

var hookScenarios = []scenario{{"hooks/call", benchHook}}

func benchHook(l *lab) error {
	w, err := l.world()
	if err != nil {
		return err
	}
	if out, err := exec.Command("git", "init", "-q", w.Dir).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	w.Env = []string{"CLAUDE_CODE_SESSION_ID=bench"}
	s, err := w.Serve("--agent", "hooked")
	if err != nil {
		return err
	}
	command := func(name string, stdin func(i int) string) operation {
		return func(i int) error {
			if out := w.Run(stdin(i), strings.Fields(name)...); out.Code != 0 {
				return fmt.Errorf("%s exited with %d: %s", name, out.Code, out.Stderr)
			}
			return nil
		}
	}
	payload := func(event string) func(int) string {
		return func(i int) string {
			return fmt.Sprintf(`{"session_id":"bench","cwd":%q,"hook_event_name":%q,"tool_name":"Edit","tool_input":{"file_path":"f%d.go"}}`, w.Dir, event, i%20)
		}
	}
	ownCall := fmt.Sprintf(`{"session_id":"bench","cwd":%q,"hook_event_name":"PreToolUse","tool_name":"mcp__crewlatch__recall","tool_input":{"query":"x"}}`, w.Dir)
	times, err := l.timeEach(l.size(300), command("version", func(int) string { return "" }), command("hook", payload("PreToolUse")), command("hook", payload("PostToolUse")),
		command("hook --add-caller", func(int) string { return ownCall }))
	if err != nil {
		return err
	}
	// A hook that fails prints nothing too, so see that these did their work.
	if lock, err := rig.Call[struct{ By string }](s, "mesh_lock", fmt.Sprintf(`{"file_path":%q}`, w.Dir+"/f0.go")); err != nil || !strings.HasPrefix(lock.By, "hooked") {
		return fmt.Errorf("the hook took no lock (%w)", err)
	}
	if !strings.Contains(w.Run(ownCall, "hook", "--add-caller").Stdout, w.Dir) {
		return errors.New("the hook added no caller")
	}
	l.report(latency("a hook before an edit", times[1], "crewlatch version", times[0].median(), 2),
		latency("a hook after a tool call", times[2], "crewlatch version", times[0].median(), 2),
		latency("a hook that adds the caller to a tool call", times[3], "crewlatch version", times[0].median(), 2))
	return nil
}
