package testrunner

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/internal/testreport"
)

//go:embed inject
var inject embed.FS

// uncached keeps task runners from answering with a stored result, or from leaving the work to a daemon.
var uncached = map[string]string{
	"TURBO_FORCE": "true", "NX_SKIP_NX_CACHE": "true", "NX_DAEMON": "false", "WIREIT_CACHE": "none", "MOON_CACHE": "off", "RUSH_BUILD_CACHE_ENABLED": "0",
}

// Run says where and how a gate's command runs.
type Run struct {
	// Top is the top of the tree in which it runs, and Checkouts are those of the user's work trees. Top may be one of them.
	Top       string
	Checkouts []string
	// Env has the variables that the place adds.
	Env map[string]string
	// Only, if it is set, keeps the run to a part of the suite.
	Only *Selection
}

// Capture gets the report of one run of a command, wherever in that the runner is started.
type Capture struct {
	Run
	suite Suite
	// dir is private to this run, so whatever is in it is fresh.
	dir string
	// glob names the files in the tree that the command itself reports to, and stale has those that were there before it ran.
	glob  string
	stale map[string]unix.Timespec
}

// Capture prepares a run, also for a gate that names no runner. The caller must call Close.
func (s Suite) Capture(run Run) (c Capture, err error) {
	c = Capture{Run: run, suite: s, glob: s.gate.Report}
	if s.gate.Tests == "pytest" {
		if own := regexp.MustCompile(`--junit-?xml[= ]([\w./-]+)`).FindStringSubmatch(s.gate.Command); own != nil {
			c.glob = cmp.Or(c.glob, own[1])
		}
	}
	if c.dir, err = os.MkdirTemp("", "crewlatch-gate-"); err != nil {
		return c, err
	}
	c.stale = c.ownReports()
	if err = c.writeFiles(); err != nil {
		c.Close()
	}
	return c, err
}

func (c Capture) writeFiles() error {
	err := errors.Join(os.Mkdir(c.shims(), 0o700), os.Mkdir(c.injected(""), 0o700))
	write := func(name string, data []byte) { err = cmp.Or(err, os.WriteFile(name, data, 0o700)) }
	for _, name := range append([]string{"sitecustomize.py", "go"}, c.suite.runner.inject...) {
		data, _ := inject.ReadFile("inject/" + name) // A test checks the names.
		if filepath.Ext(name) != "" {
			write(c.injected(name), data)
		} else if _, missing := exec.LookPath(name); missing == nil || c.suite.gate.Tests == name {
			write(filepath.Join(c.shims(), name), data)
		}
	}
	if c.suite.HasReport() {
		err = cmp.Or(err, os.Mkdir(c.reports(), 0o700))
	}
	if c.suite.gate.Tests == "vitest" {
		write(c.dir+"/vitest", nil)
	}
	if c.Only != nil {
		named := func(units []string) []string {
			units = slices.Clone(units)
			for i := 0; i < len(units) && c.suite.gate.Tests != "go"; i++ {
				units[i] = filepath.Join(c.Top, units[i])
			}
			return units
		}
		for name, list := range map[string][]string{"only-units": named(c.Only.Units), "only-titles": c.Only.Titles, "cover": named(c.Only.Cover)} {
			write(c.dir+"/"+name, []byte(strings.Join(list, "\n")))
		}
	}
	return err
}

func (c Capture) reports() string             { return c.dir + "/reports" }
func (c Capture) shims() string               { return c.dir + "/crewlatch-shims" }
func (c Capture) injected(name string) string { return filepath.Join(c.dir, "inject", name) }

// Close removes the run's files.
func (c Capture) Close() { _ = os.RemoveAll(c.dir) }

// Script returns a command in which setting Python's path does not drop what the run needs there.
func (c Capture) Script(command string) string {
	return strings.ReplaceAll(command, "PYTHONPATH=", "PYTHONPATH="+c.injected("")+":")
}

// Variables returns those to add to the command's.
func (c Capture) Variables() map[string]string {
	env := maps.Clone(uncached)
	maps.Copy(env, c.Env)
	env["CREWLATCH_TREES"] = strings.Join(append([]string{c.Top}, c.Checkouts...), ":")
	env["PATH"], env["PYTHONPATH"] = c.before(c.shims(), ":", "PATH"), c.before(c.injected(""), ":", "PYTHONPATH")
	if c.suite.runner.env != nil {
		maps.Copy(env, c.suite.runner.env(c))
	}
	return env
}

// before puts a value in front of what a variable holds.
func (c Capture) before(value, separator, variable string) string {
	return strings.TrimSuffix(value+separator+cmp.Or(c.Env[variable], os.Getenv(variable)), separator)
}

func pytestEnv(c Capture) map[string]string {
	options := "-o junit_family=xunit1 --continue-on-collection-errors"
	if c.glob == "" {
		options += " " + strconv.Quote("--junitxml="+c.reports()+"/$CREWLATCH_PYTEST_RUN.xml") // pytest fills in the variable.
	}
	if c.Only != nil {
		options += " -p crewlatch_pytest"
	}
	return map[string]string{"PYTEST_ADDOPTS": c.before(options, " ", "PYTEST_ADDOPTS")}
}

func javaScriptEnv(c Capture) map[string]string {
	options := "--require " + strconv.Quote(c.injected("preload.cjs"))
	if c.suite.gate.Tests == "node" {
		options += " " + strconv.Quote("--test-reporter="+c.injected("node-reporter.mjs")) + " --test-reporter-destination=stderr --test-reporter=spec --test-reporter-destination=stdout"
	}
	return map[string]string{"NODE_OPTIONS": c.before(options, " ", "NODE_OPTIONS"), "CREWLATCH_IN_RUNNER": ""}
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

// left returns the files with one of the extensions that the run has left in its own directory.
func (c Capture) left(extensions ...string) (files []string) {
	entries, _ := os.ReadDir(c.reports()) // Without it there is no report.
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains(extensions, filepath.Ext(entry.Name())) {
			files = append(files, filepath.Join(c.reports(), entry.Name()))
		}
	}
	return files
}

// ErrNoReport is in the error of a run whose runner has reported nothing.
var ErrNoReport = errors.New("left no test report")

// Report reads what the run reported. The error says why there is no report, in words for an agent.
func (c Capture) Report() (testreport.Report, error) {
	var files []string
	parse := c.suite.runner.parse
	if c.glob == "" {
		files = c.left("", ".json", ".xml")
	}
	for name, changed := range c.ownReports() {
		if was, existed := c.stale[name]; !existed || was != changed {
			files = append(files, name)
		}
	}
	if c.glob != "" && c.suite.gate.Tests != "pytest" {
		parse = testreport.ParseJUnit
	}
	switch {
	case len(files) > 0:
	case len(c.stale) > 0:
		return testreport.Report{}, fmt.Errorf("the command %w: %s is stale, since this run did not write it", ErrNoReport, c.glob)
	case c.glob != "":
		return testreport.Report{}, fmt.Errorf("the command %w in %s", ErrNoReport, c.glob)
	default:
		return testreport.Report{}, fmt.Errorf("%s %w: it was not started or ended early, or the command has it report elsewhere, which the gate's report setting must then name", c.suite.gate.Tests, ErrNoReport)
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
	all := testreport.Merge(reports...)
	c.readUnits(&all)
	for _, list := range c.left(".snapshots") {
		data, _ := readReport(list) // It has just been listed.
		for name := range strings.Lines(string(data)) {
			if name, inside := strings.CutPrefix(strings.TrimSuffix(name, "\n"), c.Top+"/"); inside && c.suite.KindOf(name) == Source {
				all.Hidden = append(all.Hidden, name)
			}
		}
	}
	return all, nil
}

func readReport(name string) ([]byte, error) {
	if info, err := os.Stat(name); err == nil && (info.Size() > testreport.MaxBytes || !info.Mode().IsRegular()) {
		return nil, fmt.Errorf("it is no file of at most %d bytes: %w", testreport.MaxBytes, fs.ErrInvalid)
	}
	return os.ReadFile(name)
}
