package testrunner

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/internal/testreport"
)

//go:embed inject
var inject embed.FS

// Place is where a command runs.
type Place struct {
	// Top is the top of the tree in which it runs, and WorkTree that of the user's. They differ in a scratch copy.
	Top, WorkTree string
	// Cache is a scratch copy's directory for builds.
	Cache string
	// Snapshots is the directory that holds the scratch copies.
	Snapshots string
}

// Capture gets the report of one run of a command, wherever in that the runner is started.
type Capture struct {
	Place
	suite Suite
	// dir is private to this run, so whatever is in it is fresh.
	dir string
	// glob names the files in the tree that the command itself reports to, and stale has those that were there before it ran.
	glob  string
	stale map[string]unix.Timespec
}

// Capture prepares a run. The caller must call Close.
func (s Suite) Capture(place Place) (c Capture, err error) {
	c = Capture{Place: place, suite: s, glob: s.gate.Report}
	if own := regexp.MustCompile(`--junit-?xml[= ]([\w./-]+)`).FindStringSubmatch(s.gate.Command); own != nil && s.gate.Tests == "pytest" {
		c.glob = cmp.Or(c.glob, own[1])
	}
	if c.dir, err = os.MkdirTemp("", "crewlatch-gate-"); err != nil {
		return c, err
	}
	c.stale = c.ownReports()
	err = errors.Join(os.Mkdir(c.reports(), 0o700), os.CopyFS(c.dir, inject), os.Mkdir(c.shims(), 0o700))
	if shim := s.runner.shim; shim != "" && err == nil {
		err = errors.Join(os.Chmod(c.injected(shim), 0o700), os.Rename(c.injected(shim), filepath.Join(c.shims(), shim)))
	}
	if err != nil {
		c.Close()
	}
	return c, err
}

func (c Capture) reports() string             { return c.dir + "/reports" }
func (c Capture) shims() string               { return c.dir + "/crewlatch-shims" }
func (c Capture) injected(name string) string { return c.dir + "/inject/" + name }

// Close removes the run's files.
func (c Capture) Close() { _ = os.RemoveAll(c.dir) }

// Env returns the variables to add to the command's.
func (c Capture) Env() map[string]string {
	env := map[string]string{"CREWLATCH_REPORTS": c.reports()}
	if c.suite.runner.shim != "" {
		env["PATH"] = before(c.shims(), ":", "PATH")
	}
	if env["CREWLATCH_SNAPSHOTS"] = c.Snapshots; c.Top != c.WorkTree { // Otherwise these would install the copy into the user's packages.
		env["PIP_DRY_RUN"] = "1"
		env["UV_NO_SYNC"], env["npm_config_verify_deps_before_run"], env["pnpm_config_verify_deps_before_run"] = "1", "false", "false"
	}
	if c.suite.runner.env != nil {
		maps.Copy(env, c.suite.runner.env(c))
	}
	return env
}

// before puts a value in front of what a variable holds.
func before(value, separator, variable string) string {
	return strings.TrimSuffix(value+separator+os.Getenv(variable), separator)
}

func pytestEnv(c Capture) map[string]string {
	options := "-o junit_family=xunit1 --continue-on-collection-errors"
	if c.glob == "" {
		options += " " + strconv.Quote("--junitxml="+c.reports()+"/$CREWLATCH_PYTEST_RUN.xml") // pytest fills in the variable.
	}
	env := map[string]string{"PYTEST_ADDOPTS": before(options, " ", "PYTEST_ADDOPTS"), "PYTHONPATH": before(c.injected(""), ":", "PYTHONPATH")}
	if c.Top != c.WorkTree {
		env["CREWLATCH_WORK_TREE"], env["CREWLATCH_SCRATCH_COPY"] = c.WorkTree, c.Top
	}
	return env
}

func preloadEnv(c Capture) map[string]string {
	return map[string]string{"NODE_OPTIONS": before("--require "+strconv.Quote(c.injected("preload.cjs")), " ", "NODE_OPTIONS"), "CREWLATCH_IN_RUNNER": ""}
}

func nodeEnv(c Capture) map[string]string {
	options := strconv.Quote("--test-reporter="+c.injected("node-reporter.mjs")) + " --test-reporter-destination=stderr --test-reporter=spec --test-reporter-destination=stdout"
	return map[string]string{"NODE_OPTIONS": before(options, " ", "NODE_OPTIONS")}
}

func cargoEnv(c Capture) map[string]string {
	if c.Cache == "" {
		return nil
	}
	return map[string]string{"CARGO_TARGET_DIR": c.Cache}
}

// ownReports returns the files that match the glob, with their change times, which no program can set back.
func (c Capture) ownReports() map[string]unix.Timespec {
	found := map[string]unix.Timespec{}
	if c.glob == "" {
		return found
	}
	dir, glob := filepath.Join(c.Top, c.suite.dir), filepath.Clean(c.glob)
	if filepath.IsAbs(glob) {
		dir, glob = "/", glob[1:]
	}
	names, _ := doublestar.Glob(os.DirFS(dir), glob, doublestar.WithFilesOnly(), doublestar.WithNoFollow()) // The glob was checked when the gate was read.
	for _, name := range names {
		var st unix.Stat_t
		if name = filepath.Join(dir, name); unix.Stat(name, &st) == nil {
			found[name] = st.Ctim
		}
	}
	return found
}

// Report reads what the run reported. The error says why there is no report, in words for an agent.
func (c Capture) Report() (testreport.Report, error) {
	var files []string
	parse := c.suite.runner.parse
	if c.glob != "" {
		for name, changed := range c.ownReports() {
			if was, existed := c.stale[name]; !existed || was != changed {
				files = append(files, name)
			}
		}
		if c.suite.gate.Tests != "pytest" {
			parse = testreport.ParseJUnit
		}
	} else {
		entries, _ := os.ReadDir(c.reports()) // Without it there is no report.
		for _, entry := range entries {
			if !entry.IsDir() && filepath.Ext(entry.Name()) != ".status" {
				files = append(files, filepath.Join(c.reports(), entry.Name()))
			}
		}
	}
	switch {
	case len(files) > 0:
	case len(c.stale) > 0:
		return testreport.Report{}, fmt.Errorf("the report %s is stale: the command did not write it", c.glob)
	case c.glob != "":
		return testreport.Report{}, fmt.Errorf("the command wrote no report to %s", c.glob)
	default:
		return testreport.Report{}, fmt.Errorf("%s left no test report: it was not started or ended early, or the command has it report elsewhere, which the gate's report setting must then name", c.suite.gate.Tests)
	}
	reports := make([]testreport.Report, len(files))
	for i, name := range files {
		data, err := readReport(name)
		if err == nil {
			reports[i], err = parse(data)
		}
		if err != nil {
			return testreport.Report{}, fmt.Errorf("the report %s cannot be read: %w", filepath.Base(name), err)
		}
		reports[i] = reports[i].Under(c.Top)
	}
	return testreport.Merge(reports...), nil
}

func readReport(name string) ([]byte, error) {
	if info, err := os.Stat(name); err == nil && (info.Size() > testreport.MaxBytes || !info.Mode().IsRegular()) {
		return nil, fmt.Errorf("it is no file of at most %d bytes: %w", testreport.MaxBytes, fs.ErrInvalid)
	}
	return os.ReadFile(name)
}
