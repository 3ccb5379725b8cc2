package git

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Object is a commit, a tree or a blob.
type Object struct {
	ID, Type string
	Size     int64
	// Path is one at which a tree or a blob was found, from the top.
	Path string
}

// NewObjects returns all that a commit's history has and that of base lacks.
func (r Repo) NewObjects(ctx context.Context, base, commit string) ([]Object, error) {
	listed, err := r.Run(ctx, "rev-list", "--objects", commit, "^"+base, "--")
	if err != nil || listed == "" {
		return nil, err
	}
	return r.describe(ctx, listed, "%(objectname) %(objecttype) %(objectsize) %(rest)")
}

// ObjectAt returns what a commit has at a path, from the top. It has no ID if there is nothing.
func (r Repo) ObjectAt(ctx context.Context, commit, path string) (Object, error) {
	found, err := r.describe(ctx, commit+":"+path+"\n", "%(objectname) %(objecttype) %(objectsize) ")
	if len(found) == 0 {
		return Object{}, err
	}
	return found[0], err
}

func (r Repo) describe(ctx context.Context, names, format string) (objects []Object, err error) {
	var out strings.Builder
	err = r.Stream(ctx, strings.NewReader(names), &out, "cat-file", "--batch-check="+format)
	for line := range strings.Lines(out.String()) {
		if words := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 4); len(words) == 4 && !strings.Contains(words[0], ":") {
			size, _ := strconv.ParseInt(words[2], 10, 64)
			objects = append(objects, Object{ID: words[0], Type: words[1], Size: size, Path: words[3]})
		}
	}
	return objects, err
}

// EachContent reads objects in order. With a pointer of Git LFS it also visits the file that a push would upload for it.
func (r Repo) EachContent(ctx context.Context, objects []Object, visit func(Object, io.Reader) error) error {
	var ids strings.Builder
	for _, o := range objects {
		ids.WriteString(o.ID + "\n")
	}
	out, in := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- r.Stream(ctx, strings.NewReader(ids.String()), in, "cat-file", "--batch=%(objectname)")
		in.Close()
	}()
	contents, store := bufio.NewReader(out), sync.OnceValues(func() (string, error) { return r.lfsStore(ctx) })
	read := func(o Object) error {
		if line, _ := contents.ReadString('\n'); line != o.ID+"\n" {
			return fmt.Errorf("git cannot read the object %s", o.ID)
		}
		start, _ := contents.Peek(int(min(o.Size, maxPointerBytes))) // The reading meets the failure too.
		pointer, content := lfsPointer().FindStringSubmatch(string(start)), &io.LimitedReader{R: contents, N: o.Size}
		err := visit(o, content)
		if _, cut := contents.Discard(int(content.N) + 1); err != nil || cut != nil || pointer == nil {
			return cmp.Or(err, cut)
		}
		dir, err := store()
		if err != nil {
			return err
		}
		file, err := os.Open(filepath.Join(dir, "objects", pointer[2], pointer[3], pointer[1]))
		if errors.Is(err, fs.ErrNotExist) { // What this machine lacks, it cannot upload.
			return nil
		} else if err != nil {
			return err
		}
		defer file.Close()
		return visit(o, file)
	}
	var err error
	for i := 0; i < len(objects) && err == nil; i++ {
		err = read(objects[i])
	}
	out.Close()
	return errors.Join(<-ended, err)
}

// maxPointerBytes is the size of the largest pointer of Git LFS.
const maxPointerBytes = 1024

// lfsPointer finds the id of a pointer's file, with the two directories that are named after that.
var lfsPointer = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\noid sha256:((\w\w)(\w\w)\w{60})\b`) })

func (r Repo) lfsStore(ctx context.Context) (string, error) {
	common, err := r.Line(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	dir, unread := r.Setting(ctx, "lfs.storage")
	return absolute(common, cmp.Or(dir, "lfs")), cmp.Or(err, unread)
}

// Occurring returns those of the texts, each within one line, that are in some file of one of the commits.
func (r Repo) Occurring(ctx context.Context, texts []string, commits ...string) (map[string]bool, error) {
	var out strings.Builder
	args := append([]string{"grep", "--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules", "--text", "-h", "-o", "-F", "-f", "-"}, commits...)
	err := r.Stream(ctx, strings.NewReader(strings.Join(texts, "\n")), &out, append(args, "--", ":/")...)
	found := map[string]bool{}
	for text := range strings.Lines(out.String()) {
		found[strings.TrimSuffix(text, "\n")] = true
	}
	return found, noneOnOne(err)
}
