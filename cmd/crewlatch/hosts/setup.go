package hosts

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/settings"
)

// Setup is one run of init or uninstall.
type Setup struct {
	Scope
	Hosts  []Host
	Launch Launch
	// NoHooks leaves the hosts' hooks alone.
	NoHooks bool
	// Guard is where the pre-commit guard goes. The zero value leaves git alone.
	Guard Guard
	// Starter includes the project's settings file.
	Starter bool
	// Settings is the text for that file where there is none. AddLand is to be added to one that is there.
	Settings []byte
	AddLand  string
	// Include names the ignored files that the gates need.
	Include Lines
	// Traces is the file that remembers what was there before. Its directory must exist.
	Traces string
	DryRun bool
}

func (s Setup) mode() fs.FileMode {
	if s.User {
		return 0o600
	}
	return 0o644
}

func (h Host) usesTOML() bool { return strings.HasSuffix(h.servers.user, ".toml") }

// Install adds crewlatch to the hosts.
func (s Setup) Install() ([]Change, error) {
	var p plan
	for _, h := range s.Hosts {
		if h.usesTOML() {
			p.add(s.path(h.servers), s.mode(), addCodexServer(h, s.Launch))
		} else {
			p.add(s.path(h.servers), s.mode(), addJSONServer(h, s.Launch))
		}
		if !s.NoHooks {
			p.add(s.path(h.hooks), s.mode(), addHooks(h, s.Launch))
		}
		if s.Launch.Approve || !s.NoHooks {
			p.add(s.path(h.hooks), s.mode(), addRules(h, s.Launch))
		}
	}
	p.add(s.Guard.Path, 0o755, s.Guard.add(s.Launch))
	if s.Starter {
		p.add(filepath.Join(s.Project, settings.ProjectFile), 0o644, s.addStarter)
		p.add(s.Include.Path, 0o644, s.Include.add)
	}
	return s.run(p, true)
}

// Uninstall takes out what Install added. It reports only the files that matter.
func (s Setup) Uninstall() ([]Change, error) {
	var p plan
	for _, h := range s.Hosts {
		p.add(s.path(h.hooks), s.mode(), removeRules(h, s.Launch))
		p.add(s.path(h.hooks), s.mode(), removeHooks(h))
		if h.usesTOML() {
			p.add(s.path(h.servers), s.mode(), removeCodexServer)
		} else {
			p.add(s.path(h.servers), s.mode(), removeJSONServer(h))
		}
	}
	known, err := loadTraces(s.Traces)
	if err != nil {
		return nil, err
	}
	for _, script := range append(s.Guard.scripts(known), s.Guard.Path) {
		p.add(script, 0o755, removeGuard)
	}
	if s.Starter {
		p.add(filepath.Join(s.Project, settings.ProjectFile), 0o644, removeStarter)
	}
	changes, err := s.run(p, false)
	return slices.DeleteFunc(changes, func(c Change) bool { return c.Action == Unchanged && c.Remark == "" }), err
}

func (s Setup) run(p plan, installing bool) ([]Change, error) {
	known, err := loadTraces(s.Traces)
	if err != nil {
		return nil, err
	}
	changes, dirty := []Change{}, false
	var madeDirs []string
	for _, k := range p {
		t := known.files[k.path]
		if t == nil || installing && !exists(k.path) {
			t = &trace{first: installing}
		} else {
			t.recorded = true
		}
		action, err := k.apply(t, s.DryRun)
		if err != nil {
			t.remark = "left alone: " + err.Error()
		}
		changes = append(changes, Change{k.path, action, t.remark})
		if action == Skipped || action == Unchanged && (installing || !t.recorded) || s.DryRun {
			continue
		}
		if dirty, known.files[k.path] = true, t; !installing {
			madeDirs = append(madeDirs, t.MadeDirs...)
			delete(known.files, k.path)
		}
	}
	for _, dir := range madeDirs {
		_ = os.Remove(dir) // One that holds anything else stays.
	}
	if dirty {
		return changes, known.save()
	}
	return changes, nil
}

// Advice returns what the user still has to do in the hosts.
func (s Setup) Advice() []string {
	advice := []string{}
	for _, h := range s.Hosts {
		if h.advice != "" {
			advice = append(advice, h.advice)
		}
	}
	if s.Launch.Approve {
		advice = append(advice, approvalAdvice)
		for _, h := range s.Hosts {
			if slices.Contains([]string{"cursor", "vscode", "claude-desktop"}, h.Name) {
				advice = append(advice, "Tools are approved for "+h.Name+" in its own window, so nothing was written for that.")
			}
		}
	}
	return append(advice, s.Guard.advice(s.Launch)...)
}

// Entry is crewlatch's entry in one of a host's files, or why that file cannot be read.
type Entry struct {
	Host, Path string
	// User says that the file is the user's, not the project's.
	User   bool
	Server Server
	Err    error
}

// Entries finds crewlatch in the project's and the user's settings of every host, and the hook files that do not parse.
func (s Scope) Entries() (entries []Entry) {
	for _, h := range All() {
		project, user := s, s
		project.User, user.User = false, true
		for _, path := range slices.Compact([]string{project.path(h.hooks), user.path(h.hooks)}) {
			if _, err := (Host{}).serverIn(path); err != nil && path != "" && h.hooks != h.servers {
				entries = append(entries, Entry{Host: h.Name, Path: path, Err: err})
			}
		}
		for _, path := range slices.Compact([]string{project.path(h.servers), user.path(h.servers)}) {
			if server, err := h.serverIn(path); err != nil || server.Command != "" {
				entries = append(entries, Entry{h.Name, path, path == user.path(h.servers), server, err})
			}
		}
	}
	return entries
}

func (h Host) serverIn(path string) (Server, error) {
	data, err := readSettings(path)
	if err != nil {
		return Server{}, err
	}
	if h.usesTOML() {
		servers, err := codexServers(data)
		return servers[serverName], err
	}
	d, err := parseDocument(data)
	if err != nil {
		return Server{}, err
	}
	return h.serverOf(d), nil
}
