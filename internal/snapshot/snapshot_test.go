package snapshot

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	return string(out)
}

func TestAScratchCopyFollowsItsTreesAndNeverWritesToTheUsers(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	for name, start := range map[string]string{"repository": "git init -q; git add a; git -c user.name=t -c user.email=t@example.invalid commit -qm a", "plain directory": ""} {
		t.Run(name, func(t *testing.T) {
			root, ctx := t.TempDir(), t.Context()
			sh(t, root, `printf 'dist\n.env\n' >.gitignore; mkdir -p dist lib node_modules/dep node_modules/@my; echo 1 | tee a same lib/x dist/out .env 'odd "name'; ln -s ../../lib node_modules/@my/lib;`+start)
			store, err := Open(ctx, t.TempDir(), root)
			require.NoError(t, err)
			first, err := store.Take(ctx, nil)
			require.NoError(t, err)
			sh(t, root, "rm a; mkdir a; echo 2 | tee a/b lib/x")
			const everything = "find . -type f | sort | xargs -d '\n' cksum"
			before := sh(t, root, everything)
			second, err := store.Take(ctx, nil)
			require.NoError(t, err)

			scratch, err := store.Scratch(ctx)
			require.NoError(t, err)
			defer scratch.Close()
			require.NoError(t, scratch.Show(ctx, first.Tree, second))
			require.Equal(t, "1\n1\n1\n1\n1\n", sh(t, scratch.Top, "cat a node_modules/@my/lib/x dist/out .env odd*; test -d node_modules/dep"))
			sh(t, scratch.Top, "echo 3 | tee dist/out dist/extra junk lib/x node_modules/.cache")
			require.NoError(t, scratch.Show(ctx, second.Tree, second))
			require.Equal(t, "2\n2\n1\n", sh(t, scratch.Top, "cat a/b lib/x dist/*; test ! -e junk; test ! -e node_modules/.cache"))
			require.Equal(t, before, sh(t, root, everything))
		})
	}
}

func TestAChangeIsCarriedToAnotherVersionByItsLines(t *testing.T) {
	ctx := t.Context()
	store, err := Open(ctx, t.TempDir(), t.TempDir())
	require.NoError(t, err)
	file := func(text string) File {
		blob, err := store.Write(ctx, []byte(text))
		require.NoError(t, err)
		return File{"f", ModeFile, blob}
	}
	carried, err := store.Carry(ctx, file("strong\n\n\nb\n"), Change{"f", file("weak\n\n\nb\n"), file("weak\n\n\nc\n")})
	require.NoError(t, err)
	require.Equal(t, file("strong\n\n\nc\n"), carried)
}
