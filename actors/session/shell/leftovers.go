package shell

import "sync"

// Leftovers holds the processes that commands have left running, such as a server in the background.
// They end with End, or with the session. The zero value is ready for use, and it is safe for concurrent use.
type Leftovers struct {
	mu   sync.Mutex
	ends []func()
}

func (l *Leftovers) hold(end func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ends = append(l.ends, end)
}

// End returns when the processes that finished commands have left are gone.
func (l *Leftovers) End() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, end := range l.ends {
		end()
	}
	l.ends = nil
}
