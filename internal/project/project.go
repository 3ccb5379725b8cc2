// Package project finds the project that a directory belongs to, and reads its settings.
package project

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// maxName is in bytes.
const maxName = 256

// Project is where a session works.
type Project struct {
	// ID is the same for all that belong together: "name:" and the name in the
	// settings, else the path of the repository's main work tree, else Root.
	ID string
	// Root is the directory of the settings file, else the top of the work tree, else the directory itself.
	// It is empty for a project that has no files on this machine, and so no settings.
	Root string
	// Tree is the git work tree that holds Root. It is zero if there is none.
	Tree WorkTree

	// localID is ID as Find has made it, before HubID.
	localID string
	parsed  atomic.Pointer[parsed]
}

type parsed struct {
	data     []byte
	settings settings.Project
	err      error
}

// Find returns the project of dir. It reads git's files and does not run git.
func Find(dir string) (*Project, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, messages.Errorf(messages.InvalidInput, "finding the project: %v", err)
	}
	p := &Project{Tree: WorkTreeOf(dir)}
	for at := dir; p.Root == ""; at = filepath.Dir(at) {
		// Above the directory itself, a stranger's file (in /tmp, say) must not become the settings.
		if info, err := os.Stat(filepath.Join(at, settings.ProjectFile)); err == nil && (at == dir || trusted(info, at)) {
			p.Root = at
		} else if at == p.Tree.Dir || at == filepath.Dir(at) {
			p.Root = cmp.Or(p.Tree.Dir, dir)
		}
	}
	p.ID = cmp.Or(p.Tree.Main, p.Root)
	data, _ := readSmall(p.SettingsPath()) // Settings reports a file that cannot be read.
	if name := settings.ProjectName(data); name != "" {
		p.ID = byName(name)
	}
	p.localID = p.ID
	return p, nil
}

// trusted reports whether a file is ours, or in a directory that not everyone can write.
func trusted(file fs.FileInfo, dir string) bool {
	if stat, ok := file.Sys().(*syscall.Stat_t); ok && int(stat.Uid) == os.Getuid() {
		return true
	}
	info, err := os.Stat(dir)
	return err == nil && info.Mode().Perm()&0o002 == 0
}

// SettingsPath returns where the settings file is or would be.
func (p *Project) SettingsPath() string { return filepath.Join(p.Root, settings.ProjectFile) }

// Settings returns the settings as the file has them now. It reads the file
// each time, and parses it when it has changed. The result must not be modified.
func (p *Project) Settings() (*settings.Project, error) {
	if p.Root == "" {
		return &settings.Project{}, nil
	}
	data, err := readSmall(p.SettingsPath())
	if err != nil {
		return nil, err
	}
	last := p.parsed.Load()
	if last == nil || !bytes.Equal(last.data, data) {
		last = &parsed{data: data}
		if len(data) > 0 {
			last.settings, last.err = settings.Decode[settings.Project](p.SettingsPath(), data)
		}
		p.parsed.Store(last)
	}
	return &last.settings, last.err
}

// readSmall reads a regular file up to just past settings.MaxBytes. A missing one is empty.
func readSmall(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return io.ReadAll(io.LimitReader(f, settings.MaxBytes+1))
}
