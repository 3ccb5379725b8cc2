package load

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/crewlatch/crewlatch/bench/rig"
)

// Audit follows Stop. It cancels the jobs, empties the mailboxes, looks up all that was written, and returns the whole history.
func (c *Crew) Audit() (History, error) {
	for _, seat := range c.Seats {
		seat.cancelJob()
		emptied := func() bool {
			page := seat.nextPage(true, 0)
			return page.Outcome == OK && len(page.Letters) == 0
		}
		// A representative that was killed keeps its binding for a team hub's grace, which is longer than one such wait.
		err := rig.Eventually(emptied)
		if err != nil && rig.Eventually(emptied) != nil {
			return c.Take(), fmt.Errorf("the mailbox of %s could not be emptied", seat.Name)
		}
	}
	h := c.Take()
	h.Found = map[string][]string{}
	for _, page := range h.Pages {
		for _, letter := range page.Letters {
			if id := fmt.Sprint(letter.ID); !slices.Contains(h.Found[letter.Item], id) {
				h.Found[letter.Item] = append(h.Found[letter.Item], id)
			}
		}
	}
	var items []string
	for _, w := range h.Writes {
		if !strings.HasPrefix(w.Item, kindMail) {
			items = append(items, w.Item)
		}
	}
	slices.Sort(items)
	err := c.findAll(slices.Compact(items), h.Found)
	for i, run := range h.Runs {
		h.Runs[i].Done = run.Done || len(h.Found[item(kindVerdict, run.Token)]) > 0
	}
	marks, readErr := os.ReadFile(c.scratch("marks"))
	for line := range strings.Lines(string(marks)) {
		what, token, _ := strings.Cut(strings.TrimSpace(line), " ")
		h.Marks = append(h.Marks, Mark{what, token})
	}
	return h, errors.Join(err, readErr)
}

func (c *Crew) findAll(items []string, found map[string][]string) error {
	ids, errs := make([][]string, len(items)), make([]error, c.opts.Sessions)
	var finding sync.WaitGroup
	for n, seat := range c.agents() {
		finding.Go(func() {
			for i := n; i < len(items) && errs[n] == nil; i += c.opts.Sessions {
				var made Call
				if rig.Eventually(func() bool { ids[i], made = seat.find(items[i]); return made.Outcome == OK }) != nil {
					errs[n] = fmt.Errorf("looking up %s: %s", items[i], made.Error)
				}
			}
		})
	}
	finding.Wait()
	for i, item := range items {
		found[item] = ids[i]
	}
	return errors.Join(errs...)
}

func (s *Seat) find(item string) ([]string, Call) {
	switch kind, token, _ := strings.Cut(item, "/"); kind {
	case kindMemory:
		return s.findMemory(token)
	case kindCache:
		return s.findCached(token)
	case kindRecord:
		return s.findRecord(token)
	default:
		return s.findRuns(token, kind == kindVerdict)
	}
}
