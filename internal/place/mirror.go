package place

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// maxRelocated bounds a text file in which the checkout's path is replaced, in bytes.
const maxRelocated = 4 << 20

// source is something of the user's that a place gets a copy of.
type source struct {
	// from is an absolute path, and to one from the place's top.
	from, to string
}

// runCaches are the directories in which tools keep results among the installed packages.
var runCaches = []string{".cache", ".vite", ".vite-temp", ".vitest", ".tmp"}

// mirror is one copy under way.
type mirror struct {
	*Place
	source
	ctx     context.Context
	workers errgroup.Group
}

// mirror makes a path of the place a copy of the source, and writes only what differs. Files keep their times, by which that is told.
// Links and scripts that name the source or a checkout name the place instead.
func (p *Place) mirror(ctx context.Context, s source) error {
	var gone error
	if s.from, gone = filepath.EvalSymlinks(s.from); gone != nil || !p.makeRoom(s.to) {
		return nil //nolint:nilerr // there is nothing to copy
	}
	m := &mirror{Place: p, source: s, ctx: ctx}
	m.workers.SetLimit(2 * runtime.NumCPU())
	err := m.entry(s.from, filepath.Join(p.Top, s.to))
	return cmp.Or(m.workers.Wait(), err)
}

// makeRoom makes the directories above a path, and reports false if a link or a file stands where one would.
// Through such a link, a write could reach the user's files.
func (p *Place) makeRoom(name string) bool {
	dir := path.Dir(name)
	if dir == "." {
		return true
	}
	if !p.makeRoom(dir) {
		return false
	}
	info, err := os.Lstat(p.Top + "/" + dir)
	return err == nil && info.IsDir() || err != nil && os.Mkdir(p.Top+"/"+dir, 0o777) == nil
}

func (m *mirror) entry(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return RemoveAll(to)
	}
	was, missing := os.Lstat(to)
	if missing == nil && was.Mode().Type() != info.Mode().Type() {
		if missing = fs.ErrNotExist; RemoveAll(to) != nil {
			return RemoveAll(to)
		}
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		if missing != nil {
			err = os.Mkdir(to, 0o777)
		}
		if err == nil && !m.workers.TryGo(func() error { return m.dir(from, to, missing == nil) }) {
			err = m.dir(from, to, missing == nil)
		}
		return err
	case fs.ModeSymlink:
		return m.link(from, to)
	case 0:
		if missing == nil && was.Mode() == info.Mode() && was.ModTime().Equal(info.ModTime()) && was.Size() == info.Size() {
			return nil
		}
		// A submodule goes back and forth between versions, and a build that is kept would miss a change to an older time.
		// Python goes by whether the time is the same, to the second.
		if missing != nil || !slices.Contains(m.submodules, m.to) || path.Ext(to) == ".py" {
			return m.file(from, to, info)
		}
		if was.Mode() == info.Mode() && info.Size() <= maxRelocated && was.Size() == info.Size() && sameContents(from, to) {
			return nil
		}
		return cmp.Or(m.file(from, to, info), os.Chtimes(to, time.Time{}, time.Now()))
	default:
		return nil
	}
}

func sameContents(a, b string) bool {
	one, err := os.ReadFile(a)
	other, failure := os.ReadFile(b)
	return err == nil && failure == nil && bytes.Equal(one, other)
}

func namesIn(dir string) []string {
	file, err := os.Open(dir)
	if err != nil {
		return nil // What the user cannot read, their tests cannot either.
	}
	defer file.Close()
	names, _ := file.Readdirnames(-1)
	slices.Sort(names)
	return names
}

func (m *mirror) dir(from, to string, existed bool) error {
	names, base := namesIn(from), path.Base(to)
	names = slices.DeleteFunc(names, func(name string) bool {
		return name == ".git" || base == "node_modules" && slices.Contains(runCaches, name) || strings.HasPrefix(m.to, "../") && isDerived(from+"/"+name)
	})
	err := m.ctx.Err()
	// Python checks its compiled files against their sources, so those of an earlier run may stay.
	if existed && base != "__pycache__" {
		for _, name := range namesIn(to) {
			if _, wanted := slices.BinarySearch(names, name); !wanted && name != "__pycache__" && "/"+name != unfinished {
				err = cmp.Or(err, RemoveAll(to+"/"+name))
			}
		}
	}
	for i := 0; i < len(names) && err == nil; i++ {
		err = m.entry(from+"/"+names[i], to+"/"+names[i])
	}
	return err
}

// link points a link at the place's own version of its target. One to a file outside the checkouts becomes a copy of that,
// unless it is a program such as Python, which finds its library by where it is.
func (m *mirror) link(from, to string) error {
	target, err := os.Readlink(from)
	if err != nil {
		return RemoveAll(to)
	}
	whole := filepath.Clean(target)
	if !filepath.IsAbs(target) {
		whole = filepath.Join(filepath.Dir(from), target)
	}
	resolved, _ := filepath.EvalSymlinks(from) // It is used only if it is there.
	if rest, own := strings.CutPrefix(whole+"/", m.from+"/"); own {
		whole = filepath.Join(m.Top, m.to, rest)
	} else if moved := m.Move(m.Top, whole); moved != whole {
		whole = moved
	} else if info, gone := os.Stat(from); gone != nil {
		whole = m.counterpart(whole)
	} else if info.IsDir() || strings.Contains(resolved, "/node_modules/") {
		whole = m.own(resolved, false)
	} else if info.Mode().IsRegular() {
		if moved = m.Move(m.Top, resolved); moved != resolved {
			whole = moved
		} else if info.Mode()&0o111 == 0 {
			return m.file(resolved, to, info)
		}
	}
	if target = whole; under(m.Top, whole) || under(m.copies(), whole) {
		target, _ = filepath.Rel(filepath.Dir(to), whole) // Both are absolute.
	}
	if was, _ := os.Readlink(to); was == target {
		return nil
	}
	return errors.Join(os.RemoveAll(to), os.Symlink(target, to))
}

// namesPaths reports whether a file may have absolute paths: a package's script, what makes one editable, or an ignored file that is copied by itself.
func (m *mirror) namesPaths(to string) bool {
	dir := path.Dir(to)
	return path.Base(dir) == ".bin" || dir == filepath.Join(m.Top, m.to, "bin") ||
		path.Base(dir) == "site-packages" && matches([]string{"*.pth", "*.egg-link", "__editable__*.py", "_*.py"}, to) ||
		matches([]string{"pyvenv.cfg", "direct_url.json"}, to) || to == m.Top+"/"+m.to && !strings.HasPrefix(m.to, "../")
}

func (m *mirror) file(from, to string, info fs.FileInfo) error {
	in, err := os.Open(from)
	if err != nil {
		return os.RemoveAll(to)
	}
	defer in.Close()
	var content io.Reader = in
	if info.Size() <= maxRelocated && m.namesPaths(to) {
		data, err := io.ReadAll(in)
		if err != nil {
			return err
		}
		if bytes.IndexByte(data, 0) < 0 {
			data = []byte(m.relocate(replacePath(string(data), m.from, filepath.Join(m.Top, m.to))))
			data = longShebang(data)
		}
		content = bytes.NewReader(data)
	}
	_ = os.Remove(to) // It may be a hard link that an installer made.
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return errors.Join(err, out.Chmod(info.Mode().Perm()), out.Close(), os.Chtimes(to, time.Time{}, info.ModTime()))
}

// longShebang starts a Python script through sh if its interpreter's path is one that the kernel would cut or split, as pip does.
func longShebang(script []byte) []byte {
	const maxShebang = 127
	line, rest, _ := bytes.Cut(script, []byte("\n"))
	python, is := strings.CutPrefix(string(line), "#!/")
	if !is || !strings.HasPrefix(path.Base(python), "python") || !exists(path.Dir("/"+python)) || len(line) <= maxShebang && !strings.Contains(python, " ") {
		return script
	}
	return append([]byte("#!/bin/sh\n'''exec' \"/"+python+"\" \"$0\" \"$@\"\n' '''\n"), rest...)
}
