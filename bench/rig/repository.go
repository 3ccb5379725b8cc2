package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Files maps paths to their contents.
type Files map[string]string

// Write puts the files in a directory.
func (files Files) Write(dir string) (err error) {
	for name, content := range files {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	}
	return err
}

// Git runs git in a directory, with this world's environment, and returns what it printed without the space around it.
func (w *World) Git(dir string, args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = dir, w.Command().Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("git %s: %w: %s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out)), err
}

// InitRepository makes Dir a repository with the files committed on main, and gives the world's user a git identity.
func (w *World) InitRepository(files Files) error {
	identity := Files{".gitconfig": "[user]\nname = Someone\nemail = someone@example.test\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"}
	if err := identity.Write(filepath.Join(w.Root, "home")); err != nil {
		return err
	}
	if _, err := w.Git(w.Dir, "init", "-q", "-b", "main", "--template="); err != nil {
		return err
	}
	return w.Commit(w.Dir, files)
}

// Commit writes the files in a work tree and commits them, even if they are ignored.
func (w *World) Commit(dir string, files Files) error {
	var names strings.Builder
	for name := range files {
		names.WriteString(name + "\x00")
	}
	err := files.Write(dir)
	if err == nil {
		add := exec.Command("git", "update-index", "--add", "-z", "--stdin")
		add.Dir, add.Env, add.Stdin = dir, w.Command().Env, strings.NewReader(names.String())
		err = add.Run()
	}
	if err == nil {
		_, err = w.Git(dir, "commit", "-q", "-m", "Change files")
	}
	return err
}

// Branch commits the files on a new branch from main, in a work tree of its own, and returns that.
func (w *World) Branch(name string, files Files) (dir string, err error) {
	dir = filepath.Join(w.Root, "trees", name)
	if _, err := w.Git(w.Dir, "worktree", "add", "-q", "-b", name, dir, "main"); err != nil {
		return "", err
	}
	return dir, w.Commit(dir, files)
}

// BareBranch commits the files on a new branch from main, with no work tree.
func (w *World) BareBranch(name string, files Files) error {
	var stream strings.Builder
	fmt.Fprintf(&stream, "commit refs/heads/%s\ncommitter Someone <someone@example.test> now\ndata %d\n%[1]s\nfrom refs/heads/main^0\n", name, len(name))
	for path, content := range files {
		fmt.Fprintf(&stream, "M 644 inline %s\ndata %d\n%s\n", path, len(content), content)
	}
	cmd := exec.Command("git", "fast-import", "--quiet", "--date-format=now")
	cmd.Dir, cmd.Env, cmd.Stdin = w.Dir, w.Command().Env, strings.NewReader(stream.String())
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("git fast-import: %w: %s", err, out)
	}
	return nil
}
