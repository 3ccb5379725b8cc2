package persistence

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// inChild runs the calling test again in a process of its own, and reports whether this is that process.
func inChild(t *testing.T, prepare func(*exec.Cmd)) bool {
	const marker = "CREWLATCH_TEST_CHILD"
	if os.Getenv(marker) != "" {
		return true
	}
	t.Parallel()
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), marker+"=1", "TMPDIR="+t.TempDir(), "GORACE=atexit_sleep_ms=0")
	if prepare != nil {
		prepare(cmd)
	}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || strings.Contains(string(output), "--- SKIP") {
		t.Skipf("not permitted here: %v\n%s", err, output)
	}
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

// failSyncs has the kernel fail this process's msync(MS_SYNC) of any mapping of a size.
func failSyncs(t *testing.T, size int64) {
	const load, unless, ret = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	const number, length, flags = 0, 24, 32 // offsets in seccomp_data
	filter := []unix.SockFilter{
		{Code: load, K: number}, {Code: unless, K: unix.SYS_MSYNC, Jf: 5},
		{Code: load, K: length}, {Code: unless, K: uint32(size), Jf: 3},
		{Code: load, K: flags}, {Code: unless, K: unix.MS_SYNC, Jf: 1},
		{Code: ret, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EIO)}, {Code: ret, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Skipf("this kernel takes no seccomp filter: %v", errno)
	}
}

// A commit can learn of the kernel's refusal only by having waited for the sync.
func TestACommitIsAcknowledgedOnlyIfTheKernelSyncedIt(t *testing.T) {
	for extension, valueBytes := range map[string]int{".mem": 10, ".vlog": inlineValueBytes} {
		t.Run(strconv.Itoa(valueBytes), func(t *testing.T) {
			if !inChild(t, nil) {
				return
			}
			dir, key := t.TempDir(), blobs.In("t")
			s, err := Open(dir, quietLog) // Not closed, which would need a sync.
			require.NoError(t, err)
			commit := actorOf(s)()
			require.NoError(t, commit(Commit{Ops: []Op{key.Num(1).Put(make([]byte, valueBytes))}})[0])
			log, err := os.Stat(numberedFiles(dir, extension)[0])
			require.NoError(t, err)

			failSyncs(t, log.Size())
			assert.ErrorContains(t, commit(Commit{Ops: []Op{key.Num(2).Put(make([]byte, valueBytes))}})[0], "input/output error")
			_, _, err = key.Num(2).Load(s)
			assert.ErrorContains(t, err, "check the disk", "what may not be on disk is not shown")
		})
	}
}
