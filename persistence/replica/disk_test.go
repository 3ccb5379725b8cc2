package replica

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/persistence"
)

func TestTheCommitIndexOfARestartLiesBetweenWhatIsAppliedAndWhatIsStored(t *testing.T) {
	for commit, want := range map[uint64]uint64{3: 5, 7: 7, 12: 9} {
		d := disk{stored: stored{membership: &Membership{}, position: position{Commit: commit, Applied: 5, Last: 9}}}
		state, _, err := d.InitialState()
		require.NoError(t, err)
		assert.Equal(t, want, state.GetCommit())
	}
}

func FuzzEntry(f *testing.F) {
	ops := []persistence.Op{{Key: "k\x00", Value: []byte("v"), ExpiresAt: 1 << 33}, {Key: "gone", Value: []byte{}, Delete: true}}
	decoded, err := decodeOps(encodeOps(slices.Values(ops)))
	require.NoError(f, err)
	require.Equal(f, ops, decoded)
	f.Add(encodeOps(slices.Values(ops)))
	f.Add([]byte{opsVersion, kindPut, 0, 200})
	f.Fuzz(func(t *testing.T, data []byte) {
		if ops, err := decodeOps(data); err == nil {
			again, err := decodeOps(encodeOps(slices.Values(ops)))
			require.NoError(t, err)
			require.Equal(t, ops, again)
		}
	})
}
