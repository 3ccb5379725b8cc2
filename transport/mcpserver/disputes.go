package mcpserver

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

const (
	// disputeRequest names the question in a call that a client has to repeat with the answer, and starts that call's state.
	disputeRequest = "dispute"
	// personWait is how long a call waits for the person. The run then waits for them as any paused one does.
	personWait = 10 * time.Minute

	accept, keep = "Accept the change", "Keep the tests as they were"
)

// asksPeople are the clients that were seen to put a form to their user alone, and to answer none by themselves in any mode.
var asksPeople = []string{"claude-code", "codex-mcp-client"}

func canAskPerson(req *mcp.CallToolRequest) bool {
	client, offered := req.ClientInfo(), req.ClientCapabilities()
	return client != nil && slices.Contains(asksPeople, client.Name) && offered != nil && offered.Elicitation != nil
}

// putToPerson has the host ask its user about the dispute that a result of loop_lap has filed. Without an answer the result stands.
func putToPerson(ctx context.Context, req *mcp.CallToolRequest, registry *tools.Registry, result *mcp.CallToolResult) *mcp.CallToolResult {
	var paused messages.LoopResult
	object, _ := result.StructuredContent.(messages.RawJSON)
	if !canAskPerson(req) || json.Unmarshal(object, &paused) != nil || paused.Reason != messages.ReasonDisputed {
		return result
	}
	gates, err := tools.GatesOf(registry.Session())
	if err != nil {
		return result
	}
	question, fits := gates.Question(ctx, paused.RunID, paused.Laps)
	if !fits {
		return result
	}
	form := formFor(paused.RunID, question)
	state := fmt.Sprint(disputeRequest, " ", paused.RunID, " ", paused.Laps)
	if req.ProtocolVersion() >= firstStateless {
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{disputeRequest: form}, RequestState: state}
	}
	waiting, cancel := context.WithTimeout(ctx, personWait)
	defer cancel()
	answer, _ := req.Session.Elicit(waiting, form)
	return takeAnswer(ctx, registry, state, answer)
}

// formFor has a required answer without a default, so that a host which confirms by itself has decided nothing.
// Claude Code shows only the message's first three lines, so those name the files, and the field says where the rest is.
func formFor(runID string, q loop.Question) *mcp.ElicitParams {
	const schema = `{"type":"object","properties":{"answer":{"type":"string","title":"Your answer","description":%q,"enum":[%q,%q]}},"required":["answer"]}`
	return &mcp.ElicitParams{
		Message:         fmt.Sprintf("Accept the agent's change to %q?\nIts reason: %q\n\n%s", q.Files, q.Reason, q.Changes),
		RequestedSchema: messages.RawJSON(fmt.Sprintf(schema, "The diff: crewlatch loop review "+runID, keep, accept)),
	}
}

// answeredDispute returns the result of a call that is repeated with the person's answer, or nil for any other.
func answeredDispute(ctx context.Context, req *mcp.CallToolRequest, registry *tools.Registry) *mcp.CallToolResult {
	if !strings.HasPrefix(req.Params.RequestState, disputeRequest) || !canAskPerson(req) {
		return nil
	}
	answer, _ := req.Params.InputResponses[disputeRequest].(*mcp.ElicitResult)
	return takeAnswer(ctx, registry, req.Params.RequestState, answer)
}

func takeAnswer(ctx context.Context, registry *tools.Registry, state string, answer *mcp.ElicitResult) *mcp.CallToolResult {
	runID, number, _ := strings.Cut(strings.TrimPrefix(state, disputeRequest+" "), " ")
	lap, _ := strconv.Atoi(number)
	var approve *bool
	if answer != nil && answer.Action == "accept" && (answer.Content["answer"] == accept || answer.Content["answer"] == keep) {
		approve = new(answer.Content["answer"] == accept)
	}
	gates, err := tools.GatesOf(registry.Session())
	if err != nil {
		return toolResult(tools.Failure(err))
	}
	result, err := gates.Answer(ctx, runID, lap, approve)
	if err != nil {
		return toolResult(tools.Failure(err))
	}
	return toolResult(tools.Result{Value: result})
}
