package loop

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// maxPinAttempts bounds how often a change to a pin is made again because another session has changed it first.
const maxPinAttempts = 20

type rootedStore struct {
	*snapshot.Store
	root string
}

func (g *Gates) storeOf(ctx context.Context, root string) (*snapshot.Store, error) {
	// A store that has been removed is laid out again, and a directory may have become a repository.
	if last := g.store.Load(); last != nil && last.root == root && last.InRepository() && last.Present() {
		return last.Store, nil
	}
	home, err := g.shell.Home()
	if err != nil {
		return nil, err
	}
	store, err := snapshot.Open(ctx, home, root)
	if err == nil {
		g.store.Store(&rootedStore{store, root})
	}
	return store, err
}

func (g *Gates) workOf(ctx context.Context, root string, gate messages.Gate) (baseline.Work, error) {
	store, err := g.storeOf(ctx, root)
	if err != nil {
		return baseline.Work{}, err
	}
	work := baseline.NewWork(store, gate)
	work.Target = g.target()
	return work, nil
}

// target returns the branch that the settings have finished work go to, or "".
func (g *Gates) target() string {
	if declared, err := g.settings(); err == nil && declared.Land != nil {
		return declared.Land.Target
	}
	return ""
}

// snapshot returns the work tree at root as a gate sees it now.
func (g *Gates) snapshot(ctx context.Context, root string, gate messages.Gate) (work baseline.Work, now snapshot.State, err error) {
	if work, err = g.workOf(ctx, root, gate); err == nil {
		now, err = work.Take(ctx)
	}
	return work, now, err
}

// uncommitted returns HEAD and the work tree, for a person's look at the work of a gate that has no baseline. Without git there is neither.
func (g *Gates) uncommitted(ctx context.Context, root string, gate messages.Gate) (head, tree string) {
	work, err := g.workOf(ctx, root, gate)
	if err != nil || !work.Store.InRepository() {
		return "", ""
	}
	now, err := work.Take(ctx)
	if err == nil {
		head, _ = work.Store.Edit(ctx, now.Head, nil)
	}
	return head, now.Tree
}

func (g *Gates) baselines(ctx context.Context, root string) ([]messages.Pin, error) {
	return actors.AskHub(ctx, g.session, messages.ListBaselines{Root: root})
}

// updatePin stores what change makes of a gate's pin, if it reports a change. It gets a pin without a Baseline if none is held.
func (g *Gates) updatePin(ctx context.Context, root, gate string, change func(*messages.Pin) (bool, error)) error {
	for range maxPinAttempts {
		held, err := g.baselines(ctx, root)
		if err != nil {
			return err
		}
		pin := messages.Pin{Gate: messages.Gate{Name: gate}}
		if i := slices.IndexFunc(held, func(p messages.Pin) bool { return p.Gate.Name == gate }); i >= 0 {
			pin = held[i]
			pin.Baseline = new(*pin.Baseline) // Within one process it is the hub's own.
			pin.Baseline.Turns = slices.Clone(pin.Baseline.Turns)
		}
		put := messages.PutBaseline{Root: root, Replaces: pin.ID}
		if changed, err := change(&pin); err != nil || !changed {
			return err
		}
		if b := pin.Baseline; b != nil {
			if err := g.keep(ctx, root, pin); err != nil {
				return err
			}
			put.Hold = b.Idle != "" || slices.ContainsFunc(b.Turns, messages.AgentTurn.ByHook)
		}
		pin.ID = rand.Text()
		put.Pin = pin
		if stored, err := actors.AskHub(ctx, g.session, put); err != nil || stored {
			return err
		}
	}
	return messages.Errorf(messages.Overloaded, "the baseline of the gate %q is being changed by others; try again", gate)
}

func (g *Gates) keep(ctx context.Context, root string, pin messages.Pin) error {
	store, err := g.storeOf(ctx, root)
	if err == nil {
		b := pin.Baseline
		err = store.Keep(ctx, pin.Gate.Name, b.Tree, b.Proven, b.SetAside.Before, b.SetAside.After)
	}
	return err
}

// settingsIn returns the settings of a tree or commit. They are nil if it has none, or none that can be read.
func settingsIn(ctx context.Context, store *snapshot.Store, tree string) (*settings.Project, []byte) {
	data, err := store.Read(ctx, tree+":"+store.Path(settings.ProjectFile))
	if err != nil {
		return nil, nil
	}
	parsed, err := settings.Decode[settings.Project](settings.ProjectFile, data)
	if err != nil {
		return nil, data
	}
	return &parsed, data
}

// define gives a pin the gate that its baseline's settings declare. If that gate has no baseline any more, the pin loses its own.
// Where the baseline has no settings, as in a worktree that goes by the main checkout's, the gate stays as it is.
func define(ctx context.Context, store *snapshot.Store, root string, pin *messages.Pin) {
	declared, data := settingsIn(ctx, store, pin.Baseline.Tree)
	if onDisk, err := os.ReadFile(filepath.Join(root, settings.ProjectFile)); err == nil && unixLines(string(onDisk)) == unixLines(string(data)) {
		data = onDisk
	}
	var sum [sha256.Size]byte
	if data != nil {
		sum = sha256.Sum256(data)
	}
	if pin.Settings = fmt.Sprintf("%x", sum); declared == nil {
		return
	}
	if gate, err := GateIn(declared, pin.Gate.Name); err == nil && gate.HasBaseline() {
		pin.Gate = gate
	} else if err == nil || messages.CodeOf(err) == messages.NotFound {
		pin.Baseline = nil
	}
}

// freshPin takes the work tree as it is for a gate's baseline.
func (g *Gates) freshPin(ctx context.Context, gate messages.Gate) (messages.Pin, snapshot.State, error) {
	work, now, err := g.snapshot(ctx, g.root, gate)
	if err != nil {
		return messages.Pin{}, now, err
	}
	fresh, err := work.Fresh(ctx, now)
	if err != nil {
		return messages.Pin{}, now, err
	}
	pin := messages.Pin{ID: rand.Text(), Gate: gate, Baseline: &fresh}
	if define(ctx, work.Store, g.root, &pin); pin.Baseline == nil {
		err = messages.Errorf(messages.Overloaded, "%s changed while the gate %q was read; try again", settings.ProjectFile, gate.Name)
	}
	return pin, now, err
}

// recoverBaselines gives a baseline to each gate that has none although an agent may have acted, and returns all that are held.
// In a worktree that has just been made, the gates are those of the commit at which it was.
func (g *Gates) recoverBaselines(ctx context.Context) ([]messages.Pin, error) {
	held, err := g.baselines(ctx, g.root)
	if err != nil {
		return nil, err
	}
	declared, _ := g.settings() // A run on settings that cannot be read says so.
	var created string
	if len(held) == 0 {
		created = baseline.CreatedAt(ctx, project.WorkTreeOf(g.root).Dir)
	}
	if created != "" {
		store, err := g.storeOf(ctx, g.root)
		if err != nil {
			return nil, err
		}
		if committed, _ := settingsIn(ctx, store, created); len(withBaseline(committed, nil)) > 0 {
			declared = committed
		} else if committed != nil {
			created = "" // The gate is newer than the worktree.
		}
	}
	lacking := withBaseline(declared, held)
	for _, gate := range lacking {
		err := g.updatePin(ctx, g.root, gate.Name, func(pin *messages.Pin) (bool, error) {
			if pin.Baseline != nil {
				return false, nil
			}
			work, now, err := g.snapshot(ctx, g.root, gate)
			if err != nil {
				return false, err
			}
			b, err := work.Recover(ctx, now, created)
			if pin.Gate, pin.Baseline = gate, &b; err == nil {
				define(ctx, work.Store, g.root, pin)
			}
			return pin.Baseline != nil, err
		})
		if err != nil && messages.CodeOf(err) != messages.Denied { // Other pins stand in its way. A run meets them, or says so.
			return nil, err
		}
	}
	if len(lacking) == 0 {
		return held, nil
	}
	return g.baselines(ctx, g.root)
}

// withBaseline returns the declared gates that need a baseline, and are not among held. declared may be nil.
func withBaseline(declared *settings.Project, held []messages.Pin) (gates []messages.Gate) {
	if declared == nil {
		return nil
	}
	for name, written := range declared.Gates {
		if written.Tests == "" && !written.OnStop || slices.ContainsFunc(held, func(p messages.Pin) bool { return p.Gate.Name == name }) {
			continue
		}
		if gate, err := gateOf(name, written); err == nil {
			gates = append(gates, gate)
		}
	}
	return gates
}

// offerBaseline sees to it that a run which is about to start finds a baseline, if its gate has one.
func (g *Gates) offerBaseline(ctx context.Context, start *messages.StartGateRun, gate messages.Gate) error {
	if !gate.HasBaseline() && !project.IsLinkedWorkTree(project.WorkTreeOf(g.root).Dir) {
		return nil
	}
	find := g.recoverBaselines
	if start.Kind == messages.RunOnce && baseline.CreatedAt(ctx, project.WorkTreeOf(g.root).Dir) == "" { // A single try leaves no pins.
		find = func(ctx context.Context) ([]messages.Pin, error) { return g.baselines(ctx, g.root) }
	}
	held, err := find(ctx)
	i := slices.IndexFunc(held, func(p messages.Pin) bool { return p.Gate.Name == start.Gate })
	switch {
	case err != nil:
		return err
	case i < 0 && gate.HasBaseline(): // It serves a single try. For any other run the hub says what stands in its way.
		pin, _, err := g.freshPin(ctx, gate)
		start.Offer = &messages.Pinned{Pin: pin}
		return err
	case i < 0 || start.Kind == messages.RunOnce:
		return nil
	case start.Kind == messages.RunByCommand:
		_, now, err := g.snapshot(ctx, g.root, held[i].Gate)
		start.Tree = now.Tree
		return err
	case len(held[i].Baseline.Turns) > 0 && held[i].Baseline.Idle == "":
		return nil
	}
	// An agent is at work here of whose turn nothing was known, so what changes is not a person's doing.
	return g.updatePin(ctx, g.root, start.Gate, func(pin *messages.Pin) (bool, error) {
		if pin.Baseline == nil {
			return false, nil
		}
		m := g.momentOf(ctx, pin.Baseline)
		if len(m.Turns) == 0 {
			m.TakeOver(g.session.Agent(), g.session.ID(), m.at)
		}
		m.busy()
		return true, nil
	})
}

// takeUpTarget moves a pin's baseline by the commits that have arrived from the target branch, and returns the pin.
func (g *Gates) takeUpTarget(ctx context.Context, root string, pin messages.Pin, work baseline.Work, now snapshot.State) (messages.Pin, error) {
	err := g.updatePin(ctx, root, pin.Gate.Name, func(held *messages.Pin) (bool, error) {
		if held.Baseline == nil {
			return false, nil
		}
		b, err := work.TakeUpTarget(ctx, *held.Baseline, now)
		if err != nil {
			return false, err
		}
		held.Baseline = &b
		define(ctx, work.Store, root, held)
		held.Baseline = &b // A run is open on it, whatever has become of its gate.
		pin = *held
		return true, nil
	})
	return pin, err
}
