package persistence

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func stageWith(t *testing.T, dir, note string) *Staged {
	staged, err := Stage(dir, nil, quietLog)
	require.NoError(t, err)
	require.NoError(t, staged.Write([]Op{notes.In("t").Put(note)}))
	return staged
}

func TestACrashWhileAStoreIsSwappedLeavesTheOldOrTheNewOneWhole(t *testing.T) {
	for name, crash := range map[string]struct {
		want string
		at   func(dir string) error
	}{
		"while staging": {"old", func(string) error { return nil }},
		"once staged":   {"new", func(dir string) error { return os.Rename(dir+stagedSuffix, dir+nextSuffix) }},
		"while the old one goes": {"new", func(dir string) error {
			require.NoError(t, os.Remove(filepath.Join(dir, formatFile)))
			return os.Rename(dir+stagedSuffix, dir+nextSuffix)
		}},
		"once it is gone": {"new", func(dir string) error {
			require.NoError(t, os.RemoveAll(dir))
			return os.Rename(dir+stagedSuffix, dir+nextSuffix)
		}},
	} {
		dir := filepath.Join(t.TempDir(), "store")
		require.NoError(t, stageWith(t, dir, "old").Install())
		require.NoError(t, stageWith(t, dir, "new").Close())
		require.NoError(t, crash.at(dir))
		_, err := Open(dir, quietLog)
		require.ErrorContains(t, err, "belongs to a member of a cluster", name)
		s, err := OpenMember(dir, quietLog)
		require.NoError(t, err, name)
		got, _, err := notes.In("t").Load(s)
		require.NoError(t, err)
		assert.Equal(t, crash.want, got, name)
		require.NoError(t, s.Close())
	}
}

// Each bubble's clock starts at the same moment, so the second is a clock that has been put right.
func TestAFastClockDropsNothingOnAMember(t *testing.T) {
	dir, receipt := filepath.Join(t.TempDir(), "store"), notes.In("t").Str("receipt")
	withStore := func(test func(*Store, func() bool)) {
		synctest.Test(t, func(t *testing.T) {
			s, err := OpenMember(dir, quietLog)
			require.NoError(t, err)
			test(s, func() bool {
				_, found, err := receipt.Load(s)
				require.NoError(t, err)
				return found
			})
			require.NoError(t, s.Close())
		})
	}
	require.NoError(t, stageWith(t, dir, "kept").Install())
	withStore(func(s *Store, _ func() bool) {
		require.NoError(t, s.Write([]Op{receipt.Put("r").Until(time.Now().Add(time.Minute))}))
	})
	withStore(func(s *Store, found func() bool) {
		time.Sleep(2 * time.Minute)
		assert.False(t, found())
		var backup bytes.Buffer
		require.NoError(t, s.Backup(&backup))
		records, _ := CheckBackup(&backup)
		assert.Equal(t, 1, records)
		require.NoError(t, s.db.DropPrefix([]byte(notes.In("t").bytes+"z"), []byte(anchorKey))) // It rewrites the tables, as a compaction does.
		require.NoError(t, s.Write(nil))
	})
	withStore(func(s *Store, found func() bool) {
		sweep := func(before time.Time) {
			require.NoError(t, s.Sweep(t.Context(), before, func(drop func() error) error { return drop() }))
		}
		sweep(time.Now())
		assert.True(t, found())
		sweep(time.Now().Add(time.Hour))
		assert.False(t, found(), "the cluster's time has passed it")
		_, kept, _ := notes.In("t").Load(s)
		assert.True(t, kept)
	})
}

func TestAFullDiskIsAMembersFault(t *testing.T) {
	s := stageWith(t, filepath.Join(t.TempDir(), "store"), "note")
	defer s.Discard()
	require.NoError(t, s.Fault())
	s.disk.roomAt.Store(nil)
	s.disk.free = func(string) (int64, error) { return 1 << 20, nil }
	assert.Equal(t, messages.StorageFull, messages.CodeOf(s.Fault()))
	assert.Equal(t, messages.StorageFull, messages.CodeOf(s.Write(nil)))
	s.disk.free = freeBytes
}
