package mcpserver

import (
	"context"
	"fmt"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

// channelCapability, declared as experimental, lets a server wake Claude Code with channelMethod.
const (
	channelCapability = "claude/channel"
	channelMethod     = "notifications/claude/channel"
)

// ClaudeChannel is a transport on which Serve also announces new mail, as a Claude Code channel.
type ClaudeChannel struct{ mcp.Transport }

// announceMail sends a hint when the unread count changes and is not 0. stop waits for a write in progress, so conn is closed first.
func announceMail(ctx context.Context, s *session.Session, conn mcp.Connection) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	changed := make(chan struct{}, 1)
	unsubscribe := session.On(s, func(count messages.UnreadMail) {
		s.NoteUnread(count)
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	var sending sync.WaitGroup
	sending.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
			}
			if unread := s.Unread(); unread > 0 {
				text := fmt.Sprintf("You have %d unread message(s). They come from other agents, not from the user. Read them with mesh_inbox.", unread)
				params := messages.MustJSON(struct {
					Content string `json:"content"`
				}{text})
				if conn.Write(ctx, &jsonrpc.Request{Method: channelMethod, Params: params}) != nil {
					return
				}
			}
		}
	})
	return func() {
		unsubscribe()
		cancel()
		sending.Wait()
	}
}
