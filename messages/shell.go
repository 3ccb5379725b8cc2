package messages

import (
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Limits of commands.
const (
	// MaxCommandBytes bounds a command's text.
	MaxCommandBytes = 512 << 10
	// DefaultShellTimeout and MaxShellTimeout apply in the foreground.
	DefaultShellTimeout = 2 * time.Minute
	MaxShellTimeout     = time.Hour
	// ShellPatience is how long a call waits for a command before that goes on without it.
	ShellPatience = 50 * time.Second
	// MaxShellJobs bounds a session's queued and running commands.
	MaxShellJobs = 1024
	// KeptShellJobs is how many finished jobs a session remembers, and as many foreground commands.
	KeptShellJobs = 256
	// KeptOutputBytes is how much of a command's output is kept from its start. Its end is kept as well.
	KeptOutputBytes = 64 << 20
	// KeptSessionOutputBytes bounds the output of a session's finished commands. The oldest go first.
	KeptSessionOutputBytes = 512 << 20
)

// Exit codes that are not the command's own.
const (
	ExitLost      = 1
	ExitTimedOut  = 124
	ExitCancelled = 130
)

// ShellOptions say how a session runs commands.
type ShellOptions struct {
	// LeaveRunning lets commands outlive an orderly end of the session. By default they are cancelled.
	LeaveRunning bool
	// Helper is a binary that can serve as a helper, such as crewlatch. Empty is
	// this program if it has called crewlatch.ServeHelper, else no helper.
	Helper string
}

// ShellState is where a command stands.
type ShellState string

// The states of a command. All but the first two are final.
const (
	ShellQueued    ShellState = "queued"
	ShellRunning   ShellState = "running"
	ShellCompleted ShellState = "completed"
	ShellTimedOut  ShellState = "timed_out"
	ShellCancelled ShellState = "cancelled"
	ShellLost      ShellState = "lost"
)

// Final reports whether the command has ended.
func (s ShellState) Final() bool { return s != ShellQueued && s != ShellRunning }

// ShellNotice names what went wrong around a command.
type ShellNotice string

// The notices.
const (
	// NoticeNoHelper says that the command ran as the session's own child.
	NoticeNoHelper ShellNotice = "no_helper"
	// NoticeStartUnclear says that the helper died before it confirmed the start. The command may have run.
	NoticeStartUnclear ShellNotice = "start_unclear"
	// NoticeHelperLost says that the helper died while the command ran.
	NoticeHelperLost ShellNotice = "helper_lost"
	// NoticeReleaseFailed says that the helper died after the command finished. The result is whole.
	NoticeReleaseFailed ShellNotice = "release_failed"
)

// ShellRun runs a command in a shell.
type ShellRun struct {
	Command string `json:"command" required:"true"`
	// Cwd is relative to where the session started.
	Cwd string `json:"cwd,omitempty"`
	// Env is added to the session's environment.
	Env   map[string]string `json:"env,omitempty"`
	Stdin string            `json:"stdin,omitempty"`
	// TimeoutMS counts from the command's start. 0 is the default, which in the background is none.
	TimeoutMS       int64  `json:"timeout_ms,omitempty" desc:"Default 120000; none in background"`
	RunInBackground bool   `json:"run_in_background,omitempty"`
	Slot            string `json:"slot,omitempty" desc:"Queue machine-wide under this name, e.g. build"`
}

// Validate checks all but Cwd, which only the session can.
func (r ShellRun) Validate() error {
	if err := CheckCommand("command", r.Command); err != nil {
		return err
	}
	for name, value := range r.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return Errorf(InvalidInput, "env has the name %q; a name is not empty and holds no = or NUL", Clip(name, 80))
		}
		if strings.ContainsRune(value, 0) {
			return Errorf(InvalidInput, "env.%s holds a NUL character", Clip(name, 80))
		}
	}
	if !r.RunInBackground && r.TimeoutMS > MaxShellTimeout.Milliseconds() {
		return Errorf(InvalidInput, "timeout_ms is at most %d in the foreground; set run_in_background for longer", MaxShellTimeout.Milliseconds())
	}
	if err := CheckNotNegative("timeout_ms", r.TimeoutMS); err != nil {
		return err
	}
	return CheckSlot(r.Slot)
}

// Timeout returns how long the command may run, or 0 for no limit.
func (r ShellRun) Timeout() time.Duration {
	if r.TimeoutMS == 0 && !r.RunInBackground {
		return DefaultShellTimeout
	}
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(r.TimeoutMS, century.Milliseconds())) * time.Millisecond
}

// CheckCommand requires the named argument to be a text that a shell can be given.
func CheckCommand(name, command string) error {
	switch {
	case strings.TrimSpace(command) == "":
		return Errorf(InvalidInput, "%s must not be empty", name)
	case strings.ContainsRune(command, 0):
		return Errorf(InvalidInput, "%s holds a NUL character", name)
	case len(command) > MaxCommandBytes:
		return Errorf(TooLarge, "%s has %d bytes; the limit is %d. Pass data on stdin", name, len(command), MaxCommandBytes)
	}
	return nil
}

// IsPlainName reports whether name is 1 to most letters, digits and _ . : -, and starts with none of the last three.
func IsPlainName(name string, most int) bool {
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsNumber(r) && !strings.ContainsRune("_.:-", r)
	}
	return name != "" && utf8.RuneCountInString(name) <= most && !strings.ContainsFunc(name, odd) && !strings.ContainsAny(name[:1], ".:-")
}

// CheckSlot allows no slot, or a name that is safe as a directory's.
func CheckSlot(name string) error {
	if name != "" && !IsPlainName(name, 60) {
		return Errorf(InvalidInput, "slot %q must be up to 60 letters, digits and _ . : -, starting with a letter or digit", Clip(name, 80))
	}
	return nil
}

// ShellResult is a command as it stands.
type ShellResult struct {
	State ShellState `json:"state"`
	// ExitCode is nil until the state is final.
	ExitCode *int `json:"exit_code"`
	// Output is standard output and standard error, in the order written.
	Output string `json:"output"`
	// Truncated says that a part in Output's range is left out.
	Truncated  bool        `json:"truncated"`
	DurationMS int64       `json:"duration_ms"`
	JobID      string      `json:"job_id"`
	Notice     ShellNotice `json:"notice,omitempty"`
	// NextOffset is the first byte that has not been shown, and HasMore says that it has been written.
	NextOffset int64 `json:"next_offset"`
	HasMore    bool  `json:"has_more,omitempty"`
	// Matched answers ShellJob.Until: the first line that matches, or "" if none has. It is nil without one.
	Matched *string `json:"matched,omitempty"`
}

// The actions of ShellJob.
const (
	JobStatus = "status"
	JobCancel = "cancel"
	JobList   = "list"
)

// ShellJob looks at a job, cancels one, or lists them.
type ShellJob struct {
	Action string `json:"action,omitempty" enum:"status,cancel,list" default:"\"status\""`
	JobID  string `json:"job_id,omitempty"`
	// Offset is a byte of the output, or a row of the list. Nil shows the output's head and tail.
	Offset *int64  `json:"offset,omitempty" desc:"Page output from a next_offset"`
	WaitS  float64 `json:"wait_s,omitempty" desc:"Wait for the job to end"`
	// Until ends the wait at the first line, from Offset on, that matches. WaitS is then ShellPatience unless set.
	Until string `json:"until,omitempty" desc:"Or for an output line matching this regexp"`
}

// Pattern returns Until, compiled.
func (j ShellJob) Pattern() (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(j.Until)
	if err != nil {
		return nil, Errorf(InvalidInput, "until must be a regular expression: %s", Clip(err.Error(), 200))
	}
	return pattern, nil
}

// Validate checks that the action has what it needs.
func (j ShellJob) Validate() error {
	switch {
	case j.Action != "" && j.Action != JobStatus && j.Action != JobCancel && j.Action != JobList:
		return Errorf(InvalidInput, "action must be one of status, cancel, list, not %q", Clip(j.Action, 60))
	case j.Action != JobList && j.JobID == "":
		return Errorf(InvalidInput, `job_id is required; action "list" shows this session's jobs`)
	case j.Offset != nil && *j.Offset < 0:
		return CheckNotNegative("offset", *j.Offset)
	case j.Until != "" && j.Action != "" && j.Action != JobStatus:
		return Errorf(InvalidInput, "until goes with the action status")
	case len(j.Until) > MaxQueryLength:
		return Errorf(TooLarge, "until has %d bytes; the limit is %d", len(j.Until), MaxQueryLength)
	}
	return CheckNotNegative("wait_s", j.WaitS)
}

// ShellJobs lists a session's commands: the unfinished ones, then the others, each newest first.
type ShellJobs struct {
	Jobs       []ShellJobSummary `json:"jobs"`
	Count      int               `json:"count"`
	HasMore    bool              `json:"has_more"`
	NextOffset int64             `json:"next_offset,omitempty"`
}

// ShellJobSummary is a ShellResult without the output.
type ShellJobSummary struct {
	JobID      string      `json:"job_id"`
	Command    string      `json:"command"`
	State      ShellState  `json:"state"`
	ExitCode   *int        `json:"exit_code"`
	DurationMS int64       `json:"duration_ms"`
	Slot       string      `json:"slot,omitempty"`
	Notice     ShellNotice `json:"notice,omitempty"`
	// Ticket is its place in the slot's queue. Lower ones run first.
	Ticket int `json:"ticket,omitempty"`
}
