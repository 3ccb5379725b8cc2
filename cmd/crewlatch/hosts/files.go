package hosts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/crewlatch/crewlatch/messages"
)

// maxSettingsBytes is far above Claude Code's ~/.claude.json, the largest of these files.
const maxSettingsBytes = 256 << 20

// edit returns a file's new contents. Those of a file that does not exist are nil.
type edit func(data []byte, t *trace) ([]byte, error)

// trace is what set-up remembers about a file, so that uninstalling leaves what was there before.
// Without one, as in a teammate's clone, crewlatch's entries are still known by their shape.
type trace struct {
	// Existed says that the file did; Found lists the keys that it had on the way to crewlatch's entries.
	Existed bool     `json:"existed,omitempty"`
	Found   []string `json:"found,omitempty"`
	// MadeDirs were created for it, the deepest first.
	MadeDirs []string `json:"made_dirs,omitempty"`
	// Added are the permission rules that it did not have.
	Added []string `json:"added,omitempty"`
	// Wrote is the digest of a file that set-up wrote whole.
	Wrote string `json:"wrote,omitempty"`

	// first says that set-up has not changed this file before, and blank that it has no contents.
	first, blank bool
	// recorded says that the trace comes from an earlier run.
	recorded bool
	remark   string
}

func (t *trace) found(key string) bool { return slices.Contains(t.Found, key) }

func (t *trace) note(key string) {
	if !t.found(key) {
		t.Found = append(t.Found, key)
	}
}

// Action is what happened to a file.
type Action string

// The actions.
const (
	Created   Action = "created"
	Updated   Action = "updated"
	Removed   Action = "removed"
	Unchanged Action = "unchanged"
	// Skipped is a file that could not be read, understood or written. It was left alone.
	Skipped Action = "skipped"
)

// Change reports one file.
type Change struct {
	Path   string `json:"path"`
	Action Action `json:"action"`
	Remark string `json:"remark,omitempty"`
}

// task is the edits of one file.
type task struct {
	path  string
	mode  fs.FileMode
	edits []edit
}

type plan []task

func (p *plan) add(path string, mode fs.FileMode, e edit) {
	if path == "" {
		return
	}
	if i := slices.IndexFunc(*p, func(t task) bool { return t.path == path }); i >= 0 {
		(*p)[i].edits = append((*p)[i].edits, e)
		return
	}
	*p = append(*p, task{path, mode, []edit{e}})
}

// readSettings returns nil for a file that does not exist.
func readSettings(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !exists(path):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxSettingsBytes:
		return nil, fmt.Errorf("it is not a regular file of at most %d bytes", maxSettingsBytes)
	}
	return os.ReadFile(path)
}

// apply carries out the task, or with dryRun only says what it would do.
func (k task) apply(t *trace, dryRun bool) (Action, error) {
	before, err := readSettings(k.path)
	if err != nil {
		return Skipped, err
	}
	if t.first {
		t.Existed, t.blank = before != nil, len(bytes.TrimSpace(before)) == 0
	}
	after := before
	for _, e := range k.edits {
		if after, err = e(after, t); err != nil {
			return Skipped, err
		}
	}
	action := Updated
	switch {
	case bytes.Equal(before, after):
		return Unchanged, nil
	case before == nil:
		action = Created
	case len(after) == 0 && !t.Existed:
		action = Removed
	}
	if !dryRun {
		if err := k.write(action, before, after, t); err != nil {
			return Skipped, err
		}
	}
	return action, nil
}

func (k task) write(action Action, before, after []byte, t *trace) error {
	if now, err := readSettings(k.path); err != nil || !bytes.Equal(now, before) {
		return errors.New("another program has just changed it; run the command again")
	}
	switch action {
	case Removed:
		return os.Remove(k.path)
	case Created:
		for dir := filepath.Dir(k.path); !exists(dir); dir = filepath.Dir(dir) {
			t.MadeDirs = append(t.MadeDirs, dir)
		}
		if err := os.MkdirAll(filepath.Dir(k.path), 0o755); err != nil {
			return err
		}
		return renameio.WriteFile(k.path, after, k.mode)
	default:
		// The file keeps its permissions, and a link into someone's dotfiles stays a link.
		target, err := filepath.EvalSymlinks(k.path)
		if err != nil {
			return err
		}
		return renameio.WriteFile(target, after, k.mode)
	}
}

// traces is the file of all traces, by path.
type traces struct {
	path  string
	files map[string]*trace
}

func loadTraces(path string) (traces, error) {
	ts := traces{path, map[string]*trace{}}
	data, err := readSettings(path)
	if err == nil && data != nil {
		err = json.Unmarshal(data, &ts.files)
	}
	if err != nil {
		return ts, fmt.Errorf("reading %s: %w", path, err)
	}
	return ts, nil
}

func (ts traces) save() error { return renameio.WriteFile(ts.path, messages.MustJSON(ts.files), 0o600) }
