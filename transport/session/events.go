package session

import (
	"maps"
	"slices"
	"sync"

	"github.com/crewlatch/crewlatch/messages"
)

type subscriber struct{ fn func(messages.Event) }

// events hands the hub's events to the subscribers of their topic.
type events struct {
	mu     sync.Mutex
	topics map[string]map[*subscriber]struct{}
}

// Subscribe passes the events of a topic to fn, which must not block, until
// cancel is called. Events are lost while the link is down, so a subscriber that
// keeps state also subscribes to messages.Welcome, which marks each new stream.
func (s *Session) Subscribe(topic string, fn func(messages.Event)) (cancel func()) {
	e, sub := &s.events, &subscriber{fn}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.topics == nil {
		e.topics = map[string]map[*subscriber]struct{}{}
	}
	if e.topics[topic] == nil {
		e.topics[topic] = map[*subscriber]struct{}{}
	}
	e.topics[topic][sub] = struct{}{}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if delete(e.topics[topic], sub); len(e.topics[topic]) == 0 {
			delete(e.topics, topic)
		}
	}
}

// On is Subscribe for events of type E, whose topic is their name.
func On[E any](s *Session, fn func(E)) (cancel func()) {
	var zero E
	return s.Subscribe(messages.Name(zero), func(event messages.Event) {
		if body, err := messages.As[E](event.Body); err == nil {
			fn(body)
		}
	})
}

func (e *events) publish(event messages.Event) {
	e.mu.Lock()
	subscribers := slices.Collect(maps.Keys(e.topics[event.Topic]))
	e.mu.Unlock()
	for _, sub := range subscribers {
		sub.fn(event)
	}
}
