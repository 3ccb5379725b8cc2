package claims

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/messages"
)

// Commit does what git commit does, except for moving the branch: work is put there only once it has passed.
func (w *work) Commit(ctx context.Context, d Draft, req messages.TaskFinish) (Draft, error) {
	if before, err := w.repo.Resolve(ctx, d.Parents[0]+"^{tree}"); err != nil || before == d.Tree && len(d.Parents) == 1 {
		d.Commit = d.Parents[0]
		return d, err
	}
	if w.noted.Message = cmp.Or(strings.TrimSpace(req.Message), w.noted.Message); req.Message != "" {
		if err := w.note(); err != nil {
			return d, err
		}
	}
	file := filepath.Join(w.at.GitDir, "COMMIT_EDITMSG")
	if err := cmp.Or(w.repo.CheckIdentity(ctx), os.WriteFile(file, []byte(w.message(ctx, req.Note)), 0o666)); err != nil {
		return d, err
	}
	var err error
	if w.hookConfig, err = w.provideHooks(ctx); err == nil {
		w.hooks, err = w.repo.With(w.hookConfig...).Hooks(ctx)
	}
	hooked := false
	for _, hook := range [][]string{{"pre-commit"}, {"prepare-commit-msg", file, "message"}, {"commit-msg", file}} {
		if err == nil && d.Refusal == nil && w.hooks.MayHave(hook[0]) {
			d.Refusal, err = w.runHook(ctx, w.index, hook[0], hook[1:]...)
			hooked = true
		}
	}
	if d.Refusal != nil || err != nil {
		return d, err
	}
	message, err := os.ReadFile(file)
	if err == nil && hooked {
		d.Tree, err = w.index.Line(ctx, "write-tree")
	}
	if trailer := taskTrailer + ": " + w.task.ID + "\n"; err == nil {
		text := w.privately(ctx).Masking(w.Lander.Mask)(strings.TrimSpace(string(message))) + "\n"   // A hook may have added to it.
		if last := text[strings.LastIndex(text, "\n\n")+1:]; !strings.Contains(last, "\n"+trailer) { // A hook has rewritten the message.
			text += "\n" + trailer
		}
		d.Commit, err = lander.Commit(ctx, w.repo, d.Tree, text, d.Parents...)
	}
	return d, err
}

// message is masked both before and after its control characters go, since they can hide a secret and also end one.
func (w *work) message(ctx context.Context, note string) string {
	paragraphs := []string{strings.Join(strings.Fields(w.task.Title), " "), strings.TrimSpace(note)}
	if w.noted.Message != "" {
		paragraphs = []string{w.noted.Message}
	}
	mask := w.privately(ctx).Masking(w.Lander.Mask)
	text := mask(policy.Printable(mask(strings.Join(paragraphs, "\n\n"))))
	return strings.TrimSpace(text) + "\n\n" + taskTrailer + ": " + w.task.ID + "\n"
}

// runHook runs a hook as a contained command, so that it ends with the session.
func (w *work) runHook(ctx context.Context, repo git.Repo, hook string, args ...string) (*messages.TaskFailure, error) {
	result, err := w.Lander.Shell.Run(ctx, shell.Command{
		Args: repo.With(w.hookConfig...).HookCommand(hook, args...), Dir: w.at.Top, Timeout: messages.SetupTimeout, Private: true,
		Env: w.Lander.Gates.WithoutTokens(nil),
	})
	switch {
	case err != nil || ctx.Err() != nil:
		return nil, cmp.Or(ctx.Err(), err)
	case result.State != messages.ShellCompleted:
		return w.refusal("the repository's "+hook+" hook has ended as "+string(result.State), result.Output), nil
	case *result.ExitCode == 0:
		return nil, nil
	case hook == "pre-commit":
		w.noted.Refused = true
		return w.refusal("the repository's pre-commit hook has refused the work", result.Output), w.note()
	default:
		subject, _, _ := strings.Cut(w.message(ctx, ""), "\n")
		return w.refusal("the repository's "+hook+" hook has refused the commit message \""+subject+"\". Give one that it takes, "+
			"as message of task_finish, or in a crew on a line of your answer that starts with `crewlatch-commit:`", result.Output), nil
	}
}

func (w *work) refusal(detail, output string) *messages.TaskFailure {
	return &messages.TaskFailure{Detail: detail, GateOutput: w.Lander.Excerpt(output)}
}

// provideHooks sees that a relative core.hooksPath means in the task's tree what it means in the user's checkout.
// It copies the files there that git ignores, as husky's are. If the tree still lacks the directory, it returns a setting that names the checkout's.
func (w *work) provideHooks(ctx context.Context) (config []string, err error) {
	dir, err := w.repo.Setting(ctx, "core.hooksPath", "--type=path")
	if dir == "" || filepath.IsAbs(dir) || err != nil {
		return nil, err
	}
	for _, checkout := range slices.Compact([]string{w.target.Repo.Dir, w.target.Checkout()}) {
		// It fails for a directory outside the work tree, and in a bare repository.
		ignored, _ := git.Repo{Dir: checkout}.Fields(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", ":(literal)"+dir)
		for _, name := range ignored {
			err = errors.Join(err, copyIfMissing(filepath.Join(checkout, name), filepath.Join(w.at.Top, name)))
		}
		if !exists(filepath.Join(w.at.Top, dir)) && exists(filepath.Join(checkout, dir)) {
			return []string{"core.hooksPath=" + filepath.Join(checkout, dir)}, err
		}
	}
	return nil, err
}

func copyIfMissing(from, to string) error {
	info, err := os.Stat(from)
	if exists(to) || err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // a link that leads nowhere is no hook
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(to), 0o777), writeWhole(to, data, info.Mode().Perm()))
}

// Keep fails if the agent has committed in the meantime.
func (w *work) Keep(ctx context.Context, d Draft) error {
	if d.Commit == d.Head && len(w.noted.Conflicts) == 0 {
		return nil
	}
	err := w.rewriteIndex(d, nil, func() error {
		_, err := w.repo.Run(ctx, "update-ref", "-m", "commit: finish "+w.task.ID, git.BranchPrefix+w.task.Tree.Branch, d.Commit, d.Head)
		if err == nil {
			_, err = w.repo.WithoutHooks().Run(ctx, "reset", "--quiet")
		}
		return err
	})
	if d.Commit == d.Parents[0] || err != nil || !w.hooks.MayHave("post-commit") {
		return err
	}
	if leaks, err := w.Screen(ctx, d.Parents[0], d.Commit); leaks != nil || err != nil { // The hook may push.
		return err
	}
	_, err = w.runHook(ctx, w.repo, "post-commit") // As with git, its verdict changes nothing.
	return err
}
