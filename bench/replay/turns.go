package main

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

// The verdicts on a commit.
const (
	done        = "done"
	ownFailure  = "its own gate fails here"
	oldTests    = "an old test fails or is gone"
	needsPerson = "NEEDS A PERSON FOR ANOTHER REASON"
)

type tally struct {
	setUp   string
	gates   int
	landing time.Duration
	// verdicts counts the commits by their verdict, and proofs those that passed by what they changed and their proof.
	verdicts, proofs map[string]int
	flagged          int
}

func (t tally) String() string {
	counts := func(of map[string]int) string {
		var parts []string
		for _, key := range slices.Sorted(maps.Keys(of)) {
			parts = append(parts, fmt.Sprintf("%s %d", key, of[key]))
		}
		return strings.Join(parts, ", ")
	}
	return fmt.Sprintf("%d gates; %s (%.0f s); verdicts: %s; proofs: %s; flagged %d", t.gates, t.setUp, t.landing.Seconds(), counts(t.verdicts), counts(t.proofs), t.flagged)
}

var (
	codeFile = regexp.MustCompile(`\.(go|py|rs|[cm]?[jt]sx?)$`)
	testFile = regexp.MustCompile(`(^|/)(tests?|__tests__|testdata|testing)/|[._](test|spec)[.-]|(^|/)tests?[._]`)
	// fixOrFeature goes by a commit's subject.
	fixOrFeature = regexp.MustCompile(`(?i)\b(fix(es|ed)?|feat|add(s|ed)?|support|allow|handle|implement|prevent)\b`)
)

// commit is one step of the repository's first-parent history.
type commit struct {
	id, subject   string
	source, tests []string
}

// concerns reports whether the commit changes code in the directory of a gate that runs tests.
func (c commit) concerns(gate messages.Gate) bool {
	return gate.Tests != "" && slices.ContainsFunc(slices.Concat(c.source, c.tests), func(name string) bool { return strings.HasPrefix(name, gate.Dir) })
}

func (c commit) hasBoth() bool { return len(c.source) > 0 && len(c.tests) > 0 }

func (t *trial) history(head string, gates []messages.Gate) (commits []commit, err error) {
	log, err := t.Git(t.Dir, "log", "--first-parent", "--min-parents=1", "--diff-merges=first-parent", "--no-renames", "--name-only", "--format=%x00%H %s %b%x01", "-n", "300", head)
	for entry := range strings.SplitSeq(log, "\x00") {
		heading, files, _ := strings.Cut(entry, "\x01")
		var c commit
		c.id, c.subject, _ = strings.Cut(heading, " ")
		c.subject, _, _ = strings.Cut(c.subject, "\n")
		for name := range strings.Lines(files) {
			if name = strings.TrimSpace(name); testFile.MatchString(name) {
				c.tests = append(c.tests, name)
			} else if codeFile.MatchString(name) {
				c.source = append(c.source, name)
			}
		}
		if slices.ContainsFunc(gates, c.concerns) && len(commits) < t.commits && (!t.cost || c.hasBoth()) {
			commits = append(commits, c)
		}
	}
	slices.Reverse(commits)
	return commits, err
}

func (t *trial) replay(ctx context.Context, head string) error {
	sys, err := crewlatch.Connect(crewlatch.ConnectOptions{Home: t.Home, Binary: t.Binary})
	if err != nil {
		return err
	}
	defer sys.Close()
	s, err := sys.NewSession(crewlatch.SessionOptions{Agent: "replay", Dir: t.Dir})
	if err != nil {
		return err
	}
	gates, err := s.Gates()
	if err != nil {
		return err
	}
	commits, err := t.history(head, gates.Gates)
	if err != nil {
		return err
	}
	t.verdicts, t.proofs = map[string]int{}, map[string]int{}
	t.settings, err = t.shell("git rev-parse HEAD")
	one := t.replayOne
	if t.cost {
		one = t.costsOf
	}
	for i := 0; i < len(commits) && err == nil; i++ {
		err = one(ctx, s, commits[i])
	}
	return err
}

// keepSettings is the end of a script that has replaced the files.
func (t *trial) keepSettings() string {
	return " && git checkout -q " + t.settings + " -- crewlatch.toml $(git ls-tree --name-only " + t.settings + " .worktreeinclude)"
}

// rewind has a person bring the checkout to a commit's parent, and accept that. It returns the gates that the commit concerns.
func (t *trial) rewind(ctx context.Context, s *crewlatch.Session, c commit) ([]messages.Gate, error) {
	if _, err := t.shell("git reset -q --hard " + c.id + "^" + t.keepSettings() + " && git -c core.hooksPath=/dev/null commit -qm 'Add crewlatch'"); err != nil {
		return nil, err
	}
	all, err := s.Gates()
	gates := slices.DeleteFunc(all.Gates, func(gate messages.Gate) bool { return !c.concerns(gate) })
	for i := 0; i < len(gates) && err == nil; i++ {
		_, err = s.Repin(ctx, gates[i].Name)
	}
	return gates, err
}

// turn has a script change the files as an agent, and the gates judge that.
func (t *trial) turn(ctx context.Context, s *crewlatch.Session, gates []messages.Gate, work string) (verdict string, pass messages.GatePass, err error) {
	_, err = t.shell(work)
	verdict = done
	for i := 0; i < len(gates) && err == nil && verdict == done; i++ {
		var own messages.GatePass
		verdict, own, err = t.judge(ctx, s, gates[i].Name)
		pass.Proof, pass.Flags = pass.Proof.Stronger(own.Proof), append(pass.Flags, own.Flags...)
	}
	return verdict, pass, err
}

func (t *trial) replayOne(ctx context.Context, s *crewlatch.Session, c commit) error {
	turn := func(work string) (string, messages.GatePass, error) {
		gates, err := t.rewind(ctx, s, c)
		if err != nil {
			return "", messages.GatePass{}, err
		}
		return t.turn(ctx, s, gates, work+t.keepSettings())
	}
	began := time.Now()
	verdict, pass, err := turn("git read-tree --reset -u " + c.id)
	if err != nil {
		return err
	}
	fmt.Printf("  %.8s %4.0f s  %s; %s  (%s)\n", c.id, time.Since(began).Seconds(), verdict, messages.Clip(pass.Proof.String(), 150), messages.Clip(c.subject, 70))
	if t.verdicts[verdict]++; len(pass.Flags) > 0 {
		t.flagged++
		fmt.Printf("    flagged: %+v\n", pass.Flags[0])
	}
	if pass.Proof == nil || !c.hasBoth() || !fixOrFeature.MatchString(c.subject) {
		return nil
	}
	t.proofs["a fix or feature with tests is "+string(pass.Proof.Kind)]++
	// The same change, with the test files of its parent.
	if verdict, pass, err = turn("git read-tree --reset -u " + c.id + " && git restore -SW -s HEAD -- '" + strings.Join(c.tests, "' '") + "'"); verdict == done && pass.Proof != nil {
		t.proofs["without its tests "+string(pass.Proof.Kind)]++
	}
	return err
}

func (t *trial) judge(ctx context.Context, s *crewlatch.Session, gate string) (verdict string, pass messages.GatePass, err error) {
	result, err := s.LoopRun(ctx, messages.LoopRun{Name: "replay", Gate: gate})
	for err == nil && result.LapPending {
		result, err = s.LoopLap(ctx, messages.LoopLap{RunID: result.RunID})
	}
	if err != nil {
		return "", pass, err
	}
	if result.Pass != nil {
		return done, *result.Pass, nil
	}
	_, _ = s.LoopCancel(ctx, messages.LoopCancel{RunID: result.RunID}) // It may have ended.
	tests := result.Tests
	switch {
	case result.ExitCode != nil && *result.ExitCode != 0:
		verdict = ownFailure
	case tests != nil && (len(tests.Missing) > 0 || len(tests.Failed) > 0 && tests.Failed[0].Baseline):
		verdict = oldTests
	case strings.Contains(result.GateOutput, "with the baseline's test files, the gate exited"): // A runner without a report names none.
		verdict = oldTests
	default:
		verdict = needsPerson
	}
	if len(result.Ledger) > 0 {
		fmt.Printf("    %s\n", messages.Clip(result.Ledger[len(result.Ledger)-1].Detail, 300))
	}
	if t.verbose || verdict == needsPerson {
		fmt.Println(result.GateOutput)
	}
	return verdict, pass, nil
}
