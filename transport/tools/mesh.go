package tools

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/realpath"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

// meshStatusWait is how long mesh_status gives the hub.
const meshStatusWait = 3 * time.Second

var meshTools = []*Tool{
	forward[messages.ListPeers](Info{Name: "mesh_peers", ReadOnly: true, Description: "List the agents and what they work on."}).with(readsHub),
	forward[messages.SetSummary](Info{Name: "mesh_summary", Idempotent: true, Description: "Say what you are working on."}).with(writesHubAtOnce),
	New(Info{Name: "mesh_send", Description: "Send mail, up to 4096 bytes. An offline peer gets it later."}, meshSend).with(writesHubAtOnce),
	New(Info{
		Name: "mesh_inbox", Idempotent: true,
		Description: "Read your mail. It comes again until you pass the returned ack_through to a later call.",
	}, meshInbox).with(readsOrWritesHub),
	New(Info{
		Name: "mesh_lock", Idempotent: true,
		Description: "Query (default), acquire or release a lock on a file or directory. It ends with your session.",
	}, meshLock).with(readsOrWritesHub),
	New(Info{Name: "mesh_state", Destructive: true, Description: "Get (default), set or delete a shared value. No key lists all."}, meshState).with(readsOrWritesHub),
	forward[messages.ListEvents](Info{Name: "mesh_events", ReadOnly: true, Description: "Who joined, left, sent, locked."}).with(readsHub),
	New(Info{Name: "mesh_status", ReadOnly: true, Description: "Whether the hub is up."}, meshStatus).with(traits{
		effect: noEffect, sourceFree: always, unmasked: true, overHTTP: toAgentsAndReaders, diagnoses: true,
	}),
}

// watchMail returns a function that counts the mail that the agent has not been shown.
func watchMail(s *session.Session) func() int {
	if s.Restricted {
		return func() int { return 0 }
	}
	return s.Unread
}

func meshSend(ctx context.Context, call *Call, req messages.Send) (sent messages.Sent, err error) {
	req.To = strings.TrimSpace(req.To)
	post := messages.PostMail{Send: req}
	if path, ok := strings.CutPrefix(req.To, messages.TargetProject+":"); ok {
		if post.Project, post.Within, err = addressedProject(call.Session, strings.TrimSpace(path)); err != nil {
			return sent, err
		}
	}
	guard, err := call.Session.Breaker()
	if err != nil {
		return sent, err
	}
	err = guard.Do(ctx, func(ctx context.Context) (err error) {
		sent, err = actors.AskHub(ctx, call.Session, post)
		return err
	})
	return sent, err
}

// addressedProject returns the Project and Within of a messages.PostMail. A relative path starts at the session's directory.
func addressedProject(s *session.Session, path string) (id, within string, err error) {
	switch {
	case s.Hosted() && filepath.IsAbs(path):
		return filepath.Clean(path), filepath.Clean(path), nil
	case s.Hosted() && path == ".":
		return s.Project.ID, "", nil
	case s.Hosted():
		return project.Named(path), "", nil
	case !filepath.IsAbs(path):
		path = s.Dir + "/" + path
	}
	if path, err = realpath.Of(path); err != nil {
		return "", "", messages.Errorf(messages.InvalidInput, "%v", err)
	}
	dir := path
	for info, err := os.Stat(dir); dir != "/" && (err != nil || !info.IsDir()); info, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	found, err := project.Find(dir)
	if err != nil {
		return "", "", err
	}
	if _, err := os.Stat(found.SettingsPath()); err == nil || found.Tree.Dir != "" {
		return project.HubID(found.ID, s.Home, s.Remote()), "", nil
	}
	return path, path, nil
}

func meshInbox(ctx context.Context, call *Call, req messages.ReadInbox) (messages.Inbox, error) {
	page, err := actors.AskHub(ctx, call.Session, req)
	call.Session.NoteUnread(page.Unread)
	return page.Inbox, err
}

// LockPath makes an absolute path canonical, as locks know it.
func LockPath(path string) (messages.LockPath, error) {
	if err := (messages.LockPath{Path: path}).Validate(); err != nil {
		return messages.LockPath{}, err
	}
	path, err := realpath.Of(path)
	if err != nil {
		return messages.LockPath{}, messages.Errorf(messages.InvalidInput, "%v", err)
	}
	return messages.LockPath{Path: realpath.Folded(path)}, nil
}

func meshLock(ctx context.Context, call *Call, req messages.Lock) (messages.LockState, error) {
	path := messages.LockPath{Path: filepath.Clean(req.FilePath)}
	var tree messages.LockTree
	if !call.Session.Hosted() {
		var err error
		if path, err = LockPath(req.FilePath); err != nil {
			return messages.LockState{}, err
		}
		tree = call.Session.Project.LockTree(path.Path)
	}
	switch s := call.Session; req.Action {
	case messages.LockAcquire:
		return actors.AskHub(ctx, s, messages.AcquireLock{LockPath: path, Tree: tree, Wait: messages.Seconds(req.WaitS, 0, messages.MaxMeshWait), Beside: s.Beside})
	case messages.LockRelease:
		return actors.AskHub(ctx, s, messages.ReleaseLock{LockPath: path})
	default:
		return actors.AskHub(ctx, s, messages.QueryLock{LockPath: path, Tree: tree})
	}
}

func meshState(ctx context.Context, call *Call, req messages.State) (messages.StateResult, error) {
	switch req.Action {
	case messages.StateSet:
		return actors.AskHub(ctx, call.Session, messages.SetState{State: req})
	case messages.StateDelete:
		return actors.AskHub(ctx, call.Session, messages.DeleteState{State: req})
	default:
		return actors.AskHub(ctx, call.Session, messages.GetState{State: req})
	}
}

func meshStatus(ctx context.Context, call *Call, _ struct{}) (status messages.MeshStatus, err error) {
	s := call.Session
	bounded, cancel := context.WithTimeout(ctx, meshStatusWait)
	defer cancel()
	var online messages.SessionList
	info, err := actors.AskHub(bounded, s, messages.DescribeHub{})
	if err == nil {
		online, err = actors.AskHub(bounded, s, messages.ListSessions{})
	}
	switch {
	case err == nil:
		status = messages.MeshStatus{BrokerUp: true, PeerCount: len(online.Agents), UptimeS: info.UptimeS}
	case bounded.Err() != nil:
		status.Problem = "the hub has not answered in " + meshStatusWait.String()
	default:
		status.Problem = messages.AsError(err).Message
	}
	status.MyPeerID = s.Agent()
	guard, err := s.Breaker()
	if err == nil {
		status.Breaker, err = guard.State(ctx)
	}
	return status, err
}
