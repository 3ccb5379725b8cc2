package shell

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	slotsDir = "slots"
	// heldSlots is the variable that tells a command which slots it runs in, so that it does not queue behind itself.
	heldSlots = "CREWLATCH_HELD_SLOTS"
	// ticketRetry is the pause after a ticket could not be looked at, as when the process has no descriptor to spare.
	ticketRetry = 100 * time.Millisecond
	// queuePatience bounds the wait for a queue's own lock, which is held for microseconds.
	queuePatience = 10 * time.Second
)

// ticket is a place in a slot's queue: a numbered file that counts for as long
// as any process has its lock. The lowest tickets, up to the slot's size, hold it.
type ticket struct {
	file   *os.File
	dir    string
	size   int
	number int
	ahead  []int
}

func holdsSlot(name string) bool { return slices.Contains(strings.Fields(os.Getenv(heldSlots)), name) }

func slotSize(home, name string) (int, error) {
	machine, err := settings.ReadMachine(home)
	if err != nil {
		return 0, messages.Errorf(messages.InvalidInput, "%v", err)
	}
	size, declared := machine.Slots[name]
	if declared && size < 1 {
		return 0, messages.Errorf(messages.InvalidInput, "%s: slots.%s must be 1 or more, not %d", filepath.Join(home, settings.MachineFile), name, size)
	}
	return max(size, 1), nil
}

// takeTicket joins the end of a slot's queue.
func takeTicket(home, name string) (t *ticket, err error) {
	t = &ticket{dir: filepath.Join(home, slotsDir, name)}
	if t.size, err = slotSize(home, name); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return nil, err
	}
	queue, err := lockQueue(t.dir)
	if err != nil {
		return nil, err
	}
	defer unlock(queue)
	entries, err := os.ReadDir(t.dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			t.ahead = append(t.ahead, n)
		}
	}
	slices.Sort(t.ahead)
	t.number = 1
	if len(t.ahead) > 0 {
		t.number = t.ahead[len(t.ahead)-1] + 1
	}
	// The highest ticket is removed only by a higher one, so no number is used twice.
	if t.file, err = os.OpenFile(t.path(t.number), os.O_CREATE|os.O_EXCL|os.O_RDWR, 0o600); err != nil {
		return nil, err
	}
	if err := syscall.Flock(descriptor(t.file), syscall.LOCK_EX); err != nil {
		closeAll(t.file)
		return nil, err
	}
	return t, nil
}

func lockQueue(dir string) (*os.File, error) {
	queue, err := os.OpenFile(filepath.Join(dir, "queue.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		err := syscall.Flock(descriptor(queue), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return queue, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || time.Since(began) > queuePatience {
			closeAll(queue)
			return nil, messages.Errorf(messages.Overloaded, "locking %s: %v", queue.Name(), err)
		}
	}
}

// unlock does not leave it to the last close, which a process that is just being forked would put off.
func unlock(file *os.File) {
	_ = syscall.Flock(descriptor(file), syscall.LOCK_UN)
	closeAll(file)
}

func (t *ticket) path(number int) string { return filepath.Join(t.dir, strconv.Itoa(number)) }

// due reports whether the ticket holds the slot, and clears away the dead tickets that it meets.
func (t *ticket) due() bool {
	if failpoint.On(failpoint.SkipSlotQueue) {
		return true
	}
	live := 0
	for i := len(t.ahead) - 1; i >= 0 && live < t.size; i-- {
		if t.counts(t.ahead[i]) {
			live++
		} else {
			t.ahead = slices.Delete(t.ahead, i, i+1)
		}
	}
	return live < t.size
}

func (t *ticket) counts(number int) bool {
	other, err := os.Open(t.path(number))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer other.Close()
	if syscall.Flock(descriptor(other), syscall.LOCK_SH|syscall.LOCK_NB) != nil {
		return true
	}
	_ = os.Remove(other.Name())
	return false
}

// await returns when the ticket is due or ctx ends. It can only become due when one of the nearest tickets ahead ends.
func (t *ticket) await(ctx context.Context) {
	for ctx.Err() == nil && !t.due() {
		cases := []reflect.SelectCase{{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ctx.Done())}}
		for _, number := range t.ahead[len(t.ahead)-t.size:] {
			cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ticketEnd(t.path(number)))})
		}
		reflect.Select(cases)
	}
}

// ticketWaits has the waits for one ticket share a thread. flock cannot be cancelled, so each lasts until its ticket ends.
var ticketWaits singleflight.Group

// ticketEnd delivers once the ticket at path no longer counts, or could not be looked at.
func ticketEnd(path string) <-chan singleflight.Result {
	return ticketWaits.DoChan(path, func() (any, error) {
		other, err := os.Open(path)
		if err == nil {
			defer unlock(other)
			err = syscall.Flock(descriptor(other), syscall.LOCK_SH)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			time.Sleep(ticketRetry)
		}
		return nil, err
	})
}
