package place

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"net"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/crewlatch/crewlatch/internal/textfile"
)

const (
	// Each directory gets portsEach ports from firstPort to lastPort, which is below those that systems hand out by themselves.
	firstPort, lastPort, portsEach = 20000, 32000, 10
	portsDir                       = "ports"
)

// pathVariables say where programs find code.
var pathVariables = []string{"PATH", "PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "GOWORK"}

// EnvOf returns the variables for what runs in the work tree or place top. A path into one of the checkouts leads to top's own version.
func (s Spec) EnvOf(top string) (map[string]string, error) {
	port, err := portOf(s.Home, top)
	if err != nil {
		return nil, &Error{Reason: fmt.Sprintf("no ports could be set aside for %s: %v", top, err)}
	}
	env := map[string]string{"CREWLATCH_ROOT": filepath.Join(s.main(), s.Prefix), "CREWLATCH_PORT": strconv.Itoa(port)}
	for _, name := range pathVariables {
		entries := filepath.SplitList(os.Getenv(name))
		for i, entry := range entries {
			if moved := s.Move(top, entry); moved != entry && (name == "PYTHONPATH" || name == "NODE_PATH" || exists(moved)) {
				entries[i], env[name] = moved, ""
			}
		}
		if _, changed := env[name]; changed {
			env[name] = strings.Join(entries, ":")
		}
	}
	// Another tree than the main checkout must not install into the user's environment, nor build where that does.
	if own := filepath.Join(top, s.Prefix, ".venv"); top != s.main() && os.Getenv("VIRTUAL_ENV") != "" && env["VIRTUAL_ENV"] == "" && exists(own+"/pyvenv.cfg") {
		activate(env, own)
	}
	if top == s.main() {
		return env, nil
	}
	if os.Getenv("CARGO_TARGET_DIR") != "" {
		env["CARGO_TARGET_DIR"] = filepath.Join(top, s.Prefix, "target")
	}
	if filepath.IsAbs(os.Getenv("UV_PROJECT_ENVIRONMENT")) && env["UV_PROJECT_ENVIRONMENT"] == "" {
		env["UV_PROJECT_ENVIRONMENT"] = ".venv"
	}
	// Installers would make hard links, which share each write with the user's own packages. Turborepo would use the main checkout's cache.
	for file, settings := range map[string]map[string]string{
		"pyproject.toml": {"UV_LINK_MODE": "copy"},
		"pnpm-lock.yaml": {"npm_config_package_import_method": "clone-or-copy", "pnpm_config_package_import_method": "clone-or-copy"},
		"turbo.json":     {"TURBO_CACHE_DIR": ".turbo/cache"},
	} {
		if exists(filepath.Join(top, file)) || exists(filepath.Join(top, s.Prefix, file)) {
			maps.Copy(env, settings)
		}
	}
	if bytes.Contains(textfile.Read(filepath.Join(top, s.Prefix, ".yarnrc.yml")), []byte("hardlinks-global")) {
		env["YARN_NM_MODE"] = "hardlinks-local"
	}
	return env, nil
}

func activate(env map[string]string, environment string) {
	env["VIRTUAL_ENV"], env["PATH"] = environment, environment+"/bin:"+cmp.Or(env["PATH"], os.Getenv("PATH"))
}

// Env returns the variables for what runs in the place.
func (p *Place) Env() (map[string]string, error) {
	env, err := p.EnvOf(p.Top)
	if err != nil {
		return env, err
	}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); p.slot != nil && env[name] == "" && p.namesOwnFile(name, value) {
			env[name] = p.Move(p.Top, value)
		}
	}
	for _, in := range p.installs {
		if in.activate != "" && exists(p.Top+"/"+in.activate) {
			activate(env, p.Top+"/"+in.activate)
		}
	}
	if slices.ContainsFunc(p.installs, func(in install) bool { return strings.HasPrefix(in.command, "pnpm") }) { // What has been provided is not checked again, which would take the network.
		env["npm_config_verify_deps_before_run"], env["pnpm_config_verify_deps_before_run"] = "false", "false"
	}
	if p.slot != nil && slices.ContainsFunc(p.installs, func(in install) bool { return in.python && len(in.copies) > 0 }) {
		env["UV_NO_SYNC"] = "1"
	}
	// Cargo goes by the files' times, so a directory for builds that two trees share would serve one with the other's.
	if roots := p.cargoRoots(); len(roots) > 0 {
		root := roots[0]
		for _, dir := range roots {
			if slices.ContainsFunc(p.Gates, func(gate Command) bool { return under(dir, path.Clean(gate.Dir)) }) {
				root = dir
			}
		}
		env["CARGO_TARGET_DIR"] = filepath.Join(p.Top, root, "target")
	}
	return env, nil
}

// namesOwnFile reports whether a variable names something in a checkout that a test may write, such as a database.
// A directory that the place lacks, or a file in a hidden one, is a tool's own. A checkout that holds the home directory holds all of those.
func (p *Place) namesOwnFile(name, value string) bool {
	moved := p.Move(p.Top, value)
	home, _ := os.UserHomeDir()
	if moved == value {
		return false
	}
	isTools := isDir(value) || regexp.MustCompile(regexp.QuoteMeta(p.Top)+`/\.[^/]+/`).MatchString(moved)
	return !matches(volatile, name) && !matches([]string{"CREWLATCH_*", "GIT_*", "npm_*"}, name) && !slices.Contains(pathVariables, name) &&
		!under(p.main(), home) && (!isTools || exists(moved))
}

// Move returns text with top wherever it spells out the path of one of the checkouts.
func (s Spec) Move(top, text string) string {
	const done = "\x00"
	text = replacePath(text, top, done) // top may lie in a checkout, and one checkout in the other.
	for _, checkout := range s.Checkouts {
		text = replacePath(text, checkout, done)
		if home, _ := os.UserHomeDir(); home != "" && under(home, checkout) && home != checkout {
			for _, spelling := range []string{"~", "$HOME", "${HOME}"} {
				text = replacePath(text, spelling+checkout[len(home):], done)
			}
		}
	}
	return strings.ReplaceAll(text, done, top)
}

// replacePath replaces a directory's path where it stands whole, or at the start of a longer path.
func replacePath(text, dir, with string) string {
	const inName = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-+@\x00"
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, dir)
		if out.WriteString(before); !found {
			return out.String()
		}
		if before != "" && strings.Contains(inName, before[len(before)-1:]) || after != "" && (strings.Contains(inName, after[:1]) || after[0] >= 0x80) {
			out.WriteString(dir)
		} else {
			out.WriteString(with)
		}
		text = after
	}
}

// portOf returns the first of a directory's ports, which stay its own for as long as it exists.
// A link to the directory, named for the port, claims them. Other users' claims are unknown, so the search starts at a hash of the path,
// and passes over ports in use.
func portOf(home, top string) (int, error) {
	dir := filepath.Join(home, portsDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}
	for _, name := range namesIn(dir) {
		if owner, _ := os.Readlink(dir + "/" + name); owner == top {
			return strconv.Atoi(name)
		} else if !exists(owner) {
			_ = os.Remove(dir + "/" + name)
		}
	}
	const sets = (lastPort - firstPort) / portsEach
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(top))
	for n := range sets {
		if port := firstPort + (int(hash.Sum32()%sets)+n)%sets*portsEach; areFree(port) && os.Symlink(top, fmt.Sprintf("%s/%d", dir, port)) == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("all from %d to %d are taken", firstPort, lastPort)
}

func areFree(first int) bool {
	for port := first; port < first+portsEach; port++ {
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		if err == nil {
			_ = listener.Close()
		} else if errors.Is(err, syscall.EADDRINUSE) {
			return false
		}
	}
	return true
}
