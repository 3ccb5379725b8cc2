package mesh

import (
	"cmp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// heldLock is what the rules need of a lock. key is its place in lockTable.held.
type heldLock struct {
	key, agent, path string
	tree             messages.LockTree
	// freed is set once it has left the table.
	freed bool
}

// pathIndex finds the locks that overlap a path without looking at any other. It is sorted.
type pathIndex []pathEntry

type pathEntry struct {
	path string
	lock *heldLock
}

func (ix pathIndex) search(path, key string) int {
	at, _ := slices.BinarySearchFunc(ix, path, func(e pathEntry, path string) int {
		if order := strings.Compare(e.path, path); order != 0 {
			return order
		}
		return cmp.Compare(e.lock.key, key)
	})
	return at
}

func (ix *pathIndex) add(path string, l *heldLock) {
	*ix = slices.Insert(*ix, ix.search(path, l.key), pathEntry{path, l})
}

func (ix *pathIndex) remove(path string, l *heldLock) {
	at := ix.search(path, l.key)
	*ix = slices.Delete(*ix, at, at+1)
}

// overlapping yields the locks on path, above it and under it, and reports whether yield wants more. The path has no final slash.
func (ix pathIndex) overlapping(path string, yield func(*heldLock) bool) bool {
	for end := len(path); end >= 0; end = strings.LastIndexByte(path[:end], '/') {
		for i := ix.search(path[:end], ""); i < len(ix) && ix[i].path == path[:end]; i++ {
			if !yield(ix[i].lock) {
				return false
			}
		}
	}
	under := path + "/"
	for i := ix.search(under, ""); i < len(ix) && strings.HasPrefix(ix[i].path, under); i++ {
		if !yield(ix[i].lock) {
			return false
		}
	}
	return true
}

// onDisk and inRepository are a lock's paths in the two indexes.
func onDisk(path string) string { return strings.TrimSuffix(path, "/") }

func inRepository(path string, tree messages.LockTree) string {
	return strings.ReplaceAll(tree.Repository, "/", "\x00") + strings.TrimPrefix(path, tree.Dir)
}

// keysBy has the keys of locks by something that they share.
type keysBy map[string]map[string]bool

func (k keysBy) add(name, key string) {
	if k[name] == nil {
		k[name] = map[string]bool{}
	}
	k[name][key] = true
}

func (k keysBy) remove(name, key string) {
	if delete(k[name], key); len(k[name]) == 0 {
		delete(k, name)
	}
}

// put enters a lock, or changes the one with its key.
func (lt *lockTable) put(l messages.LockRecord) {
	key := keyOf(l)
	if known := lt.entries[key]; known != nil && known.agent == l.By && known.tree == l.Tree {
		lt.bySession.remove(lt.held[key].Session, key)
	} else {
		lt.drop(key)
		entry := &heldLock{key: key, agent: l.By, path: l.FilePath, tree: l.Tree}
		lt.entries[key] = entry
		lt.byAgent.add(l.By, key)
		if lt.disk.add(onDisk(l.FilePath), entry); l.Tree.Dir != "" {
			lt.repositories.add(inRepository(l.FilePath, l.Tree), entry)
		}
		lt.noteHolder(entry)
	}
	lt.held[key] = l
	lt.bySession.add(l.Session, key)
}

// drop does nothing if there is no such lock.
func (lt *lockTable) drop(key string) {
	entry := lt.entries[key]
	if entry == nil {
		return
	}
	if lt.disk.remove(onDisk(entry.path), entry); entry.tree.Dir != "" {
		lt.repositories.remove(inRepository(entry.path, entry.tree), entry)
	}
	lt.byAgent.remove(entry.agent, key)
	lt.bySession.remove(lt.held[key].Session, key)
	entry.freed = true
	delete(lt.entries, key)
	delete(lt.held, key)
	clear(lt.holders)
}

// records returns the locks with these keys, which the caller may then change.
func (lt *lockTable) records(keys map[string]bool) (locks []messages.LockRecord) {
	for key := range keys {
		locks = append(locks, lt.held[key])
	}
	return locks
}

// meeting yields the locks that would exclude c if they were another's.
func (lt *lockTable) meeting(c *lockRequest) func(func(*heldLock) bool) {
	return func(yield func(*heldLock) bool) {
		if lt.disk.overlapping(onDisk(c.path), yield) {
			lt.elsewhere(c)(func(l *heldLock) bool { return !l.tree.Exclusive && !c.tree.Exclusive || yield(l) })
		}
	}
}

// elsewhere yields the locks on c's file in the other work trees of its repository.
func (lt *lockTable) elsewhere(c *lockRequest) func(func(*heldLock) bool) {
	return func(yield func(*heldLock) bool) {
		if c.tree.Dir != "" {
			lt.repositories.overlapping(inRepository(c.path, c.tree), func(l *heldLock) bool { return !c.sameFileElsewhere(l.path, l.tree) || yield(l) })
		}
	}
}
