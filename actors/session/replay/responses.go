package replay

import (
	"container/list"
	"context"
	"time"
	"unsafe"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// reportDelay is how long counts gather before they go to the hub.
const reportDelay = time.Second

// Response is a result in the response cache. It is shared, and must not be changed.
type Response struct {
	// ID sums up the call and the policy that it ran under.
	ID      string
	Value   messages.RawJSON
	Sources []messages.Source
}

func (r *Response) bytes() int {
	n := len(r.ID) + len(r.Value)
	for _, source := range r.Sources {
		n += int(unsafe.Sizeof(source)) + len(source.Path) + len(source.Named)
		for _, name := range source.Listed {
			n += int(unsafe.Sizeof(name)) + len(name)
		}
	}
	return n
}

// responses drops the least recently used to stay within its bounds.
type responses struct {
	byID map[string]*list.Element
	// order holds sized values, the most recent first.
	order list.List
	bytes int
}

type sized struct {
	*Response
	size int
}

func (c *responses) find(id string) *Response {
	element := c.byID[id]
	if element == nil {
		return nil
	}
	c.order.MoveToFront(element)
	return element.Value.(sized).Response
}

func (c *responses) keep(r sized) {
	if c.byID == nil {
		c.byID = map[string]*list.Element{}
	}
	if old := c.byID[r.ID]; old != nil {
		c.drop(old)
	}
	if r.size > messages.MaxCachedBytes {
		return
	}
	c.byID[r.ID] = c.order.PushFront(r)
	for c.bytes += r.size; c.bytes > messages.MaxCachedBytes || len(c.byID) > messages.MaxCachedResponses; {
		c.drop(c.order.Back())
	}
}

func (c *responses) drop(element *list.Element) {
	r := c.order.Remove(element).(sized)
	delete(c.byID, r.ID)
	c.bytes -= r.size
}

type (
	findResponse struct {
		messages.Local[*Response]
		id string
	}
	takeCounts struct {
		messages.Local[messages.CountReuse]
	}
)

// FindResponse returns a cached response, whose sources the caller must check, or nil.
func (s *Store) FindResponse(ctx context.Context, id string) *Response {
	found, _ := actors.Ask(ctx, s.ref, actors.Origin{}, findResponse{id: id}) // A failure is a miss.
	return found
}

// KeepResponse puts a response in the cache.
func (s *Store) KeepResponse(r *Response) { s.ref.Tell(sized{r, r.bytes()}) }

func (s *store) findResponse(call actors.Call[*Response], req findResponse) {
	call.Reply(s.responses.find(req.id))
}

func (s *store) keepResponse(r sized) { s.responses.keep(r) }

// Count notes reused results, which the hub is told of soon.
func (s *Store) Count(more messages.CountReuse) { s.ref.Tell(more) }

func (s *store) count(more messages.CountReuse) {
	if s.counts == (messages.CountReuse{}) {
		s.self.After(reportDelay, func() {
			s.self.Go(func(ctx context.Context) func() {
				s.ReportCounts(ctx)
				return nil
			})
		})
	}
	s.counts.Replays += more.Replays
	s.counts.ResponseHits += more.ResponseHits
}

func (s *store) takeCounts(call actors.Call[messages.CountReuse], _ takeCounts) {
	call.Reply(s.counts)
	s.counts = messages.CountReuse{}
}

// ReportCounts tells the hub what has been counted. Counts that it cannot take now are kept.
func (s *Store) ReportCounts(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lastAttempt)
	defer cancel()
	select {
	case s.reporting <- struct{}{}:
		defer func() { <-s.reporting }()
	case <-ctx.Done():
		return
	}
	counts, err := actors.Ask(ctx, s.ref, actors.Origin{}, takeCounts{})
	if err != nil || counts == (messages.CountReuse{}) {
		return
	}
	if !s.hub.Joined() {
		s.Count(counts)
	} else if _, err := actors.AskHub(ctx, s.hub, counts); messages.CodeOf(err) == messages.HubUnreachable {
		s.Count(counts)
	}
}
