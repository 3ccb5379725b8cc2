package baseline

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/internal/filelock"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// passRetention is how long a pass in a place stands for another, and reportRetention how long it is believed which tests a
	// tree has. What is installed on the machine can change unseen.
	passRetention   = time.Hour
	reportRetention = 24 * time.Hour
	// maxRecords bounds the records of one repository.
	maxRecords = 200
	// A run that is under way elsewhere is waited for up to maxJoin.
	maxJoin = messages.DefaultGateWallclock
)

// recordFile names what is recorded about the gate's command on a tree. It is among the repository's places, so all work trees share it.
func (j *judgement) recordFile(parts ...string) string {
	gate := messages.MustJSON(messages.Gate{
		Command: j.Gate.Command, Dir: j.suite.Dir(), Tests: j.Gate.Tests, Report: j.Gate.Report, Strict: j.Gate.Strict, Protect: j.Gate.Protect,
	})
	return fmt.Sprintf("%s/runs/%x", j.Places.Pool(), sha256.Sum256(fmt.Appendf(gate, "%q", parts)))
}

func readRecord[T any](name string, retention time.Duration) (record T, found bool) {
	info, err := os.Stat(name)
	if err != nil || time.Since(info.ModTime()) > retention {
		return record, false
	}
	data, _ := os.ReadFile(name)
	return record, json.Unmarshal(data, &record) == nil
}

// writeRecord ignores a failure, which only costs another run.
func writeRecord[T any](name string, record T) {
	dir := filepath.Dir(name)
	_ = os.MkdirAll(dir, 0o700)
	if os.WriteFile(name+".new", messages.MustJSON(record), 0o600) == nil {
		_ = os.Rename(name+".new", name)
	}
	entries, _ := os.ReadDir(dir)
	var others []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			others = append(others, info)
		}
	}
	slices.SortFunc(others, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, other := range others {
		if i >= maxRecords || time.Since(other.ModTime()) > reportRetention {
			_ = os.Remove(filepath.Join(dir, other.Name()))
		}
	}
}

// recall returns which tests a tree has. What a run in a live work tree has shown never serves a commit.
func (j *judgement) recall(tree string) (e expected, found bool) {
	if e, found = readRecord[expected](j.recordFile("tests", tree), reportRetention); found || j.IsCommit {
		return e, found
	}
	return readRecord[expected](j.recordFile("live tests", tree), reportRetention)
}

func (j *judgement) remember(tree string, e expected) {
	if j.IsCommit {
		writeRecord(j.recordFile("tests", tree), e)
	} else {
		writeRecord(j.recordFile("live tests", tree), e)
	}
}

// pass is a run of the whole suite in a place, in which nothing failed.
type pass struct {
	Report testreport.Report `json:"report"`
	Took   time.Duration     `json:"took"`
}

// passFile is for the tree that the place shows.
func (j *judgement) passFile(ctx context.Context, tree string) string {
	if failpoint.On(failpoint.ReuseAnyPass) {
		tree = ""
	}
	return j.recordFile("pass", tree, j.place.Surroundings(ctx), fmt.Sprint(j.Gate.TimeoutS))
}

func (j *judgement) hasPassed(ctx context.Context, tree string) (bool, error) {
	if err := j.show(ctx, tree); err != nil {
		return false, err
	}
	_, found := readRecord[pass](j.passFile(ctx, tree), passRetention)
	return found, nil
}

// once makes a run of the tree that the place shows, unless it has passed before. It joins one that is under way.
// A failure is never reused, since its cause may have gone.
func (j *judgement) once(ctx context.Context, tree string, run func() (ran, error)) (ran, error) {
	name := j.passFile(ctx, tree)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return ran{}, err
	}
	lock, err := os.OpenFile(name+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return ran{}, err
	}
	defer filelock.Release(lock)
	if filelock.Take(ctx, lock, maxJoin) != nil && ctx.Err() != nil {
		return ran{}, ctx.Err()
	}
	defer os.Remove(lock.Name())
	if earlier, found := readRecord[pass](name, passRetention); found {
		return ran{Result: Result{Took: earlier.Took}, Report: earlier.Report, clean: true, reused: true}, nil
	}
	r, err := run()
	if err == nil && r.passed() && len(r.rewritten) == 0 {
		writeRecord(name, pass{r.Report, r.Took})
	}
	return r, err
}

func hiddenList(store *snapshot.Store) string { return store.Dir + "/snapshot-files" }

// knownHidden returns the files that runs have shown to be part of the tests, although nothing in their names says so.
func knownHidden(store *snapshot.Store) []string {
	list, _ := os.ReadFile(hiddenList(store)) // Most projects have none.
	return strings.FieldsFunc(string(list), func(c rune) bool { return c == 0 })
}

// noteHidden adds to those, and sorts the changes again if it has.
func (j *judgement) noteHidden(ctx context.Context, names []string) (err error) {
	known := knownHidden(j.Store)
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(known, names))))
	if len(all) == len(known) {
		return nil
	}
	if err = renameio.WriteFile(hiddenList(j.Store), []byte(strings.Join(all, "\x00")), 0o600); err == nil {
		j.suite = j.suite.WithHidden(all)
		j.changes, err = j.Changes(ctx, j.Baseline.Tree, j.Now.Tree)
	}
	return err
}
