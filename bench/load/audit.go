package load

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// Audit follows Stop. It lets the merge queue run dry, cancels the jobs, empties the mailboxes, looks up all that was written, and returns the whole history.
func (c *Crew) Audit() (History, error) {
	if err := c.drainQueue(); err != nil {
		return c.Take(), err
	}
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
		if !strings.HasPrefix(w.Item, kindMail) && !strings.HasPrefix(w.Item, kindTask) {
			items = append(items, w.Item)
		}
	}
	slices.Sort(items)
	var err error
	h.Panics, err = c.Panics()
	err = errors.Join(err, c.findAll(slices.Compact(items), h.Found), c.auditRepository(&h))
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

// drainQueue waits until no landing is open and no task waits for one. It asks no session to take the queue's rounds.
func (c *Crew) drainQueue() error {
	var open []messages.Landing
	var landing messages.Tasks
	drained := func() bool {
		if c.opts.Pulls {
			c.endPulls(func() bool { return false }, func() bool { return false })
		}
		var first, second Call
		landing, first = post[messages.Tasks](c, "tasks", messages.TaskList{State: messages.TaskLanding})
		open, second = c.cancelBlocked()
		return first.Outcome == OK && second.Outcome == OK && landing.Count+len(open) == 0
	}
	// The faults leave a backlog of any length, so the queue is stuck only if that does not shrink. A round whose session is gone
	// may be held for a whole lease.
	for fewest, shrank := math.MaxInt, time.Now(); rig.Eventually(drained) != nil; {
		if left := landing.Count + len(open); left < fewest {
			fewest, shrank = left, time.Now()
		} else if time.Since(shrank) > 2*messages.RoundLease {
			return fmt.Errorf("the merge queue is stuck: landings %s, tasks %s", messages.MustJSON(open), messages.MustJSON(landing.Tasks))
		}
	}
	return nil
}

// readPage asks the dashboard until it answers.
func readPage[R any](c *Crew, action string, args any) (page R, err error) {
	var made Call
	if rig.Eventually(func() bool { page, made = post[R](c, action, args); return made.Outcome == OK }) != nil {
		err = fmt.Errorf("reading the %s: %s", action, made.Error)
	}
	return page, err
}

func (c *Crew) auditRepository(h *History) (err error) {
	for more := true; more; {
		page, err := readPage[messages.Tasks](c, "tasks", messages.ListTasks{TaskList: messages.TaskList{Offset: len(h.Tasks), Limit: messages.MaxTaskLimit}, Whole: true})
		if err != nil {
			return err
		}
		h.Tasks, more = append(h.Tasks, page.Tasks...), page.HasMore
	}
	for more := true; more; {
		page, err := readPage[messages.LandingList](c, "landings", messages.ListLandings{Offset: len(h.Landings), Limit: messages.MaxLandingLimit})
		if err != nil {
			return err
		}
		h.Landings, more = append(h.Landings, page.Landings...), page.HasMore
	}
	for _, task := range h.Tasks {
		token, _, _ := strings.Cut(task.Title, " ")
		token = cmp.Or(task.Source, token) // A session may add tasks too.
		h.Found[item(kindTask, token)] = append(h.Found[item(kindTask, token)], task.ID)
	}
	c.readUncommitted(h)
	h.Target, err = c.readTarget()
	return err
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
