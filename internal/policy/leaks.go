package policy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/terminal"
	"github.com/crewlatch/crewlatch/internal/textfile"
	"github.com/crewlatch/crewlatch/messages"
)

// MaxCommittedBytes is the size of the largest file that is committed without a person's approval.
const MaxCommittedBytes = 50_000_000

// packageDirs are where package managers install. Go's vendor is committed on purpose.
var packageDirs = []string{"node_modules", "site-packages", "bower_components", "__pypackages__"}

// Leak is something that should not enter a repository's history. Its Path is from the top.
type Leak struct {
	messages.FileVersion
	// What completes a sentence that starts with the path.
	What string
}

// Leaks returns what any commit between base and commit newly holds: a secret, installed packages, or a large file.
// A secret has a known format, or is one of own, which are the user's.
func Leaks(ctx context.Context, repo git.Repo, base, commit string, own []string) (leaks []Leak, err error) {
	objects, err := repo.NewObjects(ctx, base, commit)
	if err != nil {
		return nil, err
	}
	var readable []git.Object
	for _, o := range objects {
		packages, large := slices.Contains(packageDirs, path.Base(o.Path)), o.Type == "blob" && o.Size > MaxCommittedBytes
		if slices.ContainsFunc(leaks, func(l Leak) bool { return strings.HasPrefix(o.Path, l.Path+"/") }) {
			continue
		}
		if o.Type != "tree" && !large {
			readable = append(readable, o)
		}
		if !packages && !large {
			continue
		}
		old, err := repo.ObjectAt(ctx, base, o.Path)
		switch version := (messages.FileVersion{Path: o.Path, Blob: o.ID}); {
		case err != nil:
			return nil, err
		case packages && old.ID == "":
			leaks = append(leaks, Leak{version, "holds installed packages"})
		case large && old.Size <= MaxCommittedBytes:
			leaks = append(leaks, Leak{version, fmt.Sprintf("is larger than %d MB", MaxCommittedBytes/1_000_000)})
		}
	}
	secrets, err := newSecrets(ctx, repo, base, commit, readable, own)
	return append(leaks, secrets...), err
}

// newSecrets passes over a secret that base has anywhere, or had where the commit left it, such as a test's.
func newSecrets(ctx context.Context, repo git.Repo, base, commit string, objects []git.Object, own []string) (leaks []Leak, err error) {
	var all []string
	byObject := map[git.Object][]string{}
	err = repo.EachContent(ctx, objects, func(o git.Object, content []byte) {
		if textfile.HasUTF16Mark(content) {
			content, _ = io.ReadAll(textfile.Marked(bytes.NewReader(content))) // It reads from memory, and replaces what is malformed.
		}
		byObject[o] = Secrets(string(content))
		for _, secret := range own {
			if bytes.Contains(content, []byte(secret)) {
				byObject[o] = append(byObject[o], secret)
			}
		}
		all = append(all, byObject[o]...)
	})
	if err != nil || all == nil {
		return nil, err
	}
	fork, err := repo.CommonAncestor(ctx, base, commit)
	if err != nil {
		return nil, err
	}
	known, err := repo.Occurring(ctx, all, strings.Fields(base+" "+fork)...)
	for _, o := range objects {
		if slices.ContainsFunc(byObject[o], func(secret string) bool { return !known[secret] }) {
			if o.Type == "commit" {
				o.Path = "the message of " + o.ID[:12]
			}
			what := "holds what looks like a secret key or token"
			if slices.ContainsFunc(byObject[o], func(secret string) bool { return !known[secret] && slices.Contains(own, secret) }) {
				what = "holds a secret from one of the user's .env files"
			}
			leaks = append(leaks, Leak{messages.FileVersion{Path: o.Path, Blob: o.ID}, what})
		}
	}
	return leaks, err
}

// Printable returns a text as a terminal would show it, with no control character but newlines and tabs.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, terminal.Shown(text))
}
