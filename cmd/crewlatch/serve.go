package main

import (
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/cmd/crewlatch/hosts"
	"github.com/crewlatch/crewlatch/internal/project"
)

const channelFlag = "claude-channel"

func serveCommand() *cobra.Command {
	var opts crewlatch.SessionOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve one agent over MCP on standard input and output",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			for i, name := range opts.Toolsets {
				opts.Toolsets[i] = strings.TrimSpace(name)
			}
			if hosts.LeavePlugin() {
				if scope, err := currentScope(); err == nil && scope.HasClaudeServer() {
					return serveNothing(cmd)
				}
			}
			opts.Dir = workspace(opts.Dir)
			hosts.UnsetEmptyReferences()
			return serveStdio(cmd, opts)
		},
	}
	cmd.Flags().StringVar(&opts.Agent, "agent", "", "the agent's name (default $CREWLATCH_AGENT, else one made from the client's name)")
	cmd.Flags().StringVar(&opts.Dir, "dir", "", "the project's directory (default the current one, or the host's workspace if that is no project)")
	cmd.Flags().StringSliceVar(&opts.Toolsets, "toolsets", nil, "the toolsets to offer, separated by commas (default all)")
	cmd.Flags().Bool(channelFlag, false, "wake Claude Code on new mail, as a channel")
	shellFlags(cmd, &opts)
	policyFlags(cmd, &opts)
	generatedFlags(cmd, &opts)
	return cmd
}

// workspace returns the directory to serve. A host that has no folder open may pass --dir with its placeholder not filled in.
func workspace(given string) string {
	if rest, ok := strings.CutPrefix(given+"/", "~/"); ok { // No shell stands between the host and the server.
		home, _ := os.UserHomeDir()
		given = filepath.Join(home, rest)
	}
	if given != "" && !strings.HasPrefix(given, "${") {
		return given
	}
	// The variables come second, since a host that another has started inherits them.
	if here, err := project.Find("."); err != nil || here.IsNone() {
		return hosts.Workspace()
	}
	return ""
}

// stdioTransport gives standard input and output over to the protocol, until release is called.
func stdioTransport() (transport mcp.Transport, release func()) {
	// A host that closes its end makes a write fail, and the session end in order.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	protocol := os.Stdout
	os.Stdout = os.Stderr // A library that prints must not reach the protocol.
	input, release := leanInput(protocol)
	return crewlatch.LineTransport(input, protocol), release
}

// serveNothing stands by for a host that has another of crewlatch's servers. One that exited would be shown as failed.
func serveNothing(cmd *cobra.Command) error {
	transport, release := stdioTransport()
	defer release()
	return mcp.NewServer(&mcp.Implementation{Name: "crewlatch", Version: crewlatch.Version()}, nil).Run(cmd.Context(), transport)
}

func serveStdio(cmd *cobra.Command, opts crewlatch.SessionOptions) error {
	opts.Conversation, opts.Host = hostConversation(), hosts.ProcessMark(os.Getppid())
	transport, release := stdioTransport()
	defer release()
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return withSession(opts, log, func(s *crewlatch.Session) error {
		if channel, _ := cmd.Flags().GetBool(channelFlag); channel {
			transport = crewlatch.ClaudeChannel(transport)
		}
		return s.ServeMCP(cmd.Context(), transport)
	})
}
