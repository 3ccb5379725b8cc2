package session

import (
	"reflect"
	"slices"
	"sync"
)

// parts has one value of each type, built on first use, and what is to run at the end.
type parts struct {
	mu      sync.Mutex
	byType  map[reflect.Type]func() (any, error)
	closers []func()
}

func partOf[T any](p *parts, s *Session, build func(*Session) (T, error)) (T, error) {
	p.mu.Lock()
	get := p.byType[reflect.TypeFor[T]()]
	if get == nil {
		if p.byType == nil {
			p.byType = map[reflect.Type]func() (any, error){}
		}
		get = sync.OnceValues(func() (any, error) { return build(s) })
		p.byType[reflect.TypeFor[T]()] = get
	}
	p.mu.Unlock()
	part, err := get()
	typed, _ := part.(T)
	return typed, err
}

func (p *parts) onClose(fn func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closers = append(p.closers, fn)
}

func (p *parts) close() {
	p.mu.Lock()
	closers := p.closers
	p.closers = nil
	p.mu.Unlock()
	for _, fn := range slices.Backward(closers) {
		fn()
	}
}

// Part returns the agent's one T, built on first use for the session's Start. Capabilities keep their actors' addresses in it.
func Part[T any](s *Session, build func(*Session) (T, error)) (T, error) {
	return partOf(&s.parts, s.start, build)
}

// TreePart is Part for what the agent has one of in each work tree.
func TreePart[T any](s *Session, build func(*Session) (T, error)) (T, error) {
	return partOf(&s.treeParts, s, build)
}

// UsedPart returns the agent's T only if Part has built it.
func UsedPart[T any](s *Session) (part T, used bool) {
	s.parts.mu.Lock()
	get := s.parts.byType[reflect.TypeFor[T]()]
	s.parts.mu.Unlock()
	if get == nil {
		return part, false
	}
	built, err := get()
	part, used = built.(T)
	return part, used && err == nil
}

// OnClose has Close run fn, newest first, while the session's actors and link still work.
// In a work tree other than the first, fn runs earlier if that tree is removed.
func (s *Session) OnClose(fn func()) {
	if s == s.start {
		s.parts.onClose(fn)
	} else {
		s.treeParts.onClose(fn)
	}
}
