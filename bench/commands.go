package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

var commandScenarios = []scenario{{"commands/small", benchCommands(500, 10)}, {"commands/large", benchCommands(50_000, 1000)}}

// benchCommands times what a person types around a crew's work, in a project of some files whose crew has done some tasks.
func benchCommands(files, tasks int) func(*lab) error {
	return func(l *lab) error {
		const uses = 3
		files, tasks, landed := l.size(files), l.size(tasks), uses+warmUpOf(uses)
		w, err := l.world()
		if err != nil {
			return err
		}
		run := func(stdin string, args ...string) error {
			_, err := w.Output(stdin, args...)
			return err
		}
		var plan strings.Builder
		for n := range tasks {
			fmt.Fprintf(&plan, "- [ ] Write part %d of the plan\n", n)
		}
		// These are done before there is a repository, in which each would get a work tree.
		err = errors.Join(backlog(w, tasks), doBacklog(w, tasks), plantTree(w, files, ""), inTree(w, "git", "branch", "-M", "main"),
			w.InitRepository(rig.Files{"crewlatch.toml": "[gates.tests]\ncommand = 'true'\non_stop = true\n[land]\ngate = 'tests'\n"}))
		for n := 0; n < landed && err == nil; n++ {
			err = run("", "task", "add", fmt.Sprint("Add file ", n))
		}
		planner := "#!/bin/sh\nprintf '%s\\n' '" + `{"type":"result","result":"- [ ] Begin\n  Done when: begun"}` + "'" // It stands in for a host, and answers at once.
		crew := w.Command("crew", "--agents", "1", "--runner", "seq 1000 | tee $CREWLATCH_TASK_ID")                     // Its checkouts may outlast a command's time.
		err = errors.Join(err, inTree(w, crew.Args...), run("", "task", "add", "Wait"),
			os.WriteFile(w.Root+"/claude", []byte(planner), 0o700))
		if err != nil {
			return err
		}
		w.Env = append(w.Env, "PATH="+w.Root+":"+os.Getenv("PATH"))
		commands := []struct {
			name, stdin, args string
			terminal          bool
		}{
			{name: "status"}, {name: "report"}, {name: "task tail", args: fmt.Sprint("task-", tasks+1)},
			{name: "task tell", args: fmt.Sprint("task-", tasks+landed+1, " Hurry.")}, {name: "task import --dry-run", stdin: plan.String(), args: "-"},
			{name: "task plan", args: "Grow --host claude"}, {name: "task revert", args: "task-EACH"}, {name: "clean"},
			{name: "pause", terminal: true}, {name: "resume", terminal: true},
		}
		ops := []operation{func(int) error { return inTree(w, "git", "status") }}
		for _, c := range commands {
			ops = append(ops, func(i int) error {
				if c.terminal {
					return inTree(w, "script", "-qec", l.binary+" "+c.name, "/dev/null")
				}
				return run(c.stdin, strings.Fields(c.name+" "+strings.ReplaceAll(c.args, "EACH", fmt.Sprint(tasks+i+1)))...)
			})
		}
		times, err := l.timeInOrder(uses, ops...)
		for i := 0; i < len(commands) && err == nil; i++ {
			l.report(latency(fmt.Sprintf("%s, with %d files and %d tasks", commands[i].name, files, tasks), times[i+1], "git status", times[0].median(), 0))
		}
		return err
	}
}

// doBacklog claims and finishes tasks that have no gate.
func doBacklog(w *rig.World, tasks int) error {
	s, err := w.Serve("--agent", "coder")
	for n := 0; n < tasks && err == nil; n++ {
		var got messages.Claim
		if got, err = claim(s, messages.TaskClaim{}); err == nil {
			_, err = rig.Call[messages.Finish](s, "task_finish", messages.TaskFinish{ID: got.Task.ID, Note: "It needs no change."})
		}
	}
	return err
}
