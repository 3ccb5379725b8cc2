package loop

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// maxLandings bounds the queue's latest landings whose commits are trusted.
const maxLandings = 100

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
	if declared, err := g.settings(); err == nil && declared.Land != nil {
		work.Target, work.Remote = declared.Land.Target, declared.Land.Remote
	}
	return work, nil
}

func (g *Gates) baselines(ctx context.Context) (messages.Baselines, error) {
	return actors.AskHub(ctx, g.session, messages.ReadBaselines{Root: g.root})
}

func pinOf(pins []messages.Pin, gate string) (pin messages.Pin, found bool) {
	if i := slices.IndexFunc(pins, func(p messages.Pin) bool { return p.Gate.Name == gate }); i >= 0 {
		return pins[i], true
	}
	return pin, false
}

// view is a pin with its work tree at one moment. It gathers facts, and reports them to the ledger, which decides.
type view struct {
	gates *Gates
	root  string
	name  messages.PinName
	pin   messages.Pin
	work  baseline.Work
	// base is the baseline as a tree. The pin was read before now was taken.
	base string
	now  snapshot.State
}

// look takes a snapshot for a pin of the session's work tree. earlier is another gate's of the same moment, or zero.
func (g *Gates) look(ctx context.Context, pin messages.Pin, earlier snapshot.State) (v *view, err error) {
	v = &view{gates: g, root: g.root, name: messages.PinName{Root: g.root, Gate: pin.Gate.Name}, pin: pin}
	if v.work, err = g.workOf(ctx, g.root, pin.Gate); err == nil {
		v.now, err = v.work.Retake(ctx, earlier)
	}
	return v, err
}

// viewOf returns the view of an open run, with its baseline ready to judge by.
func (g *Gates) viewOf(ctx context.Context, run messages.RunRecord) (*view, error) {
	pinned, err := actors.AskHub(ctx, g.session, messages.ReadPin{RunID: run.ID})
	if err != nil {
		return nil, err
	}
	v := &view{gates: g, root: run.Gate.Dir(), name: messages.PinName{RunID: run.ID}, pin: pinned.Pin}
	var earlier snapshot.State
	if run.AtStop() && v.root == g.root {
		earlier = g.lookOfStop(v.pin)
	}
	if v.work, err = g.workOf(ctx, v.root, v.pin.Gate); err == nil {
		v.now, err = v.work.Retake(ctx, earlier)
	}
	if err != nil {
		return nil, err
	}
	if v.pin.Baseline != nil {
		return v, v.load(ctx)
	}
	started, err := v.work.FromManifest(ctx, pinned.Manifest, v.now)
	if err != nil {
		return nil, err
	}
	return v, v.start(ctx, started)
}

// load finds the baseline's tree, or has it fall back to a commit, and reports the trusted commits that have arrived.
func (v *view) load(ctx context.Context) error {
	err := v.resolve(ctx)
	if errors.Is(err, baseline.ErrLost) {
		err = v.fallBack(ctx)
	}
	// The first event of a baseline that 0.2.0 has stored must be the one that tells what it was keeping out.
	if err != nil || !v.pin.Gate.HasBaseline() || v.pin.Baseline.Version == 0 {
		return err
	}
	switched, found, err := v.work.Switch(ctx, *v.pin.Baseline, v.base, v.now)
	if found && err == nil {
		_, err = v.report(ctx, switched)
	}
	if b := v.pin.Baseline; err != nil || b.Head == v.now.Head && b.Merging == v.work.Store.Merging() {
		return err
	}
	arrived, err := v.work.Arrival(ctx, *v.pin.Baseline, v.base, v.now.Head, func() []messages.Landing {
		list, _ := actors.AskHub(ctx, v.gates.session, messages.ListLandings{Limit: maxLandings}) // Otherwise they are not trusted.
		return list.Landings
	})
	if err == nil {
		arrived, err = v.work.Brought(ctx, *v.pin.Baseline, v.base, v.now, arrived)
	}
	if err == nil {
		_, err = v.report(ctx, arrived)
	}
	return err
}

// fallBack never takes the present tree. Its settings are taken only if they are known to be the baseline's.
func (v *view) fallBack(ctx context.Context) error {
	b := v.pin.Baseline
	_, present := v.settingsIn(ctx, v.now.Tree)
	_, committed := v.settingsIn(ctx, b.Commit)
	if b.Commit == "" || !v.work.Store.Has(ctx, b.Commit) || present != v.pin.Settings && committed != v.pin.Settings {
		return fmt.Errorf("%w from %s; a person runs `crewlatch gate repin %s`", baseline.ErrLost, v.work.Store.Dir, v.pin.Gate.Name)
	}
	e, err := v.work.FromCommit(ctx, b.Commit, v.now, present == v.pin.Settings)
	if e.Kind = messages.EventFellBack; err == nil {
		_, err = v.report(ctx, e)
	}
	return err
}

// stamped adds to an event what every event has.
func (v *view) stamped(e messages.BaselineEvent) messages.BaselineEvent {
	if e.At = messages.Stamp(time.Now()); v.pin.Baseline != nil {
		e.Seen = v.pin.Baseline.Version
	}
	return e
}

func (v *view) report(ctx context.Context, e messages.BaselineEvent) (messages.StopDecision, error) {
	return v.ask(ctx, messages.ReportBaseline{PinName: v.name, Event: v.stamped(e)})
}

// start gives the view's gate a baseline, unless another session has done so meanwhile.
func (v *view) start(ctx context.Context, e messages.BaselineEvent) error {
	define := v.definition(ctx, e.Tree)
	_, err := v.ask(ctx, messages.ReportBaseline{PinName: v.name, Event: v.stamped(e), Define: &define})
	return err
}

func (v *view) ask(ctx context.Context, req messages.ReportBaseline) (messages.StopDecision, error) {
	reply, err := actors.AskHub(ctx, v.gates.session, req)
	if err != nil {
		return reply.Decision, err
	}
	was, b := v.pin.Baseline, reply.Pin.Baseline
	if v.pin = reply.Pin; v.base != "" && was.Moved == b.Moved && was.Pause == b.Pause {
		return reply.Decision, nil
	}
	if v.base == "" || was.Tree != b.Tree || !maps.Equal(was.Except, b.Except) {
		if err := v.resolve(ctx); err != nil {
			return reply.Decision, err
		}
	}
	earlier, err := v.work.EarlierObjects(ctx, *b)
	if err != nil {
		return reply.Decision, err
	}
	return reply.Decision, v.work.Store.Keep(ctx, v.pin.Gate.Name, v.base, b.Proven, b.Tree, b.Pause.Tree, earlier)
}

// resolve finds the baseline's tree, and has the pin go by the settings in that.
func (v *view) resolve(ctx context.Context) (err error) {
	if v.base, err = v.work.Tree(ctx, *v.pin.Baseline); err != nil || v.pin.Gate.Name == "" {
		return err
	}
	define := v.definition(ctx, v.base)
	if define.Dropped || define.Settings != v.pin.Settings {
		if _, err := v.gates.session.Ask(ctx, messages.DefineGate{PinName: v.name, Seen: v.pin.Baseline.Version, Define: define}); err != nil {
			return err
		}
		v.pin.Gate, v.pin.Settings = define.Gate, define.Settings
	}
	if !reflect.DeepEqual(v.work.Gate, v.pin.Gate) {
		if v.work, err = v.gates.workOf(ctx, v.root, v.pin.Gate); err == nil {
			v.now, err = v.work.Retake(ctx, v.now)
		}
	}
	return err
}

// settingsIn returns the settings of a tree or commit, and their hash. They are nil if it has none, or none that can be read.
func (v *view) settingsIn(ctx context.Context, tree string) (declared *settings.Project, sum string) {
	data, err := v.work.Store.Read(ctx, tree+":"+v.work.Store.Path(settings.ProjectFile))
	if err != nil {
		return nil, fmt.Sprintf("%x", [sha256.Size]byte{})
	}
	if parsed, err := settings.Decode[settings.Project](settings.ProjectFile, data); err == nil {
		declared = &parsed
	}
	if onDisk, err := os.ReadFile(filepath.Join(v.root, settings.ProjectFile)); err == nil && unixLines(string(onDisk)) == unixLines(string(data)) {
		data = onDisk
	}
	return declared, fmt.Sprintf("%x", sha256.Sum256(data))
}

// definition returns the view's gate as a tree declares it. Where that has no settings that can be read, the gate stays as it is.
func (v *view) definition(ctx context.Context, tree string) messages.GateDefinition {
	declared, sum := v.settingsIn(ctx, tree)
	define := messages.GateDefinition{Gate: v.pin.Gate, Settings: sum}
	if declared == nil || v.pin.Gate.Name == "" {
		return define
	}
	if gate, err := GateIn(declared, v.pin.Gate.Name); err == nil && (gate.HasBaseline() || !v.pin.Gate.HasBaseline()) {
		define.Gate = gate
	} else {
		define.Dropped = v.pin.Gate.HasBaseline() && (err == nil || messages.CodeOf(err) == messages.NotFound)
	}
	return define
}

// withBaseline returns pins without a baseline for the declared gates that need one, and are not among held. declared may be nil.
func withBaseline(declared *settings.Project, held []messages.Pin) (lacking []messages.Pin) {
	if declared == nil {
		return nil
	}
	for name, written := range declared.Gates {
		_, found := pinOf(held, name)
		if gate, err := gateOf(name, written); err == nil && gate.HasBaseline() && !found {
			lacking = append(lacking, messages.Pin{Gate: gate})
		}
	}
	return lacking
}

// recoverBaselines gives a baseline to each gate that has none although an agent may have acted, and returns all that are held.
// If a turn is under way, as when its agent has made this worktree, they and their gates are those of a commit from before it.
func (g *Gates) recoverBaselines(ctx context.Context, held messages.Baselines) ([]messages.Pin, error) {
	declared, _ := g.settings() // A run on settings that cannot be read says so.
	lacking := withBaseline(declared, held.Pins)
	if len(lacking) == 0 && (held.Turn == nil || slices.ContainsFunc(held.Pins, func(p messages.Pin) bool { return p.Gate.HasBaseline() })) {
		return held.Pins, nil
	}
	v, err := g.look(ctx, messages.Pin{}, snapshot.State{})
	if err != nil {
		return held.Pins, err
	}
	commit, settingsAreNewer := "", true
	if held.Turn != nil && v.now.Head != "" {
		if commit, err = v.work.Before(ctx, v.now.Head, *held.Turn); err != nil {
			return held.Pins, err
		}
	}
	if committed, _ := v.settingsIn(ctx, commit); commit != "" && len(withBaseline(committed, held.Pins)) > 0 {
		lacking, settingsAreNewer = withBaseline(committed, held.Pins), false
	}
	var failures error
	for _, pin := range lacking {
		var started messages.BaselineEvent
		switch v, err = g.look(ctx, pin, v.now); {
		case err != nil:
		case commit != "":
			started, err = v.work.FromCommit(ctx, commit, v.now, settingsAreNewer)
		default:
			started, err = v.work.FromHead(ctx, v.now)
		}
		if err == nil {
			err = v.start(ctx, started)
		}
		if failures = cmp.Or(failures, err); err == nil {
			held.Pins = append(held.Pins, v.pin)
		}
	}
	return held.Pins, failures
}
