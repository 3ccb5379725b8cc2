package mcpserver

import (
	"context"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// heartbeat is the longest that a call with a progress token stays silent.
const heartbeat = 5 * time.Second

// reportProgress sends a call's progress from a goroutine of its own, because a
// write to the client may block. Reports that come faster than they leave are dropped.
func reportProgress(ctx context.Context, req *mcp.CallToolRequest) (report func(string), stop func()) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return nil, func() {}
	}
	texts, quit, done := make(chan string, 1), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		began := time.Now()
		for n := 1.0; ; n++ {
			var text string
			select {
			case text = <-texts:
			case <-time.After(heartbeat):
				text = fmt.Sprintf("running for %s", time.Since(began).Round(time.Second))
			case <-quit:
				return
			}
			if req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: n, Message: text}) != nil {
				return
			}
		}
	}()
	report = func(text string) {
		select {
		case texts <- text:
		default:
		}
	}
	return report, func() {
		close(quit)
		<-done
	}
}
