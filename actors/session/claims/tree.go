package claims

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// setupDone is a file in a work tree's git directory, which says that the setup has run there to its end.
	// Where the setup alone has changed files, it holds the id of the resulting tree.
	setupDone = "crewlatch-setup-done"
	// stripped is beside it, and says that the tree's packages have been removed since.
	stripped = "crewlatch-stripped"
	// notesFile is another there, which has the tree's notes.
	notesFile = "crewlatch-notes"
	// slugBytes bounds the part of a branch's name that comes from the title.
	slugBytes = 32
)

// work is a task with its work tree on this machine.
type work struct {
	*Claims
	task   messages.Task
	target *lander.Target
	at     git.Location
	// repo runs in the tree. index does too, with the index of the newest Draft.
	repo, index git.Repo
	noted       notes
	// disputed says that the finish under way takes what needs approval to a person.
	disputed bool
	// private is read on first use. hooks, and the settings with which they run, are read by Commit.
	private    *lander.Private
	hooks      git.Hooks
	hookConfig []string
}

// notes are what crewlatch knows of a work tree beside what git does.
type notes struct {
	// Given is what git ignored in it, and what its submodules had beside their commits, before any agent came.
	Given []string `json:"given,omitempty"`
	// Conflicts are those that merges have left in it. Of several for one path the first counts.
	Conflicts []conflict `json:"conflicts,omitempty"`
	// Refused says that a finish has refused its work, for a failed gate or hook, or for want of a dispute.
	Refused bool `json:"refused,omitempty"`
	// Message is the one that an agent has given for the commit.
	Message string `json:"message,omitempty"`
	// Pull is the newest commit of its pull request's branch that has been merged into it.
	Pull string `json:"pull,omitempty"`
}

func writeWhole(path string, data []byte, mode os.FileMode) error {
	return renameio.WriteFile(path, data, mode, renameio.WithTempDir(filepath.Dir(path)))
}

func (w *work) note() error {
	return writeWhole(filepath.Join(w.at.GitDir, notesFile), messages.MustJSON(w.noted), 0o600)
}

func (w *work) readNotes() error {
	data, err := os.ReadFile(filepath.Join(w.at.GitDir, notesFile))
	if w.noted = (notes{}); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return cmp.Or(err, json.Unmarshal(data, &w.noted))
}

// hold takes the sole right to change the tree, and mends what a kill or a full disk has left there.
func (w *work) hold(ctx context.Context) (release func(), err error) {
	if w.repo, release, err = w.repo.Hold(ctx, w.at); err != nil {
		return nil, err
	}
	if err = w.at.DropStaleLocks(ctx, w.task.Tree.Branch); err == nil {
		err = cmp.Or(w.repo.Mend(ctx, w.at), w.readNotes())
	}
	if err != nil {
		release()
	}
	return release, err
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
	target, err := c.targetOf(ctx, task)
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
	within, inside := strings.CutPrefix(dir+"/", main+"/")
	if inside { // The .gitignore is for other tools. Git's own rule must outlast `git clean -x`, which leaves the trees.
		within = "/" + strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(within)
		err = cmp.Or(target.Repo.Exclude(ctx, within+"task-[0-9]*-*/"), target.Repo.Exclude(ctx, within+keptDir+"/"))
	}
	return dir, !inside, err
}

// branchFor ends in random letters, so that a task of another hub's with the same number does not inherit the branch.
func (c *Claims) branchFor(ctx context.Context, target *lander.Target, task messages.Task) string {
	title := target.Private(ctx).Masking(c.Lander.Mask)(task.Title)
	words := strings.FieldsFunc(strings.ToLower(title), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	slug := strings.Join(words, "-")
	parts := []string{task.ID, strings.Trim(slug[:min(len(slug), slugBytes)], "-"), strings.ToLower(rand.Text()[:4])}
	return messages.TaskBranchPrefix + strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "-")
}

// prepare gives a claimed task its work tree: the one that it had here, else a new one with what was pushed, else one at the target's tip.
func (c *Claims) prepare(ctx context.Context, task messages.Task) (claim messages.Claim, err error) {
	target, tip, project, err := c.startOf(ctx, task)
	if task.Gate == messages.NoGate && messages.CodeOf(err) == messages.InvalidInput {
		return c.preparePlain(task)
	} else if err != nil {
		return claim, err
	}
	if task.Gate != messages.NoGate {
		if claim.Gates, err = gatesFor(project, task); err != nil {
			return claim, err
		}
	}
	trees, outside, err := treesDir(ctx, target, tip, project.Land)
	if err != nil {
		return claim, err
	}
	earlier, handover, pushed := task.Tree, messages.Handover{}, ""
	if !isHere(earlier, target) {
		tree := *cmp.Or(earlier, &messages.TaskTree{})
		if earlier == nil {
			tree.Branch = c.branchFor(ctx, target, task)
		}
		tree.Dir, tree.Repository, tree.Machine, tree.Unpushed = filepath.Join(trees, filepath.Base(tree.Branch)), target.Common, machine(), nil
		if task.Tree = &tree; earlier != nil && !reattach(ctx, target, tree.Dir) {
			pushed, handover.Missing = c.fetchWork(ctx, target, earlier)
		}
		if _, err := actors.AskHub(ctx, c.hub, messages.RecordWork{ClaimFence: fenceOf(task), Tree: task.Tree}); err != nil {
			return claim, err
		}
	}
	w, err := c.at(ctx, task, target)
	if err != nil {
		if w, err = c.create(ctx, task, target, tip, pushed); err != nil {
			return claim, err
		}
		c.tidy(ctx, target, trees)
	}
	release, err := w.hold(ctx)
	if err != nil {
		return claim, err
	}
	defer release()
	if earlier != nil {
		if err = w.takeOver(ctx, &handover, pushed, tip); err == nil {
			err = w.catchUp(ctx, &handover, tip)
		}
		if err != nil {
			return claim, err
		}
		claim.Handover = &handover
	}
	claim.Claimed, claim.Dir, claim.Branch = true, w.root(), task.Tree.Branch
	if claim.Next = "Work in dir, and nowhere else. Then call task_finish, which tests, commits and lands the work."; task.Gate == messages.NoGate {
		claim.Next = noteAdvice
	}
	if outside {
		claim.Next += " If your sandbox refuses to write there, ask the user to add " + trees + " to its writable directories."
	}
	if !exists(filepath.Join(w.at.GitDir, setupDone)) || exists(filepath.Join(w.at.GitDir, stripped)) {
		claim.SetupFailure, err = w.setUp(ctx, tip, project.Land, len(handover.Changed) == 0)
	}
	if err == nil && task.Gate != messages.NoGate {
		w.Lander.LearnTarget(target, tip, project, task.Gate)
	}
	return claim, err
}

// startOf returns the target that a task's work starts from, with its tip and the settings there.
func (c *Claims) startOf(ctx context.Context, task messages.Task) (target *lander.Target, tip string, project *settings.Project, err error) {
	if target, err = c.targetOf(ctx, task); err == nil {
		tip, err = target.Tip(ctx)
	}
	if project = (&settings.Project{Land: &settings.Land{}}); err == nil && target.Name != "" {
		project, err = target.Settings(ctx, tip)
	}
	return target, tip, project, err
}

func gatesFor(project *settings.Project, task messages.Task) (shown []messages.TaskGate, err error) {
	if _, err := lander.GatesOf(project); err != nil {
		return nil, err
	}
	gates, err := lander.GatesOf(project, task.Gate)
	if err != nil {
		return nil, unworkable{err}
	}
	for _, gate := range gates {
		shown = append(shown, messages.TaskGate{Command: gate.Command, Dir: gate.Dir})
	}
	return shown, nil
}

// setUp makes the tree ready to work in, and returns what failed if that is the tree's own fault. untouched says that no agent has changed it yet.
func (w *work) setUp(ctx context.Context, tip string, land *settings.Land, untouched bool) (failure string, err error) {
	if _, err := w.provideHooks(ctx); err != nil {
		return "", err
	}
	err = w.Lander.Gates.Ready(ctx, w.at.Top, w.root(), land)
	if unready, found := errors.AsType[*place.Error](err); found && (unready.ByTree || w.task.Gate == messages.NoGate) {
		failure, err = w.Lander.Mask(unready.Error()), nil
	} else if err == nil {
		err = w.noteSetUp(ctx, tip, untouched)
	}
	if err != nil {
		return "", err
	}
	if !untouched || w.task.Gate == messages.NoGate { // An earlier claim's changes must not become the baseline.
		return failure, ctx.Err()
	}
	return failure, w.TakeBaseline(ctx, w.root())
}

// noteSetUp records that the tree is ready, and if nothing else has changed it, what that has written.
func (w *work) noteSetUp(ctx context.Context, tip string, untouched bool) error {
	tree, done := "", filepath.Join(w.at.GitDir, setupDone)
	if err := os.RemoveAll(filepath.Join(w.at.GitDir, stripped)); err != nil || exists(done) { // The first record tells an agent's files from the setup's.
		return err
	}
	if untouched {
		if changed, _ := w.repo.Uncommitted(ctx); len(changed) > 0 {
			d, _ := w.Draft(ctx, tip) // What git cannot add now, the finish will name.
			tree = d.Tree
		}
		ignored, _ := place.IgnoredWork(ctx, w.at.Top) // Without them all is kept.
		inside, _ := inSubmodules(ctx, w.at.Top, uncommittedIn, place.IgnoredWork)
		w.noted.Given = slices.Concat(ignored, inside)
	}
	return cmp.Or(w.note(), os.WriteFile(done, []byte(tree), 0o666))
}

// isAsSetUp reports whether a tree differs from a commit in nothing, or only in what the setup has written, such as a lock file.
func (w *work) isAsSetUp(ctx context.Context, commit, tree string) (bool, error) {
	changed, err := w.repo.ChangedBetween(ctx, commit, tree)
	setUp, _ := os.ReadFile(filepath.Join(w.at.GitDir, setupDone)) // It is missing if the setup has failed.
	if len(changed) == 0 || len(setUp) == 0 || err != nil {
		return len(changed) == 0, err
	}
	since, pruned := w.repo.ChangedBetween(ctx, string(setUp), tree)
	return pruned == nil && !slices.ContainsFunc(changed, func(file string) bool { return slices.Contains(since, file) }), nil
}
