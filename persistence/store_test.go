package persistence

import (
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

var (
	quietLog = slog.New(slog.DiscardHandler)
	notes    = Table[string]{"test-note"}
	blobs    = Table[[]byte]{"test-blob"}
)

// openStore returns a store and a function that sends it commits together and returns how each ended.
func openStore(t *testing.T, dir string) (*Store, func(...Commit) []error) {
	s, err := Open(dir, quietLog)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s, actorOf(s)()
}

// actorOf starts the persistence actor. Each call of connect gives one more sender.
func actorOf(s *Store) (connect func() func(...Commit) []error) {
	root := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return quietLog })).Root
	writer := root.Spawn(actor.PropsFromProducer(s.Actor))
	return func() func(...Commit) []error {
		ends := make(chan error, 100)
		replyTo := root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
			if done, ok := ctx.Message().(Committed); ok {
				ends <- done.Err
			}
		}))
		return func(commits ...Commit) (errs []error) {
			for _, c := range commits {
				c.ReplyTo = replyTo
				root.Send(writer, &c)
			}
			for range commits {
				errs = append(errs, <-ends)
			}
			return errs
		}
	}
}

func scanAll(t *testing.T, s *Store, prefix Key[string], r Range[string]) (values []string) {
	require.NoError(t, s.View(func(snap Snapshot) (err error) {
		values, _, err = prefix.Page(snap, r, 0, 100)
		return err
	}))
	return values
}

func TestNoNameReachesIntoAnothersRange(t *testing.T) {
	s, commit := openStore(t, "")
	names := []string{"", "a", "a\x00", "a\x00\x01", "a\x00\x01test-note\x00\x01", "a\x00\xff", "ab"}
	var ops []Op
	for _, tenant := range names {
		for _, name := range names {
			ops = append(ops, notes.In(tenant).Str(name).Num(1).Put("first"), notes.In(tenant).Str(name).Num(1<<63).Put("second"))
		}
	}
	require.NoError(t, commit(Commit{Ops: ops})[0])
	for _, tenant := range names {
		for _, name := range names {
			assert.Equal(t, []string{"second", "first"}, scanAll(t, s, notes.In(tenant).Str(name), Range[string]{Reverse: true}))
		}
	}
	perTenant := map[string]int{}
	require.NoError(t, s.View(func(snap Snapshot) error { return notes.All(snap, func(tenant, _ string) { perTenant[tenant]++ }) }))
	for _, tenant := range names {
		assert.Equal(t, 2*len(names), perTenant[tenant], "%q", tenant)
	}
}

func TestAFailedCommitFailsOnlyItsWritersLaterOnes(t *testing.T) {
	s, commit := openStore(t, t.TempDir())
	put := func(writer uint64, text string) Commit {
		return Commit{Writer: writer, Ops: []Op{notes.In("t").Str(text).Put(text)}}
	}
	errs := commit(put(1, "before"), Commit{Writer: 1, Ops: make([]Op, MaxCommitOps+1)}, put(1, "lost"), put(2, "other"))
	for i, want := range []messages.Code{"", messages.TooLarge, messages.TooLarge, ""} {
		assert.Equal(t, want, messages.CodeOf(errs[i]), "commit %d", i)
	}
	assert.Equal(t, []string{"before", "other"}, scanAll(t, s, notes.In("t"), Range[string]{}))
}

func TestCommitsAtTheLimitsFitOnDiskAndInMemory(t *testing.T) {
	for _, dir := range []string{t.TempDir(), ""} {
		_, commit := openStore(t, dir)
		var commits []Commit
		for _, size := range []int{0, 50, inlineValueBytes - 1, inlineValueBytes, MaxValueBytes} {
			var ops []Op
			for cost := 0; len(ops) < MaxCommitOps; {
				op := blobs.In("t").Num(uint64(len(ops))).Put(make([]byte, size))
				if cost += op.Cost(); cost > MaxCommitCost {
					break
				}
				ops = append(ops, op)
			}
			commits = append(commits, Commit{Ops: ops}, Commit{Ops: ops})
		}
		for i, err := range commit(commits...) {
			assert.NoError(t, err, "commit %d in %q", i, dir)
		}
	}
}

func TestAFullDiskRefusesWritesAndKeepsReads(t *testing.T) {
	dir := t.TempDir()
	s, commit := openStore(t, dir)
	assert.True(t, s.db.Opts().SyncWrites)
	var free atomic.Int64
	s.disk.free = func(string) (int64, error) { return free.Load(), nil }
	write := func(writer uint64, essential bool) messages.Code {
		return messages.CodeOf(commit(Commit{Writer: writer, Essential: essential, Ops: []Op{notes.In("t").Num(writer).Put("kept")}})[0])
	}
	free.Store(writeReserve - 1)
	assert.Equal(t, messages.StorageFull, write(1, false))
	assert.Empty(t, write(2, true))
	free.Store(0)
	assert.Equal(t, messages.StorageFull, write(3, true))
	assert.NoFileExists(t, filepath.Join(dir, ballastFile))
	assert.Equal(t, []string{"kept"}, scanAll(t, s, notes.In("t"), Range[string]{}))
	free.Store(1 << 30)
	assert.Empty(t, write(4, false))
}

func TestAnExpiredRecordIsGone(t *testing.T) {
	s, commit := openStore(t, "")
	require.NoError(t, commit(Commit{Ops: []Op{
		notes.In("t").Num(1).Put("old").Until(time.Now().Add(-2 * time.Second)), notes.In("t").Num(2).Put("new").Until(time.Now().Add(time.Hour)),
	}})[0])
	assert.Equal(t, []string{"new"}, scanAll(t, s, notes.In("t"), Range[string]{}))
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, formatFile), []byte("99\n"), 0o600))
	_, err := Open(dir, quietLog)
	assert.ErrorContains(t, err, "has format 99")
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestOpensAfterACrashLeftEmptyLogFiles(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"00001.mem", "000001.vlog"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	_, commit := openStore(t, dir)
	assert.NoError(t, commit(Commit{Ops: []Op{notes.In("t").Put("x")}})[0])
}
