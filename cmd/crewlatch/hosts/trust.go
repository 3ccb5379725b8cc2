package hosts

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Warning is something in a host's settings that keeps a part of crewlatch from working.
type Warning struct{ Problem, Remedy string }

// Warnings returns what stands between an entry that starts and a host that uses all of it. variables are those that the gates list.
func (s Scope) Warnings(e Entry, variables []string) (warnings []Warning) {
	h := hostNamed(e.Host)
	s.User = e.User
	again := "crewlatch init --host " + h.Name
	if e.User {
		again += " --user"
	}
	if !s.trustsProject(h) {
		warnings = append(warnings, Warning{"it does not trust " + s.Project + ", so it runs neither the server nor the hooks there", "Start it there once, and trust the folder."})
	}
	if missing, untrusted := s.checkHooks(h); len(missing) > 0 && len(missing) < len(h.events) {
		warnings = append(warnings, Warning{"it lacks the hooks for " + strings.Join(missing, ", "), "Run `" + again + "`."})
	} else if len(untrusted) > 0 {
		warnings = append(warnings, Warning{"it skips the hooks for " + strings.Join(untrusted, ", ") + ", which are not trusted", "Start it in this project, and trust them in /hooks."})
	}
	if !s.approves(h, e.Server) {
		warnings = append(warnings, Warning{"a run without a terminal cannot call tools that need approval, such as loop_run", "Run `" + again + " --approve-tools`."})
	}
	if withheld := slices.DeleteFunc(slices.Clone(variables), func(name string) bool { return !e.Withholds(name) }); len(withheld) > 0 {
		warnings = append(warnings, Warning{"it may keep " + strings.Join(withheld, ", ") + " from the gates", "Run `" + again + "`."})
	}
	return warnings
}

func hostNamed(name string) Host {
	return All()[slices.IndexFunc(All(), func(h Host) bool { return h.Name == name })]
}

// readDocument returns an empty document for a file that is missing or does not parse. Entries reports the latter.
func readDocument(path string) *document {
	data, _ := readSettings(path)
	d, err := parseDocument(data)
	if err != nil {
		d, _ = parseDocument(nil)
	}
	return d
}

// codexTrust is what a person has trusted, in the user's config.toml.
type codexTrust struct {
	Projects map[string]struct {
		Level string `toml:"trust_level"`
	} `toml:"projects"`
	Hooks struct {
		State map[string]struct {
			Hash    string `toml:"trusted_hash"`
			Enabled *bool  `toml:"enabled"`
		} `toml:"state"`
	} `toml:"hooks"`
}

func (s Scope) codexTrust(h Host) (trust codexTrust) {
	s.User = true
	data, _ := readSettings(s.path(h.servers))
	_ = toml.Unmarshal(bytes.TrimPrefix(data, []byte(bom)), &trust) // Entries reports a file that does not parse.
	return trust
}

func (s Scope) trustsProject(h Host) bool {
	switch h.Name {
	case "codex":
		projects := s.codexTrust(h).Projects
		return s.User || projects[s.Project].Level == "trusted" || projects[s.MainTree].Level == "trusted"
	case "gemini":
		settings := readDocument(filepath.Join(s.UserDir, h.servers.user))
		if on := decode[*bool](settings.find("security", "folderTrust", "enabled")); on != nil && !*on || os.Getenv("GEMINI_CLI_TRUST_WORKSPACE") == "true" {
			return true
		}
		folders := readDocument(filepath.Join(s.UserDir, ".gemini/trustedFolders.json"))
		return slices.ContainsFunc(childrenOf(&folders.root), func(c child) bool {
			dir := map[string]string{"TRUST_FOLDER": c.name, "TRUST_PARENT": filepath.Dir(c.name)}[decode[string](c.value)]
			return dir != "" && strings.HasPrefix(s.Project+"/", strings.TrimSuffix(dir, "/")+"/")
		})
	default:
		return true
	}
}

// checkHooks returns the events that have no hook of crewlatch's, and those whose hook Codex has no record of trusting.
func (s Scope) checkHooks(h Host) (missing, untrusted []string) {
	path := s.path(h.hooks)
	d := readDocument(path)
	for _, event := range h.events {
		at := d.findHook(event)
		if at < 0 {
			missing = append(missing, strings.TrimSpace(event.name+" "+event.flag))
		} else if !s.trustsHook(h, path, event, at) {
			untrusted = append(untrusted, event.name)
		}
	}
	return missing, untrusted
}

// trustsHook is false if the host is Codex, and has no record of trusting the hook at that position of the file.
func (s Scope) trustsHook(h Host, path string, event hookEvent, at int) bool {
	if h.Name != "codex" {
		return true
	}
	label := strings.ToLower(regexp.MustCompile(`\B[A-Z]`).ReplaceAllString(event.name, "_$0"))
	state := s.codexTrust(h).Hooks.State[fmt.Sprintf("%s:%s:%d:0", path, label, at)]
	return state.Hash != "" && (state.Enabled == nil || *state.Enabled)
}

// approves reports whether a host calls loop_run without asking, or always has a person to ask.
func (s Scope) approves(h Host, server Server) bool {
	if h.Name == "codex" {
		return server.Approval == codexApproved || server.Tools["loop_run"].Approval == codexApproved
	}
	rules := h.rules(Launch{Tools: []string{"loop_run"}})
	if len(rules) == 0 || server.Trust {
		return true
	}
	project, user := s, s
	project.User, user.User = false, true
	local := strings.TrimSuffix(project.path(h.hooks), ".json") + ".local.json"
	return slices.ContainsFunc([]string{project.path(h.hooks), local, user.path(h.hooks)}, func(path string) bool {
		return slices.ContainsFunc(decode[[]string](readDocument(path).find(rules[0].list...)), func(entry string) bool {
			return slices.Contains([]string{rules[0].entry, claudeServer + "__*", claudeServer + "__loop_run"}, entry)
		})
	})
}
