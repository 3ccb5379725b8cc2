// Command bench runs the load tests, and prints each figure beside its baseline from the same run.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/bench/rig"
)

// scenario measures some figures. What it opens through the lab is closed after it.
type scenario struct {
	name string
	run  func(*lab) error
}

// longPrefix starts the names of the scenarios that take minutes each. They run only if -run names it.
const longPrefix = "long/"

func scenarios() []scenario {
	return slices.Concat(coreScenarios, scaleScenarios, meshScenarios, shellScenarios, replayScenarios, entityScenarios, hookScenarios, teamScenarios, clusterScenarios, taskScenarios, commandScenarios, suiteScenarios())
}

func main() {
	only := flag.String("run", "", "run only the scenarios whose name matches this regular expression; those under long/ run only if it has that word")
	quick := flag.Bool("quick", false, "use small sizes, to see that the scenarios work; the figures mean little")
	asJSON := flag.Bool("json", false, "print the figures as JSON")
	bin := flag.String("bin", "", "build the binaries in this directory and leave them there, for a profiler's symbols")
	suiteTime := flag.Duration("suite", 6*time.Second, "the CPU time of the tests in the suite of the scenarios suites/ and long/crew")
	flag.Parse()
	if err := run(*only, *bin, *suiteTime, *quick, *asJSON); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(only, bin string, suiteTime time.Duration, quick, asJSON bool) error {
	selected, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "crewlatch-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if bin, err = filepath.Abs(cmp.Or(bin, dir)); err != nil {
		return err
	}
	l := &lab{ctx: ctx, quick: quick, suiteTime: suiteTime, dir: dir, binary: filepath.Join(bin, "crewlatch"), bare: filepath.Join(bin, "bare")}
	if err := errors.Join(rig.Build("cmd/crewlatch", l.binary), rig.Build("bench/bare", l.bare)); err != nil {
		return err
	}
	var failures error
	for _, s := range scenarios() {
		if selected.MatchString(s.name) && (!strings.HasPrefix(s.name, longPrefix) || strings.Contains(only, longPrefix)) && ctx.Err() == nil {
			fmt.Fprintln(os.Stderr, "running", s.name)
			if err := errors.Join(s.run(l), l.cleanUp()); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", s.name, err))
			}
		}
	}
	return errors.Join(printFigures(l.figures, asJSON), failures, ctx.Err())
}
