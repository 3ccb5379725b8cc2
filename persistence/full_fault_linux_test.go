package persistence

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/messages"
)

func ownMounts(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
}

// smallDisk mounts a file system that only this process sees.
func smallDisk(t *testing.T, bytes int) string {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", bytes)); err != nil {
		t.Skipf("a small disk cannot be mounted: %v", err)
	}
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// fillDisk takes all the space that is left, as another program would, and returns the function that frees it.
func fillDisk(t *testing.T, dir string) (free func()) {
	file, err := os.CreateTemp(dir, "other")
	require.NoError(t, err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	assert.ErrorIs(t, err, unix.ENOSPC)
	assert.NoError(t, file.Close())
	return func() { require.NoError(t, os.Remove(file.Name())) }
}

// writers commit records of several sizes side by side, and remember what was acknowledged.
type writers struct {
	sync.Mutex
	acknowledged history
	refused      []uint64
	next         uint64
}

// untilRefused returns when the disk has refused each writer. It runs meanwhile once they are under way.
func (w *writers) untilRefused(t *testing.T, commit func() func(...Commit) []error, meanwhile func()) {
	var all sync.WaitGroup
	underWay := make(chan struct{})
	started := sync.OnceFunc(func() { close(underWay) })
	for _, size := range []int{100, 20_000, 60_000, 300_000} {
		commit := commit()
		all.Go(func() {
			defer started()
			for err := error(nil); err == nil; started() {
				w.Lock()
				w.next++
				n := w.next
				w.Unlock()
				value := bytes.Repeat(fmt.Appendf(nil, "%9d.", n), size/10)
				err = commit(Commit{Writer: n, Ops: []Op{blobs.In("t").Num(n).Put(value)}})[0]
				w.Lock()
				if err == nil {
					w.acknowledged[n] = value
				} else {
					w.refused = append(w.refused, n)
					assert.Equal(t, messages.StorageFull, messages.CodeOf(err), err)
				}
				w.Unlock()
			}
		})
	}
	<-underWay
	meanwhile()
	all.Wait()
}

func (w *writers) check(t *testing.T, s *Store) {
	require.NoError(t, w.acknowledged.check(t, s))
	for _, n := range w.refused {
		_, found, err := blobs.In("t").Num(n).Load(s)
		require.NoError(t, err)
		assert.False(t, found, "record %d was refused", n)
	}
}

func TestASmallDiskIsFilledUnderLoadAndFreedAgain(t *testing.T) {
	if !inChild(t, ownMounts) {
		return
	}
	disk := smallDisk(t, 160<<20)
	dir, spare := filepath.Join(disk, "store"), filepath.Join(disk, "spare")
	require.NoError(t, allocate(spare, 48<<20))
	s, err := Open(dir, quietLog)
	require.NoError(t, err)
	w := &writers{acknowledged: history{}}
	connect := actorOf(s)

	// The store fills the disk itself. Reads, deletes and a restart still work.
	w.untilRefused(t, connect, func() {})
	require.Greater(t, len(w.acknowledged), 50)
	w.check(t, s)
	assert.Positive(t, s.disk.compaction.Load(), "the reserve has grown with the tables")
	require.NoError(t, connect()(Commit{Essential: true, Ops: []Op{blobs.In("t").Num(1).Delete()}})[0])
	delete(w.acknowledged, 1)
	require.NoError(t, s.Close())
	s, err = Open(dir, quietLog)
	require.NoError(t, err)
	connect = actorOf(s)
	w.check(t, s)

	// Space comes back and writes go on, until another program takes it.
	require.NoError(t, os.Remove(spare))
	before := len(w.acknowledged)
	w.untilRefused(t, connect, func() { assert.NoError(t, allocate(spare, 8<<20)) })
	assert.Greater(t, len(w.acknowledged), before)
	require.NoError(t, s.Close())

	// It takes the last byte.
	free := fillDisk(t, disk)
	s, err = Open(dir, quietLog)
	require.NoError(t, err, "the ballast pays for a restart")
	require.Zero(t, s.db.Opts().NumCompactors, "a compaction would be a SIGBUS")
	w.check(t, s)

	free()
	require.NoError(t, os.Remove(spare))
	require.NoError(t, unix.Mount("", disk, "", unix.MS_REMOUNT, "size=256m"))
	assert.NoError(t, actorOf(s)()(Commit{Ops: []Op{notes.In("t").Put("room again")}})[0])
	assert.NotZero(t, s.db.Opts().NumCompactors)
	w.check(t, s)
	require.NoError(t, s.Close())
}

func TestAFullDiskThatWasNeverUsedRefusesToOpen(t *testing.T) {
	if !inChild(t, ownMounts) {
		return
	}
	disk := smallDisk(t, 16<<20)
	free := fillDisk(t, disk)
	_, err := Open(disk, quietLog)
	assert.Equal(t, messages.StorageFull, messages.CodeOf(err), err)
	free()
	openStore(t, disk)
}
