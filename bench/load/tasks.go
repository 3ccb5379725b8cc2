package load

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// backlog is how many tasks the builders keep ready.
const backlog = 4

// taskChanges lists a kind once for each time in twelve that it is drawn.
var taskChanges = []string{
	changeGood, changeGood, changeGood, changeBad, changeLeft, changeRight, changeClash, changeClash, changeLeak, changeCommittedLeak, changeFlag, changeFlag,
}

// noteStart begins each note that the person writes on a task.
const noteStart = "steer-"

var notes = regexp.MustCompile(noteStart + `[a-z]+`)

// editScript is one lap of an agent's work on a task, for builders and the crew alike. It reads the task's title and notes,
// mends all that could fail, and on the first lap makes the title's kind of change. Each lap also leaves a file that holds its own name.
func (c *Crew) editScript() string {
	mend := "rm -f work/*.bad work/*.left work/*.right work/*.leak work/*.flag"
	if c.opts.Retention != 0 {
		mend = "rm -f work/*.*"
	}
	return `read token kind; grep -o '` + noteStart + `[a-z]*' | sed 's/^/` + MarkHeard + ` /' >>"$MARKS"; set -e; ` + mend + `
if git cat-file -e "HEAD:work/$token.leak" 2>/dev/null; then git reset -q --soft HEAD^; git rm -q --cached "work/$token.leak"; fi
if grep -q '^<<<<<<<' ` + sharedFile + `; then echo "$token.mended" >` + sharedFile + `; fi
case $CREWLATCH_LAP$kind in
1` + changeClash + `) echo "$token" >` + sharedFile + ` ;;
1*leak) echo "` + secretStart + `$token" >"work/$token.leak"; echo ` + MarkSecret + ` "$token" >>"$MARKS"
	if [ $kind = ` + changeCommittedLeak + ` ]; then git add "work/$token.leak"; git commit -qm Leak "work/$token.leak"; fi ;;
*` + changeFlag + `) echo "$token" >"work/$token.flag" ;;
1*) echo "$token.$kind" >"work/$token.$kind" ;;
esac
file=$(mktemp "work/$CREWLATCH_TASK_ID.XXXXXXXX"); echo "$file" >"$file"; echo ` + MarkEdit + ` "$file" >>"$MARKS"`
}

func (l worker) newTask(token string) messages.TaskAdd {
	kind := taskChanges[l.IntN(len(taskChanges))]
	task := messages.TaskAdd{Title: token + " " + kind, Priority: new(l.IntN(messages.LowestPriority + 1))}
	if kind == changeFlag {
		task.Gate = ProvingGate
	} else if l.oneIn(4) {
		task.Gate = idleGate
	}
	return task
}

func (l worker) addTask(after []string) (id string) {
	token := l.crew.token()
	task := l.newTask(token)
	task.After = after
	l.attempt(l.keyOrNone(token), func(meta rig.Meta) Call {
		added, made := call[messages.TaskAdded](l.Seat, "task_add", task, meta)
		id = added.ID
		l.wrote(Write{Call: made, Item: item(kindTask, token), ID: id})
		return made
	})
	return id
}

// doTask fills the backlog, reaches for a task that another has, and then works on one that is ready.
func (l worker) doTask() {
	ready, made := ask[messages.Tasks](l.Seat, "task_list", messages.TaskList{State: messages.TaskReady, Limit: backlog})
	if made.Outcome == OK && ready.Count < backlog {
		if id := l.addTask(nil); id != "" {
			ready.Tasks = append(ready.Tasks, messages.Task{ID: id})
			if l.oneIn(3) {
				l.addTask([]string{id})
			} else {
				l.addTask(nil)
			}
		}
	}
	claimed, _ := ask[messages.Tasks](l.Seat, "task_list", messages.TaskList{State: messages.TaskClaimed})
	for _, tasks := range [][]messages.Task{claimed.Tasks, ready.Tasks} {
		if len(tasks) > 0 {
			if claim := l.claim(tasks[l.IntN(len(tasks))].ID); claim.Dir != "" {
				l.workOn(claim)
			}
		}
	}
}

func (s *Seat) calledOnTask(c TaskCall) {
	s.crew.record(func(h *History) { h.TaskCalls = append(h.TaskCalls, c) })
}

func (s *Seat) claim(id string) messages.Claim {
	claim, made := ask[messages.Claim](s, "task_claim", messages.TaskClaim{ID: id})
	c := TaskCall{Call: made, ID: id}
	if claim.Claimed {
		c.Claim = claim.Task.Claim
	}
	s.calledOnTask(c)
	s.hear(string(messages.MustJSON(claim)))
	return claim
}

// hear marks the notes in what an agent was shown.
func (s *Seat) hear(text string) {
	for _, note := range notes.FindAllString(text, -1) {
		s.crew.mark(MarkHeard, note)
	}
}

// steer writes a note on a task that an agent is working on.
func (l worker) steer() {
	claimed, _ := post[messages.Tasks](l.crew, "tasks", messages.TaskList{State: messages.TaskClaimed})
	if len(claimed.Tasks) == 0 {
		return
	}
	note := Note{claimed.Tasks[l.IntN(len(claimed.Tasks))].ID, noteStart + l.crew.token()}
	task, made := post[messages.Task](l.crew, "update-task", messages.TaskUpdate{ID: note.Task, Action: messages.TaskNoteAction, Note: note.Text})
	if made.Outcome == OK && task.State == messages.TaskClaimed {
		l.crew.record(func(h *History) { h.Notes = append(h.Notes, note) })
	}
}

func (s *Seat) finish(id string, waitS float64) (messages.Finish, Call) {
	result, made := ask[messages.Finish](s, "task_finish", messages.TaskFinish{ID: id, WaitS: &waitS})
	s.calledOnTask(TaskCall{Call: made, ID: id, Commit: result.Commit})
	s.hear(result.News)
	return result, made
}

// workOn edits and finishes a task until it is done, or leaves its uncommitted work to the next owner.
func (l worker) workOn(claim messages.Claim) {
	id := claim.Task.ID
	if l.oneIn(3) {
		l.stopTurn()
	}
	for lap := range maxAttempts {
		env := map[string]string{"CREWLATCH_TASK_ID": id, "CREWLATCH_LAP": strconv.Itoa(lap + 1)}
		edit, _ := ask[messages.ShellResult](l.Seat, "shell_run", messages.ShellRun{Command: "cd '" + claim.Dir + "' || exit; " + l.crew.editScript(), Stdin: claim.Task.Title + "\n", Env: env})
		if edit.State != messages.ShellCompleted || *edit.ExitCode != 0 || l.oneIn(5) {
			break
		}
		result, made := l.awaitFinish(id, claim.Dir)
		if made.Outcome == OK && result.State == messages.TaskDone {
			return
		}
		if made.Outcome != OK || result.State != messages.TaskClaimed || result.Pending {
			break
		}
	}
	_, made := ask[struct{}](l.Seat, "task_update", messages.TaskUpdate{ID: id, Action: messages.TaskRelease})
	l.calledOnTask(TaskCall{Call: made, ID: id})
}

// awaitFinish at times does not wait at first, and goes on editing while the task is landing.
func (l worker) awaitFinish(id, dir string) (result messages.Finish, made Call) {
	waitS, late := landWaitS, ""
	if l.oneIn(2) {
		waitS = l.Float64() / 2
	}
	for range maxAttempts {
		if result, made = l.finish(id, waitS); made.Outcome != OK || !result.Pending && result.State != messages.TaskLanding {
			break
		}
		if waitS = landWaitS; late == "" && result.State == messages.TaskLanding {
			late = l.editLate(id, dir)
		}
	}
	// Once the agent has seen that the tree was kept for its late file, it takes that away, so that the tree can be cleaned.
	if late != "" && result.State == messages.TaskDone && strings.Contains(result.Next, late) && os.Remove(filepath.Join(dir, late)) == nil {
		l.crew.record(func(h *History) { h.Withdrawn = append(h.Withdrawn, late) })
	}
	return result, made
}

// editLate writes a file in the tree of a task that is landing. It counts as work only if the task was not yet done after that.
func (s *Seat) editLate(id, dir string) string {
	name, done := "work/"+id+"."+s.crew.token(), s.crew.needRoom()
	err := os.WriteFile(filepath.Join(dir, name), []byte(name+"\n"), 0o600)
	if done(); !errors.Is(err, os.ErrNotExist) {
		must(err)
	}
	if now, _ := ask[messages.Tasks](s, "task_list", messages.TaskList{ID: id}); err == nil && now.Count == 1 && now.Tasks[0].State != messages.TaskDone {
		s.crew.record(func(h *History) { h.Edits = append(h.Edits, name) })
	}
	return name
}

// cleanTrees removes the work trees of the tasks that landed while nobody waited.
func (l worker) cleanTrees() {
	made := Call{Life: Life{Agent: l.Name}, Tool: "task clean", Begin: l.crew.Now()}
	out := l.crew.world.Run("", "task", "clean", "--json")
	_, err := decodeReply[struct{}]([]byte(out.Stdout))
	l.crew.ended(made, err)
}
