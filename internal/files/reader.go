// Package files is the one admitted reader of a work tree. It keeps reads inside
// the tree and the policy, notes each as a source, and later checks those sources.
package files

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/internal/realpath"
	"github.com/crewlatch/crewlatch/messages"
)

// Tree is a work tree under a policy.
type Tree struct {
	// Root is absolute and passes through no link.
	Root   string
	Policy *policy.Policy
}

// Reader reads a Tree for one call. It is safe for concurrent use.
type Reader struct {
	Tree

	mu         sync.Mutex
	sources    []messages.Source
	incomplete bool
}

// Seen reports whether a read was attempted.
func (r *Reader) Seen() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.incomplete || len(r.sources) > 0
}

// Sources returns what was read, and whether that is all that the reads depended on.
func (r *Reader) Sources() (sources []messages.Source, complete bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sources, !r.incomplete
}

// note records a source. One with no Path stands for a read that cannot be checked later.
func (r *Reader) note(source messages.Source) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if source.Path == "" || len(r.sources) == messages.MaxSources {
		r.incomplete = true
		return
	}
	r.sources = append(r.sources, source)
}

// ReadFile returns the bytes of a regular file.
func (r *Reader) ReadFile(name string) ([]byte, error) {
	source, _, err := r.admit(name)
	if err != nil {
		return nil, err
	}
	var data bytes.Buffer
	read, err := r.stream(source, new([]byte), false, func(head []byte, rest io.Reader) (err error) {
		if data.Write(head); rest != nil {
			_, err = data.ReadFrom(rest)
		}
		return err
	})
	r.note(read)
	return data.Bytes(), r.explainNamed(source, err)
}

// Entry is a name in a directory.
type Entry struct {
	Name string
	// Type has the type bits only, so it is 0 for a regular file.
	Type fs.FileMode
}

// ReadDir returns the entries of a directory that the policy allows, in order of name.
func (r *Reader) ReadDir(name string) ([]Entry, error) {
	source, _, err := r.admit(name)
	if err != nil {
		return nil, err
	}
	entries, err := r.list(source)
	return entries, r.explainNamed(source, err)
}

// list reads a directory whose entries the caller may be shown.
func (r *Reader) list(source messages.Source) ([]Entry, error) {
	source, entries, err := r.readDir(source)
	for _, entry := range entries {
		if entry.Type.IsDir() {
			entry.Name += "/"
		}
		source.Listed = append(source.Listed, entry.Name)
	}
	r.note(source)
	return entries, err
}

// admit is resolve for a read, which is seen even if it is refused.
func (r *Reader) admit(name string) (source messages.Source, isDir bool, err error) {
	source.Named = name
	if source.Path, isDir, err = r.resolve(name); err != nil {
		r.note(messages.Source{})
	}
	return source, isDir, err
}

// resolve returns where in the tree a name leads, whether or not anything is there.
func (t Tree) resolve(name string) (path string, isDir bool, err error) {
	if name == "" || strings.ContainsRune(name, 0) {
		return "", false, messages.Errorf(messages.InvalidInput, "a path must not be empty or hold a NUL")
	}
	asked := name
	if !filepath.IsAbs(asked) {
		asked = t.absolute(asked)
	}
	asked = unspell(asked)
	target, err := realpath.Of(asked)
	if err != nil {
		return "", false, explain(name, unix.ELOOP)
	}
	path, inside := t.relative(target)
	if !inside {
		return "", false, messages.Errorf(messages.Denied, "%s leads outside the work tree %s; the file tools read only inside it", quote(name), t.Root)
	}
	info, err := os.Lstat(target)
	isDir = err == nil && info.IsDir()
	if spelled, inside := t.relative(asked); t.Policy.DeniesPath(path, isDir) || inside && t.Policy.DeniesPath(spelled, isDir) {
		return "", false, messages.Errorf(messages.Denied, "%s is denied by deny_paths in the project's policy", quote(name))
	}
	return path, isDir, nil
}

func (t Tree) relative(absolute string) (path string, inside bool) {
	path, err := filepath.Rel(t.Root, absolute)
	return path, err == nil && filepath.IsLocal(path)
}

var (
	errBinary   = errors.New("binary")
	errSpecial  = errors.New("not a regular file")
	errTooLarge = errors.New("too large")
)

func quote(name string) string { return `"` + messages.Clip(Spell(name), 200) + `"` }

func explain(name string, err error) error {
	switch name = quote(name); {
	case err == nil:
		return nil
	case messages.CodeOf(err) == messages.InvalidInput:
		return err
	case errors.Is(err, fs.ErrNotExist):
		return messages.Errorf(messages.NotFound, "%s does not exist; paths are relative to the top of the work tree", name)
	case errors.Is(err, fs.ErrPermission):
		return messages.Errorf(messages.Denied, "%s cannot be read: permission denied", name)
	case errors.Is(err, errTooLarge):
		return messages.Errorf(messages.TooLarge, "%s is larger than %d MiB", name, messages.MaxFileBytes>>20)
	case errors.Is(err, errBinary):
		return messages.Errorf(messages.InvalidInput, "%s holds NUL bytes: it is binary, or UTF-16 without a byte order mark, for which pass encoding utf-16le", name)
	case errors.Is(err, errSpecial):
		return messages.Errorf(messages.InvalidInput, "%s is a FIFO, socket or device, and not a regular file", name)
	case errors.Is(err, unix.EISDIR), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENAMETOOLONG):
		return messages.Errorf(messages.InvalidInput, "%s cannot be read: %v", name, err)
	default:
		return messages.Errorf(messages.Internal, "%s cannot be read: %v", name, err)
	}
}
