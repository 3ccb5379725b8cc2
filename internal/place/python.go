package place

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/textfile"
)

var (
	pythonManifests = []string{"pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "Pipfile"}
	// builtInPlace are the ignored files that installing a project as editable writes among its sources.
	builtInPlace = []string{"_version.py", "version.py", "__version__.py", "*.egg-info", "*.so", "*.dylib"}
	// editableFiles are those in site-packages that lead to sources elsewhere.
	editableFiles = []string{"*.pth", "*.egg-link", "__editable__*.py", "_editable_*.py"}
	// compiled are the sources of the libraries among them.
	compiled = []string{"*.c", "*.cc", "*.cpp", "*.h", "*.hpp", "*.pyx", "*.pxd", "*.rs"}
)

// poetryInstall makes an environment in the place, where Poetry would install into conda's or the system's.
const poetryInstall = "CONDA_PREFIX= POETRY_VIRTUALENVS_CREATE=true POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction"

func (p *Place) pythonInstalls(ctx context.Context) (installs []install) {
	dirs := p.dirsWith(pythonManifests...)
	for _, gate := range p.Gates { // A project may have tests and an environment, and no list of what is in that.
		dirs = append(dirs, path.Clean(gate.Dir))
	}
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		in, venv := install{dir: dir, python: true}, p.findEnvironment(dir)
		if venv != "" {
			p.take(&in, dir, venv)
		} else if from := p.outerEnvironment(ctx, dir, installs); from != "" {
			// Poetry and uv find it here by themselves.
			venv, in.checkout, in.copies = ".venv", p.Checkouts[0], []source{{from, path.Join(dir, ".venv")}}
			in.activate = path.Join(dir, venv)
		}
		managed := p.usedBy(dir, "poetry") && p.has(path.Join(dir, "pyproject.toml")) || p.usedBy(dir, "uv") && p.has(path.Join(dir, "uv.lock"))
		if venv == "" && !managed {
			continue
		}
		if venv == "" && p.usedBy(dir, "poetry") {
			in.activate = path.Join(dir, ".venv")
		}
		venv = cmp.Or(venv, ".venv")
		if in.paths = []string{path.Join(dir, venv)}; len(in.copies) > 0 {
			in.stamps = sitePackages(in.copies[0].from)
		}
		p.pythonInputs(&in, venv)
		// Installers only add to the copy, and code that still imports a dropped package must fail.
		if dropped := p.dropped(in); len(dropped) > 0 && in.command != "" {
			in.command = strings.Replace(strings.Replace(pipInstall(in.copies, venv), "pip install --link-mode=copy", "pip uninstall", 1), "pip install", "pip uninstall --yes", 1) +
				strings.Join(dropped, " ") + " && " + in.command
		}
		installs = append(installs, in)
	}
	return append(installs, p.builtFiles(ctx, installs)...)
}

// activeEnvironment gives a setup a copy of the virtual environment that is active, into which it would otherwise install.
func (p *Place) activeEnvironment() []install {
	active := os.Getenv("VIRTUAL_ENV")
	if active == "" || !exists(active+"/pyvenv.cfg") {
		return nil
	}
	to, inside := strings.CutPrefix(p.Move(p.Top, active), p.Top+"/")
	if !inside {
		to = path.Join(p.Prefix, ".venv")
	}
	return []install{{dir: path.Dir(to), checkout: p.main(), copies: []source{{active, to}}, paths: []string{to}, stamps: sitePackages(active), activate: to}}
}

// findEnvironment returns the name of the virtual environment that a checkout has in dir, or "".
func (p *Place) findEnvironment(dir string) string {
	for _, checkout := range p.Checkouts {
		found, _ := fs.Glob(os.DirFS(filepath.Join(checkout, dir)), "*/pyvenv.cfg")
		for _, name := range found {
			if name = path.Dir(name); p.usedBy(dir, name) || os.Getenv("VIRTUAL_ENV") == filepath.Join(checkout, dir, name) {
				return name
			}
		}
		if len(found) > 0 {
			return path.Dir(found[0])
		}
	}
	return ""
}

// outerEnvironment returns the virtual environment outside the checkouts that the gates of dir use: the active one, or the one
// that uv, Poetry or Pipenv keeps for the checkout's path.
func (p *Place) outerEnvironment(ctx context.Context, dir string, earlier []install) string {
	if kept := os.Getenv("UV_PROJECT_ENVIRONMENT"); filepath.IsAbs(kept) && p.usedBy(dir, "uv") && exists(kept+"/pyvenv.cfg") {
		return kept
	}
	if active := os.Getenv("VIRTUAL_ENV"); active != "" {
		if p.Move(p.Top, active) != active || len(earlier) > 0 || !exists(active+"/pyvenv.cfg") || !p.usedBy(dir, "pytest", "python", "python3", "poetry", "pip") {
			return ""
		}
		return active
	}
	for program, ask := range map[string]string{"poetry": "poetry env info --path", "pipenv": "pipenv --venv"} {
		for _, checkout := range p.Checkouts {
			at := filepath.Join(checkout, dir)
			if !p.usedBy(dir, program) || !exists(at+"/pyproject.toml") && !exists(at+"/Pipfile") {
				continue
			}
			known := fmt.Sprintf("%s/environment-%x", p.Pool(), sha256.Sum256([]byte(at))) // Asking takes a second.
			if found, _ := os.Readlink(known); exists(found + "/pyvenv.cfg") {
				return found
			}
			_, output, _ := p.Run(ctx, Command{Script: ask + " 2>/dev/null", Dir: at})
			if found := strings.TrimSpace(output); filepath.IsAbs(found) && exists(found+"/pyvenv.cfg") {
				_, _, _ = os.MkdirAll(p.Pool(), 0o700), os.Remove(known), os.Symlink(found, known)
				return found
			}
		}
	}
	return ""
}

func (p *Place) pythonInputs(in *install, venv string) {
	has := func(name string) bool { return p.has(path.Join(in.dir, name)) }
	switch {
	case has("uv.lock") && (in.checkout == "" || p.usedBy(in.dir, "uv")):
		in.inputs, in.command = []string{path.Join(in.dir, "uv.lock")}, "UV_NO_SYNC=0 uv sync --frozen --inexact --link-mode=copy"
	case p.usedBy(in.dir, "poetry"):
		in.inputs, in.command = []string{path.Join(in.dir, "poetry.lock")}, poetryInstall
		if !has("poetry.lock") {
			in.inputs = []string{path.Join(in.dir, "pyproject.toml")}
		}
	default:
		var wanted []string
		for _, name := range p.named(pythonManifests...) {
			if path.Dir(name) != in.dir {
				continue
			}
			in.inputs = append(in.inputs, name)
			differs := !p.sameInputs(install{checkout: in.checkout, inputs: []string{name}})
			if stale := (install{checkout: in.checkout, stamps: in.stamps, inputs: []string{name}}).isBehind(); !differs && !stale {
				continue
			}
			if path.Ext(name) == ".txt" {
				wanted = append(wanted, "-r "+quoted(path.Base(name)))
			} else if !slices.Contains(wanted, "-e .") && path.Base(name) != "Pipfile" {
				wanted = append(wanted, "-e .")
			}
		}
		if len(wanted) > 0 {
			in.command = pipInstall(in.copies, venv) + strings.Join(wanted, " ")
		}
	}
}

// dropped returns the packages that the checkout's inputs name, and the tree's do not.
func (p *Place) dropped(in install) (names []string) {
	if in.checkout == "" {
		return nil
	}
	listed := func(top string) (all []string) {
		for _, name := range in.inputs {
			pattern := map[string]string{".lock": `(?m)^name = "([\w.-]+)"`, ".txt": `(?m)^([A-Za-z][\w.-]*)\s*(?:$|[\[<>=!~;#])`, ".toml": `[\[,]"([A-Za-z][\w.-]*)[^"]*"`}[path.Ext(name)]
			if pattern == "" {
				continue
			}
			for _, found := range regexp.MustCompile(pattern).FindAllSubmatch(requirements(top, name), -1) {
				all = append(all, strings.ToLower(string(found[1])))
			}
		}
		return all
	}
	kept := listed(p.Top)
	return slices.DeleteFunc(listed(in.checkout), func(name string) bool { return slices.Contains(kept, name) })
}

// pipInstall returns the start of the command that installs into a copied environment. One that uv has made has no pip.
func pipInstall(copies []source, venv string) string {
	python := quoted("./" + venv + "/bin/python")
	if len(copies) > 0 && !exists(copies[0].from+"/bin/pip") {
		return "uv pip install --link-mode=copy --python " + python + " "
	}
	return python + " -m pip install --disable-pip-version-check "
}

func quoted(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// builtFiles returns what the checkout's installation has written among the sources. Libraries are built again if their sources differ.
func (p *Place) builtFiles(ctx context.Context, environments []install) []install {
	if len(p.named(pythonManifests...)) == 0 {
		return nil
	}
	in := install{dir: "."}
	dirs := append(p.dirsWith("__init__.py"), p.dirsWith(pythonManifests...)...)
	for _, dir := range p.dirsWith(pythonManifests...) {
		dirs = append(dirs, path.Join(dir, "src"))
	}
	slices.Sort(dirs)
	for _, checkout := range p.Checkouts {
		for _, dir := range slices.Compact(slices.Clone(dirs)) {
			names := slices.DeleteFunc(namesIn(checkout+"/"+dir), func(name string) bool {
				return !matches(builtInPlace, name) || slices.ContainsFunc(in.copies, func(s source) bool { return s.to == path.Join(dir, name) })
			})
			p.take(&in, dir, names...)
		}
	}
	in.copies = slices.DeleteFunc(in.copies, func(s source) bool { return !isIgnored(ctx, s.from) })
	if len(in.copies) == 0 {
		return nil
	}
	for _, s := range in.copies {
		if !matches([]string{"*.so", "*.dylib"}, s.to) {
			continue
		}
		in.stamps, in.inputs, in.command = append(in.stamps, s.from), p.named(compiled...), "python3 setup.py build_ext --inplace"
		for _, env := range environments {
			if under(env.dir, s.to) {
				in.dir, in.command = env.dir, pipInstall(env.copies, path.Base(env.paths[0]))+"--no-deps --force-reinstall -e ."
			}
		}
	}
	return []install{in}
}

// isIgnored tells a built file from a source file that the tree has deleted.
func isIgnored(ctx context.Context, file string) bool {
	_, err := git.Repo{Dir: filepath.Dir(file)}.Run(ctx, "check-ignore", "-q", file)
	return err == nil
}

func sitePackages(venv string) []string {
	found, _ := fs.Glob(os.DirFS(venv), "lib/*/site-packages")
	for i, name := range found {
		found[i] = venv + "/" + name
	}
	return found
}

// ownPythonCode puts the place's sources before each copy of them that was installed without being editable.
func (p *Place) ownPythonCode(in install) (err error) {
	for _, site := range sitePackages(p.Top + "/" + in.paths[0]) {
		origins, _ := fs.Glob(os.DirFS(site), "*.dist-info/direct_url.json")
		var sources []string
		for _, name := range origins {
			var origin struct {
				URL     string
				DirInfo *struct{ Editable bool } `json:"dir_info"`
			}
			_ = json.Unmarshal(textfile.Read(site+"/"+name), &origin) // One that cannot be read names no directory.
			dir, _ := url.PathUnescape(strings.TrimPrefix(origin.URL, "file://"))
			if dir = p.Move(p.Top, dir); origin.DirInfo == nil || origin.DirInfo.Editable || !under(p.Top, dir) {
				continue
			}
			if sources = append(sources, dir); isDir(dir + "/src") {
				sources[len(sources)-1] += "/src"
			}
		}
		if list, _ := json.Marshal(sources); sources != nil {
			err = cmp.Or(err, os.WriteFile(site+"/crewlatch.pth", fmt.Appendf(nil, "import sys; sys.path[:0] = %s\n", list), 0o666))
		}
	}
	return err
}

// editableSources returns the directories from which the packages of an environment are imported without being in it.
func editableSources(site string) (dirs []string) {
	absolute := regexp.MustCompile(`(?m)^(/.+)$|['"](/[^'"\n]+)['"]`)
	for _, name := range namesIn(site) {
		if !matches(editableFiles, name) {
			continue
		}
		for _, found := range absolute.FindAllSubmatch(textfile.Read(site+"/"+name), -1) {
			// A module of one file is named without its extension.
			if dir := filepath.Clean(string(found[1]) + string(found[2])); exists(dir) {
				dirs = append(dirs, dir)
			} else if exists(dir + ".py") {
				dirs = append(dirs, dir+".py")
			}
		}
	}
	return dirs
}
