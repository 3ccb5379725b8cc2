package taskfile

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// order adds the dependencies that follow from a document's form, and says which those are.
func (doc *document) order() error {
	switch doc.kind {
	case headings:
		doc.form = append(doc.form, "Each numbered heading was read as one task with its steps as the body, after the one before it.")
		doc.nestByNumber()
		return inStages(doc.oneByOne(), true)
	case kiro:
		doc.nestByNumber()
		if waves := doc.waves(); waves != nil {
			doc.form = append(doc.form, "The file was read as Kiro's: its waves follow each other, and a task in none comes after all above it.")
			return doc.inWaves(waves)
		}
		doc.form = append(doc.form, "The file was read as Kiro's: each task comes after the one before it.")
		return inStages(doc.oneByOne(), false)
	case specKit:
		doc.form = append(doc.form, "The file was read as spec-kit's: each task comes after those before it, but neighbours with [P] run side by side.")
		parallel := func(e *entry) bool { return strings.Contains(e.Title, "[P]") }
		return inStages(doc.runs(func(a, b *entry) bool { return a.section == b.section && parallel(a) && parallel(b) }), false)
	case checklist:
		return doc.inPhases()
	default:
		return nil
	}
}

// runs cuts the tasks that are part of no other between each two that do not go together.
func (doc *document) runs(together func(a, b *entry) bool) (runs [][]*entry) {
	var last *entry
	for _, e := range doc.entries {
		if e.parents != nil {
			continue
		}
		if last == nil || !together(last, e) {
			runs = append(runs, nil)
		}
		runs[len(runs)-1], last = append(runs[len(runs)-1], e), e
	}
	return runs
}

// inPhases orders the tasks under headings such as "Phase 2". Those under no such heading stay free.
func (doc *document) inPhases() error {
	phases, phase := make([]int, len(doc.lines)), -1
	for n, l := range doc.lines {
		if l.kind == headingLine && (phase < 0 || l.level <= doc.lines[phase].level) {
			if phase = -1; l.headed("phase", "step") {
				phase = n
			}
		}
		phases[n] = phase
	}
	stages := doc.runs(func(a, b *entry) bool { return phases[a.at] == phases[b.at] })
	if stages = slices.DeleteFunc(stages, func(stage []*entry) bool { return phases[stage[0].at] < 0 }); len(stages) > 1 {
		doc.form = append(doc.form, "The tasks of each numbered phase or step come after those of the one before it.")
	}
	return inStages(stages, false)
}

// nestByNumber makes task 2.1 a part of task 2, however it is indented. A task that is only a title over its parts
// has nothing to land.
func (doc *document) nestByNumber() {
	byNumber := map[string]*entry{}
	for _, e := range doc.entries {
		if cut := strings.LastIndexByte(e.number, '.'); cut > 0 && byNumber[e.number[:cut]] != nil {
			e.parents = []*item{&byNumber[e.number[:cut]].item}
		}
		byNumber[e.number] = e
	}
	for whole := range doc.waitingForParts() {
		if whole.Body == "" && whole.Gate == "" {
			whole.Gate = messages.NoGate
		}
	}
}

func (doc *document) waitingForParts() map[*item]bool {
	waits := map[*item]bool{}
	for _, e := range doc.entries {
		if e.parents != nil && !e.optional {
			waits[e.parents[0]] = true
		}
	}
	return waits
}

// oneByOne gives each task a stage of its own: in the order of the file, but after the parts that it waits for.
func (doc *document) oneByOne() (stages [][]*entry) {
	waits := doc.waitingForParts()
	var open []*entry
	closeUntil := func(next *entry) {
		for len(open) > 0 && (next == nil || !slices.Contains(next.wholes(), &open[len(open)-1].item)) {
			stages, open = append(stages, []*entry{open[len(open)-1]}), open[:len(open)-1]
		}
	}
	for _, e := range doc.entries {
		if closeUntil(e); waits[&e.item] {
			open = append(open, e)
		} else {
			stages = append(stages, []*entry{e})
		}
	}
	closeUntil(nil)
	return stages
}

// awaited reports whether later tasks wait for e just because it stands before them.
func (e *entry) awaited() bool { return !e.State.Ended() && !e.optional }

// inStages puts each stage after the last one that has work left. With ownOrder, a task that names what it comes
// after is taken at its word, and the next one waits for it as well.
func inStages(stages [][]*entry, ownOrder bool) error {
	var last []*entry
	for _, stage := range stages {
		var next []*entry
		for _, e := range stage {
			if ownOrder && e.ordered {
				next = slices.DeleteFunc(slices.Clone(last), func(before *entry) bool { return slices.Contains(e.before, &before.item) })
			} else if err := e.follow(last); err != nil {
				return err
			}
			if e.awaited() {
				next = append(next, e)
			}
		}
		if slices.ContainsFunc(stage, (*entry).awaited) {
			last = next
		}
	}
	return nil
}

// follow puts e after others, unless one of those says that it comes after e.
func (e *entry) follow(others []*entry) error {
	if len(others) > messages.MaxTaskAfter {
		return messages.Errorf(messages.TooLarge, "line %d would come after %d tasks; the limit is %d", e.Line, len(others), messages.MaxTaskAfter)
	}
	for _, before := range others {
		if !slices.Contains(before.before, &e.item) {
			e.before = append(e.before, &before.item)
		}
	}
	return nil
}

// waves returns the stages of the graph that Kiro writes as JSON in a code block, or nil if there is none.
func (doc *document) waves() (stages [][]*entry) {
	var graph struct {
		Waves []struct{ Tasks []taskNumber }
	}
	var block []byte
	for _, l := range doc.lines {
		if l.kind == codeLine && l.in < 0 {
			block = append(block, l.text...)
		} else if graph.Waves == nil && block != nil {
			if json.Unmarshal(block, &graph) != nil {
				graph.Waves = nil
			}
			block = nil
		}
	}
	byNumber := map[string]*entry{}
	for _, e := range doc.entries {
		byNumber[e.number] = e
	}
	for _, wave := range graph.Waves {
		var stage []*entry
		for _, number := range wave.Tasks {
			if e := byNumber[string(number)]; e != nil {
				stage = append(stage, e)
				delete(byNumber, string(number))
			} else {
				doc.notices.Add("A wave names the task %q, which the file does not have or an earlier wave has.", messages.Clip(string(number), 40))
			}
		}
		stages = append(stages, stage)
	}
	return stages
}

// inWaves leaves a task that has parts to follow those. One that is in no wave, as a checkpoint, follows all above it.
func (doc *document) inWaves(waves [][]*entry) error {
	whole, placed := map[*item]bool{}, map[*item]bool{}
	for _, e := range slices.Concat(waves...) {
		for _, w := range e.wholes() {
			whole[w] = whole[w] || !e.optional
		}
	}
	for n := range waves {
		waves[n] = slices.DeleteFunc(waves[n], func(e *entry) bool { return whole[&e.item] })
		for _, e := range waves[n] {
			placed[&e.item] = true
		}
	}
	if err := inStages(waves, false); err != nil {
		return err
	}
	var above []*entry
	for _, e := range slices.Concat(doc.oneByOne()...) {
		free := !placed[&e.item] && !slices.ContainsFunc(e.wholes(), func(w *item) bool { return placed[w] })
		if free && !whole[&e.item] {
			if err := e.follow(above); err != nil {
				return err
			}
			if e.awaited() {
				above = nil
			}
		}
		if e.awaited() && (free || placed[&e.item]) {
			above = append(above, e)
		}
	}
	return nil
}
