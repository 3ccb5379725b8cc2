package baseline

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"os"
	"slices"

	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// Fresh returns the start of a baseline in a work tree in which all is a person's doing.
func (w Work) Fresh(ctx context.Context, now snapshot.State) (e messages.BaselineEvent, err error) {
	e = w.Position(ctx, now.Head)
	e.Kind, e.Idle, e.Work = messages.EventStarted, true, now.Tree
	e.Tree, err = w.withoutConflicts(ctx, now)
	return e, err
}

// FromCommit returns the start of a baseline in a work tree in which an agent may have acted. Of what differs from the
// commit, it takes the settings if asked to.
func (w Work) FromCommit(ctx context.Context, commit string, now snapshot.State, settings bool) (messages.BaselineEvent, error) {
	return w.fromCommit(ctx, commit, now, func(c Changes) []snapshot.Change {
		return slices.DeleteFunc(c.Protected, func(c snapshot.Change) bool { return !settings || c.Path != w.settingsFile() })
	})
}

// FromHead is FromCommit where no turn is known of. A person's uncommitted work is the usual case then, so it takes the
// protected files, and the new tests where they cannot weaken the old. Without a commit it takes all.
func (w Work) FromHead(ctx context.Context, now snapshot.State) (messages.BaselineEvent, error) {
	if now.Head == "" {
		return messages.BaselineEvent{Kind: messages.EventStarted, Tree: now.Tree}, nil
	}
	return w.fromCommit(ctx, now.Head, now, func(c Changes) []snapshot.Change {
		if c.onlyAddTests() {
			return c.Guarded()
		}
		return c.Protected
	})
}

func (w Work) fromCommit(ctx context.Context, commit string, now snapshot.State, taken func(Changes) []snapshot.Change) (messages.BaselineEvent, error) {
	e := messages.BaselineEvent{Kind: messages.EventStarted, Head: commit, Merged: w.targetOf(ctx, commit).merged}
	changes, err := w.Changes(ctx, commit, now.Tree)
	if err == nil {
		e.Tree, err = w.Accept(ctx, commit, taken(changes))
	}
	return e, err
}

// FromManifest returns the start of a baseline for pins that were stored as hashes. A protected file that does not match
// its hash is taken from HEAD, and failing that differs from anything, until a person accepts it.
func (w Work) FromManifest(ctx context.Context, manifest []byte, now snapshot.State) (messages.BaselineEvent, error) {
	e := messages.BaselineEvent{Kind: messages.EventStarted, Head: now.Head}
	var pinned struct{ Files map[string][sha256.Size]byte }
	packed, err := gzip.NewReader(bytes.NewReader(manifest))
	if err == nil {
		err = gob.NewDecoder(packed).Decode(&pinned)
	}
	if err != nil {
		return e, fmt.Errorf("reading the pins: %w", err)
	}
	files, err := w.Store.List(ctx, now.Tree)
	files = slices.DeleteFunc(files, func(f snapshot.File) bool {
		_, known := pinned.Files[w.Shown(f.Path)]
		return known || !w.Protects(f.Path)
	})
	for i := range files {
		files[i].Blob = "" // It was added.
	}
	for name, sum := range pinned.Files {
		file := snapshot.File{Path: w.Store.Path(name), Mode: snapshot.ModeFile}
		if data, _ := os.ReadFile(w.Store.Top + "/" + file.Path); err != nil || data != nil && sha256.Sum256(data) == sum {
			continue
		}
		data, _ := w.Store.Read(ctx, now.Head+":"+file.Path)
		if sha256.Sum256(data) != sum {
			data = fmt.Appendf(nil, "The pinned content is not kept. Its SHA-256 is %x.\n", sum)
		}
		file.Blob, err = w.Store.Write(ctx, data)
		files = append(files, file)
	}
	if err == nil {
		e.Tree, err = w.Store.Edit(ctx, now.Tree, files)
	}
	return e, err
}
