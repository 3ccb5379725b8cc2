package actors

import (
	"sync"

	"github.com/crewlatch/crewlatch/messages"
)

// admission bounds an actor's requests in progress, fairly. Up to the limit anyone gets in. Past it, a key gets in
// while it has less than its share: an equal part for each tenant that has requests, split equally among the tenant's keys.
// So those who have filled the actor are refused, and nobody else. The zero value is empty.
type admission struct {
	mu    sync.Mutex
	total int
	// counts is by tenant and key, and has no zeros.
	counts map[string]map[string]int
	// spare is an emptied entry of counts, kept to be used again.
	spare map[string]int
}

// enter reports whether the request may go on, in which case leave must follow.
func (a *admission) enter(by messages.Caller, limit int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	keys := a.counts[by.Tenant]
	if own := keys[by.Key]; a.total >= limit && own > 0 && own >= limit/len(a.counts)/len(keys) {
		return false
	}
	if keys == nil {
		if a.counts == nil {
			a.counts = map[string]map[string]int{}
		}
		if keys, a.spare = a.spare, nil; keys == nil {
			keys = map[string]int{}
		}
		a.counts[by.Tenant] = keys
	}
	keys[by.Key]++
	a.total++
	return true
}

func (a *admission) leave(by messages.Caller) {
	a.mu.Lock()
	defer a.mu.Unlock()
	keys := a.counts[by.Tenant]
	if keys[by.Key] == 0 {
		return
	}
	a.total--
	if keys[by.Key]--; keys[by.Key] == 0 {
		if delete(keys, by.Key); len(keys) == 0 {
			delete(a.counts, by.Tenant)
			a.spare = keys
		}
	}
}

func (a *admission) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.total
}
