package entities

import (
	"cmp"
	"context"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// changeQueue is one entity, which need not exist, and the jobs that wait for their turn at it.
type changeQueue struct {
	tenant string
	shape
	// jobs starts with the one whose turn it is. Each ends by calling next.
	// Each is made for a call, so the actor's admission holds them back.
	jobs []func()
	// untidy says that stages, or the records of a dropped entity, may lie in the store.
	untidy bool
	// index is nil until a search needs it.
	index *searchIndex
}

func (e *entities) changeQueue(tenant, name string) *changeQueue {
	if e.queues[tenant] == nil {
		e.queues[tenant] = map[string]*changeQueue{}
	}
	l := e.queues[tenant][name]
	if l == nil {
		l = &changeQueue{tenant: tenant, shape: shapeOf(tenant, messages.EntityRecord{Name: name})}
		e.queues[tenant][name] = l
	}
	return l
}

func (e *entities) enqueue(l *changeQueue, job func()) {
	if l.jobs = append(l.jobs, job); len(l.jobs) == 1 {
		job()
	}
}

func (e *entities) next(l *changeQueue) {
	l.jobs[0] = nil
	if l.jobs = l.jobs[1:]; len(l.jobs) > 0 {
		e.self.Later(l.jobs[0])
	} else if !l.exists() && !l.untidy {
		delete(e.queues[l.tenant], l.Name)
	}
}

// tidyUp ends a turn. If tidying fails, the next change tries again and reports it.
func (e *entities) tidyUp(l *changeQueue) {
	if !l.untidy {
		e.next(l)
		return
	}
	now := l.shape
	e.self.Go(func(ctx context.Context) func() {
		err := e.tidy(ctx, l.tenant, now)
		return func() {
			if l.untidy = err != nil; l.untidy {
				e.self.Log().Error("tidying an entity", "entity", l.Name, "error", err)
			}
			e.next(l)
		}
	})
}

// tidy removes what no reader of an entity can see. It runs beside the actor.
func (e *entities) tidy(ctx context.Context, tenant string, s shape) error {
	commits := newPipeline(e.self, e.self.Commit)
	send := func(ops []persistence.Op) error { return commits.send(ctx, ops) }
	err := e.env.Store.View(func(snap persistence.Snapshot) error {
		if s.exists() {
			return s.cells.Settle(snap, s.Version, send)
		}
		if err := s.cells.Wipe(snap, send); err != nil {
			return err
		}
		return send([]persistence.Op{persistence.Entities.In(tenant).Str(s.Name).Delete()})
	})
	return cmp.Or(commits.wait(ctx), err)
}

// pipeline lets work beside the actor commit through it, and prepare one commit while the one before is written.
// A commit that fails ends the incarnation, and so the work's context.
type pipeline struct {
	self   *actors.Self
	commit func(ops []persistence.Op, then func())
	// stored is closed when the last commit is on disk.
	stored chan struct{}
}

func newPipeline(self *actors.Self, commit func([]persistence.Op, func())) *pipeline {
	p := &pipeline{self, commit, make(chan struct{})}
	close(p.stored)
	return p
}

func (p *pipeline) send(ctx context.Context, ops []persistence.Op) error {
	if err := p.wait(ctx); err != nil {
		return err
	}
	stored := make(chan struct{})
	p.stored = stored
	p.self.Later(func() { p.commit(ops, func() { close(stored) }) })
	return nil
}

func (p *pipeline) wait(ctx context.Context) error {
	select {
	case <-p.stored:
	case <-ctx.Done():
	}
	return ctx.Err()
}
