package actors

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// counter is an actor that hands out numbers without waiting for their commits.
type counter struct {
	value   uint64
	parked  []Call[uint64]
	arrived chan<- struct{}
}

type (
	next struct {
		messages.Local[uint64]
		// oversize makes the commit fail.
		oversize bool
	}
	awaitNext struct{ messages.Local[uint64] }
	explode   struct{ messages.Local[uint64] }
)

var counterKey = persistence.Counters.In("t").Str("test")

func (c *counter) next(call Call[uint64], req next) {
	c.value++
	value, ops := c.value, []persistence.Op{counterKey.Put(c.value)}
	if req.oversize {
		ops = append(ops, persistence.Op{Key: "big", Value: make([]byte, persistence.MaxValueBytes+1)})
	}
	call.Commit(value, ops, func() {
		for _, waiter := range c.parked {
			waiter.Reply(value)
		}
	})
}

func (c *counter) awaitNext(call Call[uint64], _ awaitNext) {
	c.parked = append(c.parked, call)
	call.Park(func() { call.Reply(0) })
	c.arrived <- struct{}{}
}

type fixture struct {
	*testing.T
	supervisor *Supervisor
	store      *persistence.Store
	ref        *Ref
	arrived    chan struct{}
}

var errClosing = messages.Errorf(messages.HubUnreachable, "closing")

func newFixture(t *testing.T, budget Budget, maxCalls int) fixture {
	running := goleak.IgnoreCurrent()
	log := slog.New(slog.DiscardHandler)
	store, err := persistence.Open(t.TempDir(), log)
	require.NoError(t, err)
	f := fixture{T: t, supervisor: NewSupervisor(NewSystem(log), "test", log, errClosing), store: store, arrived: make(chan struct{}, 100)}
	f.supervisor.StartStore(store)
	f.ref, err = f.supervisor.Start(Spec{
		Name: "counter", Restarts: budget, MaxCalls: maxCalls,
		Start: func(*Self) (any, error) {
			value, _, err := counterKey.Load(store)
			return &counter{value: value, arrived: f.arrived}, err
		},
		Routes: []Route{Handle((*counter).next), Handle((*counter).awaitNext), Handle(func(*counter, Call[uint64], explode) { panic("boom") })},
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		f.supervisor.Stop()
		require.NoError(t, store.Close())
		goleak.VerifyNone(t, running)
	})
	return f
}

func (f fixture) ask(request messages.Request[uint64]) (uint64, error) {
	return Ask(f.Context(), f.ref, Origin{}, request)
}

// park returns once a call is parked, with the function that waits for its end.
func (f fixture) park(ctx context.Context, from Origin) func() (uint64, error) {
	wait := sync.OnceValues(func() (uint64, error) { return Ask(ctx, f.ref, from, awaitNext{}) })
	go func() { _, _ = wait() }()
	<-f.arrived
	return wait
}

func TestAPanicFailsOnlyItsOwnRequest(t *testing.T) {
	f := newFixture(t, StandardBudget, 0)
	_, err := f.ask(next{})
	require.NoError(t, err)
	parked := f.park(t.Context(), Origin{})

	_, err = f.ask(explode{})
	assert.Equal(t, messages.Internal, messages.CodeOf(err))

	value, err := f.ask(next{})
	require.NoError(t, err)
	assert.EqualValues(t, 2, value, "the state is rebuilt from the store")
	value, err = parked()
	require.NoError(t, err)
	assert.EqualValues(t, 2, value, "the parked call went to the new incarnation")
	<-f.arrived // That was its second arrival.
	f.park(t.Context(), Origin{})
	assert.Equal(t, []Load{{Name: "counter", Waiting: 1, Restarts: 1}}, f.supervisor.Loads())
}

func TestASpentBudgetIsPassedUp(t *testing.T) {
	f := newFixture(t, Budget{Restarts: 2, Within: time.Hour}, 0)
	for range 3 {
		_, err := f.ask(explode{})
		require.Error(t, err)
	}
	assert.ErrorContains(t, <-f.supervisor.Failed(), "boom")
	_, err := f.ask(next{})
	assert.ErrorContains(t, err, "It was not restarted")
}

func TestASessionStartsASpentActorAgainForALaterCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Minute) // A timer of protoactor's must end inside the bubble.
		log := slog.New(slog.DiscardHandler)
		supervisor := NewSupervisor(NewSystem(log), "test", log, errClosing).Revive()
		defer supervisor.Stop()
		ref, err := supervisor.Start(Spec{
			Name: "fragile", Restarts: Budget{Restarts: 1, Within: time.Hour}, Start: func(*Self) (any, error) { return 0, nil },
			Routes: []Route{Handle(func(_ int, c Call[uint64], _ next) { c.Reply(1) }), Handle(func(int, Call[uint64], explode) { panic("boom") })},
		})
		require.NoError(t, err)
		f := fixture{T: t, ref: ref}
		for range 2 {
			for range 2 {
				_, err = f.ask(explode{})
				require.ErrorContains(t, err, "failed on this request")
			}
			require.ErrorContains(t, <-supervisor.Failed(), "boom")
			_, err = f.ask(next{})
			require.ErrorContains(t, err, "boom")
			require.True(t, messages.AsError(err).Retryable)
			time.Sleep(retryPause)
			_, err = f.ask(next{})
			require.NoError(t, err)
		}
	})
}

func TestServeRoutesAreBounded(t *testing.T) {
	f := newFixture(t, StandardBudget, 0)
	release := make(chan struct{})
	var err error
	f.ref, err = f.supervisor.Start(Spec{
		Name: "slow", MaxCalls: 2, Start: func(*Self) (any, error) { return 0, nil },
		Routes: []Route{Serve(func(context.Context, *Ref, Origin, awaitNext) (uint64, error) {
			f.arrived <- struct{}{}
			<-release
			return 1, nil
		})},
	})
	require.NoError(t, err)
	first, second := f.park(t.Context(), Origin{}), f.park(t.Context(), Origin{})
	_, err = f.ask(awaitNext{})
	assert.Equal(t, messages.Overloaded, messages.CodeOf(err))
	close(release)
	for _, wait := range []func() (uint64, error){first, second} {
		_, err = wait()
		assert.NoError(t, err)
	}
	_, err = f.ask(awaitNext{})
	assert.NoError(t, err)
}

func TestNoNumberIsAcknowledgedTwiceWhenCommitsFail(t *testing.T) {
	f := newFixture(t, Budget{}, 0)
	var mu sync.Mutex
	seen := map[uint64]bool{}
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			for i := range 40 {
				if value, err := f.ask(next{oversize: w == 0 && i%10 == 5}); err == nil {
					mu.Lock()
					assert.False(t, seen[value], "%d was given twice", value)
					seen[value] = true
					mu.Unlock()
				}
			}
		})
	}
	writers.Wait()
	stored, _, err := counterKey.Load(f.store)
	require.NoError(t, err)
	assert.EqualValues(t, len(seen), stored, "the store holds exactly the acknowledged commits")
	assert.Less(t, len(seen), 8*40)
}

func TestAdmissionRefusesAndAWaitEnds(t *testing.T) {
	f := newFixture(t, Budget{}, 1)
	value, err := f.park(t.Context(), Origin{WaitUntil: time.Now().Add(time.Millisecond)})()
	require.NoError(t, err)
	assert.Zero(t, value)

	ctx, cancel := context.WithCancel(t.Context())
	// A call with a receipt returns only when the actor has let go of it.
	parked := f.park(ctx, Origin{Receipt: &Receipt{}})
	_, err = f.ask(next{})
	assert.Equal(t, messages.Overloaded, messages.CodeOf(err))
	cancel()
	_, _ = parked()
	_, err = f.ask(next{})
	assert.NoError(t, err)
}

func TestShutdownAnswersEveryRequest(t *testing.T) {
	f := newFixture(t, Budget{}, 0)
	parked := f.park(t.Context(), Origin{})
	f.supervisor.Stop()
	_, err := parked()
	assert.Same(t, errClosing, err)
	_, err = f.ask(next{})
	assert.Same(t, errClosing, err)
}
