package project

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/crewlatch/crewlatch/internal/realpath"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// WorkTree is one checkout of a git repository.
type WorkTree struct {
	// Dir is its top. Main is the top of the repository's main work tree, or the repository itself if that is bare.
	Dir, Main string
}

// WorkTreeOf returns the innermost work tree that holds a canonical path, which need not exist. It is zero if there is none.
func WorkTreeOf(path string) WorkTree {
	for at := path; ; at = filepath.Dir(at) {
		if main := mainWorkTree(at); main != "" {
			return WorkTree{at, main}
		}
		if at == filepath.Dir(at) {
			return WorkTree{}
		}
	}
}

// IsWorkTree reports whether dir is the top of a work tree.
func IsWorkTree(dir string) bool { return mainWorkTree(dir) != "" }

// IsLinkedWorkTree reports whether dir is the top of a work tree that `git worktree add` has made.
func IsLinkedWorkTree(dir string) bool {
	main := mainWorkTree(dir)
	return main != "" && (main != dir || isCutOff(dir))
}

// isCutOff reports whether dir's .git file points to nothing, as a worktree's does once its repository has been moved.
func isCutOff(dir string) bool {
	info, err := os.Stat(filepath.Join(dir, ".git"))
	return err == nil && !info.IsDir() && pointedTo(filepath.Join(dir, ".git"), "gitdir:") == ""
}

// mainWorkTree returns WorkTree.Main for the work tree that starts at dir, or "".
func mainWorkTree(dir string) string {
	dotGit := filepath.Join(dir, ".git")
	info, err := os.Stat(dotGit)
	if err != nil || info.IsDir() && !isRepository(dotGit) {
		return ""
	}
	if info.IsDir() {
		return dir
	}
	gitDir := pointedTo(dotGit, "gitdir:")
	common := pointedTo(filepath.Join(gitDir, "commondir"), "")
	switch {
	case gitDir == "" || common == "": // a submodule
		return dir
	case filepath.Base(common) == ".git":
		return filepath.Dir(common)
	default: // a bare repository
		return common
	}
}

// isRepository asks for the three entries without which git takes a directory for no repository.
func isRepository(dir string) bool {
	for _, name := range []string{"HEAD", "objects", "refs"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err != nil {
			return false
		}
	}
	return true
}

// pointedTo resolves the path that one of git's pointer files holds.
func pointedTo(file, prefix string) string {
	data, err := readSmall(file)
	if err != nil || len(data) == 0 {
		return ""
	}
	path := strings.TrimSpace(strings.TrimPrefix(string(data), prefix))
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(file), path)
	}
	path, _ = filepath.EvalSymlinks(path)
	return path
}

// At returns the project as it is checked out where dir is: p itself, or the same project in another work tree.
// It is nil if dir is in none of the project's work trees, and an error if dir is no directory.
func (p *Project) At(dir string) (*Project, error) {
	resolved, err := filepath.EvalSymlinks(dir)
	if info, statErr := os.Stat(resolved); err != nil || statErr != nil || !info.IsDir() {
		return nil, messages.Errorf(messages.InvalidInput, "the working directory %s is not there, or is no directory", messages.Clip(dir, 200))
	}
	// A submodule, or any other repository inside a work tree, is part of that tree.
	for tree := WorkTreeOf(resolved); tree.Dir != ""; tree = WorkTreeOf(filepath.Dir(tree.Dir)) {
		if tree == p.Tree {
			return p, nil
		}
		if tree.Main == p.Tree.Main {
			root := filepath.Join(tree.Dir, strings.TrimPrefix(p.Root, p.Tree.Dir))
			return &Project{ID: p.ID, Root: root, Tree: tree, localID: p.localID}, nil
		}
		if isCutOff(tree.Dir) {
			return nil, messages.Errorf(messages.InvalidInput, "the work tree %s has lost its repository; run `git worktree repair` with its path", tree.Dir)
		}
		if tree.Dir == "/" {
			break
		}
	}
	found, err := Find(resolved)
	switch {
	case err != nil:
		return nil, err
	case found.ID == p.localID && found.Root != p.Root: // a clone with the same name
		found.ID = p.ID
		return found, nil
	case resolved == p.Root || strings.HasPrefix(resolved, p.Root+"/"):
		return p, nil
	default:
		return nil, nil
	}
}

// IsNone reports whether p stands for no project at all: it is the user's home directory or the
// file system's root, where hosts start a server that they have no workspace for, and has no settings.
func (p *Project) IsNone() bool {
	home, _ := os.UserHomeDir()
	home, _ = filepath.EvalSymlinks(home)
	if p.Root != home && p.Root != "/" {
		return false
	}
	_, err := os.Stat(p.SettingsPath())
	return err != nil
}

// LockTree returns the work tree that holds a canonical path, with the project's rule for the same file in other work trees.
func (p *Project) LockTree(path string) messages.LockTree {
	tree := WorkTreeOf(path)
	if tree.Dir == "" {
		return messages.LockTree{}
	}
	declared, err := p.Settings()
	main := realpath.Folded(tree.Main)
	exclusive := err == nil && (main == p.Tree.Main || main == realpath.Folded(p.Tree.Main)) && declared.Locks.AcrossWorktrees == settings.Deny
	return messages.LockTree{Dir: tree.Dir, Repository: main, Exclusive: exclusive}
}
