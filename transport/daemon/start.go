package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/internal/forge"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// startWait bounds one start, with the wait for another session's.
	startWait = 30 * time.Second
	// DetachedFlag makes `crewlatch hub` log to LogFile, exit when idle, and use Report.
	DetachedFlag = "detached"
	// reportFD is where a detached hub says whether it started.
	reportFD  = 3
	reportOK  = "ready"
	maxReport = 4 << 10
)

// Starter starts a home's hub as a detached process.
type Starter struct {
	Home Home
	// Binary is the path of the crewlatch binary.
	Binary string
}

// Start returns once a hub listens. Sessions take turns, so that many at once start one hub.
func (s Starter) Start(ctx context.Context) error { return s.Replace(ctx, nil) }

// Replace is Start, but first calls retire, which reports whether it has asked
// the running hub to stop. No other session can start a hub in between.
func (s Starter) Replace(ctx context.Context, retire func(context.Context) bool) error {
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	if err := s.Home.Prepare(); err != nil {
		return cannotStart(err)
	}
	turn, err := s.Home.lock(ctx, startLock)
	if err != nil {
		return cannotStart(err)
	}
	defer turn.Close()
	if retire != nil && retire(ctx) {
		if err := s.Home.AwaitExit(ctx); err != nil {
			return cannotStart(err)
		}
	}
	if s.Home.answers(ctx) {
		return nil
	}

	var record starts
	if data, err := os.ReadFile(s.Home.Path(startsFile)); err == nil {
		_ = json.Unmarshal(data, &record) // A damaged record only loses the back-off.
	}
	defer func() { _ = os.WriteFile(s.Home.Path(startsFile), messages.MustJSON(record), 0o600) }()
	if record.Running {
		record.foundDead(time.Now(), s.lastWords())
	}
	if wait := record.wait(time.Now()); wait > 0 {
		return messages.Errorf(messages.HubUnreachable, "the hub has failed %d times in a row and is next started in %s. The last time: %s. Its log is %s",
			record.Failures, wait.Round(time.Millisecond), record.Reason, s.Home.Path(LogFile)).RetryAfter(wait)
	}
	record.Last = time.Now()
	if err := s.spawn(ctx); err != nil {
		if s.Home.answers(ctx) { // Someone has started one by hand meanwhile.
			return nil
		}
		if !errors.Is(err, context.Canceled) {
			record.failed(err.Error())
		}
		return cannotStart(err)
	}
	record.Running = true
	return nil
}

func cannotStart(err error) error {
	return messages.Errorf(messages.HubUnreachable, "the hub could not be started: %v", err)
}

// lastWords returns the first line that the last hub printed as it died.
func (s Starter) lastWords() string {
	data, _ := os.ReadFile(s.Home.Path(crashFile))
	line, _, _ := strings.Cut(strings.TrimSpace(string(data)), "\n")
	return cmp.Or(messages.Clip(line, 1000), "it died without a word, as a process does that is killed or out of memory")
}

func (s Starter) spawn(ctx context.Context) error {
	report, reportEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer report.Close()
	cmd := exec.Command(s.Binary, "hub", "--"+DetachedFlag) //nolint:noctx // the hub outlives its starter
	cmd.Dir = "/"
	cmd.Env = append(forge.WithoutTokens(os.Environ()), "CREWLATCH_HOME="+string(s.Home))
	cmd.ExtraFiles = []*os.File{reportEnd}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if crash, err := os.OpenFile(s.Home.Path(crashFile), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600); err == nil {
		defer crash.Close()
		cmd.Stderr = crash
	}
	err = cmd.Start()
	_ = reportEnd.Close()
	if err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // Reaps the hub if it ends before this process does.

	defer context.AfterFunc(ctx, func() { _ = report.SetReadDeadline(time.Now()) })()
	said, err := io.ReadAll(io.LimitReader(report, maxReport))
	switch {
	case err != nil:
		return fmt.Errorf("it was not ready in time: %w", cmp.Or(ctx.Err(), err))
	case string(said) == reportOK:
		return nil
	case len(said) == 0:
		return errors.New(s.lastWords())
	default:
		return errors.New(string(said))
	}
}

// Report tells the session that started this detached hub how the start went. It is called once.
func Report(err error) {
	text := reportOK
	if err != nil {
		text = err.Error()
	}
	report := os.NewFile(reportFD, "report")
	// A session that has gone no longer cares.
	_, _ = report.WriteString(text)
	_ = report.Close()
}
