package hosts

import (
	"slices"
	"strings"
)

// shellTool runs any command, so it is never approved in advance.
const shellTool = "shell_run"

// approvalAdvice says what a person accepts by approving the tools in advance.
const approvalAdvice = "crewlatch's tools, except " + shellTool + ", now run without asking. " +
	"The gates of crewlatch.toml run outside the host's sandbox, with your rights, and so does the code that they test."

// rule is one entry in a list of a host's permissions.
type rule struct {
	list  []string
	entry string
}

func (r rule) key() string { return strings.Join(r.list, ".") + "=" + r.entry }

func (d *document) findRule(r rule) int {
	return slices.IndexFunc(childrenOf(d.find(r.list...)), func(c child) bool { return decode[string](c.value) == r.entry })
}

// rules returns what approves the tools in the file of a host's hooks. Other hosts have it in the server's entry.
func (h Host) rules(launch Launch) (rules []rule) {
	switch h.Name {
	case "claude": // A rule to ask overrules one to allow.
		return []rule{{[]string{"permissions", "allow"}, claudeServer}, {[]string{"permissions", "ask"}, claudeServer + "__" + shellTool}}
	case "gemini":
		for _, tool := range launch.Tools {
			if tool != shellTool {
				rules = append(rules, rule{[]string{"tools", "allowed"}, "mcp_" + serverName + "_" + tool})
			}
		}
	}
	return rules
}

// addRules approves the tools. Gemini CLI's entry does so itself, unless that would take in the shell.
func addRules(h Host, launch Launch) edit {
	return jsonEdit(func(d *document, t *trace) error {
		for _, r := range h.rules(launch) {
			d.noteFound(t, r.list...)
		}
		if !launch.Approve || h.Name == "gemini" && h.serverOf(d).Trust {
			return nil
		}
		for _, r := range h.rules(launch) {
			if d.findRule(r) >= 0 {
				continue
			}
			t.Added = append(t.Added, r.key())
			if err := d.add(r.list, "", r.entry); err != nil {
				return err
			}
		}
		return nil
	})
}

// removeRules takes out the rules that set-up has added. Without a trace, as in a teammate's clone, that is all that look so.
func removeRules(h Host, launch Launch) edit {
	return jsonEdit(func(d *document, t *trace) error {
		for _, r := range slices.Backward(h.rules(launch)) {
			i := d.findRule(r)
			if i < 0 || t.recorded && !slices.Contains(t.Added, r.key()) {
				continue
			}
			if err := d.remove(d.find(r.list...), i); err != nil {
				return err
			}
			if err := d.prune(t, r.list...); err != nil {
				return err
			}
		}
		return nil
	})
}
