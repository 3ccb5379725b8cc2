package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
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

// EachContent reads objects in order, and holds one in memory at a time.
func (r Repo) EachContent(ctx context.Context, objects []Object, visit func(Object, []byte)) error {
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
	var err error
	for contents, i := bufio.NewReader(out), 0; i < len(objects) && err == nil; i++ {
		header, content := objects[i].ID+"\n", make([]byte, objects[i].Size+1)
		if line, _ := contents.ReadString('\n'); line != header {
			err = fmt.Errorf("git cannot read the object %s", objects[i].ID)
		} else if _, err = io.ReadFull(contents, content); err == nil {
			visit(objects[i], content[:objects[i].Size])
		}
	}
	out.Close()
	return errors.Join(<-ended, err)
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
