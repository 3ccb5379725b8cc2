package session

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/crewlatch/crewlatch/messages"
)

// keptTrees is how many other work trees a session has seen before it lets go of those that have been removed.
const keptTrees = 16

// trees are the agent's sessions in the project's other work trees. They differ from the first only in Dir, Project and their TreeParts.
type trees struct {
	mu     sync.Mutex
	byRoot map[string]*Session
	// last is where the agent was last seen to be.
	last *Session
}

// Start returns the session in the work tree in which it was opened.
func (s *Session) Start() *Session { return s.start }

// In returns the same agent's session in the work tree that holds dir, which must be one of the project's.
func (s *Session) In(dir string) (*Session, error) {
	if s.Hosted() {
		return nil, messages.Errorf(messages.InvalidInput, "cwd means nothing over HTTP, since the hub has no work tree")
	}
	if !filepath.IsAbs(dir) {
		dir = s.Dir + "/" + dir // Join would resolve ".." before the links.
	}
	there, err := s.treeAt(dir)
	if there == nil && err == nil {
		err = messages.Errorf(messages.InvalidInput, "cwd %s is in no work tree of the project at %s", messages.Clip(dir, 200), s.start.Project.Root)
	}
	return there, err
}

// Follow is In for the directory that the agent's host says it is in. One outside the project leaves it where it was last.
func (s *Session) Follow(dir string) (*Session, error) {
	there, err := s.treeAt(dir)
	s.trees.mu.Lock()
	defer s.trees.mu.Unlock()
	if there != nil {
		s.trees.last = there
	}
	return s.trees.last, err
}

func (s *Session) treeAt(dir string) (*Session, error) {
	found, err := s.start.Project.At(dir)
	if found == nil {
		return nil, err
	}
	if found == s.start.Project {
		return s.start, nil
	}
	there := &Session{Options: s.start.Options, agent: s.agent}
	there.Dir, there.Project = found.Root, found
	there, removed := s.trees.keep(there)
	for _, gone := range removed {
		gone.treeParts.close()
	}
	return there, nil
}

// keep returns the session that there is for the same tree, else s, and those that it has let go of.
func (t *trees) keep(s *Session) (kept *Session, removed []*Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.byRoot[s.Project.Root]; known != nil {
		return known, nil
	}
	if len(t.byRoot) >= keptTrees {
		for root, other := range t.byRoot {
			if _, err := os.Stat(root); err != nil {
				removed = append(removed, other)
				delete(t.byRoot, root)
			}
		}
	}
	t.byRoot[s.Project.Root] = s
	return s, removed
}

func (t *trees) close() {
	t.mu.Lock()
	open := t.byRoot
	t.byRoot = map[string]*Session{}
	t.mu.Unlock()
	for _, s := range open {
		s.treeParts.close()
	}
}
