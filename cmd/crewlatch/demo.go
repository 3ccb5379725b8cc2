package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

// stories are the demo's parts, in order.
var stories = []func(context.Context, *stage) error{crewStory, gateStory, waitingStory}

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Drive real sessions through a short story, in a temporary directory",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			st, err := newStage()
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, st.close(context.WithoutCancel(cmd.Context()))) }()
			for _, story := range stories {
				if err := story(cmd.Context(), st); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// stage is a scratch home and project, and the agents started in them.
type stage struct {
	dir    string
	system *crewlatch.System
	agents []*demoAgent
}

func newStage() (*stage, error) {
	dir, err := os.MkdirTemp("", "crewlatch-demo")
	if err != nil {
		return nil, err
	}
	st := &stage{dir: dir}
	if err = os.Mkdir(st.project(), 0o700); err == nil {
		st.system, err = crewlatch.Connect(crewlatch.ConnectOptions{Home: filepath.Join(dir, "home")})
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return st, nil
}

func (st *stage) project() string { return filepath.Join(st.dir, "project") }

func (st *stage) close(ctx context.Context) error {
	for _, agent := range st.agents {
		_ = agent.client.Close() // The story has already reported an agent that failed.
	}
	_, err := st.system.StopHub(ctx)
	if messages.CodeOf(err) == messages.HubUnreachable {
		err = nil
	}
	return errors.Join(err, st.system.Close(), os.RemoveAll(st.dir))
}

// demoAgent is a `crewlatch serve` process, driven as an MCP host drives it.
type demoAgent struct {
	name   string
	client *mcp.ClientSession
	// progress gets the progress of its calls while there is room.
	progress chan string
}

func (st *stage) start(ctx context.Context, name string) (*demoAgent, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, "serve", "--agent", name) //nolint:noctx // closing the client ends it
	cmd.Dir, cmd.Stderr = st.project(), os.Stderr
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "CREWLATCH_") })
	cmd.Env = append(cmd.Env, "CREWLATCH_HOME="+st.system.Home())
	agent := &demoAgent{name: name, progress: make(chan string, messages.MaxIterations)}
	client := mcp.NewClient(&mcp.Implementation{Name: "demo", Version: crewlatch.Version()}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
			select {
			case agent.progress <- req.Params.Message:
			default:
			}
		},
	})
	if agent.client, err = client.Connect(ctx, &mcp.CommandTransport{Command: cmd}, nil); err != nil {
		return nil, err
	}
	st.agents = append(st.agents, agent)
	return agent, nil
}

// demoCall calls a tool and decodes its result.
func demoCall[R any](ctx context.Context, agent *demoAgent, tool string, args any) (result R, err error) {
	params := &mcp.CallToolParams{Name: tool, Arguments: args, Meta: mcp.Meta{"progressToken": tool}}
	reply, err := agent.client.CallTool(ctx, params)
	if err != nil {
		return result, err
	}
	text := reply.Content[0].(*mcp.TextContent).Text
	if reply.IsError {
		return result, fmt.Errorf("%s's %s failed: %s", agent.name, tool, text)
	}
	return result, json.Unmarshal([]byte(text), &result)
}

// narrate prints one line of the story under its speaker.
func narrate(who, format string, args ...any) {
	fmt.Printf("  %-6s %s\n", who, oneLine(fmt.Sprintf(format, args...)))
}
