package main

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// waitingStory has one agent wait on a gate that only another can pass, and then kills the hub.
func waitingStory(ctx context.Context, st *stage) error {
	fmt.Println("One agent waits on a gate that only another can pass.")
	a, err := st.start(ctx, "a")
	if err != nil {
		return err
	}
	b, err := st.start(ctx, "b")
	if err != nil {
		return err
	}

	type ending struct {
		run messages.LoopResult
		err error
		at  time.Time
	}
	ended := make(chan ending, 1)
	narrate("a", `loop_run(name="ship", gate_query="build passed")`)
	go func() {
		run, err := demoCall[messages.LoopResult](ctx, a, "loop_run", messages.LoopRun{Name: "ship", GateQuery: "build passed"})
		ended <- ending{run, err, time.Now()}
	}()
	var sent time.Time
	for _, content := range []string{"The build has not passed", "The build passed on main"} {
		select {
		case lap := <-a.progress:
			narrate("a", "is waiting: %s", lap)
		case early := <-ended:
			return fmt.Errorf("the loop ended early, as %s: %w", early.run.Status, early.err)
		}
		narrate("b", "remember(%q)", content)
		sent = time.Now()
		if _, err := demoCall[messages.Remembered](ctx, b, "remember", messages.Remember{Content: content}); err != nil {
			return err
		}
	}
	end := <-ended
	if end.err != nil {
		return end.err
	}
	if !end.run.Succeeded() {
		return fmt.Errorf("the loop ended as %s (%s)", end.run.Status, end.run.Reason)
	}
	narrate("a", "gets %s at lap %d, %s after b's call, on memory %d by %s",
		end.run.Status, end.run.Laps, end.at.Sub(sent).Round(100*time.Microsecond), end.run.Evidence.MemoryID, end.run.Evidence.Author)
	return killHubAndLook(ctx, st, a, b, end.run)
}

func killHubAndLook(ctx context.Context, st *stage, a, b *demoAgent, run messages.LoopResult) error {
	fmt.Println("\nThe hub is killed, and both sessions carry on.")
	before, err := st.system.Status(ctx)
	if err != nil {
		return err
	}
	narrate("hub", "kill -9 %d", before.Hub.PID)
	if err := syscall.Kill(before.Hub.PID, syscall.SIGKILL); err != nil {
		return err
	}
	found, err := demoCall[messages.Recalled](ctx, b, "recall", messages.Recall{Query: "build passed on main", Limit: 1})
	if err != nil {
		return err
	}
	laps, err := demoCall[messages.Laps](ctx, a, "loop_show", messages.LoopShow{RunID: run.RunID})
	if err != nil {
		return err
	}
	after, err := st.system.Status(ctx)
	if err != nil {
		return err
	}
	if found.Count == 0 || laps.Count != run.Laps {
		return fmt.Errorf("after the kill there are %d memories and %d of %d laps", found.Count, laps.Count, run.Laps)
	}
	narrate("hub", "is back as pid %d, started by a session", after.Hub.PID)
	narrate("b", "recall finds %q (score %v)", found.Results[0].Content, found.Results[0].Score)
	for _, lap := range laps.Laps {
		narrate("a", "loop_show has lap %d: %s: %s", lap.Lap, lap.Decision, lap.Detail)
	}
	return nil
}
