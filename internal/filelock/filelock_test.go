package filelock

import (
	"context"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAWaitEndsWithItsPatienceItsContextOrTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		holder, err := os.Open(t.TempDir())
		require.NoError(t, err)
		waiter, err := os.Open(holder.Name())
		require.NoError(t, err)
		defer Release(waiter)
		require.NoError(t, Take(t.Context(), holder, 0))
		require.ErrorIs(t, Take(t.Context(), waiter, time.Second), ErrBusy)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, Take(ctx, waiter, time.Hour), context.DeadlineExceeded)
		time.AfterFunc(time.Second, func() { Release(holder) })
		require.NoError(t, Take(t.Context(), waiter, time.Hour))
	})
}
