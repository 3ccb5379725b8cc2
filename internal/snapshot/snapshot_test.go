package snapshot

import (
	"testing"

	"github.com/stretchr/testify/require"
)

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
