package mcpserver

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// maxCompletions is what MCP allows in one answer.
const maxCompletions = 100

var loopPrompt = &mcp.Prompt{
	Name: "loop", Description: "Work on a task until a declared gate passes",
	Arguments: []*mcp.PromptArgument{
		{Name: "task", Description: "What to do", Required: true},
		{Name: "gate", Description: "A gate of crewlatch.toml; may be left out if there is only one"},
	},
}

const loopPromptText = `Work on this task until the gate %q passes:

%s

1. Before you change anything, call loop_run with name=%q and gate=%[1]q. crewlatch runs the check itself.
2. While status is RUNNING, fix what gate_output shows, then call loop_lap with the run_id. If lap_pending is true, just call loop_lap again.
3. Leave the gate's protected files and crewlatch.toml alone. A change to one fails every lap until it is put back. If a test is wrong, tell me.
4. Stop at any other status, and tell me which. Only DONE means that the gate passed.`

var planPrompt = &mcp.Prompt{
	Name: "plan", Description: "Split a feature into tasks that several agents can land",
	Arguments: []*mcp.PromptArgument{{Name: "feature", Description: "What to build", Required: true}},
}

const planPromptText = `Split this feature into tasks, and do not start on any:

%s

1. Read the code that it touches, and call task_list to see what is planned already.
2. Make each task one change that leaves the tests passing when it lands alone, with tests of its own.
3. Call task_add for each, prerequisites first. Another agent will see only that task, so say in body what to build and how to tell that it works.
4. Put in after only the tasks whose code it needs, so that the others can be done at the same time. Put in paths what it will change.
5. Give gate="none" only to a task that changes no file, such as research.
6. Show me the list. I start the work with ` + "`crewlatch crew`."

// withPrompts builds the server from options, with the registry's prompts and their completion.
func withPrompts(registry *tools.Registry, impl *mcp.Implementation, options *mcp.ServerOptions) *mcp.Server {
	server := withLoopPrompt(registry, impl, options)
	if registry.Has("task_add") {
		server.AddPrompt(planPrompt, func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			feature := strings.TrimSpace(req.Params.Arguments["feature"])
			if feature == "" {
				return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "feature is required"}
			}
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: fmt.Sprintf(planPromptText, feature)}}}}, nil
		})
	}
	return server
}

func withLoopPrompt(registry *tools.Registry, impl *mcp.Implementation, options *mcp.ServerOptions) *mcp.Server {
	if !registry.Has("loop_lap") {
		if !registry.Session().Restricted { // The SDK answers prompts/list either way, and what is answered must be declared.
			options.Capabilities.Prompts = &mcp.PromptCapabilities{}
		}
		return mcp.NewServer(impl, options)
	}
	options.CompletionHandler = func(_ context.Context, req *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
		return completeGate(registry, req.Params)
	}
	server := mcp.NewServer(impl, options)
	server.AddPrompt(loopPrompt, func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		text, err := loopText(registry, req.Params.Arguments["task"], strings.TrimSpace(req.Params.Arguments["gate"]))
		if err != nil {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: messages.AsError(err).Message}
		}
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: text}}}}, nil
	})
	return server
}

func loopText(registry *tools.Registry, task, gate string) (string, error) {
	if strings.TrimSpace(task) == "" {
		return "", messages.Errorf(messages.InvalidInput, "task is required")
	}
	gates, err := tools.GatesOf(registry.Session())
	if err != nil {
		return "", err
	}
	if names := gates.Names(); gate == "" && len(names) == 1 {
		gate = names[0]
	}
	if _, err := gates.Declared(gate); err != nil {
		return "", err
	}
	// The same task gets the same name, and so resumes its open run.
	return fmt.Sprintf(loopPromptText, gate, task, fmt.Sprintf("%s-%08x", gate, crc32.ChecksumIEEE([]byte(task)))), nil
}

func completeGate(registry *tools.Registry, params *mcp.CompleteParams) (*mcp.CompleteResult, error) {
	result := &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{}}}
	if params == nil || params.Ref == nil || params.Ref.Name != loopPrompt.Name || params.Argument.Name != "gate" {
		return result, nil
	}
	gates, err := tools.GatesOf(registry.Session())
	if err != nil {
		return nil, err
	}
	names := slices.DeleteFunc(gates.Names(), func(name string) bool { return !strings.HasPrefix(name, params.Argument.Value) })
	result.Completion.Values = append(result.Completion.Values, names[:min(len(names), maxCompletions)]...)
	result.Completion.Total, result.Completion.HasMore = len(names), len(names) > maxCompletions
	return result, nil
}
