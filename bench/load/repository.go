package load

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// target is the branch that everything lands on. It is checked out in the world's directory.
const target = "main"

// ServerVariable is set for the processes that the merge queue's gate leaves running.
const ServerVariable = "SERVER"

// startServer leaves a process that is slow to end, and that holds a lock for its directory as a server holds its port.
const startServer = `exec 9>>"$MARKS.place.$(pwd | cksum | tr -d ' ')"
if flock -n 9; then echo ` + MarkServed + ` "$PWD"; else echo ` + MarkStale + ` "$PWD"; fi >>"$MARKS"
` + ServerVariable + `=1 sh -c 'trap "sleep 0.1; exit" TERM; sleep 3600 & wait' >/dev/null 2>&1 &
exec 9>&-`

// landGate fails on a bad file, and on a left file beside a right one: those merge cleanly and pass alone.
// When it passes, it marks the tree that it found on disk, by an index of its own. It reports one test, which shows no change.
const landGate = startServer + `
has() { test -e "$1"; }
if has work/*.bad || { has work/*.left && has work/*.right; }; then exit 1; fi
export GIT_INDEX_FILE="$MARKS.index.$$"
git add --all --force && tree=$(git write-tree) && rm "$GIT_INDEX_FILE" && echo ` + MarkTree + ` "$tree" >>"$MARKS" &&
echo '<testsuite><testcase name="work"/></testsuite>' >report.xml`

// A task may have a gate of its own. ProvingGate fails until there is a flag, which only such a task makes. The other never fails.
const (
	ProvingGate = "flag"
	idleGate    = "idle"
)

// The kinds of change, of a task or a branch.
const (
	changeGood  = "good"
	changeBad   = "bad"
	changeLeft  = "left"
	changeRight = "right"
	// changeClash rewrites sharedFile, and so conflicts with any other such change.
	changeClash = "clash"
	// changeLeak writes a secret, and changeCommittedLeak also commits it.
	changeLeak          = "leak"
	changeCommittedLeak = "committed-leak"
	changeFlag          = "flag"

	sharedFile = "work/shared"
)

// The files that the user edits and never commits: one is tracked, one untracked and one ignored.
var userFiles = []string{"notes.md", "draft.md", ".env"}

// layProject commits the merge queue's gate, and for each agent a gate and the file that it protects.
func (c *Crew) layProject() error {
	c.world.Env = append(c.world.Env, "MARKS="+c.scratch("marks"))
	files := rig.Files{".gitignore": ".env\nreport.xml\n", "notes.md": "", sharedFile: "\n"}
	var settings strings.Builder
	settings.WriteString("[land]\ngate = 'land'\n")
	if c.opts.Pulls {
		settings.WriteString("remote = 'origin'\nvia = 'pull-request'\n")
	}
	fmt.Fprintf(&settings, "[gates.land]\ntests = 'junit'\nreport = 'report.xml'\ncommand = '''\n%s'''\n", landGate)
	fmt.Fprintf(&settings, "[gates.%s]\ncommand = 'ls work/*.flag'\n[gates.%s]\ncommand = 'true'\n", ProvingGate, idleGate)
	for _, seat := range c.agents() {
		fmt.Fprintf(&settings, "[gates.%s]\ncommand = '%s'\nprotect = [%q]\n", seat.Name, seat.gateCommand(), filepath.Base(seat.guard()))
		files[filepath.Base(seat.guard())] = guardText
	}
	files["crewlatch.toml"] = settings.String()
	if err := errors.Join(os.WriteFile(c.scratch("marks"), nil, 0o600), c.world.InitRepository(files)); err != nil {
		return err
	}
	for _, name := range userFiles {
		c.editAsUser(name)
	}
	if c.opts.Pulls {
		return c.layRemote()
	}
	return nil
}

// editAsUser adds a line to a file in the target's checkout.
func (c *Crew) editAsUser(name string) {
	defer c.needRoom()()
	line := name + ":" + c.token()
	file, err := os.OpenFile(filepath.Join(c.world.Dir, name), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(err)
	_, err = fmt.Fprintln(file, line)
	must(errors.Join(err, file.Close()))
	c.record(func(h *History) { h.Edits = append(h.Edits, line) })
}

func (l worker) editCheckout() { l.crew.editAsUser(userFiles[l.IntN(len(userFiles))]) }

// Trees counts the repository's work trees, the queue's too, and its branches.
func (c *Crew) Trees() (trees, branches int, err error) {
	entries, _ := os.ReadDir(filepath.Join(c.world.Dir, ".git", "worktrees")) // Git removes it with the last one.
	names, err := c.world.Git(c.world.Dir, "for-each-ref", "--format=%(refname)")
	return len(entries), len(strings.Fields(names)), err
}

// TasksLanded counts the tasks that the target's history has.
func (c *Crew) TasksLanded() (int, error) {
	count, err := c.world.Git(c.targetDir(), "rev-list", "--count", "--first-parent", "--grep=^Merge branch '"+messages.TaskBranchPrefix+"task-", target)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(count)
}

// readTarget returns the target's history since its first commit.
func (c *Crew) readTarget() (t Target, err error) {
	const format = "--format=%H %T %(trailers:key=Landing,valueonly,separator=%x20) %(trailers:key=Unverified,keyonly,separator=%x20)"
	moves, movesErr := c.world.Git(c.targetDir(), "log", "--walk-reflogs", format, target)
	commits, commitsErr := c.world.Git(c.targetDir(), "log", "--first-parent", format, target)
	if err := errors.Join(movesErr, commitsErr); err != nil {
		return t, err
	}
	parse := func(log string) (list []Commit) {
		for line := range strings.Lines(log) {
			words := append(strings.Fields(line), "")
			list = append(list, Commit{ID: words[0], Tree: words[1], Landing: words[2], Unverified: slices.Contains(words, "Unverified")})
		}
		return list[:len(list)-1]
	}
	t.Moves, t.Commits = parse(moves), parse(commits)
	lines, err := c.world.Git(c.targetDir(), "grep", "-h", "", target, "--", "work")
	t.Lines = lineSet(lines)
	return t, errors.Join(err, c.readPublished(&t))
}

func lineSet(text string) map[string]bool {
	set := map[string]bool{}
	for line := range strings.FieldsSeq(text) {
		set[line] = true
	}
	return set
}

// readUncommitted adds the lines of the user's files, and those of each task's own files in its work tree, to h.Kept.
func (c *Crew) readUncommitted(h *History) {
	var paths []string
	for _, name := range userFiles {
		paths = append(paths, filepath.Join(c.world.Dir, name))
	}
	for _, task := range h.Tasks {
		if task.Tree != nil {
			own, _ := filepath.Glob(filepath.Join(task.Tree.Dir, "work", task.ID+".*"))
			paths = append(paths, own...)
		}
	}
	h.Kept = map[string]bool{}
	for _, path := range paths {
		text, _ := os.ReadFile(path) // What is gone is for the checker to find.
		maps.Copy(h.Kept, lineSet(string(text)))
	}
}
