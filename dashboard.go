package crewlatch

import (
	"context"
	"sync"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/dashboard"
	"github.com/crewlatch/crewlatch/transport/person"
)

// DashboardOptions configure Session.ServeDashboard.
type DashboardOptions struct {
	// Port is on 127.0.0.1. 0 takes a free one.
	Port int
	// Ready gets the page's addresses once it listens. Both hold a secret. Only
	// approvalURL can approve a loop, so show it to people alone.
	Ready func(url, approvalURL string)
}

// ServeDashboard serves the live page, whose actions are this session's, until ctx ends.
// Meanwhile the session works on the merge queues that nobody else does.
func (s *Session) ServeDashboard(ctx context.Context, opts DashboardOptions) error {
	if err := s.Join(ctx); err != nil && messages.CodeOf(err) != messages.StorageFull {
		return err
	}
	server, err := dashboard.Listen(s.registry, opts.Port)
	if err != nil {
		return err
	}
	if opts.Ready != nil {
		opts.Ready(server.URL(), server.ApprovalURL())
	}
	ctx, stop := context.WithCancel(ctx)
	var attending sync.WaitGroup
	defer attending.Wait()
	defer stop()
	attending.Go(func() { person.Attend(ctx, s.inner) })
	return server.Serve(ctx)
}
