package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/load"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	probeInterval = 100 * time.Millisecond
	// probePatience outlasts a freeze.
	probePatience = 10 * time.Second
)

// probe counts up a shared value, and reads it at every hub as a client does that knows only that one.
// The agents leave a frozen leader at once, and would seldom be there when it thaws.
type probe struct {
	crew   *load.Crew
	client *http.Client
	key    string
	// acknowledged is the highest count whose write has been answered.
	acknowledged atomic.Uint64

	mu    sync.Mutex
	reads []load.Read
}

// startProbe returns the function that ends the probe and gives its reads.
func startProbe(world *rig.World, c *rig.Cluster, crew *load.Crew) (stop func() []load.Read, err error) {
	ca, caErr := c.Hubs[0].Output("", "hub", "ca")
	made, keyErr := c.Hubs[0].Output("", "key", "create", "--json", "--tenant", rig.Tenant)
	var key crewlatch.NewKey
	if err := errors.Join(caErr, keyErr, json.Unmarshal([]byte(made), &key)); err != nil {
		return nil, err
	}
	sys, err := crewlatch.Connect(crewlatch.ConnectOptions{Home: world.Home})
	if err != nil {
		return nil, err
	}
	writer, err := sys.NewSession(crewlatch.SessionOptions{Agent: "probe", Dir: world.Dir})
	if err != nil {
		return nil, errors.Join(err, sys.Close())
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	p := &probe{crew: crew, key: key.Secret, client: &http.Client{Timeout: probePatience, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		var revision uint64
		for pause.For(ctx, probeInterval) == nil {
			// The revision is the count. It also grows with a write whose outcome stayed unknown.
			if set, err := writer.MeshState(ctx, messages.State{Action: messages.StateSet, Key: "probe", Value: messages.RawJSON(`0`)}); err == nil {
				revision = max(revision, set.Revision)
				p.acknowledged.Store(revision)
			}
		}
	})
	running.Go(func() {
		for pause.For(ctx, probeInterval) == nil {
			for _, h := range c.Hubs {
				running.Go(func() { p.read(ctx, h) })
			}
		}
	})
	return func() []load.Read {
		cancel()
		running.Wait()
		p.client.CloseIdleConnections()
		_ = sys.Close() // A connected system has nothing that could fail.
		return p.reads
	}, nil
}

func (p *probe) read(ctx context.Context, h *rig.Hub) {
	call, least := load.Call{Life: load.Life{Agent: "the probe at " + h.Listen}, Tool: "mesh_state", Begin: p.crew.Now(), Outcome: load.OK}, p.acknowledged.Load()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+h.Listen+"/link/v1/ask/GetState",
		strings.NewReader(`{"caller":{"project":"probe"},"body":{"action":"get","key":"probe"}}`))
	if err != nil {
		return
	}
	request.Header.Set("Authorization", "Bearer "+p.key)
	response, err := p.client.Do(request)
	if err != nil {
		return
	}
	defer response.Body.Close()
	var got messages.StateResult
	if response.StatusCode != http.StatusOK || json.NewDecoder(response.Body).Decode(&got) != nil {
		return
	}
	call.End = p.crew.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reads = append(p.reads, load.Read{Call: call, Want: fmt.Sprint("revision ", least), Got: fmt.Sprint("revision ", min(got.Revision, least))})
}
