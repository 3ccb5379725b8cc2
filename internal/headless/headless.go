// Package headless knows how to run each host's agent without a terminal, and how to read what it prints.
package headless

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// host is a coding agent's command-line program. The prompt is its standard input.
type host struct {
	start []string
	// edit is a flag and its value, which let the agent edit files in its directory and do whatever else the user's own
	// settings allow. It switches no sandbox and no permission check off. look takes its place for an agent that only reads.
	edit, look []string
	// allow is the argument that lets the agent run one command, with %s for that. A host without it runs commands anyway.
	allow string
	// budget is the flag that ends a run at a cost, and costs says that the host reports one.
	budget string
	costs  bool
	// resume comes before the id of a conversation that is to go on, and last after it.
	resume string
	last   []string
	read   func(*Conversation, event) []Shown
}

var hosts = map[string]host{
	"claude": {
		start: []string{"claude", "-p", "--output-format", "stream-json", "--verbose"},
		edit:  []string{"--permission-mode", "acceptEdits"}, look: []string{"--tools", "Read,Grep,Glob"},
		allow: "--allowedTools=Bash(%s)", budget: "--max-budget-usd", costs: true, resume: "--resume", read: readClaude,
	},
	"codex": {
		start: []string{"codex", "exec", "--json"},
		edit:  []string{"--sandbox", "workspace-write"}, look: []string{"--sandbox", "read-only"},
		resume: "resume", last: []string{"-"}, read: readCodex,
	},
	"gemini": {
		start: []string{"gemini", "--output-format", "stream-json"},
		edit:  []string{"--approval-mode", "auto_edit"}, look: []string{"--approval-mode", "default"},
		allow: "--allowed-tools=run_shell_command(%s)", resume: "--resume", read: readGemini,
	},
	"opencode": { // Only its log tells of a request that it will try again, which may be hours later.
		start: []string{"opencode", "run", "--print-logs", "--log-level", "ERROR", "--format", "json"},
		look:  []string{"--agent", "plan"}, costs: true, resume: "--session", read: readOpenCode,
	},
}

// sameFlag has the flags that a host refuses beside the preset's.
var sameFlag = map[string]string{
	"-s": "--sandbox", "--dangerously-bypass-approvals-and-sandbox": "--sandbox", "--yolo": "--approval-mode", "-y": "--approval-mode",
}

// Names returns the names of the hosts, in order.
func Names() []string { return slices.Sorted(maps.Keys(hosts)) }

// ReportsCost reports whether a host says what its work has cost.
func ReportsCost(name string) bool { return hosts[name].costs }

// ResumeCommand returns what a person types to go on with a conversation, in the directory where it took place.
func ResumeCommand(name, id string) string { return name + " " + hosts[name].resume + " " + id }

// Conversation is one conversation with a host, over any number of runs.
type Conversation struct {
	// Host is the host's name. ID is empty until the host has given one.
	Host, ID string
	// Tokens and CostUSD are totals over all models. Input that the host read from its cache is not counted.
	Tokens  int64
	CostUSD float64
	Run

	// settled are the tokens of the runs before the present one.
	settled int64
}

// Run is what is known of a conversation's newest run.
type Run struct {
	// Answer is the agent's last message, and Failure what the host said of an error.
	Answer, Failure string
	// Steps counts what the agent has said and done.
	Steps int
	// Over says that the host has given its result, and has nothing left to do but exit.
	Over bool
	// Retrying is why the host's last request failed, while it is trying that again. Retries counts such tries in a row.
	Retrying string
	Retries  int
	// OutOfBudget says that the host stopped the agent at its bound on the cost. That is no Failure, and nor is a bound on turns.
	OutOfBudget bool

	// status is that of the HTTP request that failed, and resetsAt the end of a usage limit, in Unix seconds.
	status   int
	resetsAt int64
	// messages has the tokens of each message, by id.
	messages map[string]int64
	// answering says that the last event was a piece of the answer.
	answering bool
}

// Start returns a new conversation, or nil if there is no such host.
func Start(name string) *Conversation {
	if _, known := hosts[name]; known {
		return &Conversation{Host: name}
	}
	return nil
}

// Options shape one run.
type Options struct {
	// Args are the user's own. They take the place of the preset's flags of the same name.
	Args []string
	// Commands are simple commands that the agent may run without asking.
	Commands []string
	// BudgetUSD ends the run at that cost, if the host can do so. 0 is no bound.
	BudgetUSD float64
	// ReadOnly is for an agent that is to change nothing.
	ReadOnly bool
}

// Command begins a run, and returns its command line.
func (c *Conversation) Command(opts Options) []string {
	c.Run, c.settled = Run{messages: map[string]int64{}}, c.Tokens
	h := hosts[c.Host]
	args := slices.Clone(h.start)
	preset := func(flag ...string) {
		if len(flag) > 0 && !slices.ContainsFunc(opts.Args, func(arg string) bool {
			name, _, _ := strings.Cut(arg, "=")
			return cmp.Or(sameFlag[name], name) == flag[0]
		}) {
			args = append(args, flag...)
		}
	}
	if opts.ReadOnly {
		preset(h.look...)
	} else {
		preset(h.edit...)
	}
	if h.budget != "" && opts.BudgetUSD > 0 {
		preset(h.budget, strconv.FormatFloat(opts.BudgetUSD, 'f', -1, 64))
	}
	for _, command := range opts.Commands {
		if h.allow != "" {
			args = append(args, strings.Replace(h.allow, "%s", command, 1))
		}
	}
	if args = append(args, opts.Args...); c.ID != "" {
		args = append(args, h.resume, c.ID)
	}
	return append(args, h.last...)
}
