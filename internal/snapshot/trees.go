package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/git"
)

// The modes of git's tree entries.
const (
	ModeFile       = "100644"
	modeExecutable = "100755"
	modeLink       = "120000"
	modeSubmodule  = "160000"
	modeTree       = "040000"
)

// File is an entry of a tree. Without a Blob it is absent.
type File struct{ Path, Mode, Blob string }

// Regular reports whether the file is present, and neither a link nor a submodule.
func (f File) Regular() bool { return f.Mode == ModeFile || f.Mode == modeExecutable }

// Change is a path that differs between two trees.
type Change struct {
	Path     string
	Old, New File
}

// How says what became of the file: added, deleted or changed.
func (c Change) How() string {
	switch {
	case c.Old.Blob == "":
		return "added"
	case c.New.Blob == "":
		return "deleted"
	default:
		return "changed"
	}
}

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`)

// quote writes a path as git reads one from a line.
func quote(name string) string { return `"` + escapes.Replace(name) + `"` }

// Edit returns the tree of base, which is a tree, a commit or empty, with files put in or taken out. It costs in proportion to files.
func (s *Store) Edit(ctx context.Context, base string, files []File) (string, error) {
	var stream, out strings.Builder
	if base != "" {
		tree, err := s.own().Line(ctx, "rev-parse", "--verify", base+"^{tree}")
		if err != nil || len(files) == 0 {
			return tree, err
		}
		fmt.Fprintf(&stream, "M 040000 %s \"\"\n", tree)
	}
	// Deletions go first, for a file that has become a directory.
	for _, file := range files {
		if file.Blob == "" {
			fmt.Fprintf(&stream, "D %s\n", quote(file.Path))
		}
	}
	for _, file := range files {
		if file.Blob != "" {
			fmt.Fprintf(&stream, "M %s %s %s\n", file.Mode, file.Blob, quote(file.Path))
		}
	}
	// The reset drops the branch again, so no ref is written and imports do not get in each other's way.
	script := "commit refs/edit\ncommitter crewlatch <> 0 +0000\ndata 0\n" + stream.String() + "ls \"\"\n\nreset refs/edit\n\n"
	if err := s.own().Stream(ctx, strings.NewReader(script), &out, "fast-import", "--quiet"); err != nil {
		return "", err
	}
	if entry := strings.Fields(out.String()); len(entry) > 2 && entry[1] == "tree" {
		return entry[2], nil
	}
	return s.own().Line(ctx, "mktree") // The tree is empty.
}

// Diff returns the files that differ between two trees or commits, in git's order.
func (s *Store) Diff(ctx context.Context, from, to string) ([]Change, error) {
	if from == to {
		return nil, nil
	}
	fields, err := s.own().Fields(ctx, "diff-tree", "-r", "-z", "--no-renames", from, to)
	return changesIn(fields), err
}

// Renames returns, by its old path, the new one of each file that git takes for moved between two trees.
func (s *Store) Renames(ctx context.Context, from, to string) (map[string]string, error) {
	fields, err := s.own().Fields(ctx, "diff-tree", "-r", "-z", "--find-renames", "--diff-filter=R", "--name-status", from, to)
	moved := map[string]string{}
	for i := 0; i+2 < len(fields); i += 3 {
		moved[fields[i+1]] = fields[i+2]
	}
	return moved, err
}

// Replay makes the change between two commits on a tree.
func (s *Store) Replay(ctx context.Context, from, to, onto string) (git.Merge, error) {
	root, err := s.own().ScratchCommit(ctx, from) // The history behind it may be cut off, as in a shallow clone.
	if err != nil {
		return git.Merge{}, err
	}
	return s.own().Replay(ctx, root, to, onto)
}

// changesIn reads the raw format of git-diff-tree(1).
func changesIn(fields []string) []Change {
	changes := make([]Change, 0, len(fields)/2)
	for i := 0; i+1 < len(fields); i += 2 {
		meta, name := strings.Fields(fields[i][1:]), fields[i+1]
		changes = append(changes, Change{name, entry(name, meta[0], meta[2]), entry(name, meta[1], meta[3])})
	}
	return changes
}

func entry(name, mode, blob string) File {
	if mode == "000000" {
		return File{Path: name}
	}
	return File{name, mode, blob}
}

// List returns a tree's files.
func (s *Store) List(ctx context.Context, tree string) ([]File, error) {
	lines, err := s.own().Fields(ctx, "ls-tree", "-r", "-z", tree)
	files := make([]File, len(lines))
	for i, line := range lines {
		meta, name, _ := strings.Cut(line, "\t")
		files[i] = File{name, meta[:len(ModeFile)], meta[strings.LastIndexByte(meta, ' ')+1:]}
	}
	return files, err
}

// ReadAll returns the contents of files, in their order. An absent one is empty.
func (s *Store) ReadAll(ctx context.Context, files []File) ([][]byte, error) {
	var ids strings.Builder
	for _, file := range files {
		if file.Regular() {
			ids.WriteString(file.Blob + "\n")
		}
	}
	contents := make([][]byte, len(files))
	if ids.Len() == 0 {
		return contents, nil
	}
	var out bytes.Buffer
	err := s.own().Stream(ctx, strings.NewReader(ids.String()), &out, "cat-file", "--batch=%(objectsize)")
	for i, replies := 0, bufio.NewReader(&out); i < len(files) && err == nil; i++ {
		if size := 0; files[i].Regular() {
			if _, err = fmt.Fscanln(replies, &size); err == nil {
				contents[i] = make([]byte, size+1)
				_, err = io.ReadFull(replies, contents[i])
				contents[i] = contents[i][:size]
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the files of a snapshot: %w", err)
	}
	return contents, nil
}

// maxPathspecs keeps a command line short.
const maxPathspecs = 500

// Patch writes the unified diff of the named files between two trees, with so many lines around each change.
func (s *Store) Patch(ctx context.Context, out io.Writer, from, to string, around int, names []string) error {
	for some := range slices.Chunk(names, maxPathspecs) {
		args := append([]string{"diff-tree", "-r", "--no-renames", fmt.Sprintf("--unified=%d", around), from, to, "--"}, some...)
		if err := s.own().Stream(ctx, nil, out, args...); err != nil {
			return err
		}
	}
	return nil
}

// AllMatching returns the text files of a tree that have a line which matches an extended regular expression.
func (s *Store) AllMatching(ctx context.Context, tree, pattern string) ([]string, error) {
	return s.grep(ctx, tree, "-e", pattern, tree)
}

// Matching is AllMatching for some files, and for those directly in some directories.
func (s *Store) Matching(ctx context.Context, tree, pattern string, paths []string) (names []string, err error) {
	for some := range slices.Chunk(paths, maxPathspecs) {
		found, err := s.grep(ctx, tree, append([]string{"--max-depth=0", "-e", pattern, tree, "--"}, some...)...)
		if names = append(names, found...); err != nil {
			return nil, err
		}
	}
	return names, nil
}

func (s *Store) grep(ctx context.Context, tree string, args ...string) ([]string, error) {
	names, err := s.own().Fields(ctx, append([]string{"grep", "--no-color", "-I", "-l", "-z", "--extended-regexp"}, args...)...)
	if git.ExitCode(err) == 1 {
		return nil, nil
	}
	for i, name := range names {
		names[i] = strings.TrimPrefix(name, tree+":")
	}
	return names, err
}

// Mentions reports whether a text file in a directory of a tree matches one of the extended regular expressions.
func (s *Store) Mentions(ctx context.Context, tree, dir string, patterns []string) (bool, error) {
	args := []string{"grep", "--quiet", "-I", "--extended-regexp"}
	for _, pattern := range patterns {
		args = append(args, "-e", pattern)
	}
	_, err := s.own().Run(ctx, append(args, tree, "--", dir)...)
	if git.ExitCode(err) == 1 {
		return false, nil
	}
	return err == nil, err
}
