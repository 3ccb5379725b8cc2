package claims

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// setupDone is a file in a work tree's git directory, which says that the setup has run there to its end.
	// Where the setup alone has changed files, it holds the id of the resulting tree.
	setupDone = "crewlatch-setup-done"
	// slugBytes bounds the part of a branch's name that comes from the title.
	slugBytes = 32
)

// work is a task with its work tree on this machine.
type work struct {
	*Claims
	task   messages.Task
	target *lander.Target
	repo   git.Repo
	at     git.Location
}

func machine() string {
	name, _ := os.Hostname() // Without one, the repository's path alone tells machines apart.
	return name
}

func isHere(tree *messages.TaskTree, target *lander.Target) bool {
	return tree != nil && tree.Repository == target.Common && tree.Machine == machine()
}

// at returns the work in a task's tree. It fails unless that is one of the repository's work trees, and not merely a directory in one.
func (c *Claims) at(ctx context.Context, task messages.Task, target *lander.Target) (*work, error) {
	if isHere(task.Tree, target) && !exists(task.Tree.Dir+unfinishedSuffix) {
		w := &work{Claims: c, task: task, target: target, repo: git.Repo{Dir: task.Tree.Dir}}
		var err error
		if w.at, err = w.repo.Locate(ctx); err == nil && w.at.Prefix == "" && w.at.Common == target.Common && w.at.GitDir != w.at.Common {
			return w, nil
		}
	}
	return nil, messages.Errorf(messages.NotFound, "%s has no work tree here; task_claim with its id makes one", task.ID)
}

func (c *Claims) open(ctx context.Context, task messages.Task) (*work, error) {
	target, err := lander.FindTarget(ctx, c.Lander.Root)
	if err != nil {
		return nil, err
	}
	return c.at(ctx, task, target)
}

// root is the project's root within the work tree.
func (w *work) root() string { return filepath.Join(w.at.Top, w.target.Prefix) }

// treesDir returns the directory for tasks' work trees, and whether that lies outside the main work tree.
//
// Hosts' sandboxes let an agent write within its project, and Go, pytest and cargo pass over a directory whose name starts
// with a dot. Jest and Vitest do not, and Node would take modules from above. So a project with a package.json has them beside it.
// So has one with a go.work that is not committed, which Go would find from above.
func treesDir(ctx context.Context, target *lander.Target, tip string, land *settings.Land) (dir string, outside bool, err error) {
	main := target.Repo.Dir
	if dir = land.Trees; dir == "" {
		packages, err := target.Repo.Fields(ctx, "ls-tree", "-z", "--name-only", "--full-tree", tip, "package.json", target.Prefix+"package.json")
		if err != nil {
			return "", false, err
		}
		localWorkspace := slices.ContainsFunc([]string{"go.work", target.Prefix + "go.work"}, func(file string) bool {
			if !exists(filepath.Join(main, file)) {
				return false
			}
			committed, _ := target.Repo.Resolve(ctx, tip+":"+file)
			return committed == ""
		})
		if dir = filepath.Join(".crewlatch", "trees"); len(packages) > 0 || localWorkspace || main == target.Common {
			dir = main + ".crewlatch"
		}
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(main, target.Prefix, dir)
	}
	ignore, wanted := filepath.Join(dir, ".gitignore"), dir
	if land.Trees == "" { // The directory is crewlatch's own, and `git clean -x` may have taken the file.
		wanted = ignore
	}
	if _, err := os.Stat(wanted); err != nil {
		if err = os.MkdirAll(dir, 0o777); err == nil {
			err = os.WriteFile(ignore, []byte("# The work trees of crewlatch's tasks.\n*\n"), 0o666)
		}
		if err != nil {
			return "", false, fmt.Errorf("making the directory for the work trees of tasks: %w; set trees in [land] to another", err)
		}
	}
	return dir, !strings.HasPrefix(dir, main+"/"), nil
}

// branchFor ends in random letters, so that a task of another hub's with the same number does not inherit the branch.
func branchFor(task messages.Task) string {
	words := strings.FieldsFunc(strings.ToLower(task.Title), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	slug := strings.Join(words, "-")
	parts := []string{task.ID, strings.Trim(slug[:min(len(slug), slugBytes)], "-"), strings.ToLower(rand.Text()[:4])}
	return messages.TaskBranchPrefix + strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "-")
}

func publishedRef(tree *messages.TaskTree) string {
	return "refs/crewlatch/tasks/" + strings.TrimPrefix(tree.Branch, messages.TaskBranchPrefix)
}

// prepare gives a claimed task its work tree: the one that it had here, else a new one with what was pushed, else one at the target's tip.
func (c *Claims) prepare(ctx context.Context, task messages.Task) (claim messages.Claim, err error) {
	target, err := lander.FindTarget(ctx, c.Lander.Root)
	if err != nil {
		return claim, err
	}
	tip, err := target.Tip(ctx)
	if err != nil {
		return claim, err
	}
	project, err := target.Settings(ctx, tip)
	if err != nil {
		return claim, err
	}
	if _, err := loop.GateIn(project, cmp.Or(task.Gate, project.Land.Gate)); err != nil && task.Gate != "" {
		return claim, unworkable{err}
	} else if err != nil {
		return claim, err
	}
	for _, name := range slices.Compact([]string{project.Land.Gate, cmp.Or(task.Gate, project.Land.Gate)}) {
		claim.Gates = append(claim.Gates, messages.TaskGate{Command: project.Gates[name].Command, Dir: project.Gates[name].Dir})
	}
	trees, outside, err := treesDir(ctx, target, tip, project.Land)
	if err != nil {
		return claim, err
	}
	earlier, handover := task.Tree, messages.Handover{}
	if !isHere(earlier, target) {
		tree := *cmp.Or(earlier, &messages.TaskTree{Branch: branchFor(task)})
		tree.Dir, tree.Repository, tree.Machine, tree.Unpushed = filepath.Join(trees, filepath.Base(tree.Branch)), target.Common, machine(), nil
		if task.Tree = &tree; earlier != nil && reattach(ctx, target, tree.Dir) {
			earlier = &tree
		}
		if _, err := actors.AskHub(ctx, c.hub, messages.RecordWork{ClaimFence: fenceOf(task), Tree: task.Tree}); err != nil {
			return claim, err
		}
	}
	w, err := c.at(ctx, task, target)
	if err != nil {
		if w, err = c.create(ctx, task, target, tip); err != nil {
			return claim, err
		}
	}
	if earlier != nil {
		if handover, err = w.takeOver(ctx, earlier, tip); err != nil {
			return claim, err
		}
		claim.Handover = &handover
	}
	claim.Claimed, claim.Dir, claim.Branch = true, w.root(), task.Tree.Branch
	claim.Next = "Work in dir, and nowhere else. Then call task_finish, which commits, tests and lands the work."
	if outside {
		claim.Next += " If your sandbox refuses to write there, ask the user to add " + trees + " to its writable directories."
	}
	if exists(filepath.Join(w.at.GitDir, setupDone)) {
		return claim, nil
	}
	if failure := c.Lander.Gates.Ready(ctx, w.at.Top, w.root(), project.Land); failure != nil {
		claim.SetupFailure = failure.Error()
	} else if err := w.noteSetUp(ctx, project.Land.Setup != "" && len(handover.Changed) == 0); err != nil {
		return claim, err
	}
	if len(handover.Changed) > 0 { // An earlier claim's changes must not become the baseline.
		return claim, ctx.Err()
	}
	return claim, c.TakeBaseline(ctx, w.root())
}

// noteSetUp records that the setup has run, and if its changes are the only ones, what they are.
func (w *work) noteSetUp(ctx context.Context, alone bool) error {
	tree := ""
	if alone {
		if changed, _ := w.repo.Uncommitted(ctx); len(changed) > 0 {
			tree, _ = w.repo.WorkingTree(ctx, w.at) // What git cannot add now, the finish will name.
		}
	}
	return os.WriteFile(filepath.Join(w.at.GitDir, setupDone), []byte(tree), 0o666)
}

// setUpTree returns the files as the setup has left them, or "" if it has changed none.
func (w *work) setUpTree() string {
	tree, _ := os.ReadFile(filepath.Join(w.at.GitDir, setupDone))
	return string(tree)
}

// isAsSetUp reports whether a branch changes nothing but what the setup has written, such as a lock file.
func (w *work) isAsSetUp(ctx context.Context, b branchState) bool {
	setUp := w.setUpTree()
	if setUp == "" {
		return false
	}
	since, err := w.repo.ChangedBetween(ctx, setUp, b.head)
	return err == nil && !slices.ContainsFunc(b.changed, func(file string) bool { return slices.Contains(since, file) })
}

// takeOver brings in what another machine has pushed, and describes the work so far.
func (w *work) takeOver(ctx context.Context, earlier *messages.TaskTree, tip string) (handover messages.Handover, err error) {
	if failpoint.On(failpoint.CleanHandover) {
		_, _ = w.repo.Run(ctx, "clean", "-fdq")
	}
	uncommitted, err := w.repo.Uncommitted(ctx, "--untracked-files=all")
	if err != nil {
		return handover, err
	}
	own := w.onOwnBranch(ctx)
	if own && !isHere(earlier, w.target) {
		handover.Missing = w.fetchWork(ctx, earlier)
	}
	b, err := w.branch(ctx, tip)
	if err == nil && own && b.fork == b.head && len(uncommitted) == 0 {
		_, err = w.mergeTarget(ctx, tip, "") // With no work in it, it can follow the target.
	} else if b.fork != tip {
		handover.Missing = strings.TrimSpace(handover.Missing + " " + w.target.Name + " has moved on since this work began.")
	}
	handover.Changed = lander.Named(slices.Compact(slices.Sorted(slices.Values(append(b.changed, uncommitted...)))))
	return handover, err
}

// fetchWork merges what an earlier claim in another repository has pushed, and says what is still there.
func (w *work) fetchWork(ctx context.Context, earlier *messages.TaskTree) (missing string) {
	where := fmt.Sprintf("in %s on %s", earlier.Dir, earlier.Machine)
	if earlier.Pushed == "" || w.target.Remote == "" {
		return "Nothing of the earlier work was pushed. It is " + where + "."
	}
	pushed, err := w.repo.Fetch(ctx, w.target.Remote, publishedRef(earlier))
	if pushed == "" && err == nil {
		err = errors.New("the remote does not have it any more")
	}
	if err == nil {
		_, err = w.repo.MergeIn(ctx, pushed, "Merge the work from "+earlier.Machine)
	}
	switch {
	case err != nil:
		return fmt.Sprintf("The earlier work could not be fetched (%s). It is %s.", w.Lander.Mask(err.Error()), where)
	case len(earlier.Unpushed) > 0:
		return fmt.Sprintf("You have the commit %.12s. These files were not committed, and are with any later work %s: %s.", pushed, where, strings.Join(earlier.Unpushed, ", "))
	default:
		return fmt.Sprintf("You have the commit %.12s. Any later work was not pushed, and is %s.", pushed, where)
	}
}

// publish puts what is committed on the remote, if there is one. If that fails, the next claimer is told that the work was not pushed.
func (w *work) publish(ctx context.Context) {
	if w.target.Remote == "" {
		return
	}
	if _, err := actors.AskHub(ctx, w.hub, messages.RecordWork{ClaimFence: fenceOf(w.task)}); err != nil {
		return
	}
	tree := *w.task.Tree
	uncommitted, _ := w.repo.Uncommitted(ctx)
	if head, err := w.repo.ResolveCommit(ctx, "HEAD"); err == nil && w.target.Repo.Publish(ctx, w.target.Remote, publishedRef(&tree), head) == nil {
		tree.Pushed, tree.Unpushed = head, lander.Named(uncommitted)
		_, _ = actors.AskHub(ctx, w.hub, messages.RecordWork{ClaimFence: fenceOf(w.task), Tree: &tree})
	}
}

// remove deletes the work tree and its branch if all that they hold has landed. It says why if it does not.
// With force it deletes the tree whatever that holds, and leaves a branch that has not landed.
func (w *work) remove(ctx context.Context, force bool) (kept string) {
	head, _ := w.repo.ResolveCommit(ctx, "HEAD")
	landed := w.task.Evidence != nil && w.task.Evidence.Status == messages.LandingLanded
	args := []string{"remove", "--force", w.at.Top}
	switch uncommitted, err := w.repo.Uncommitted(ctx, "--ignore-submodules=none"); {
	case w.task.State == messages.TaskClaimed || w.task.State == messages.TaskLanding:
		return "the task is " + string(w.task.State)
	case force:
	case !landed:
		return "its work has not landed"
	case head != w.task.Evidence.Head:
		return "it has commits that were made after the landing"
	case err != nil:
		return err.Error()
	case len(uncommitted) > 0 && !failpoint.On(failpoint.RemoveDirtyTree):
		return "it has uncommitted files: " + strings.Join(lander.Named(uncommitted), ", ")
	}
	w.Lander.Gates.Retire(ctx, w.at.Top)
	if err := w.target.Repo.ChangeCheckouts(ctx, w.target.Common, args...); err != nil {
		return err.Error()
	}
	if landed { // What stays behind if these fail is a ref to a commit that has landed.
		_, _ = w.target.Repo.Run(ctx, "update-ref", "-d", git.BranchPrefix+w.task.Tree.Branch, w.task.Evidence.Head)
		if w.task.Tree.Pushed != "" && w.target.Remote != "" {
			_ = w.target.Repo.Unpublish(ctx, w.target.Remote, publishedRef(w.task.Tree))
		}
	}
	return ""
}

// Clean removes the work trees on this machine whose work has landed, and those of the tasks in force whatever they hold.
func (c *Claims) Clean(ctx context.Context, force []string) (messages.CleanedTrees, error) {
	cleaned := messages.CleanedTrees{Trees: []messages.CleanedTree{}}
	target, err := lander.FindTarget(ctx, c.Lander.Root)
	if err != nil {
		return cleaned, err
	}
	checkouts, err := target.Repo.Checkouts(ctx)
	for _, checkout := range checkouts {
		words := strings.Split(filepath.Base(checkout.Dir), "-")
		if len(words) < 3 || messages.TaskNumber(words[1]) == 0 {
			continue
		}
		task, err := actors.AskHub(ctx, c.hub, messages.AwaitTask{ID: words[1]})
		if err != nil && messages.CodeOf(err) != messages.NotFound {
			return cleaned, err
		}
		if task.Tree != nil && filepath.Base(task.Tree.Branch) == filepath.Base(checkout.Dir) { // It may have gone on elsewhere since.
			task.Tree = &messages.TaskTree{Branch: task.Tree.Branch, Pushed: task.Tree.Pushed, Dir: checkout.Dir, Repository: target.Common, Machine: machine()}
			if w, err := c.at(ctx, task, target); err == nil {
				kept := w.remove(ctx, slices.ContainsFunc(force, func(id string) bool { return messages.TaskNumber(id) == messages.TaskNumber(task.ID) }))
				cleaned.Trees = append(cleaned.Trees, messages.CleanedTree{ID: task.ID, Dir: checkout.Dir, Removed: kept == "", Kept: kept})
			}
		}
	}
	return cleaned, err
}
