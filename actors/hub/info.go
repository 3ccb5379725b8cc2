package hub

import (
	"context"
	"math"
	"os"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// probe stores the time, and is answered with what it stored.
type probe struct{ messages.Local[uint64] }

func probeKey() persistence.Key[uint64] {
	return persistence.Counters.In(persistence.HubTenant).Str("probe")
}

// spec serves the requests about the hub itself.
func (h *Hub) spec(actors.Env) actors.Spec {
	return actors.Spec{
		Name: "info", Restarts: actors.StandardBudget,
		Start: func(*actors.Self) (any, error) { return h, nil },
		Routes: []actors.Route{
			actors.Serve(func(context.Context, *actors.Ref, actors.Origin, messages.DescribeHub) (messages.HubInfo, error) {
				return h.info(), nil
			}),
			actors.Serve(func(context.Context, *actors.Ref, actors.Origin, messages.StopHub) (messages.HubInfo, error) {
				if h.opts.Stop == nil {
					return messages.HubInfo{}, messages.Errorf(messages.Denied, "this hub is embedded in another program and stops with it")
				}
				h.opts.Stop()
				return h.info(), nil
			}),
			actors.Handle(func(h *Hub, call actors.Call[uint64], _ probe) {
				mark := uint64(h.started.UnixNano() + int64(time.Since(h.started)))
				call.Commit(mark, []persistence.Op{probeKey().Put(mark)}, nil)
			}),
		},
	}
}

func (h *Hub) info() messages.HubInfo {
	return h.opts.Describe(h.started, h.store.Room() != nil, h.team.Load())
}

// Describe returns what a hub with these options says of its process.
func (o Options) Describe(started time.Time, storageFull bool, team *messages.TeamInfo) messages.HubInfo {
	return messages.HubInfo{
		PID: os.Getpid(), Version: o.Version, StartedAt: messages.Stamp(started), UptimeS: math.Round(time.Since(started).Seconds()*10) / 10,
		StorageFull: storageFull, OnDemand: o.OnDemand, Team: team, Clustered: o.Term != nil,
	}
}

// CheckHealth syncs a record to the store and reads it back.
func (h *Hub) CheckHealth(ctx context.Context) error {
	if err := h.store.Room(); err != nil {
		return err
	}
	written, err := AskOwn(ctx, h, messages.Caller{}, probe{})
	if err != nil {
		return err
	}
	read, _, err := probeKey().Load(h.store)
	if err == nil && read < written {
		err = messages.Errorf(messages.Internal, "the store does not have what was just written")
	}
	return err
}

// Loads returns how each actor fares.
func (h *Hub) Loads() []actors.Load { return h.supervisor.Loads() }
