package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"unicode"
)

// StatusOptions widen or narrow Status.
type StatusOptions struct {
	// Here leaves out what is not under the directory in which git runs.
	Here    bool
	Ignored bool
}

// Status is a work tree as git sees it. Its paths are from the top of the work tree, and a directory's ends with a slash.
type Status struct {
	// Head is empty before the first commit, and Branch while HEAD is detached.
	Head, Branch string
	// Changed differ from Head, in the index or on disk. Among Untracked, a nested repository is named as a whole.
	Changed, Untracked, Ignored []string
	// Unmerged are those of Changed that have a conflict.
	Unmerged []string
	// Unwatched are the files that git was told not to look at, with assume-unchanged or skip-worktree. Those that a
	// sparse checkout leaves out are not among them.
	Unwatched []string
	// Tracked are all the files of the index, from the directory in which git runs.
	Tracked []string
}

// Status reads the porcelain v2 format of git-status(1).
func (r Repo) Status(ctx context.Context, opts StatusOptions) (s Status, err error) {
	args := []string{"status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"}
	if opts.Ignored {
		args = append(args, "--ignored=matching")
	}
	if opts.Here {
		args = append(args, "--", ".")
	}
	var tracked, unwatched []string
	listed := make(chan error, 1)
	go func() {
		var err error
		tracked, unwatched, err = r.index(ctx)
		listed <- err
	}()
	entries, err := r.Fields(ctx, args...)
	err = errors.Join(err, <-listed)
	s.Tracked, s.Unwatched = tracked, unwatched
	after := func(entry string, fields int) string { return strings.SplitN(entry, " ", fields+1)[fields] }
	for _, entry := range entries {
		switch {
		case strings.HasPrefix(entry, "# branch.oid ") && !strings.HasSuffix(entry, "(initial)"):
			s.Head = after(entry, 2)
		case strings.HasPrefix(entry, "# branch.head ") && !strings.HasSuffix(entry, "(detached)"):
			s.Branch = after(entry, 2)
		case entry[0] == '1':
			s.Changed = append(s.Changed, after(entry, 8))
		case entry[0] == 'u':
			s.Changed, s.Unmerged = append(s.Changed, after(entry, 10)), append(s.Unmerged, after(entry, 10))
		case entry[0] == '?':
			s.Untracked = append(s.Untracked, entry[2:])
		case entry[0] == '!':
			s.Ignored = append(s.Ignored, entry[2:])
		}
	}
	return s, err
}

// IndexEntry is a file as the index has it.
type IndexEntry struct{ Mode, Blob, Path string }

// IndexEntries returns those that the pathspecs match, or all of them.
func (r Repo) IndexEntries(ctx context.Context, pathspecs ...string) (entries []IndexEntry, err error) {
	lines, err := r.Fields(ctx, append([]string{"ls-files", "-z", "--stage", "--"}, pathspecs...)...)
	for _, line := range lines {
		meta, name, _ := strings.Cut(line, "\t")
		mode, rest, _ := strings.Cut(meta, " ")
		blob, _, _ := strings.Cut(rest, " ")
		entries = append(entries, IndexEntry{mode, blob, name})
	}
	return entries, err
}

func (r Repo) index(ctx context.Context) (tracked, unwatched []string, err error) {
	entries, err := r.Fields(ctx, "ls-files", "-v", "-z")
	prefix := ""
	for i, entry := range entries {
		if entries[i] = entry[2:]; entry[0] != 'S' && !unicode.IsLower(rune(entry[0])) {
			continue
		}
		if _, err := os.Lstat(filepath.Join(r.Dir, entry[2:])); err != nil && unicode.ToUpper(rune(entry[0])) == 'S' {
			continue
		}
		if unwatched == nil {
			prefix, err = r.Line(ctx, "rev-parse", "--show-prefix")
		}
		unwatched = append(unwatched, prefix+entry[2:])
	}
	return entries, unwatched, err
}
