package git

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
)

// IgnoreFile is a file of ignore rules that bears on a directory from outside it.
type IgnoreFile struct {
	// Path is absolute. The file need not exist.
	Path string
	// Prefix is the directory's path, with a final slash, from where the rules start. It is empty if they start in it.
	Prefix string
}

// IgnoreFiles returns the user's global ignore file, the repository's info/exclude and each .gitignore
// above the directory, in rising precedence. Where git cannot tell, that is the directory's own .git/info/exclude.
func (r Repo) IgnoreFiles(ctx context.Context) []IgnoreFile {
	global := make(chan string, 1)
	go func() { global <- r.globalIgnore(ctx) }()
	out, err := r.Line(ctx, "rev-parse", "--git-path", "info/exclude", "--show-prefix")
	exclude, prefix, _ := strings.Cut(out, "\n")
	if userFile := <-global; err == nil {
		top := filepath.Join(r.Dir, strings.Repeat("../", strings.Count(prefix, "/")))
		files := []IgnoreFile{{absolute(top, userFile), prefix}, {absolute(r.Dir, exclude), prefix}}
		for dir := top; prefix != ""; {
			files = append(files, IgnoreFile{filepath.Join(dir, ".gitignore"), prefix})
			name, rest, _ := strings.Cut(prefix, "/")
			dir, prefix = filepath.Join(dir, name), rest
		}
		return files
	}
	return []IgnoreFile{{Path: filepath.Join(r.Dir, ".git/info/exclude")}}
}

// IgnoredFiles returns what git ignores in the directory. A directory with nothing else is one entry, which ends in a slash.
func (r Repo) IgnoredFiles(ctx context.Context) ([]string, error) {
	return r.Fields(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
}

func (r Repo) globalIgnore(ctx context.Context) string {
	if path, err := r.Line(ctx, "config", "--path", "core.excludesFile"); err == nil {
		return cmp.Or(path, os.DevNull)
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), os.Getenv("HOME")+"/.config"), "git/ignore")
}

func absolute(base, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, path)
}
