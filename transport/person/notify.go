package person

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
	"github.com/crewlatch/crewlatch/transport/tools"
)

const (
	// notifiedFile, in the data directory, has the ids of the items that the command has had. Its lock lets one session at a time run it.
	notifiedFile = "notified"
	// lockRetry is the time between attempts at that lock, and lastLook how long a session that ends may begin to notify.
	lockRetry = 200 * time.Millisecond
	lastLook  = time.Second
)

// Notify has the session run the machine's notify command on each new item, from when it has joined the hub until stop is called.
// Each item reaches the command once, however many of the machine's sessions do this. Without such a command it does nothing.
func Notify(s *session.Session) (stop func()) {
	if s.Home == "" {
		return func() {}
	}
	machine, err := settings.ReadMachine(s.Home)
	if err != nil {
		s.Log.Warn("no notify command runs", "error", err)
	}
	if machine.Notify == "" {
		return func() {}
	}
	n, joined := notifier{s, machine.Notify}, make(chan struct{}, 1)
	signal := func(messages.Welcome) {
		select {
		case joined <- struct{}{}:
		default:
		}
	}
	unsubscribe := session.On(s, signal)
	if s.Joined() {
		signal(messages.Welcome{})
	}
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { n.watch(ctx, joined) })
	return func() {
		unsubscribe()
		cancel()
		if watching.Wait(); s.Joined() { // A command that has just raised an item may be the machine's only session.
			ctx, cancel := context.WithTimeout(context.Background(), lastLook)
			defer cancel()
			_ = n.notify(ctx) // What is left goes to the next session.
		}
	}
}

type notifier struct {
	session *session.Session
	command string
}

func (n notifier) list(ctx context.Context, req messages.ListAttention) (messages.Attention, error) {
	reply, err := n.session.AskOnce(ctx, req)
	if err != nil {
		return messages.Attention{}, err
	}
	return messages.As[messages.Attention](reply)
}

// watch follows the list while the session is in the hub.
func (n notifier) watch(ctx context.Context, joined <-chan struct{}) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-joined:
		}
		for seen := uint64(0); ctx.Err() == nil; {
			list, err := n.list(ctx, messages.ListAttention{Seen: seen, Wait: messages.MaxMeshWait})
			if err == nil {
				seen, err = list.Version, n.notify(ctx)
			}
			if err != nil && (!n.session.Joined() || pause.For(ctx, messages.NotifyTimeout) != nil) {
				break
			}
		}
	}
}

// notify reads the list under the lock, so that no session acts on an older one than the file reflects.
func (n notifier) notify(ctx context.Context) error {
	file, err := os.OpenFile(filepath.Join(n.session.Home, notifiedFile), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	for syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		if err := pause.For(ctx, lockRetry); err != nil {
			return err
		}
	}
	list, err := n.list(ctx, messages.ListAttention{})
	if err != nil {
		return err
	}
	had, err := os.ReadFile(file.Name())
	if err != nil {
		return err
	}
	var kept string
	var fresh []messages.AttentionItem
	ids := strings.Fields(string(had))
	for _, item := range list.Items {
		if slices.Contains(ids, item.ID) {
			kept += item.ID + "\n"
		} else {
			fresh = append(fresh, item)
		}
	}
	if len(kept) != len(had) {
		if err := os.WriteFile(file.Name(), []byte(kept), 0o600); err != nil {
			return err
		}
	}
	for _, item := range fresh {
		if err := ctx.Err(); err != nil {
			return err
		}
		n.run(context.WithoutCancel(ctx), item)
		if _, err := fmt.Fprintln(file, item.ID); err != nil {
			return err
		}
	}
	return nil
}

// run makes one attempt. An item whose command fails is still on the list.
func (n notifier) run(ctx context.Context, item messages.AttentionItem) {
	root, _ := RootOf(ctx, n.session, item.Project)
	mask := MaskAt(n.session, root) // The command may send the item off the machine.
	item.Title, item.Detail = mask(item.Title), mask(item.Detail)
	sh, err := tools.ShellOf(n.session)
	if err == nil {
		var result messages.ShellResult
		command := shell.Command{Script: n.command, Dir: n.session.Home, Stdin: string(messages.MustJSON(item)) + "\n", Timeout: messages.NotifyTimeout, Private: true}
		if result, err = sh.Run(ctx, command); err == nil && *result.ExitCode != 0 {
			err = fmt.Errorf("it exited with %d: %s", *result.ExitCode, messages.Clip(result.Output, messages.MaxLapExcerpt))
		}
	}
	if err != nil {
		n.session.Log.Warn("the notify command failed", "item", item.ID, "error", err)
	}
}
