package shell

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/crewlatch/crewlatch/messages"
)

// SlotsInUse returns the slots of a data directory that a command holds, by name. It changes no queue.
func SlotsInUse(home string) ([]messages.SlotUse, error) {
	slots, err := os.ReadDir(filepath.Join(home, slotsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var used []messages.SlotUse
	for _, slot := range slots {
		live := liveTickets(filepath.Join(home, slotsDir, slot.Name()))
		if live == 0 {
			continue
		}
		size, err := slotSize(home, slot.Name())
		if err != nil {
			return nil, err
		}
		used = append(used, messages.SlotUse{Name: slot.Name(), Size: size, Holding: min(live, size), Waiting: max(live-size, 0)})
	}
	return used, nil
}

func liveTickets(dir string) (live int) {
	entries, _ := os.ReadDir(dir) // What is no directory holds no ticket.
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		if file, err := os.Open(filepath.Join(dir, entry.Name())); err == nil {
			if syscall.Flock(descriptor(file), syscall.LOCK_SH|syscall.LOCK_NB) != nil {
				live++
			}
			unlock(file)
		}
	}
	return live
}
