package session

import "reflect"

// UsedPart returns the session's T only if Part has built it.
func UsedPart[T any](s *Session) (part T, used bool) {
	s.partsMu.Lock()
	get := s.parts[reflect.TypeFor[T]()]
	s.partsMu.Unlock()
	if get == nil {
		return part, false
	}
	built, err := get()
	part, used = built.(T)
	return part, used && err == nil
}
