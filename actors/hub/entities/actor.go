// Package entities is the hub's actor for entities. It gives each entity's
// changes their turn, stores them, and keeps the search indexes.
//
// A change is worked out beside the actor, in change.go. Filters and listings
// read snapshots on the callers' goroutines, in requests.go, and wait for no change.
package entities

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/entity"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// progressInterval is the least time between two reports of an import's progress.
const progressInterval = 200 * time.Millisecond

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	r := requests{env.Store}
	return actors.Spec{
		Name:     "entities",
		Restarts: actors.StandardBudget,
		Start:    func(self *actors.Self) (any, error) { return start(self, env) },
		Routes: []actors.Route{
			actors.Serve(r.retrieve), actors.Serve(r.specs), actors.Serve(r.list), actors.Serve(r.export),
			actors.Handle((*entities).declare), actors.Handle((*entities).put), actors.Handle((*entities).drop),
			actors.Handle((*entities).upload), actors.Handle((*entities).importRecords), actors.Handle((*entities).search),
		},
	}
}

type entities struct {
	self *actors.Self
	env  actors.Env
	// queues are by tenant, and then by entity.
	queues map[string]map[string]*changeQueue
}

// start also clears away what a crash has left of a change.
func start(self *actors.Self, env actors.Env) (*entities, error) {
	e := &entities{self: self, env: env, queues: map[string]map[string]*changeQueue{}}
	err := env.Store.View(func(snap persistence.Snapshot) error {
		return persistence.Entities.AllReadable(snap, func(tenant string, record messages.EntityRecord) {
			l := e.changeQueue(tenant, record.Name)
			l.EntityRecord, l.untidy = record, true
			self.Later(func() { e.enqueue(l, func() { e.tidyUp(l) }) })
		}, func(u *persistence.Unreadable) {
			// Taken for absent, it could be declared anew over its own records.
			self.Refuse(u, func(from actors.Origin, request messages.Message) bool {
				return from.Tenant == u.Tenant && changes(request) == u.Str(0)
			})
		})
	})
	return e, err
}

// changes returns the entity that a request would change, or "".
func changes(request messages.Message) string {
	switch req := request.(type) {
	case messages.EntityDeclare:
		return req.Name
	case messages.EntityDrop:
		return req.Name
	case messages.EntityPut:
		return req.Entity
	case messages.ImportRecords:
		return req.Entity
	default:
		return ""
	}
}

func (e *entities) declare(call actors.Call[messages.EntityInfo], req messages.EntityDeclare) {
	if err := e.admit(call.Tenant, req.Name, req.Fields); err != nil {
		call.FailSettled(err)
		return
	}
	apply(e, call, req.Name, nil, func(c *change) (messages.EntityInfo, error) {
		err := c.declare(slices.Clone(req.Fields))
		return c.to.info(), err
	})
}

func (e *entities) put(call actors.Call[messages.EntityChanged], req messages.EntityPut) {
	apply(e, call, req.Entity, nil, func(c *change) (messages.EntityChanged, error) {
		if !c.from.exists() {
			return c.result, unknownEntity(c.snap, c.tenant, req.Entity)
		}
		err := c.putAll(req)
		return c.changed(), err
	})
}

func (e *entities) drop(call actors.Call[messages.EntityInfo], req messages.EntityDrop) {
	apply(e, call, req.Name, nil, func(c *change) (messages.EntityInfo, error) {
		if !c.from.exists() {
			return messages.EntityInfo{}, unknownEntity(c.snap, c.tenant, req.Name)
		}
		c.to.EntityRecord, c.search = messages.EntityRecord{Name: c.to.Name}, nil
		return c.from.info(), nil
	})
}

func (e *entities) upload(call actors.Call[messages.Done], req messages.UploadRecords) {
	part := uploadKey(call.Tenant, req.Upload, req.Part).Put(req.Records).Until(time.Now().Add(messages.UploadRetention))
	call.Commit(messages.Done{}, []persistence.Op{part}, nil)
}

func (e *entities) importRecords(call actors.Call[messages.EntityChanged], req messages.ImportRecords) {
	discard := func() {
		ops := make([]persistence.Op, req.Parts)
		for part := range ops {
			ops[part] = uploadKey(call.Tenant, req.Upload, part).Delete()
		}
		for some := range slices.Chunk(ops, persistence.MaxEdits/2) {
			e.self.Commit(some, nil)
		}
	}
	apply(e, call, req.Entity, discard, func(c *change) (messages.EntityChanged, error) {
		if !c.from.exists() {
			if err := cmp.Or(entity.Check(req.Entity, req.Fields), c.declare(slices.Clone(req.Fields))); err != nil {
				return c.result, err
			}
		}
		reported := time.Now()
		err := c.putUpload(req, func(records int) {
			if call.Session != "" && time.Since(reported) > progressInterval {
				reported = time.Now()
				event := messages.NewEvent(messages.ImportProgress{Upload: req.Upload, Records: records})
				e.env.Announce(messages.Notify{Tenant: call.Tenant, Session: call.Session, Event: event})
			}
		})
		return c.changed(), err
	})
}

// admit checks a declaration, by itself and against the tenant's others.
func (e *entities) admit(tenant, name string, fields []messages.EntityField) error {
	if err := entity.Check(name, fields); err != nil {
		return err
	}
	tools, others := entity.ToolNames(name, fields), 0
	for _, other := range e.queues[tenant] {
		if other.Name == name || !other.exists() {
			continue
		}
		others++
		for _, tool := range entity.ToolNames(other.Name, other.Fields) {
			if slices.Contains(tools, tool) {
				return messages.Errorf(messages.InvalidInput, "the tool name %s would collide with a tool of the entity %s; rename the entity or the field", tool, other.Name)
			}
		}
	}
	if others >= messages.MaxEntities {
		return messages.Errorf(messages.InvalidInput, "there are %d entities already, which is the limit; `crewlatch entity drop` removes one", others)
	}
	return nil
}

// apply makes a change in the entity's turn: work fills it in, beside the actor.
// ended, which may be nil, runs once the outcome is known.
func apply[R any](e *entities, call actors.Call[R], name string, ended func(), work func(*change) (R, error)) {
	l := e.changeQueue(call.Tenant, messages.Clip(name, 2*messages.MaxFieldName))
	e.enqueue(l, func() {
		c := &change{tenant: l.tenant, from: l.shape, to: l.shape, touched: map[string]struct{}{}}
		c.to.Version++
		if l.index != nil {
			c.search = &searchEdits{}
		}
		untidy := l.untidy
		e.self.Go(func(ctx context.Context) func() {
			var reply R
			stages := newPipeline(e.self, call.Prepare)
			c.store = func(ops []persistence.Op) error { return cmp.Or(call.Context().Err(), stages.send(ctx, ops)) }
			var err error
			if untidy {
				err = e.tidy(ctx, c.tenant, c.from)
			}
			if untidy = err != nil; !untidy {
				err = e.env.Store.View(func(snap persistence.Snapshot) (err error) {
					c.snap = snap
					reply, err = work(c)
					return err
				})
			}
			// The last commit, or the tidying, must come after every stage.
			err = cmp.Or(stages.wait(ctx), err, call.Context().Err())
			return func() {
				l.untidy = untidy || c.stages > 0
				finish(e, call, l, c, reply, err)
				if ended != nil {
					e.self.Settled(ended)
				}
			}
		})
	})
}

// finish makes a change visible, or fails it, and passes the turn on.
func finish[R any](e *entities, call actors.Call[R], l *changeQueue, c *change, reply R, err error) {
	redeclared := !slices.Equal(c.from.Fields, c.to.Fields)
	if err == nil && redeclared && c.to.exists() {
		err = e.admit(l.tenant, c.to.Name, c.to.Fields) // Others may have been declared meanwhile.
	}
	if err != nil {
		call.Fail(messages.AsError(err))
		e.tidyUp(l)
		return
	}
	l.shape, l.untidy = c.to, l.untidy || !c.to.exists()
	call.Commit(reply, c.ops(), func() {
		l.index = l.index.follow(c.search, c.to.Version)
		if redeclared {
			e.env.Announce(messages.Notify{Tenant: l.tenant, Event: messages.NewEvent(messages.ToolSpecsChanged{})})
		}
		e.tidyUp(l)
	})
}
