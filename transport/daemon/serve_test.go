package daemon

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAHubThatFailsLeavesItsCauseBeforeItLetsGo(t *testing.T) {
	home, cause := Home(t.TempDir()), errors.New("state failed more than 10 times")
	lock, err := home.claim(t.Context())
	require.NoError(t, err)
	defer lock.Close()
	failed := make(chan error, 1)
	failed <- cause
	f := &front{failed: failed, close: func() error {
		require.Equal(t, cause.Error(), Starter{Home: home}.lastWords())
		return nil
	}}
	require.ErrorIs(t, f.run(t.Context(), Options{Home: home, Log: slog.New(slog.DiscardHandler), Ready: func() {}}, lock), cause)
}
