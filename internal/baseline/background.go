package baseline

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/internal/filelock"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/internal/snapshot"
)

// This file has the run of a baseline while its agent works. That run gives way to every judgement in the repository, since
// it may hold a port or a database, and since a run at low priority is not worth waiting for.

const (
	// Judgements share the lock judging, and a run in the background holds learning.
	judging, learning = "judging.lock", "learning.lock"
	// That run looks for a judgement every givingWayPoll, and one waits up to maxGivingWay for its end.
	givingWayPoll = 50 * time.Millisecond
	maxGivingWay  = 3 * time.Second
)

type learningKey struct{}

// IsLearning reports whether the commands that run under ctx are to have the lowest priority.
func IsLearning(ctx context.Context) bool { return ctx.Value(learningKey{}) != nil }

// Learn runs the baseline, if its tests are not known and the suite has been slow on this machine. Only a pass is kept, since
// a test may fail for its low priority. A gate that has a slot or keeps processes would be in the way, and is left alone.
func (c Check) Learn(ctx context.Context) error {
	j := &judgement{Check: c}
	if !j.wasSlow() || !j.suite.HasReport() || j.Gate.Slot != "" || j.Gate.KeepProcesses {
		return nil
	}
	tree, err := j.Tree(ctx, j.Baseline)
	if err != nil {
		return err
	}
	failedFile := j.recordFile("not learned", tree)
	_, failed := readRecord[bool](failedFile, reportRetention)
	if _, known := j.recall(tree); known || failed {
		return nil
	}
	release, alone := j.lock(ctx, learning, filelock.Take, 0)
	defer release()
	if !alone || j.isJudging(ctx) {
		return nil
	}
	defer j.close()
	ctx, giveWay := context.WithCancel(context.WithValue(ctx, learningKey{}, true))
	var watching sync.WaitGroup
	defer watching.Wait()
	defer giveWay()
	watching.Go(func() {
		defer giveWay()
		for !j.isJudging(ctx) && pause.For(ctx, givingWayPoll) == nil {
			continue
		}
	})
	var run ran
	if !j.IsCommit && len(j.Store.Submodules()) > 0 { // The agent may have changed one already.
		var now snapshot.State
		now, err = j.Take(ctx)
		j.Now.Tree = now.Tree
	}
	if err == nil {
		err = j.show(ctx, tree)
	}
	if err == nil {
		run, err = j.runShown(ctx, nil, maxJoin)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil || !run.passed():
		writeRecord(failedFile, true)
		return err
	default:
		return j.rememberRun(ctx, tree, run)
	}
}

// begin returns a judgement, once a run in the background has given way to it.
func (c Check) begin(ctx context.Context) (j *judgement, end func()) {
	j = &judgement{Check: c}
	release, _ := j.lock(ctx, judging, filelock.Share, maxGivingWay)
	ended, _ := j.lock(ctx, learning, filelock.Share, maxGivingWay)
	ended()
	return j, func() {
		j.close()
		release()
	}
}

func (j *judgement) isJudging(ctx context.Context) bool {
	release, free := j.lock(ctx, judging, filelock.Take, 0)
	release()
	return !free
}

// lock takes one of the repository's locks. release may be called even if it has not.
func (j *judgement) lock(ctx context.Context, name string, take func(context.Context, *os.File, time.Duration) error, patience time.Duration) (release func(), held bool) {
	_ = os.MkdirAll(j.Places.Pool(), 0o700) // The file says what is wrong.
	file, err := os.OpenFile(filepath.Join(j.Places.Pool(), name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return func() {}, false
	}
	return func() { filelock.Release(file) }, take(ctx, file, patience) == nil
}

// slowFile exists while the gate's command counts as slow. It outlasts the records, which are of trees.
func (j *judgement) slowFile() string {
	return fmt.Sprintf("%s/slow-%.8x", j.Places.Pool(), sha256.Sum256([]byte(j.suite.Dir()+"\x00"+j.Gate.Command)))
}

func (j *judgement) wasSlow() bool {
	_, err := os.Stat(j.slowFile())
	return err == nil
}

// noteTime takes a run of the whole suite. One that fails may have ended early. A failure to write only costs time.
func (j *judgement) noteTime(r Result) {
	if r.Took >= slowSuite {
		_ = os.WriteFile(j.slowFile(), nil, 0o600)
	} else if r.ExitCode == 0 {
		_ = os.Remove(j.slowFile())
	}
}
