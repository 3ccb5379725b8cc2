package files

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/globs"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/textfile"
	"github.com/crewlatch/crewlatch/messages"
)

const ignoreFile = ".gitignore"

// Found is a regular file that a walk came to, or with Err a directory that it could not enter.
type Found struct {
	// Path is relative to the work tree, and Below to the directory where the walk began.
	Path, Below string
	Err         error
	// named is set if the walk began at the file.
	named string
}

// Named reports whether the walk began at the file.
func (f Found) Named() bool { return f.named != "" }

// Walk visits, in order of path, the regular files at or under name, until visit
// returns false. It follows no link below name, and leaves out .git, other work trees,
// what git ignores and what the policy denies.
func (r *Reader) Walk(ctx context.Context, name string, visit func(Found) bool) error {
	source, isDir, err := r.admit(name)
	if err != nil {
		return err
	}
	if !isDir {
		// The visitor may not read it, and the result depends on it all the same.
		probed, err := r.stream(source, new([]byte), false, nil)
		if r.note(probed); err == nil {
			visit(Found{Path: source.Path, Below: source.Path, named: name})
		}
		return r.explainNamed(source, err)
	}
	source, entries, err := r.readDir(source)
	if r.note(source); err != nil {
		return explain(name, err)
	}
	rules := globs.Rules{Inner: map[string]globs.Ignore{}, Outer: globs.OuterRules(ctx, r.Root, r.readRules)}
	if source.Path != "." {
		dir := "."
		for part := range strings.SplitSeq(source.Path, "/") {
			r.learn(rules, dir)
			dir = join(dir, part)
		}
	}
	top := join(source.Path, "")
	r.walk(ctx, source.Path, entries, rules, func(file Found) bool {
		file.Below = file.Path[len(top):]
		return visit(file)
	})
	return ctx.Err()
}

func (r *Reader) walk(ctx context.Context, dir string, entries []Entry, rules globs.Rules, visit func(Found) bool) bool {
	if slices.Contains(entries, Entry{Name: ignoreFile}) || r.Policy.DeniesPath(join(dir, ignoreFile), false) {
		r.learn(rules, dir)
	}
	for _, entry := range entries {
		path, isDir := join(dir, entry.Name), entry.Type.IsDir()
		if entry.Name == ".git" || !isDir && !entry.Type.IsRegular() || rules.Ignored(path, isDir) {
			continue
		}
		var more bool
		if !isDir {
			more = visit(Found{Path: path})
		} else if source, inside, err := r.readDir(messages.Source{Path: path}); err == nil {
			r.note(source)
			more = ctx.Err() == nil && (r.isOtherWorkTree(path, inside) || r.walk(ctx, path, inside, rules, visit))
		} else {
			r.note(source)
			more = errors.Is(err, fs.ErrNotExist) || visit(Found{Path: path, Err: explain(path, err)})
		}
		if !more {
			return false
		}
	}
	return true
}

func (r *Reader) isOtherWorkTree(dir string, entries []Entry) bool {
	return slices.Contains(entries, Entry{Name: ".git"}) && project.IsLinkedWorkTree(r.Root+"/"+dir)
}

// Scan visits the text of a file that Walk found, until visit returns false. used is about what was
// read. A file that has gone is empty, and so is a binary one unless the walk began at it.
func (r *Reader) Scan(file Found, encoding string, buf *[]byte, visit func(Chunk) bool) (used textfile.Reading, err error) {
	if file.Err != nil {
		return used, file.Err
	}
	used, err = r.scan(messages.Source{Path: file.Path, Named: file.named}, encoding, buf, visit)
	if errors.Is(err, errBinary) && file.named == "" || errors.Is(err, fs.ErrNotExist) {
		return textfile.Reading{}, nil
	}
	return used, explain(file.Path, err)
}

// readRules returns an ignore file, given from the top of the tree or as an absolute path. As in git, one that cannot be read is empty.
func (r *Reader) readRules(name string) string {
	if filepath.IsAbs(name) {
		target, _ := filepath.EvalSymlinks(name)
		name = cmp.Or(target, name)
	}
	var text strings.Builder
	_, _ = r.scan(messages.Source{Path: name, Rules: true}, "", new([]byte), func(c Chunk) bool {
		text.Write(c.Text)
		return true
	})
	return text.String()
}

func (r *Reader) learn(rules globs.Rules, dir string) {
	if found := globs.ParseIgnore(r.readRules(join(dir, ignoreFile))); found != nil {
		rules.Inner[dir] = found
	}
}
