package snapshot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func sh(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", "commit() { git init -q; git add -A; git -c user.name=t -c user.email=t@example.invalid commit -qm c; }; "+script)
	cmd.Dir, cmd.Env = dir, append(cmd.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
}

func TestARepositoryInsideTheWorkTreeIsStoredWithItsFiles(t *testing.T) {
	for name, outer := range map[string]string{"plain directory": "", "repository": "commit;"} {
		t.Run(name, func(t *testing.T) {
			root, home, ctx := t.TempDir(), t.TempDir(), t.Context()
			sh(t, root, "touch top;"+outer+"mkdir backend; cd backend; echo 1 >a; echo 1 >b; echo out >.gitignore; commit; git worktree add -q ../other")
			take := func() (*Store, State) {
				store, err := Open(ctx, home, root)
				require.NoError(t, err)
				state, err := store.Take(ctx, nil)
				require.NoError(t, err)
				return store, state
			}
			_, first := take()
			sh(t, root, "echo 2 | tee backend/a backend/new backend/out other/a")
			store, second := take()
			changes, err := store.Diff(ctx, first.Tree, second.Tree)
			require.NoError(t, err)
			require.Len(t, changes, 2)
			require.Equal(t, []string{"backend/a", "backend/new"}, []string{changes[0].Path, changes[1].Path})
			was, err := store.Read(ctx, first.Tree+":backend/a")
			require.NoError(t, err)
			require.Equal(t, "1\n", string(was))
			require.ElementsMatch(t, []string{"other/", "backend/out"}, second.Outside)
		})
	}
}

func TestOnlyAFileThatHasComeWithAnOldTimeIsRedated(t *testing.T) {
	root, past := t.TempDir(), time.Date(2001, 1, 1, 0, 0, 0, 0, time.Local)
	sh(t, root, "touch -t 200101010000 old moved; commit")
	store, err := Open(t.Context(), t.TempDir(), root)
	require.NoError(t, err)
	made, err := os.Stat(store.ownDir() + "/HEAD")
	require.NoError(t, err)
	for came := made.ModTime(); !came.After(made.ModTime()); { // A file's clock is coarse.
		var st unix.Stat_t
		require.NoError(t, errors.Join(os.Chtimes(root+"/moved", past, past), unix.Stat(root+"/moved", &st)))
		came = time.Unix(st.Ctim.Unix())
	}
	state, err := store.Take(t.Context(), nil)
	require.NoError(t, err)
	store.Redate(state)
	for name, keeps := range map[string]bool{"old": true, "moved": false} {
		info, err := os.Stat(root + "/" + name)
		require.NoError(t, err)
		require.Equal(t, keeps, info.ModTime().Equal(past), name)
	}
}

func TestFilesThatComeAndGoFailNoSnapshot(t *testing.T) {
	root := t.TempDir()
	sh(t, root, "echo 1 >z; commit; echo 2 >z")
	store, err := Open(t.Context(), t.TempDir(), root)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			_ = os.WriteFile(fmt.Sprint(root, "/tmp", i%8), []byte("x"), 0o600)
			_ = os.Remove(fmt.Sprint(root, "/tmp", (i+4)%8))
		}
	})
	for range 20 {
		state, err := store.Take(ctx, nil)
		require.NoError(t, err)
		data, err := store.Read(ctx, state.Tree+":z")
		require.NoError(t, err)
		require.Equal(t, "2\n", string(data))
	}
}
