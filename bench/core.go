package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

var coreScenarios = []scenario{
	{"core/start", benchStart},
	{"core/memory", benchMemory},
	{"core/remember", benchRemember},
	{"core/embedded", benchEmbeddedRemember},
	{"core/recall", benchRecall},
}

func benchStart(l *lab) error {
	w, err := l.world()
	if err != nil {
		return err
	}
	if _, err := w.Output("", "peers"); err != nil { // It starts the hub.
		return err
	}
	var ours, bare samples
	start := func(cmd *exec.Cmd, took *samples) error {
		cmd.Stderr = io.Discard
		began := time.Now()
		s, err := w.Start(cmd)
		if err != nil {
			return err
		}
		defer s.Close()
		if err = s.ShakeHands("bench"); err == nil {
			_, err = s.Request("tools/list", struct{}{}).Wait()
		}
		*took = append(*took, time.Since(began))
		return err
	}
	for i := range l.size(200) {
		if err := errors.Join(start(w.Command("serve", "--agent", fmt.Sprint("a", i)), &ours), start(exec.Command(l.bare), &bare)); err != nil {
			return err
		}
	}
	l.report(latency("start to tools/list, hub up", ours, "a bare go-sdk server", bare.median(), 3).withGoal(1.8))
	return nil
}

// benchMemory measures eight sessions that have made 20 calls each, eight bare servers that have too, and the idle hub.
// A proportional share (PSS) divides each page among the processes that have it.
func benchMemory(l *lab) error {
	const sessions, calls = 8, 20
	w, err := l.world()
	if err != nil {
		return err
	}
	shareOf := func(tool string, command func(n int) *exec.Cmd) (mean memory, err error) {
		var pids []int
		for n := range sessions {
			s, err := w.Start(command(n))
			if err == nil {
				err = s.ShakeHands("bench")
			}
			if err == nil {
				_, err = s.Request("tools/list", struct{}{}).Wait()
			}
			for i := 0; i < calls && err == nil; i++ {
				_, err = rig.Call[struct{}](s, tool, messages.Remember{Content: fmt.Sprint("fact ", n, i)})
			}
			if err != nil {
				return mean, err
			}
			pids = append(pids, s.Cmd.Process.Pid)
		}
		return meanMemory(pids)
	}
	ours, oursErr := shareOf("remember", func(n int) *exec.Cmd { return w.Command("serve", "--agent", fmt.Sprint("a", n)) })
	bare, bareErr := shareOf("noop", func(int) *exec.Cmd { return exec.Command(l.bare) })
	hub, hubErr := residentMB(w.HubPID())
	l.report(figure{Name: "a session's PSS among eight, after 20 calls", Unit: "MB", Value: ours.share}.withGoal(4),
		figure{Name: "of that, its own pages", Unit: "MB", Value: ours.own, BaselineName: "a bare go-sdk server's", Baseline: bare.own},
		figure{Name: "a bare go-sdk server's PSS among eight", Unit: "MB", Value: bare.share},
		figure{Name: "an idle hub's RSS", Unit: "MB", Value: hub, AtMost: new(40.0)})
	return errors.Join(oursErr, bareErr, hubErr)
}

// memory is a process's PSS in MB, and the part of it that is not pages of files.
type memory struct{ share, own float64 }

// meanMemory needs Linux's /proc.
func meanMemory(pids []int) (mean memory, err error) {
	for _, pid := range pids {
		rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		for label, sum := range map[string]*float64{"\nPss:": &mean.share, "\nPss_Anon:": &mean.own} {
			var kb float64
			_, rest, _ := strings.Cut(string(rollup), label)
			if _, missing := fmt.Sscan(rest, &kb); missing != nil {
				return mean, errors.Join(err, missing)
			}
			*sum += kb * 1024 / 1e6 / float64(len(pids))
		}
	}
	return mean, nil
}

func benchRemember(l *lab) error {
	w, err := l.world()
	if err != nil {
		return err
	}
	waiter, waiterErr := w.Serve("--agent", "waiter")
	writer, writerErr := w.Serve("--agent", "writer")
	floor, floorErr := l.floors(w)
	if err := errors.Join(waiterErr, writerErr, floorErr); err != nil {
		return err
	}
	remember := toolCall(writer, "remember", func(i int) any {
		return messages.Remember{Content: fmt.Sprintf("The lint of change %d passed on main", i)}
	})
	times, err := l.timeEach(l.size(2000), remember, floor.call, floor.commit)
	if err != nil {
		return err
	}
	l.report(latency("remember", times[0], "a forwarded no-op call and a synced commit", sumOfMedians(times[1:]...), 0))

	var wakes, alone samples
	for i := range l.size(500) {
		wake, single, err := timeWake(waiter, writer, remember, i)
		if err != nil {
			return err
		}
		wakes, alone = append(wakes, wake), append(alone, single)
	}
	l.report(latency("remember to the waiter's reply", wakes, "a remember alone", alone.median(), 2))
	return nil
}

// timeWake times a remember that wakes nobody, and then one to the reply of the loop that it wakes.
func timeWake(waiter, writer *rig.Session, remember operation, i int) (wake, alone time.Duration, err error) {
	query := fmt.Sprintf("build %d passed", i)
	run := waiter.Begin("loop_run", messages.LoopRun{Name: "wake", GateQuery: query, PollIntervalS: new(10.0)}, rig.Meta{ProgressToken: "laps"})
	for first := false; !first; {
		lap, err := waiter.Next("notifications/progress")
		if err != nil {
			return 0, 0, err
		}
		first = strings.Contains(string(lap.Params), "lap 1:")
	}
	// The first of these gives the loop time to come to rest in the hub.
	for range 2 {
		began := time.Now()
		if err := remember(i); err != nil {
			return 0, 0, err
		}
		alone = time.Since(began)
	}
	began := time.Now()
	written := writer.Begin("remember", messages.Remember{Content: "The " + query + " on main"}, rig.Meta{})
	result, err := rig.Result[messages.LoopResult](run)
	wake = time.Since(began)
	if err == nil && !result.Succeeded() {
		err = fmt.Errorf("the loop ended as %s", result.Status)
	}
	_, writeErr := written.Wait()
	return wake, alone, errors.Join(err, writeErr)
}

func benchEmbeddedRemember(l *lab) error {
	sys, err := l.embedded()
	if err != nil {
		return err
	}
	s, sessionErr := sys.NewSession(crewlatch.SessionOptions{Agent: "writer", Dir: l.dir})
	db, storeErr := l.bareStore()
	if err := errors.Join(sessionErr, storeErr); err != nil {
		return err
	}
	times, err := l.timeEach(l.size(3000), func(i int) error {
		_, err := s.Remember(l.ctx, messages.Remember{Content: fmt.Sprintf("The lint of change %d passed on main", i)})
		return err
	}, func(i int) error { return commitRecords(db, i, 1) })
	if err == nil {
		l.report(latency("remember, embedded", times[0], "a synced commit", times[1].median(), 0))
	}
	return err
}

// corpus makes up words whose frequencies follow Zipf's law, as those of real text do.
type corpus struct{ zipf *rand.Zipf }

func newCorpus(seed uint64) corpus {
	return corpus{rand.NewZipf(rand.New(rand.NewPCG(seed, 0)), 1.07, 3, 30_000)}
}

// word spells the word of a rank in syllables, so that rarer words are longer and many look alike, as a language's do.
func word(rank int) string {
	const consonants, vowels = "bdfgklmnprstvz", "aiou"
	var letters []byte
	for n := rank + len(consonants)*len(vowels); n > 0; n /= len(consonants) * len(vowels) {
		letters = append(letters, consonants[n%len(consonants)], vowels[n/len(consonants)%len(vowels)])
	}
	return string(letters)
}

func (c corpus) text(words int) string {
	var text strings.Builder
	for range words {
		text.WriteString(word(int(c.zipf.Uint64())) + " ")
	}
	return text.String()
}

func benchRecall(l *lab) error {
	var natural, common []operation
	for _, memories := range []int{l.size(100_000), l.size(10_000)} {
		s, err := l.sessionWithMemories(memories)
		if err != nil {
			return err
		}
		queries := newCorpus(1)
		natural = append(natural, toolCall(s, "recall", func(int) any { return messages.Recall{Query: queries.text(3)} }))
		common = append(common, toolCall(s, "recall", func(i int) any { return messages.Recall{Query: word(i%3) + " " + word(3+i%5) + " " + word(8+i%7)} }))
	}
	times, err := l.timeEach(l.size(1000), append(natural, common...)...)
	if err == nil {
		l.report(latency("recall among 100,000 memories", times[0], "among 10,000", times[1].median(), 2),
			latency("the same with only the commonest words", times[2], "among 10,000", times[3].median(), 0).withGoal(2))
	}
	return err
}

// sessionWithMemories fills a new hub through the Go API and returns a stdio session on it.
func (l *lab) sessionWithMemories(n int) (*rig.Session, error) {
	w, err := l.world()
	if err != nil {
		return nil, err
	}
	if err := withAgent(w, "loader", func(s *crewlatch.Session) error { return l.fillMemories(s, n) }); err != nil {
		return nil, err
	}
	return w.Serve("--agent", "reader")
}

// withAgent runs use in a session of this process on the world's hub, which it starts if need be.
func withAgent(w *rig.World, agent string, use func(*crewlatch.Session) error) error {
	sys, err := crewlatch.Connect(crewlatch.ConnectOptions{Home: w.Home, Binary: w.Binary})
	if err != nil {
		return err
	}
	defer sys.Close()
	s, err := sys.NewSession(crewlatch.SessionOptions{Agent: agent, Dir: w.Dir})
	if err != nil {
		return err
	}
	return use(s)
}

func (l *lab) fillMemories(s *crewlatch.Session, n int) error {
	texts, words := make([]string, n), newCorpus(2)
	for i := range texts {
		texts[i] = words.text(8 + i%25)
	}
	_, err := l.rate(32, n, func(_, i int) error {
		_, err := s.Remember(l.ctx, messages.Remember{Content: texts[i]})
		return err
	})
	return err
}
