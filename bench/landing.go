package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

var taskScenarios = []scenario{
	{"land-batch", func(l *lab) error { return errors.Join(landBatch(l, false), landBatch(l, true)) }},
	{"land-share", landShare}, {"task-claimers", taskClaimers}, {"task-claim", taskClaim}, {"task-wake", taskWake}, {"crew", benchCrew},
}

func landSettings(command string) rig.Files {
	return rig.Files{"crewlatch.toml": fmt.Sprintf("[gates.tests]\ncommand = %q\n[land]\ngate = \"tests\"\n", command)}
}

// landBatch lands 16 branches that arrive together, and then merges and gates the same ones one by one.
func landBatch(l *lab, withBad bool) error {
	const branches, badAt = 16, 10
	w, err := l.world()
	if err != nil {
		return err
	}
	runs := filepath.Join(w.Root, "runs")
	gate := fmt.Sprintf("echo >>%s; sleep %.2f; [ ! -e bad ]", runs, float64(l.size(200))/100)
	if err := w.InitRepository(landSettings(gate)); err != nil {
		return err
	}
	var names []string
	for i := range branches {
		if names = append(names, fmt.Sprint("good", i)); withBad && i == badAt {
			names[i] = "bad"
		}
		if _, err := w.Branch(names[i], rig.Files{names[i]: ""}); err != nil {
			return err
		}
	}
	s, err := w.Serve("--agent", "coder")
	if err != nil {
		return err
	}
	count := func(work func() error) (float64, time.Duration, error) {
		began := time.Now()
		err := errors.Join(os.RemoveAll(runs), work())
		counted, _ := os.ReadFile(runs)
		return float64(len(counted)), time.Since(began), err
	}
	byHand, handTook, err := count(func() error {
		err := inTree(w, "git", "checkout", "-qb", "by-hand")
		for _, name := range names {
			err = errors.Join(err, inTree(w, "sh", "-c", fmt.Sprintf("git merge -q --no-ff --no-edit %s && { (%s) || git reset -q --hard HEAD~; }", name, gate)))
		}
		return errors.Join(err, inTree(w, "git", "checkout", "-q", "main"))
	})
	if err != nil {
		return err
	}
	rounds, took, err := count(func() error {
		var calls []*rig.Pending
		for _, name := range names {
			calls = append(calls, s.Begin("land", messages.Land{Branch: name, WaitS: new(100.0)}, rig.Meta{}))
		}
		for i, call := range calls {
			if landing, err := rig.Result[messages.Landing](call); err != nil || !landing.Status.Ended() || (landing.Status == messages.LandingLanded) == (names[i] == "bad") {
				return errors.Join(err, fmt.Errorf("%s is %s", names[i], landing.Status))
			}
		}
		return inTree(w, "git", "diff", "--quiet", "main", "by-hand")
	})
	name, most := "16 good branches", 2.0
	if withBad {
		name, most = "15 good branches and a bad one", 10
	}
	l.report(figure{Name: name + ", in the queue", Unit: "gate rounds", Value: rounds, AtMost: &most}, figure{Name: name + ", one by one", Unit: "gate rounds", Value: byHand},
		figure{Name: name + ", until the last has landed", Unit: "s", Value: took.Seconds(), BaselineName: "merging and gating one by one", Baseline: handTook.Seconds()})
	return err
}

// landShare times whole landings whose gate passes at once, with main checked out.
func landShare(l *lab) error {
	w, err := l.world()
	if err != nil {
		return err
	}
	files := l.size(50_000)
	if err := errors.Join(plantTree(w, files, ""), inTree(w, "git", "branch", "-M", "main"), w.InitRepository(landSettings("true"))); err != nil {
		return err
	}
	n := l.size(10)
	for i := range n + warmUpOf(n) + 1 {
		if err := errors.Join(inTree(w, "git", "checkout", "-qb", fmt.Sprint("b", i), "main"), w.Commit(w.Dir, rig.Files{fmt.Sprint("p0/new", i): ""})); err != nil {
			return err
		}
	}
	s, err := w.Serve("--agent", "coder")
	if err != nil {
		return err
	}
	land := func(i int) error {
		landing, err := rig.Call[messages.Landing](s, "land", messages.Land{Branch: fmt.Sprint("b", i), WaitS: new(100.0)})
		if err == nil && landing.Status != messages.LandingLanded {
			err = fmt.Errorf("it did not land: %+v", landing)
		}
		return err
	}
	// The pause lets the new tree's index trust its files' times.
	if err := errors.Join(inTree(w, "git", "checkout", "-q", "main"), land(0), inTree(w, "sleep", "1")); err != nil {
		return err
	}
	times, err := l.timeEach(n, func(int) error { return inTree(w, "git", "status") }, func(i int) error { return land(i + 1) })
	if err == nil {
		l.report(latency(fmt.Sprintf("a landing on %d files", files), times[1], "git status", times[0].median(), 3))
	}
	return err
}

// backlog imports tasks that need no work tree, in the world's project.
func backlog(w *rig.World, tasks int) error {
	for chunk := range slices.Chunk(make([]int, tasks), messages.MaxImportTasks) {
		var plan []byte
		for range chunk {
			plan, tasks = fmt.Appendf(plan, "- [ ] Look into matter %d (gate: none)\n", tasks), tasks-1
		}
		if out := w.Run(string(plan), "task", "import", "-"); out.Code != 0 {
			return errors.New(out.Stderr)
		}
	}
	return nil
}

func claim(s *rig.Session, args messages.TaskClaim) (messages.Claim, error) {
	claim, err := rig.Call[messages.Claim](s, "task_claim", args)
	if err == nil && !claim.Claimed {
		err = errors.New(claim.Why)
	}
	return claim, err
}

func taskClaimers(l *lab) error {
	const claimers = 64
	w, err := l.world()
	if err != nil {
		return err
	}
	tasks, sessions := l.size(12_800), make([]*rig.Session, claimers)
	for i := range sessions {
		if sessions[i], err = w.Serve("--agent", fmt.Sprint("claimer", i)); err != nil {
			return err
		}
	}
	if err := backlog(w, tasks); err != nil {
		return err
	}
	claimed := make([]string, tasks)
	rate, err := l.rate(claimers, tasks, func(worker, i int) error {
		got, err := claim(sessions[worker], messages.TaskClaim{})
		if err == nil {
			claimed[i] = got.Task.ID
		}
		return err
	})
	slices.Sort(claimed)
	l.report(figure{Name: fmt.Sprintf("tasks shared among %d claimers, of %d", claimers, tasks), Unit: "tasks", Value: float64(tasks - len(slices.Compact(claimed))), AtMost: new(0.0)},
		figure{Name: fmt.Sprintf("claims by %d claimers", claimers), Unit: "/s", Value: rate})
	return err
}

func taskClaim(l *lab) error {
	var ops []operation
	sizes := []int{l.size(10_000), l.size(100_000)}
	for _, tasks := range sizes {
		w, err := l.world()
		if err != nil {
			return err
		}
		s, err := w.Serve("--agent", "coder")
		if err = errors.Join(err, backlog(w, tasks)); err != nil {
			return err
		}
		ops = append(ops, func(int) error {
			_, err := claim(s, messages.TaskClaim{})
			return err
		}, toolCall(s, "remember", func(i int) any { return messages.Remember{Content: fmt.Sprint("matter ", i, " is settled")} }))
	}
	times, err := l.timeEach(l.size(2000), ops[:3]...)
	if err == nil {
		l.report(latency(fmt.Sprintf("a claim with no work tree, of %d tasks", sizes[0]), times[0], "remember", times[1].median(), 2),
			latency(fmt.Sprintf("a claim with no work tree, of %d tasks", sizes[1]), times[2], fmt.Sprintf("of %d", sizes[0]), times[0].median(), 2))
	}
	return err
}

// taskWake times from a landing's end, as the hub stamps it, to the reply to the claimer that waited for it. The dependent needs no work tree.
func taskWake(l *lab) error {
	w, err := l.world()
	if err != nil {
		return err
	}
	if err := w.InitRepository(landSettings("true")); err != nil {
		return err
	}
	first, err := w.Serve("--agent", "first")
	if err != nil {
		return err
	}
	second, err := w.Serve("--agent", "second")
	if err != nil {
		return err
	}
	var wakes, sends samples
	for i := range l.size(100) {
		task, err := rig.Call[messages.TaskAdded](first, "task_add", messages.TaskAdd{Title: "Change"})
		if err != nil {
			return err
		}
		dependent, err := rig.Call[messages.TaskAdded](first, "task_add", messages.TaskAdd{Title: "Look", After: []string{task.ID}, Gate: messages.NoGate})
		if err != nil {
			return err
		}
		work, err := claim(first, messages.TaskClaim{ID: task.ID})
		if err = errors.Join(err, rig.Files{task.ID: ""}.Write(work.Dir)); err != nil {
			return err
		}
		finish := first.Begin("task_finish", messages.TaskFinish{ID: task.ID}, rig.Meta{})
		_, err = claim(second, messages.TaskClaim{ID: dependent.ID, WaitS: 50})
		woken := time.Now()
		_, unfinished := rig.Result[messages.Finish](finish)
		whole, unread := rig.Call[messages.Tasks](first, "task_list", messages.TaskList{ID: task.ID})
		if err = errors.Join(err, unfinished, unread); err != nil {
			return err
		}
		// A stamp is cut to whole milliseconds, which takes half of one off on average.
		wakes = append(wakes, woken.Sub(whole.Tasks[0].Evidence.EndedAt)-time.Millisecond/2)
		began := time.Now()
		_, err = rig.Call[messages.Sent](first, "mesh_send", messages.Send{To: "second", Message: fmt.Sprint("landed ", i)})
		if sends = append(sends, time.Since(began)); err != nil {
			return err
		}
		if _, err := rig.Call[messages.Inbox](second, "mesh_inbox", `{"limit":200}`); err != nil {
			return err
		}
	}
	l.report(latency("from a landing to the claim of its dependent", wakes, "mesh_send", sends.median(), 2))
	return nil
}
