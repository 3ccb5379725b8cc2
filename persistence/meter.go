package persistence

import "time"

// Written describes a transaction that is on disk.
type Written struct {
	Commits int
	Took    time.Duration
	// Bytes counts the keys and values that were put, by tenant.
	Bytes map[string]int64
}

// Observe has fn, which must not block, told of every transaction before its replies go.
// It must be called before the first commit is sent.
func (s *Store) Observe(fn func(Written)) { s.writer.observer = fn }

// meter tells the observer of a group that has been written, unless all its commits were refused.
func (w *writer) meter(g *group, took time.Duration) {
	written := Written{Took: took, Bytes: map[string]int64{}}
	for i, commit := range g.commits {
		if g.errs[i] != nil {
			continue
		}
		written.Commits++
		for _, op := range commit.Ops {
			if !op.Delete {
				tenant, _ := tenantOf(op.Key)
				written.Bytes[tenant] += int64(len(op.Key) + len(op.Value))
			}
		}
	}
	if written.Commits > 0 {
		w.observer(written)
	}
}
