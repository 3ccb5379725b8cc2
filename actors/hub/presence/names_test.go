package presence

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func TestAnUnusedNamePassesOnAlthoughNobodyListsThePeers(t *testing.T) {
	for unused, want := range map[time.Duration]string{messages.PeerRetention - time.Hour: "dev-2", messages.PeerRetention + time.Hour: "dev"} {
		p := &presence{tenants: map[string]*roster{}}
		r := p.roster("acme")
		r.peers["dev"] = messages.PeerRecord{Agent: "dev", Owner: "first", LastSeen: time.Now().Add(-unused)}
		join := messages.Join{Caller: messages.Caller{Key: "second", Role: messages.RoleAgent, Agent: "dev"}}
		require.NoError(t, p.refuse(r, join))
		assert.Equal(t, want, r.nameFor(join))
	}
}
