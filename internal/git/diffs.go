package git

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	fileMark = "diff --git "
	// leastShare is the least room, in bytes, that a file of a patch is cut to.
	leastShare = 2 << 10

	fileCut  = "[… the rest of this file is left out …]\n"
	filesCut = "[… the other files are left out …]\n"
)

// FitPatch returns the patch that write produces, in about room bytes. The largest files are cut first,
// each at the end of a line, so that none crowds out the others. Only of very many files are the last ones left out.
func FitPatch(room int, write func(io.Writer) error) (string, error) {
	f := &fitter{room: room, share: room}
	err := write(f)
	f.endLine()
	f.shrink()
	var patch strings.Builder
	for _, file := range f.files {
		if patch.Write(file.text); file.cut {
			patch.WriteString(fileCut)
		}
	}
	if f.full {
		patch.WriteString(filesCut)
	}
	return strings.ToValidUTF8(patch.String(), "\uFFFD"), err
}

// fitter holds up to twice its room, and of each file up to share. full says that it takes no further file.
type fitter struct {
	room, share, size int
	files             []patchFile
	line              []byte
	full              bool
}

type patchFile struct {
	text []byte
	cut  bool
}

func (f *fitter) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if f.line = append(f.line, piece[:min(len(piece), max(f.share+1-len(f.line), 0))]...); piece[len(piece)-1] == '\n' {
			f.endLine()
		}
	}
	return len(p), nil
}

func (f *fitter) endLine() {
	line := f.line
	if f.line = f.line[:0]; f.full || len(line) == 0 {
		return
	}
	if f.files == nil || bytes.HasPrefix(line, []byte(fileMark)) {
		f.files = append(f.files, patchFile{})
	}
	file := &f.files[len(f.files)-1]
	if file.cut = file.cut || len(file.text)+len(line) > f.share; file.cut {
		return
	}
	if file.text, f.size = append(file.text, line...), f.size+len(line); f.size > 2*f.room {
		f.shrink()
	}
}

// shrink lowers the share until the files fit the room.
func (f *fitter) shrink() {
	var sizes []int
	for _, file := range f.files {
		sizes = append(sizes, len(file.text))
	}
	slices.Sort(sizes)
	for i, left := 0, f.room; i < len(sizes); i, left = i+1, left-sizes[i] {
		if even := left / (len(sizes) - i); sizes[i] > even {
			f.share = max(even, leastShare)
			break
		}
	}
	f.size = 0
	for i := range f.files {
		file := &f.files[i]
		if len(file.text) > f.share {
			file.text, file.cut = bytes.Clone(file.text[:bytes.LastIndexByte(file.text[:f.share], '\n')+1]), true
		}
		if f.size += len(file.text); f.size > f.room {
			f.files, f.full = f.files[:i], true
			return
		}
	}
}

// PatchOfWork writes how the work tree's files differ from a commit, with the new ones that are not ignored.
// It takes no lock and leaves the index alone, so an agent may be at work there.
func (r Repo) PatchOfWork(ctx context.Context, at Location, out io.Writer, commit string) error {
	dir, err := os.MkdirTemp("", "crewlatch-index-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if r, err = r.With("core.splitIndex=false").withCopyOfIndex(at, filepath.Join(dir, "index")); err != nil {
		return err
	}
	if _, err := r.Run(ctx, "add", "--all", "--intent-to-add"); err != nil {
		return err
	}
	return r.Stream(ctx, nil, out, "diff", "--no-color", "--no-ext-diff", "--no-textconv", commit, "--")
}

// OwnBase returns the newest commit of HEAD's history that is not only on branches whose names start with prefix.
// The commits in others count as branches.
func (r Repo) OwnBase(ctx context.Context, prefix string, others ...string) (string, error) {
	args := []string{"rev-list", "--boundary", "--topo-order", "HEAD", "--not", "--exclude=" + prefix + "*", "--branches", "--exclude=*/" + prefix + "*", "--remotes"}
	out, err := r.Run(ctx, slices.Concat(args, others, []string{"--"})...)
	var bases []string
	for _, line := range strings.Fields(out) {
		if commit, isBase := strings.CutPrefix(line, "-"); isBase {
			bases = append(bases, commit)
		}
	}
	if bases == nil || err != nil {
		return "HEAD", err
	}
	out, err = r.Line(ctx, append([]string{"merge-base", "--independent"}, bases...)...)
	newest, _, _ := strings.Cut(out, "\n")
	return newest, err
}
