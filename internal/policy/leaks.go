package policy

import (
	"bufio"
	"cmp"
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

// A file is searched for secrets in parts of partBytes, each with the last partOverlap of the one before.
const partBytes, partOverlap = 4 << 20, 64 << 10

// packageDirs are where package managers install. Go's vendor is committed on purpose.
var packageDirs = []string{"node_modules", "site-packages", "bower_components", "__pypackages__"}

// Leak is something that should not enter a repository's history. Its Path is from the top.
type Leak struct {
	messages.FileVersion
	// What completes a sentence that starts with the path.
	What string
}

// Leaks returns what any commit between base and commit newly holds: a secret, installed packages, or a large file.
// A secret has a known format, is set in a machine's own .env file, or is one of own, which are the user's.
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
		if o.Type != "tree" {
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
	byID := map[string][]string{}
	scan := func(o git.Object, content io.Reader) error {
		found, err := secretsIn(ctx, content, IsLocalDotenv(o.Path), own)
		byID[o.ID], all = append(byID[o.ID], found...), append(all, found...)
		return err
	}
	if err = repo.EachContent(ctx, objects, scan); err != nil || all == nil {
		return nil, err
	}
	fork, err := repo.CommonAncestor(ctx, base, commit)
	if err != nil {
		return nil, err
	}
	known, err := repo.Occurring(ctx, all, strings.Fields(base+" "+fork)...)
	for _, o := range objects {
		fresh := slices.DeleteFunc(slices.Clone(byID[o.ID]), func(secret string) bool { return known[secret] })
		if len(fresh) == 0 {
			continue
		}
		if o.Type == "commit" {
			o.Path = "the message of " + o.ID[:12]
		} else if old, _ := repo.ObjectAt(ctx, base, o.Path); old.Type == "blob" { // Git's search sees neither Git LFS nor UTF-16.
			_ = repo.EachContent(ctx, []git.Object{old}, scan) // What is not read stays new.
			fresh = slices.DeleteFunc(fresh, func(secret string) bool { return slices.Contains(byID[old.ID], secret) })
		}
		version := messages.FileVersion{Path: o.Path, Blob: o.ID}
		if slices.ContainsFunc(fresh, func(secret string) bool { return slices.Contains(own, secret) }) {
			leaks = append(leaks, Leak{version, "holds a secret from one of the user's .env files"})
		} else if len(fresh) > 0 {
			leaks = append(leaks, Leak{version, "holds what looks like a secret key or token"})
		}
	}
	return leaks, err
}

// secretsIn reads content of any size, in parts that overlap by more than the length of a secret.
func secretsIn(ctx context.Context, content io.Reader, dotenv bool, own []string) (found []string, err error) {
	buffered := bufio.NewReaderSize(content, 16)
	start, _ := buffered.Peek(4) // The reading meets the failure too.
	if content = buffered; dotenv || textfile.HasUTF16Mark(start) {
		content = textfile.Marked(buffered)
	}
	for text := ""; ; text = text[len(text)-partOverlap:] {
		part, err := io.ReadAll(io.LimitReader(content, partBytes))
		text += string(part)
		if found = append(found, Secrets(text)...); dotenv {
			found = append(found, secretValues(text)...)
		}
		for _, secret := range own {
			if strings.Contains(text, secret) {
				found = append(found, secret)
			}
		}
		if err = cmp.Or(err, ctx.Err()); err != nil || len(part) < partBytes {
			return found, err
		}
	}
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
