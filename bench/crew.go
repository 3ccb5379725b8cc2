package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// benchCrew times a crew of scripted agents on independent tasks, against the least that the agents' and gates' own time allows.
func benchCrew(l *lab) error {
	const workers = 8
	w, err := l.world()
	if err != nil {
		return err
	}
	tasks := max(l.size(64), workers)
	agent, gate := time.Duration(l.size(5000))*time.Millisecond, time.Duration(l.size(2000))*time.Millisecond
	var plan strings.Builder
	for i := range tasks {
		fmt.Fprintf(&plan, "- [ ] Write part %d\n", i)
	}
	if err := w.InitRepository(landSettings(fmt.Sprintf("sleep %.3f", gate.Seconds()))); err != nil {
		return err
	}
	if _, err := w.Output(plan.String(), "task", "import", "-"); err != nil {
		return err
	}
	began := time.Now()
	output, err := w.Command("crew", "--agents", fmt.Sprint(workers), "--runner", fmt.Sprintf("sleep %.3f; touch $CREWLATCH_TASK_ID", agent.Seconds())).CombinedOutput()
	took := time.Since(began)
	if err != nil {
		return errors.Join(err, errors.New(string(output)))
	}
	// A worker's task takes its agent, the gate in its tree, and one round of the queue, which all that arrive together can share.
	least := time.Duration((tasks+workers-1)/workers) * (agent + 2*gate)
	l.report(figure{
		Name: fmt.Sprintf("a crew of %d on %d tasks", workers, tasks), Unit: "s", Value: took.Seconds(),
		BaselineName: "its agents and gates alone", Baseline: least.Seconds(),
	}.withGoal(1.2))
	return nil
}
