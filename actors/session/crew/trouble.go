package crew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// minFreeBytes is the room below which a disk counts as full, so that no failure on it is held against a task.
	minFreeBytes = 32 << 20
	// mailStart marks what a crew writes to the person about trouble.
	mailStart = "About the crew: "
)

// passing are the codes of failures that time may mend.
var passing = []messages.Code{messages.Unavailable, messages.HubUnreachable, messages.Overloaded, messages.StorageFull}

// troubleOf returns the trouble behind an error of crewlatch's own steps. What an agent can mend comes as a verdict, and never as one of those.
func troubleOf(err error) *messages.Trouble {
	if trouble, is := errors.AsType[*messages.Trouble](err); is || err == nil {
		return trouble
	}
	failure := messages.AsError(err)
	passes := slices.Contains(passing, failure.Code) || place.Outage(failure.Message) != ""
	return &messages.Trouble{Reason: messages.Clip(failure.Message, messages.MaxLapDetail), NeedsPerson: !passes}
}

// fullDisk returns trouble if there is next to no room in a directory.
func fullDisk(dir string) *messages.Trouble {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil || disk.Blocks == 0 || float64(disk.Bavail)*float64(disk.Bsize) >= minFreeBytes {
		return nil //nolint:nilerr // a disk that cannot be measured is not known to be full
	}
	return &messages.Trouble{Reason: fmt.Sprintf("the disk of %s is full; it needs %d MiB", dir, minFreeBytes>>20)}
}

// suffer holds up the crew, or one of its hosts, and tells the person if that is due.
func (w *worker) suffer(ctx context.Context, trouble *messages.Trouble, began time.Time) {
	trouble.Reason = w.Claims.Lander.Mask(trouble.Reason)
	notice, err := actors.Ask(ctx, w.crew, actors.Origin{}, suffered{trouble: *trouble, task: w.current, began: began})
	if err != nil {
		return
	}
	w.log.say(notice.logged, "%s", cmp.Or(notice.text, trouble.Error()))
	if notice.mailed {
		post := messages.Send{To: messages.DashboardAgent, Message: messages.Clip(mailStart+notice.text, messages.MaxMessageBytes)}
		if sent, err := actors.AskHub(ctx, w.Session, messages.PostMail{Send: post}); err == nil { // Otherwise the log has it.
			w.crew.Tell(mailed{trouble.Host, sent.ID})
		}
	}
}

// passed notes that a host, or with "" the surroundings, have served. What the person was told of their trouble needs them no longer.
func (w *worker) passed(ctx context.Context, host string, began time.Time) {
	if mail, _ := actors.Ask(ctx, w.crew, actors.Origin{}, passed{host: host, began: began}); mail != 0 {
		_, _ = actors.AskHub(ctx, w.Session, messages.DismissItem{MailID: mail}) // Otherwise the person dismisses it.
	}
}

// dismissOldMail takes off the person's list what a project's earlier crews have written. Trouble that lasts is told of anew.
func dismissOldMail(ctx context.Context, hub actors.Hub, project string) {
	list, _ := actors.AskHub(ctx, hub, messages.ListAttention{}) // Otherwise the person dismisses it.
	for _, item := range list.Items {
		if id, err := strconv.ParseUint(item.Subject, 10, 64); err == nil && item.Project == project && strings.HasPrefix(item.Detail, mailStart) {
			_, _ = actors.AskHub(ctx, hub, messages.DismissItem{MailID: id})
		}
	}
}
