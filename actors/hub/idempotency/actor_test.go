package idempotency

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func TestARecordLastsADay(t *testing.T) {
	op := Record(messages.Caller{Tenant: "t", Agent: "a"}, messages.KeyUse{Key: "k"}, "Remember")(messages.RawJSON(`{}`))
	require.WithinDuration(t, time.Now().Add(24*time.Hour), time.Unix(op.ExpiresAt, 0), time.Minute)
}
