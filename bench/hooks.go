package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

var hookScenarios = []scenario{{"hooks/call", benchHook}, {"hooks/init/small", benchInitGate(500)}, {"hooks/init/large", benchInitGate(50_000)}}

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

// benchInitGate times the hooks of a turn under the gates that init writes for a Go project, most of whose files are data.
func benchInitGate(size int) func(*lab) error {
	return func(l *lab) error {
		files := l.size(size)
		w, gates, err := initProject(l, files)
		if err != nil {
			return err
		}
		turns := 0
		hook := func(event, want string) operation {
			return func(int) error {
				turns++
				out := w.Run(fmt.Sprintf(`{"session_id":"bench","cwd":%q,"hook_event_name":%q,"last_assistant_message":"%d"}`, w.Dir, event, turns), "hook")
				if out.Code != 0 || out.Stderr != "" || !strings.Contains(out.Stdout, want) || want == "" && out.Stdout != "" {
					return fmt.Errorf("the hook %s gave %+v", event, out)
				}
				return nil
			}
		}
		edit := func(int) error {
			turns++
			return rig.Files{"sum.go": fmt.Sprintf("package m\n\nfunc Value() int { return %d }\n", turns)}.Write(w.Dir)
		}
		plain := func(int) (err error) {
			for _, gate := range gates {
				err = errors.Join(err, inTree(w, "bash", "-c", gate.Command))
			}
			return err
		}
		status, prompt := func(int) error { return inTree(w, "git", "status") }, hook("UserPromptSubmit", "")
		stop, passes := hook("Stop", ""), hook("Stop", "is DONE")
		times, err := l.timeInOrder(l.size(20), status, prompt, stop, edit, prompt, stop)
		if err != nil {
			return err
		}
		checked, err := l.timeInOrder(l.size(10), prompt, edit, plain, edit, passes)
		if err != nil {
			return err
		}
		floor, where := times[0].median(), fmt.Sprintf(", on %d files", files)
		overhead := checked[4]
		for i := range overhead {
			overhead[i] -= checked[2][i]
		}
		for step, name := range []string{1: "a prompt's hook", 2: "a stop's hook with no change", 4: "a prompt's hook after a person's edit"} {
			if name == "" {
				continue
			}
			if f := latency(name+where, times[step], "git status", floor, 0); size < 10_000 { // There a process's start is most of it.
				l.report(f)
			} else {
				l.report(f.withGoal(1.5))
			}
		}
		l.report(latency("what a passing stop adds to the commands of init's gates"+where, overhead, "git status", floor, 0))
		return nil
	}
}

// initProject returns a project in which init has run and an agent is connected, and the gates that check its stops.
func initProject(l *lab, files int) (w *rig.World, onStop []messages.Gate, err error) {
	if w, err = l.world(); err != nil {
		return nil, nil, err
	}
	w.Env = append(goEnv(), "CLAUDE_CODE_SESSION_ID=bench")
	project := rig.Files{
		"go.mod": "module example.invalid/m\n\ngo 1.22\n", "sum.go": "package m\n\nfunc Value() int { return 1 }\n",
		"sum_test.go": "package m\n\nimport \"testing\"\n\nfunc TestValue(t *testing.T) {\n\tif Value() < 1 {\n\t\tt.Fail()\n\t}\n}\n",
	}
	for i := len(project); i < files; i++ {
		project[fmt.Sprintf("_data/p%d/q%d/f%d.txt", i/1000, i/filesPerDir, i)] = fmt.Sprint(i % 100)
	}
	if err = w.InitRepository(project); err == nil {
		_, err = w.Output("", "init", "--host", "opencode")
	}
	if err == nil { // The pause lets git's index trust the files' times.
		err = inTree(w, "sh", "-c", "git add -A && git commit -qm init && sleep 1 && git status")
	}
	if err == nil {
		_, err = w.Serve("--agent", "hooked")
	}
	var declared messages.GateList
	if err == nil {
		err = json.Unmarshal([]byte(w.Run("", "gate", "list", "--json").Stdout), &declared)
	}
	return w, slices.DeleteFunc(declared.Gates, func(gate messages.Gate) bool { return !gate.OnStop }), err
}
