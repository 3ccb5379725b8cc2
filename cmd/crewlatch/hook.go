package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/cmd/crewlatch/hosts"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

const (
	// hookPatience is how long a hook waits for its input and the hub together, before it lets the action through.
	hookPatience = 800 * time.Millisecond
	// startRetry is the time between looks for a session that its host is starting beside the hook.
	startRetry = 25 * time.Millisecond
	// maxHubOutage is how long a waiting hook outlasts a hub that is gone.
	maxHubOutage = time.Minute
	// exitWake makes Claude Code wake the agent with what a background hook has printed.
	exitWake = 2
)

func hookCommand() *cobra.Command {
	// Exit code 2 blocks the host's action, so nothing here is wrong usage.
	cmd := &cobra.Command{
		Use: "hook", Short: "Answer a host's hook, whose JSON comes on standard input",
		Args: cobra.ArbitraryArgs, FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
	}
	wake := cmd.Flags().Bool("wake", false, "wait for mail, and exit with 2 when it comes (Claude Code's asyncRewake)")
	preCommit := cmd.Flags().Bool("pre-commit", false, "fail if another agent holds a staged file")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		sys, err := crewlatch.Connect(crewlatch.ConnectOptions{})
		if err != nil {
			return nil //nolint:nilerr // a hook that cannot work lets the action through
		}
		defer sys.Close()
		if *preCommit {
			return checkCommit(cmd.Context(), sys)
		}
		quick, cancel := context.WithTimeout(cmd.Context(), hookPatience)
		defer cancel()
		event, known := hosts.ParseEvent(readPayload(quick))
		if !known {
			return nil
		}
		h := hookRun{sys, event, messages.Hook{
			Kind: event.Kind, Origin: hookOrigin(event), Paths: canonical(event.Paths), RunID: event.RunID, Event: event.Fingerprint,
		}}
		if *wake {
			return h.awaitMail(cmd.Context())
		}
		if reply := h.answer(cmd.Context(), quick); reply != nil {
			fmt.Println(string(reply))
		}
		return nil
	}
	return cmd
}

// readPayload returns nil if the input has not ended when ctx does.
func readPayload(ctx context.Context) []byte {
	read := make(chan []byte, 1)
	go func() {
		data, _ := io.ReadAll(io.LimitReader(os.Stdin, hosts.MaxPayloadBytes))
		read <- data
	}()
	select {
	case data := <-read:
		return data
	case <-ctx.Done():
		return nil
	}
}

func hookOrigin(event hosts.Event) messages.HookOrigin {
	origin := messages.HookOrigin{Host: event.Host, Conversation: event.Conversation, Agent: os.Getenv("CREWLATCH_AGENT"), Processes: hosts.Ancestors(false)}
	// Claude Code keeps its servers, with the id that they started under, across /clear and --continue.
	if pid, err := strconv.Atoi(os.Getenv("CLAUDE_PID")); err == nil && event.Host == "claude" {
		origin.Sole = slices.Contains(origin.Processes, hosts.ProcessMark(pid))
	}
	if found, err := project.Find(event.Dir); err == nil {
		origin.Project = found.ID
	}
	return origin
}

// canonical leaves out what no lock could be on.
func canonical(paths []string) (found []string) {
	for _, path := range paths {
		if lockPath, err := tools.LockPath(path); err == nil {
			found = append(found, lockPath.Path)
		}
	}
	return found
}

type hookRun struct {
	sys     *crewlatch.System
	event   hosts.Event
	request messages.Hook
}

// answer returns what to print. Nothing lets the action through, and leaves the host's own permission prompt in force.
func (h hookRun) answer(ctx, quick context.Context) []byte {
	a, err := h.sys.Hook(quick, h.request)
	for h.event.Kind == messages.HookStart && !a.Connected && pause.For(quick, startRetry) == nil {
		if later, laterErr := h.sys.Hook(quick, h.request); laterErr == nil {
			a, err = later, nil
		}
	}
	switch {
	case err != nil:
		return nil
	case h.event.Kind == messages.HookStart && a.Agent != "":
		return h.event.Reply(briefing(a))
	case len(a.Conflicts) > 0:
		return h.event.Reply(denial(a.Conflicts))
	case len(a.Mail.Messages) > 0:
		return h.event.Reply(mailText(a.Mail))
	case len(a.Runs) > 0:
		return h.runLaps(ctx, a)
	default:
		return nil
	}
}

// awaitMail waits only under an interactive Claude Code. Cursor reads the same
// settings, and like `claude -p` would wait for this hook instead of leaving it in the background.
func (h hookRun) awaitMail(ctx context.Context) error {
	if h.event.Host != "claude" || strings.HasPrefix(os.Getenv("CLAUDE_CODE_ENTRYPOINT"), "sdk") {
		return nil
	}
	h.request.Kind, h.request.Wait = messages.HookIdle, messages.MaxMeshWait
	for reached := (time.Time{}); ; {
		asked := time.Now()
		bounded, cancel := context.WithTimeout(ctx, h.request.Wait+messages.ReachTimeout)
		a, err := h.sys.Hook(bounded, h.request)
		cancel()
		if err == nil || time.Since(asked) > hookPatience {
			reached = time.Now()
		}
		switch {
		case err != nil && time.Since(reached) < maxHubOutage && pause.For(ctx, hookPatience) == nil:
		case a.Unread.Count > 0:
			fmt.Fprintln(os.Stderr, wakeText(a.Unread))
			return exitStatus(exitWake)
		case err != nil || a.Replaced || !a.Connected:
			return nil //nolint:nilerr // a wake is a hint
		}
	}
}

// checkCommit refuses a commit of files that another agent holds. A person is no agent, so any lock stops theirs.
func checkCommit(ctx context.Context, sys *crewlatch.System) error {
	staged, err := exec.CommandContext(ctx, "git", "diff", "--cached", "--name-only", "--no-renames", "--no-relative", "-z").Output()
	top, topErr := os.Getwd() // git runs its hooks at the top of the work tree.
	if err != nil || topErr != nil {
		return nil //nolint:nilerr // a hook that cannot work lets the action through
	}
	var paths []string
	for name := range strings.FieldsFuncSeq(string(staged), func(r rune) bool { return r == 0 }) {
		paths = append(paths, top+"/"+name)
	}
	request := messages.Hook{Kind: messages.HookCommit, Paths: canonical(paths), Origin: messages.HookOrigin{
		Conversation: hostConversation(), Agent: os.Getenv("CREWLATCH_AGENT"), Processes: hosts.Ancestors(true), Sole: true,
	}}
	quick, cancel := context.WithTimeout(ctx, hookPatience)
	defer cancel()
	if a, err := sys.Hook(quick, request); err == nil && len(a.Conflicts) > 0 {
		return fmt.Errorf("%s. Unstage it, wait for them, or commit with --no-verify", heldPaths(a.Conflicts))
	}
	return nil
}

// hostConversation returns the id that a host gives the processes of a conversation, if it does.
func hostConversation() string {
	return cmp.Or(os.Getenv("CLAUDE_CODE_SESSION_ID"), os.Getenv("CODEX_THREAD_ID"), os.Getenv("GEMINI_SESSION_ID"))
}
