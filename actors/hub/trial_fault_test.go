package hub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// stepPause outlasts a rebuild and a session's joining again.
const stepPause = 500 * time.Millisecond

var (
	trialLog    = slog.New(slog.DiscardHandler)
	trialSystem = actors.NewSystem(trialLog)
)

// explode makes the actor that takes it panic.
type explode struct{ messages.Local[messages.Done] }

// trial is a hub in fake time, with a few agents that play the script.
type trial struct {
	*testing.T
	hub *Hub
	// refs has every actor of the tree by name, and names their order.
	refs  sync.Map
	names []string
	// events counts what the sessions have been told.
	events atomic.Int64
	leave  map[string]func()
	// ids are the script's names for what the hub makes up.
	ids sync.Map
}

func runTrial(t *testing.T, play func(*trial)) {
	synctest.Test(t, func(t *testing.T) {
		// A late message to a stopped actor starts a timer of protoactor's, which must end inside the bubble.
		t.Cleanup(func() { time.Sleep(time.Minute) })
		// The store's tickers would keep a script that hangs going for ever.
		defer time.AfterFunc(2*time.Hour, func() { panic(t.Name() + " hangs") }).Stop()
		tr := &trial{T: t, leave: map[string]func(){}}
		tree := children
		defer func() { children = tree }()
		children = nil
		for _, child := range tree {
			children = append(children, func(env actors.Env) actors.Spec { return tr.mine(child(env)) })
		}
		var err error
		tr.hub, err = Open(Options{System: trialSystem, Log: trialLog})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, tr.hub.Close()) })
		synctest.Wait()
		play(tr)
	})
}

// mine gives an actor a route that panics.
func (tr *trial) mine(spec actors.Spec) actors.Spec {
	start := spec.Start
	tr.names = append(tr.names, spec.Name)
	spec.Start = func(self *actors.Self) (any, error) {
		tr.refs.Store(spec.Name, self.Ref())
		return start(self)
	}
	spec.Routes = append(slices.Clone(spec.Routes), actors.Handle(func(any, actors.Call[messages.Done], explode) { panic("planted") }))
	return spec
}

func (tr *trial) ref(name string) *actors.Ref {
	ref, _ := tr.refs.Load(name)
	return ref.(*actors.Ref)
}

func (tr *trial) id(name string) string {
	id, _ := tr.ids.Load(name)
	text, _ := id.(string)
	return text
}

func (tr *trial) panicIn(name string) {
	_, err := actors.Ask(tr.Context(), tr.ref(name), actors.Origin{}, explode{})
	require.ErrorContains(tr, err, "planted")
	require.Equal(tr, messages.Internal, messages.CodeOf(err))
}

func callerOf(agent string) messages.Caller {
	return messages.Caller{Tenant: messages.LocalTenant, Agent: agent, Session: "session-" + agent, Project: "p"}
}

// join keeps an agent in the hub as a session does, which joins again when its stream breaks.
func (tr *trial) join(agent string) {
	ctx, cancel := context.WithCancel(tr.Context())
	tr.leave[agent] = cancel
	welcomed := make(chan struct{})
	welcome := sync.OnceFunc(func() { close(welcomed) })
	go func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			_ = tr.hub.Watch(ctx, messages.Join{Caller: callerOf(agent), Conversation: agent, PID: os.Getpid()}, func(messages.Event) {
				tr.events.Add(1)
				welcome()
			})
		}
	}()
	<-welcomed
}

// send puts a request until the store does not lose it, under one request id, as a session does after a lost reply.
func (tr *trial) send(agent string, key *messages.KeyUse, request messages.Message) (reply any) {
	envelope := messages.Envelope{Caller: callerOf(agent), RequestID: rand.Text(), Key: key}
	if waiter, ok := request.(messages.Waiter); ok {
		envelope.Wait = waiter.MaxWait()
	}
	reply, err := tr.hub.Ask(tr.Context(), envelope, request)
	if err != nil && strings.Contains(err.Error(), errLost.Error()) {
		reply, err = tr.hub.Ask(tr.Context(), envelope, request)
	}
	assert.NoError(tr, err, "%s of %s", messages.Name(request), agent)
	return reply
}

func do[R any](tr *trial, agent string, request messages.Request[R]) R {
	reply, _ := messages.As[R](tr.send(agent, nil, request))
	return reply
}

var (
	errLost = errors.New("a planted loss")
	// incidental is what may differ between two plays of the script.
	incidental = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+(Z|[-+][\d:]+)|"(ack_through|binding_fingerprint|\w+_s)":("[^"]*"|[\d.]+)`)
)

// view puts a read and returns its answer as text.
func (tr *trial) view(agent string, request messages.Message) string {
	reply, err := tr.hub.Ask(tr.Context(), messages.Envelope{Caller: callerOf(agent)}, request)
	if list, ok := reply.(messages.PeerList); ok { // Their order goes by time.
		slices.SortFunc(list.Peers, func(a, b messages.Peer) int { return strings.Compare(a.PeerID, b.PeerID) })
	}
	if page, ok := reply.(messages.AuditPage); ok { // So do the hashes.
		var actions []string
		for _, entry := range page.Entries {
			actions = append(actions, entry.Action)
		}
		reply = actions
	}
	text := fmt.Sprintf("%s of %s: %s %v", messages.Name(request), agent, messages.MustJSON(reply), err)
	for name, id := range tr.ids.Range {
		text = strings.ReplaceAll(text, id.(string), name.(string))
	}
	return incidental.ReplaceAllString(text, "…")
}

// views returns all that agents can see.
func (tr *trial) views() (views []string) {
	for _, p := range tr.looks() {
		views = append(views, tr.view(p.agent, p.request))
	}
	return views
}

// play runs the script, and after each step calls between.
func (tr *trial) play(between func(step)) {
	for _, s := range script() {
		next := time.After(stepPause)
		s.run(tr)
		<-next
		synctest.Wait()
		between(s)
	}
}
