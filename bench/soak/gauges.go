package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/crewlatch/crewlatch/bench/rig"
)

const mib = 1 << 20

// usage is what one process holds, or the mean of several. Sizes are in MiB.
type usage struct{ Heap, Resident, Descriptors, Goroutines float64 }

// sample is one look at the world.
type sample struct {
	// A builder is a session that works on tasks and lands branches.
	Hub, Session, Builder usage
	Disk, Tables          float64
	Processes             float64
	// Trees and Branches are the repository's, and Snapshots counts the stores that the data directory has for work trees.
	Trees, Branches, Snapshots float64
}

// gauge is one figure that must stay flat.
type gauge struct {
	name string
	of   func(sample) float64
	// slack is the growth from the middle third of a run to the last that counts as noise.
	slack float64
	// sawtooth is for a gauge that falls only every few minutes. Its highest values must have risen too.
	sawtooth bool
}

var gauges = []gauge{
	{name: "hub: live heap, MiB", of: func(s sample) float64 { return s.Hub.Heap }, slack: 0.25},
	{name: "hub: resident, MiB", of: func(s sample) float64 { return s.Hub.Resident }, slack: 8},
	{name: "hub: descriptors", of: func(s sample) float64 { return s.Hub.Descriptors }, slack: 8},
	{name: "hub: goroutines", of: func(s sample) float64 { return s.Hub.Goroutines }, slack: 8},
	{name: "hub: disk, MiB", of: func(s sample) float64 { return s.Disk }, slack: 8, sawtooth: true},
	// The logs' sawtooth hides a slow growth of the records. The tables' lowest size, after a compaction, shows it.
	{name: "hub: tables, MiB", of: func(s sample) float64 { return s.Tables }, slack: 1},
	{name: "session: live heap, MiB", of: func(s sample) float64 { return s.Session.Heap }, slack: 0.25},
	{name: "session: resident, MiB", of: func(s sample) float64 { return s.Session.Resident }, slack: 1},
	{name: "session: descriptors", of: func(s sample) float64 { return s.Session.Descriptors }, slack: 2},
	{name: "session: goroutines", of: func(s sample) float64 { return s.Session.Goroutines }, slack: 2},
	{name: "builder: live heap, MiB", of: func(s sample) float64 { return s.Builder.Heap }, slack: 0.25},
	{name: "builder: resident, MiB", of: func(s sample) float64 { return s.Builder.Resident }, slack: 1},
	{name: "builder: descriptors", of: func(s sample) float64 { return s.Builder.Descriptors }, slack: 2},
	{name: "builder: goroutines", of: func(s sample) float64 { return s.Builder.Goroutines }, slack: 2},
	{name: "processes", of: func(s sample) float64 { return s.Processes }, slack: 4},
	{name: "repository: work trees", of: func(s sample) float64 { return s.Trees }, slack: 4},
	{name: "repository: branches", of: func(s sample) float64 { return s.Branches }, slack: 4},
	// There is one for each task of the last minute, so it follows the rate at which tasks are done.
	{name: "snapshot stores", of: func(s sample) float64 { return s.Snapshots }, slack: 40},
}

// verdict is how one gauge did. The first third of a run is warm-up.
type verdict struct {
	Gauge string `json:"gauge"`
	// Middle and Last are the lowest and the highest value of those thirds.
	Middle [2]float64 `json:"middle"`
	Last   [2]float64 `json:"last"`
	Flat   bool       `json:"flat"`
}

// judge goes by the lowest values, since work in flight only ever adds.
func (g gauge) judge(samples []sample) verdict {
	span := func(samples []sample) [2]float64 {
		var values []float64
		for _, s := range samples {
			values = append(values, g.of(s))
		}
		return [2]float64{slices.Min(values), slices.Max(values)}
	}
	third := len(samples) / 3
	v := verdict{Gauge: g.name, Middle: span(samples[third : len(samples)-third]), Last: span(samples[len(samples)-third:])}
	rose := func(i int) bool { return v.Last[i] > v.Middle[i]+g.slack }
	v.Flat = !rose(0) || g.sawtooth && !rose(1)
	return v
}

// measure asks a process's probe, and the system.
func measure(p rig.Process, probes string) (u usage, err error) {
	answer := filepath.Join(probes, fmt.Sprint(p.PID))
	_ = os.Remove(answer) // There is none the first time.
	if err := p.Signal(syscall.SIGUSR1); err != nil {
		return u, err
	}
	err = rig.Eventually(func() bool {
		data, _ := os.ReadFile(answer)
		_, err := fmt.Sscanln(string(data), &u.Heap, &u.Goroutines)
		return err == nil
	})
	if err != nil {
		return u, fmt.Errorf("the probe of process %d did not answer", p.PID)
	}
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.PID))
	if err != nil {
		return u, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID))
	if err != nil {
		return u, err
	}
	// Mapped files are left out: the system takes their pages back at will, and the disk's gauge has them.
	_, anonymous, _ := strings.Cut(string(status), "RssAnon:")
	_, err = fmt.Sscan(anonymous, &u.Resident)
	u.Heap, u.Resident, u.Descriptors = u.Heap/mib, u.Resident*1024/mib, float64(len(descriptors))
	return u, err
}

func measureMean(processes []rig.Process, probes string) (mean usage, err error) {
	n := float64(len(processes))
	for _, p := range processes {
		u, err := measure(p, probes)
		if err != nil {
			return mean, err
		}
		mean = usage{mean.Heap + u.Heap/n, mean.Resident + u.Resident/n, mean.Descriptors + u.Descriptors/n, mean.Goroutines + u.Goroutines/n}
	}
	return mean, nil
}

// diskUsed returns what a directory takes, and the part of it in Badger's tables. It counts blocks, as the store's files are sparse.
func diskUsed(dir string) (used, tables float64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) { // It was removed during the walk.
			return nil
		}
		if err == nil {
			if info, gone := entry.Info(); gone == nil {
				size := float64(info.Sys().(*syscall.Stat_t).Blocks) * 512 / mib
				if used += size; filepath.Ext(entry.Name()) == ".sst" {
					tables += size
				}
			}
		}
		return err
	})
	return used, tables, err
}
