package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

var shellScenarios = []scenario{
	{"shell/call", shellCall}, {"shell/crowd", shellCrowd}, {"shell/growth", shellGrowth}, {"shell/flood", shellFlood}, {"shell/slot", shellSlot},
	{"gates/lap", gateLap},
	{"gates/tests", testsGateLap},
}

func (l *lab) shellSession() (*rig.World, *rig.Session, error) {
	w, err := l.world()
	if err != nil {
		return nil, nil, err
	}
	s, err := w.Serve()
	return w, s, err
}

// runScript is the operation that runs a command, which must succeed through a helper.
func runScript(s *rig.Session, script string) operation {
	return func(int) error {
		r, err := rig.Call[messages.ShellResult](s, "shell_run", messages.ShellRun{Command: script})
		if err == nil && (r.State != messages.ShellCompleted || *r.ExitCode != 0 || r.Notice != "") {
			err = fmt.Errorf("%q ended as %s %s: %s", script, r.State, r.Notice, r.Output)
		}
		return err
	}
}

func shellCall(l *lab) error {
	w, s, err := l.shellSession()
	if err != nil {
		return err
	}
	shell := []string{"/bin/sh", "-c", "true"}
	if bash, err := exec.LookPath("bash"); err == nil {
		shell = []string{bash, "--noprofile", "--norc", "-c", "true"}
	}
	env := w.Command().Env
	times, err := l.timeEach(l.size(2000), runScript(s, "true"), func(int) error {
		return (&exec.Cmd{Path: shell[0], Args: shell, Env: env}).Run()
	})
	if err == nil {
		l.report(latency(`shell_run("true")`, times[0], "a bare start of the shell", times[1].median(), 2).withGoal(1.3))
	}
	return err
}

// shellCrowd's commands can finish only if all of them run at the same time.
func shellCrowd(l *lab) error {
	_, s, err := l.shellSession()
	if err != nil {
		return err
	}
	n := l.size(200)
	meet := runScript(s, fmt.Sprintf(`echo >>here; until [ $(wc -l <here) -ge %d ]; do sleep 0.5; done`, n))
	began := time.Now()
	if _, err := l.rate(n, n, func(_, i int) error { return meet(i) }); err != nil {
		return err
	}
	l.report(figure{Name: fmt.Sprintf("%d commands that wait for each other", n), Unit: "s", Value: time.Since(began).Seconds()})
	return nil
}

// footprint is what a session and its helpers hold.
type footprint struct{ descriptors, zombies, megabytes float64 }

func footprintOf(session int) (f footprint, err error) {
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		data, _ := os.ReadFile(path)
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		fields := strings.Fields(string(data[strings.LastIndexByte(string(data), ')')+1:]))
		switch {
		case len(fields) < 2 || pid != session && fields[1] != strconv.Itoa(session):
		case fields[0] == "Z":
			f.zombies++
		default:
			open, listErr := os.ReadDir(filepath.Join(filepath.Dir(path), "fd"))
			mb, sizeErr := residentMB(pid)
			f.descriptors, f.megabytes, err = f.descriptors+float64(len(open)), f.megabytes+mb, errors.Join(err, listErr, sizeErr)
		}
	}
	if f.descriptors == 0 {
		return f, errors.New("this scenario needs /proc")
	}
	return f, err
}

func shellGrowth(l *lab) error {
	_, s, err := l.shellSession()
	if err != nil {
		return err
	}
	var seen [2]footprint
	run, calls := runScript(s, "echo hi"), l.size(10_000)
	for i, n := range []int{l.size(3000), calls} {
		if _, err := l.rate(1, n, func(_, i int) error { return run(i) }); err != nil {
			return err
		}
		if seen[i], err = footprintOf(s.Cmd.Process.Pid); err != nil {
			return err
		}
	}
	after := fmt.Sprintf(" after %d commands", calls)
	l.report(
		figure{Name: "descriptors" + after, Value: seen[1].descriptors, BaselineName: "before", Baseline: seen[0].descriptors, AtMost: new(1.0)},
		figure{Name: "zombies" + after, Value: seen[1].zombies, AtMost: new(0.0)},
		figure{Name: "memory" + after, Unit: "MB", Value: seen[1].megabytes, BaselineName: "before", Baseline: seen[0].megabytes, AtMost: new(1.1)},
	)
	return nil
}

func shellFlood(l *lab) error {
	_, s, err := l.shellSession()
	if err != nil {
		return err
	}
	var resident [2]float64
	flood := l.size(1000)
	for i, megabytes := range []int{1, flood} {
		if err := runScript(s, fmt.Sprintf("head -c %d000000 /dev/zero", megabytes))(0); err != nil {
			return err
		}
		if resident[i], err = residentMB(s.Cmd.Process.Pid); err != nil {
			return err
		}
	}
	l.report(figure{
		Name: fmt.Sprintf("session memory after %d MB of output", flood), Unit: "MB", Value: resident[1],
		BaselineName: "after 1 MB", Baseline: resident[0], AtMost: new(1.2),
	})
	return nil
}

// shellSlot measures what a session spends while its commands wait for a slot.
func shellSlot(l *lab) error {
	_, s, err := l.shellSession()
	n := l.size(1000)
	for i := 0; i <= n && err == nil; i++ {
		_, err = rig.Call[messages.ShellResult](s, "shell_run", messages.ShellRun{Command: "sleep 600", Slot: "build", RunInBackground: true})
	}
	const watched, ticksPerSecond = 5 * time.Second, 100
	var ticks [2]float64
	for i := 0; i < len(ticks) && err == nil; i++ {
		var stat []byte
		if stat, err = os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.Cmd.Process.Pid)); err == nil {
			var user, system float64
			_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
			ticks[i] = user + system
		}
		if i == 0 {
			time.Sleep(watched)
		}
	}
	if err == nil {
		l.report(figure{Name: fmt.Sprintf("CPU of %d commands that wait for a slot", n), Unit: "% of a core", Value: 100 * (ticks[1] - ticks[0]) / ticksPerSecond / watched.Seconds()})
	}
	return err
}
