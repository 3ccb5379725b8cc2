package main

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func TestJobsAreListedInTheirOrderTailedAndCancelled(t *testing.T) {
	w := newWorld(t)
	putInProject(t, w, "crewlatch.toml", "[policy]\nredact = [\"hunter[0-9]\"]")
	a, z := serve(t, w, "a"), serve(t, w, "z")
	var want []string
	for _, s := range []*rig.Session{z, a, z, a} {
		command := `seq 30000; printf '\033[32mready\033[0m with hunter2\nhunter'; sleep 600`
		want = append(want, call[messages.ShellResult](t, s, "shell_run", messages.ShellRun{Command: command, Slot: "build", RunInBackground: true}).JobID)
	}
	ready := call[messages.ShellResult](t, z, "shell_job", messages.ShellJob{JobID: want[0], Until: "^ready with"})
	require.Equal(t, []any{"ready with [redacted]", messages.ShellRunning}, []any{*ready.Matched, ready.State})
	require.Empty(t, *call[messages.ShellResult](t, z, "shell_job", messages.ShellJob{JobID: want[0], Until: "never", WaitS: 0.05}).Matched)
	_ = fails(t, z, "shell_job", messages.ShellJob{JobID: want[0], Until: "("}, messages.InvalidInput)

	var list messages.AgentJobs
	require.NoError(t, rig.Eventually(func() bool {
		return json.Unmarshal([]byte(cli(t, w, 0, "jobs", "--json").Stdout), &list) == nil && len(list.Jobs) == len(want)
	}))
	for i, job := range list.Jobs {
		assert.Equal(t, want[i], job.JobID)
	}
	assert.True(t, strings.HasSuffix(cli(t, w, 0, "jobs", "tail", want[0]).Stdout, "\n30000\nready with [redacted]\n"), "half a line is held back")
	assert.Contains(t, cli(t, w, 1, "jobs", "tail", "job-none").Stderr, "crewlatch jobs")

	never := z.Begin("shell_job", messages.ShellJob{JobID: want[0], Until: "never", WaitS: 600}, rig.Meta{})
	assert.Contains(t, cli(t, w, 0, "jobs", "cancel", want[0]).Stdout, "of z is cancelled")
	ended, err := rig.Result[messages.ShellResult](never)
	require.NoError(t, err)
	assert.Equal(t, messages.ShellCancelled, ended.State)
	assert.True(t, strings.HasSuffix(cli(t, w, 0, "jobs", "tail", "-f", want[0]).Stdout, "hunter\n[cancelled, exit code 130]\n"))
}

func TestJobsTailFollowsToTheEnd(t *testing.T) {
	w := newWorld(t)
	s, pipe := serve(t, w, "a"), filepath.Join(w.Root, "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	job := call[messages.ShellResult](t, s, "shell_run", messages.ShellRun{Command: "echo 0; printf ..F.; cat " + pipe + "; echo s; seq 9000", RunInBackground: true})
	lines, wait := followLines(t, w, "jobs", "tail", "--follow", job.JobID)
	require.True(t, lines.Scan())
	require.NoError(t, rig.Eventually(func() bool { return cli(t, w, 0, "jobs", "tail", job.JobID).Stdout == "0\n..F.\n" }))
	call[messages.ShellResult](t, s, "shell_run", messages.ShellRun{Command: ": > " + pipe})
	var got []string
	for lines.Scan() {
		got = append(got, lines.Text())
	}
	require.NoError(t, wait())
	require.Len(t, got, 9002)
	assert.Equal(t, []string{"..F.s", "9000", "[completed, exit code 0]"}, append(got[:1], got[9000:]...))
}

func TestAPersonIsNoRecipientOfSharedMail(t *testing.T) {
	w := newWorld(t)
	a := serve(t, w, "a")
	serve(t, w, "b")
	cli(t, w, 0, "peers")
	assert.Len(t, call[messages.PeerList](t, a, "mesh_peers", `{}`).Peers, 2)
	assert.False(t, call[messages.Sent](t, a, "mesh_send", `{"to":"dashboard","message":"hello"}`).Online)
	openBoard(t, w)
	assert.Regexp(t, `dashboard +online`, cli(t, w, 0, "peers").Stdout)
	assert.True(t, call[messages.Sent](t, a, "mesh_send", `{"to":"dashboard","message":"hello"}`).Online)
	assert.Equal(t, 1, call[messages.Sent](t, a, "mesh_send", `{"to":"broadcast","message":"hello"}`).Recipients)
	sendMail(t, a, "cli", "hello")
	assert.Contains(t, cli(t, w, 0, "inbox", "--ack").Stderr, "2 things need you", "what was acknowledged is dealt with")
}

func TestHelpHasEveryCommandWithAnExampleThatParses(t *testing.T) {
	root := &cobra.Command{Use: "crewlatch"}
	root.AddCommand(commands()...)
	var listed []string
	for _, purpose := range purposes {
		for _, example := range purpose.examples {
			words := strings.Fields(example)
			if at := slices.IndexFunc(words, func(word string) bool { return word == "<" || word == ">" }); at >= 0 {
				words = words[:at]
			}
			cmd, rest, err := root.Find(words)
			require.NoError(t, err, example)
			require.NoError(t, cmd.ParseFlags(rest), example)
			require.NoError(t, cmd.ValidateArgs(cmd.Flags().Args()), example)
			listed = append(listed, words[0])
		}
	}
	for _, cmd := range root.Commands() {
		assert.True(t, cmd.Hidden || slices.Contains(listed, cmd.Name()), "%s needs a place in purposes", cmd.Name())
	}
}
