package lander

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/messages"
)

const pythonTimeout = 30 * time.Second

// pythonPaths prints where Python looks for modules, and the source of each editable install.
const pythonPaths = `
import sys
print("\n".join(sys.path))
import json, importlib.metadata, urllib.parse
for found in importlib.metadata.distributions():
    origin = json.loads(found.read_text("direct_url.json") or "{}")
    if origin.get("dir_info", {}).get("editable"):
        print(urllib.parse.unquote(urllib.parse.urlparse(origin["url"]).path))
`

var (
	// binDirectory finds the environment that a command names, as in .venv/bin/pytest or . venv/bin/activate.
	binDirectory = regexp.MustCompile(`[^\s"'=:;&|()]+/bin\b`)
	// ownEnvironment finds the tools that make an environment for the tree in which they run.
	ownEnvironment = regexp.MustCompile(`\b(uv|poetry|pdm|hatch|pipenv|pixi) run\b|\b(tox|nox)\b`)
)

// CheckOwnCode fails if a gate that runs in dir, within the work tree top, would load code from another of the repository's work trees.
// Its verdict would then be about that tree, and not about the commit.
func (l *Lander) CheckOwnCode(ctx context.Context, target *Target, top, dir string, gate messages.Gate) error {
	places := slices.Compact([]string{top, dir, filepath.Join(dir, gate.Dir)})
	var node, python []string
	for _, place := range places {
		node = append(node, nodeModules(place)...)
	}
	projects, err := pythonProjects(ctx, top)
	if err != nil {
		return err
	}
	if len(projects) > 0 || gate.Tests == "pytest" || strings.Contains(gate.Command, "python") || strings.Contains(gate.Command, "pytest") {
		python = l.pythonSources(ctx, append(places[len(places)-1:], projects...), gate.Command)
	}
	if node == nil && python == nil {
		return nil
	}
	checkouts, err := target.Repo.Checkouts(ctx)
	if err != nil {
		return err
	}
	top, _ = filepath.EvalSymlinks(top)
	foreign := func(path string) bool {
		resolved, err := filepath.EvalSymlinks(path)
		if err != nil || under(top, resolved) {
			return false
		}
		for _, c := range checkouts {
			// What a package manager has copied into another tree is a dependency, and not that tree's code.
			if rest, in := strings.CutPrefix(resolved+"/", c.Dir+"/"); in && !installed(rest) {
				return true
			}
		}
		return false
	}
	if i := slices.IndexFunc(node, foreign); i >= 0 {
		return fmt.Errorf("%s is linked to another work tree, whose code the gate would test. Have setup in [land] install the packages, as with `npm ci`", node[i])
	}
	if i := slices.IndexFunc(python, foreign); i >= 0 {
		return fmt.Errorf("the gate's Python imports from %s, through an editable install or PYTHONPATH, and would test that code. Give the queue an environment of its own: "+
			"in [land] setup = \"python3 -m venv .venv && .venv/bin/pip install -e . pytest\", and a gate command that runs .venv/bin/pytest", python[i])
	}
	return nil
}

func under(dir, path string) bool { return strings.HasPrefix(path+"/", dir+"/") }

func installed(path string) bool {
	return strings.Contains("/"+path, "/node_modules/") || strings.Contains(path, "/site-packages/") || strings.Contains(path, "/lib/python")
}

// nodeModules returns the places from which Node would load packages in dir, as far as they may be links.
func nodeModules(dir string) (paths []string) {
	if _, err := os.Stat(filepath.Join(dir, "package.json")); err != nil {
		return nil
	}
	roots := append(filepath.SplitList(os.Getenv("NODE_PATH")), filepath.Join(dir, "node_modules"))
	for len(roots) > 0 {
		root := roots[0]
		entries, _ := os.ReadDir(root)
		roots, paths = roots[1:], append(paths, root)
		for _, entry := range entries {
			if path := filepath.Join(root, entry.Name()); strings.HasPrefix(entry.Name(), "@") && !strings.HasPrefix(filepath.Base(root), "@") {
				roots = append(roots, path)
			} else if entry.Type()&os.ModeSymlink != 0 {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// pythonProjects returns the directories in a work tree that have a file which marks a Python project.
func pythonProjects(ctx context.Context, top string) ([]string, error) {
	args := []string{"ls-files", "-z", "--"}
	for _, name := range []string{"pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "pytest.ini", "tox.ini"} {
		args = append(args, name, "*/"+name)
	}
	files, err := git.Repo{Dir: top}.Fields(ctx, args...)
	for i, file := range files {
		files[i] = filepath.Join(top, filepath.Dir(file))
	}
	return slices.Compact(files), err
}

// pythonSources asks the interpreter that a command would use. One that cannot say has nothing to find.
// The command starts in the first of dirs, and may change to another.
func (l *Lander) pythonSources(ctx context.Context, dirs []string, command string) []string {
	var candidates []string
	for _, bin := range binDirectory.FindAllString(command, -1) {
		candidates = append(candidates, os.ExpandEnv(bin)+"/python3", os.ExpandEnv(bin)+"/python")
	}
	if ownEnvironment.MatchString(command) {
		candidates = append(candidates, ".venv/bin/python")
	} else {
		candidates = append(candidates, "python3", "python")
	}
	for _, candidate := range candidates {
		for _, dir := range dirs {
			python := candidate
			if strings.Contains(python, "/") && !filepath.IsAbs(python) {
				python = filepath.Join(dir, python)
			}
			if _, err := exec.LookPath(python); err == nil {
				result, _ := l.Shell.Run(ctx, shell.Command{Args: []string{python, "-B", "-c", pythonPaths}, Dir: dir, Timeout: pythonTimeout, Private: true})
				return slices.DeleteFunc(strings.Split(result.Output, "\n"), func(line string) bool { return !filepath.IsAbs(line) })
			}
		}
	}
	return nil
}
