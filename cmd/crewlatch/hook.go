package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/cmd/crewlatch/hosts"
	"github.com/crewlatch/crewlatch/internal/datadir"
	"github.com/crewlatch/crewlatch/internal/files"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/snapshot"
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
	// maxHookText is in bytes. Hosts cut what a hook adds at about 10,000 characters.
	maxHookText = 8000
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
	addCaller := cmd.Flags().Bool("add-caller", false, "add the subagent and the working directory to a call of one of crewlatch's tools (Claude Code)")
	plugin := cmd.Flags().Bool("plugin", false, "do nothing if the host's settings run the same hook, as those of init do")
	yields := func(event hosts.Event) bool {
		if !*plugin {
			return false
		}
		hosts.LeavePlugin()
		scope, err := currentScope()
		return err == nil && scope.RunsHook(event, *wake, *addCaller)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *preCommit {
			return checkCommit(cmd.Context())
		}
		quick, cancel := context.WithTimeout(cmd.Context(), hookPatience)
		defer cancel()
		if *addCaller { // It waits for its input for as long as the host lets it: without it a gate could run in the wrong tree.
			event, _ := hosts.ParseEvent(readPayload(cmd.Context()))
			if yields(event) {
				return nil
			}
			_, err := os.Stdout.Write(event.WithCaller())
			return err
		}
		event, known := hosts.ParseEvent(readPayload(quick))
		if yields(event) {
			return nil
		}
		sys, err := crewlatch.Connect(crewlatch.ConnectOptions{})
		if err != nil {
			if tree, _ := project.Find(event.Dir); known && event.Kind == messages.HookStop && !inCrew() && checksEveryStop(tree) {
				fmt.Println(string(event.Notice("crewlatch: " + printable(notChecked(err)))))
			}
			return nil //nolint:nilerr // a hook that cannot work lets the action through
		}
		defer sys.Close()
		if !known {
			return nil
		}
		h := newHookRun(sys, event)
		if *wake {
			return h.awaitMail(cmd.Context())
		}
		if reply := h.answer(cmd.Context(), quick); reply != nil {
			if _, err := fmt.Println(string(reply)); err == nil {
				h.confirm(cmd.Context())
			}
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

// hookRun is one run of a host's hook.
type hookRun struct {
	sys *crewlatch.System
	// event has the conversation and the subagent. The agent's name is in the hub's answer to request.
	event hosts.Event
	// project is as checked out in the work tree where the agent is now. It is nil if that directory is gone.
	project *project.Project
	request messages.Hook
	// heard is filled in once the answer has news of a task in it.
	heard *messages.HeardNews
}

func newHookRun(sys *crewlatch.System, event hosts.Event) hookRun {
	h := hookRun{sys: sys, event: event, heard: &messages.HeardNews{}, request: messages.Hook{
		Kind: event.Kind, Paths: canonical(event.Paths), RunID: event.RunID, Event: event.Fingerprint, Silent: !event.CanTell(), NoSubagents: event.NoSubagents,
		Task: os.Getenv("CREWLATCH_TASK_ID"), Woken: event.Woken,
		Origin: messages.HookOrigin{
			Host: event.Host, Conversation: event.Conversation, Subagent: event.Subagent, Agent: os.Getenv("CREWLATCH_AGENT"), Processes: hosts.Ancestors(false),
		},
	}}
	if event.Kind == messages.HookStop && inCrew() {
		h.request.Kind = messages.HookTurnEnd
	}
	origin := &h.request.Origin
	// Claude Code keeps its servers, with the id that they started under, across /clear and --continue.
	if pid, err := strconv.Atoi(os.Getenv("CLAUDE_PID")); err == nil && event.Host == "claude" {
		origin.Sole = slices.Contains(origin.Processes, hosts.ProcessMark(pid))
	}
	if h.project, _ = project.Find(event.Dir); h.project != nil {
		origin.Project, origin.Root = h.project.ID, h.project.Root
		for _, path := range h.request.Paths {
			if tree := h.project.LockTree(path); !slices.Contains(h.request.Trees, tree) {
				h.request.Trees = append(h.request.Trees, tree)
			}
		}
	}
	return h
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

// answer returns what to print. Nothing lets the action through, and leaves the host's own permission prompt in force.
func (h hookRun) answer(ctx, quick context.Context) []byte {
	if home, err := datadir.Find(""); err == nil && h.event.Kind == messages.HookTool && h.project != nil {
		snapshot.NoteToolCall(home, h.project.Root)
	}
	a, err := h.sys.Hook(quick, h.request)
	for h.event.Kind == messages.HookStart && h.event.Subagent == "" && !a.Connected && pause.For(quick, startRetry) == nil {
		if later, laterErr := h.sys.Hook(quick, h.request); laterErr == nil {
			a, err = later, nil
		}
	}
	if err != nil && h.needsHub(quick.Err()) {
		if a, err = h.askPatiently(ctx); err != nil && h.event.Kind == messages.HookStop {
			return h.event.Notice("crewlatch: " + notChecked(err))
		}
	}
	if inCrew() { // The worker's directory is the person's checkout, and the hub's mail is the worker's business.
		a.Root, a.Mail.Messages = "", slices.DeleteFunc(a.Mail.Messages, func(m messages.Mail) bool { return messages.IsHub(m.FromPeer) })
	}
	if err == nil && h.request.Kind == messages.HookStop {
		return h.stop(ctx, a)
	}
	if goesOn := h.event.Compacted || h.event.Woken && len(a.TurnRoots) > 0; err == nil && h.event.Kind.BoundsTurn() && !goesOn {
		for _, tree := range h.turnTrees(ctx, a) {
			if err := h.markTurn(ctx, a, tree); err != nil {
				fmt.Fprintln(os.Stderr, "crewlatch: the gates' baselines could not be brought up to date:", oneLine(err.Error()))
			}
		}
	}
	switch {
	case err != nil:
		return nil
	case h.event.Kind == messages.HookStart && a.Agent != "":
		if h.markStale(a.Notes); inCrew() {
			a.Tasks = nil // The crew's prompt says how a task ends.
		}
		return h.event.Tell(briefing(a) + notesText(a))
	case len(a.Conflicts) > 0:
		return h.event.Refuse(denial(a.Conflicts))
	}
	told := h.elsewhereText(ctx, a) + overlapText(a.Overlaps) + mailText(a.Mail)
	if a.News != nil && len(told)+len(a.News.Text()) < maxHookText { // The task's finish brings what is longer.
		told += "\ncrewlatch: " + a.News.Text()
		*h.heard = a.News.Heard
	}
	if told = strings.TrimSpace(told); told != "" {
		return h.event.Tell(told)
	}
	return nil
}

// confirm tells the hub that the agent has been given its task's news. If that fails, it is given the news again.
func (h hookRun) confirm(ctx context.Context) {
	if h.heard.ID != "" {
		ctx, cancel := context.WithTimeout(ctx, hookPatience)
		defer cancel()
		_, _ = h.sys.Hook(ctx, messages.Hook{Kind: messages.HookHeard, Origin: h.request.Origin, Heard: h.heard})
	}
}

func (h hookRun) markStale(notes []messages.Recollection) {
	if h.project == nil || len(notes) == 0 {
		return
	}
	if declared, err := h.project.Settings(); err == nil {
		files.Tree{Root: h.project.Root, Policy: policy.New(declared.Policy, messages.PolicyOptions{}).At(h.project.Root)}.MarkStale(notes)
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
func checkCommit(ctx context.Context) error {
	conflicts, err := stagedConflicts(ctx)
	if err != nil {
		fmt.Fprintf(os.Stderr, "crewlatch: warning: this commit is not checked against other agents' locks: %s\n", oneLine(messages.AsError(err).Message))
	}
	if len(conflicts) > 0 {
		return fmt.Errorf("%s. Unstage it, wait for them, or commit with --no-verify", heldPaths(conflicts))
	}
	return nil
}

func stagedConflicts(ctx context.Context) ([]messages.LockState, error) {
	staged, err := git.Repo{}.Fields(ctx, "diff", "--cached", "--name-only", "--no-renames", "--no-relative", "-z")
	dir, dirErr := os.Getwd()
	if err == nil { // git runs its hooks at the top of the work tree, but a hook manager may not.
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err = errors.Join(err, dirErr); err != nil {
		return nil, err
	}
	top := cmp.Or(project.WorkTreeOf(dir).Dir, dir)
	for i, name := range staged {
		staged[i] = top + "/" + name
	}
	sys, err := crewlatch.Connect(crewlatch.ConnectOptions{})
	if err != nil {
		return nil, err
	}
	defer sys.Close()
	quick, cancel := context.WithTimeout(ctx, hookPatience)
	defer cancel()
	a, err := sys.Hook(quick, messages.Hook{Kind: messages.HookCommit, Paths: canonical(staged), Origin: messages.HookOrigin{
		Conversation: hostConversation(), Agent: os.Getenv("CREWLATCH_AGENT"), Processes: hosts.Ancestors(true), Sole: true,
	}})
	if err != nil && quick.Err() != nil {
		err = fmt.Errorf("the hub has not answered in %s", hookPatience)
	}
	return a.Conflicts, err
}

// hostConversation returns the id that a host gives the processes of a conversation, if it does.
func hostConversation() string {
	return cmp.Or(os.Getenv("CLAUDE_CODE_SESSION_ID"), os.Getenv("CODEX_THREAD_ID"), os.Getenv("GEMINI_SESSION_ID"))
}
