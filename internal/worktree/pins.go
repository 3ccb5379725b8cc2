package worktree

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/globs"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// manifest is what the hub stores for a pin, as compressed gob: file names need not be UTF-8.
type manifest struct {
	Files map[string]digest
	// Ignore and OuterIgnore are the parts of a globs.Rules.
	Ignore      map[string]globs.Ignore
	OuterIgnore []globs.OuterIgnore
	// Committed holds the protected files that git tracks although a rule ignores them, and their directories.
	Committed map[string]bool
	// Dirs and Stamps are what pinning saw, so that a new process reads only what has changed since. They are left out where they do not fit.
	Dirs   map[string]*listing
	Stamps map[string]stamp
}

func (m manifest) encode() ([]byte, error) {
	var encoded bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&encoded, gzip.BestSpeed)
	err := errors.Join(gob.NewEncoder(packer).Encode(m), packer.Close())
	if err == nil && encoded.Len() > messages.MaxManifestBytes && m.Dirs != nil {
		m.Dirs, m.Stamps = nil, nil
		return m.encode()
	}
	return encoded.Bytes(), err
}

// Pin reads a gate's protected files as they are now.
func Pin(ctx context.Context, root string, gate messages.Gate) (*Tree, messages.Pinned, error) {
	t := newTree(root, gate.Protect, manifest{Files: map[string]digest{}, Ignore: map[string]globs.Ignore{}})
	t.manifest.OuterIgnore = globs.OuterRules(ctx, root, readRules)
	t.manifest.Committed = t.committedThoughIgnored(ctx)
	t.learning = true
	var names []string
	err := t.walk(ctx, ".", func(l *listing) { names = append(names, l.Protected...) })
	t.learning = false
	if len(names) > messages.MaxProtectedFiles {
		err = messages.Errorf(messages.TooLarge, "protect matches %d files; the limit is %d", len(names), messages.MaxProtectedFiles)
	}
	for i := 0; i < len(names) && err == nil; i++ {
		t.manifest.Files[names[i]], err = t.hash(names[i], math.MaxInt64), ctx.Err()
	}
	if err != nil {
		return nil, messages.Pinned{}, err
	}
	stored := t.manifest
	stored.Dirs, stored.Stamps = t.dirs, make(map[string]stamp, len(t.files))
	for name, file := range t.files {
		stored.Stamps[name] = file.stamp
	}
	encoded, err := stored.encode()
	if err != nil {
		return nil, messages.Pinned{}, err
	}
	pin := messages.Pin{ID: rand.Text(), Gate: gate, Files: len(names), Settings: fmt.Sprintf("%x", t.manifest.Files[settings.ProjectFile])}
	for _, glob := range gate.Protect {
		if alone := newPatterns([]string{glob}); !slices.ContainsFunc(names, alone.cover) {
			pin.Unmatched = append(pin.Unmatched, glob)
		}
	}
	pin.Uncommitted = messages.Shortened(slices.DeleteFunc(t.status(ctx).uncommitted, func(name string) bool {
		return !t.patterns.cover(name) || !t.patterns.spelled[name] && littered(name)
	}))
	return t, messages.Pinned{Pin: pin, Manifest: encoded}, nil
}

func (t *Tree) committedThoughIgnored(ctx context.Context) map[string]bool {
	paths := map[string]bool{}
	listed, _ := t.repo().Fields(ctx, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard") // Without git there are none.
	for _, name := range listed {
		if littered(name) || !t.patterns.cover(name) {
			continue
		}
		for ; name != "."; name = path.Dir(name) {
			paths[name] = true
		}
	}
	return paths
}

func littered(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return slices.Contains(litter, part) })
}

// Open returns the tree under pins that were taken earlier.
func Open(root string, pinned messages.Pinned) (*Tree, error) {
	var m manifest
	packed, err := gzip.NewReader(bytes.NewReader(pinned.Manifest))
	if err == nil {
		err = gob.NewDecoder(packed).Decode(&m)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the pins: %w", err)
	}
	dirs, stamps := m.Dirs, m.Stamps
	m.Dirs, m.Stamps = nil, nil
	t := newTree(root, pinned.Pin.Gate.Protect, m)
	maps.Copy(t.dirs, dirs)
	for name, seen := range stamps {
		t.files[name] = hashed{seen, m.Files[name]}
	}
	return t, nil
}

// Inspection is the protected files at one moment.
type Inspection struct {
	// Tampered names the files that differ from their pins, in order. Past messages.MaxNamedFiles, its last entry counts the rest.
	Tampered []string
	// How says what became of each that is named: changed, deleted or added.
	How map[string]string
	// sums has the contents of all that differ.
	sums map[string]digest
	// layout changes when any file is added, removed or renamed.
	layout digest
}

// Inspect compares the protected files with their pins.
func (t *Tree) Inspect(ctx context.Context, allowNew bool) (Inspection, error) {
	found, layout := Inspection{How: map[string]string{}, sums: map[string]digest{}}, sha256.New()
	present := make(map[string]bool, len(t.manifest.Files))
	err := t.walk(ctx, ".", func(l *listing) {
		layout.Write(l.Names[:])
		for _, name := range l.Protected {
			pinned, known := t.manifest.Files[name]
			switch present[name] = true; {
			case known && pinned != t.hash(name, math.MaxInt64):
				found.How[name] = "changed"
			case !known && (!allowNew || name == settings.ProjectFile):
				found.How[name] = "added"
			}
		}
	})
	for name := range t.manifest.Files {
		if !present[name] {
			found.How[name] = "deleted"
		}
	}
	for name := range found.How {
		found.sums[name] = t.hash(name, math.MaxInt64)
	}
	layout.Sum(found.layout[:0])
	found.Tampered = messages.Shortened(slices.Collect(maps.Keys(found.How)))
	return found, err
}

// Versions returns the contents of the files that differ from their pins, in order.
func (i Inspection) Versions() (versions []messages.FileVersion) {
	for _, name := range slices.Sorted(maps.Keys(i.sums)) {
		versions = append(versions, messages.FileVersion{Path: name, Blob: fmt.Sprintf("%x", i.sums[name])})
	}
	return versions
}
