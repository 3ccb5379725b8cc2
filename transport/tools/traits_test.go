package tools

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch/messages"
)

func TestAToolWithoutTraitsGetsTheSafeOnes(t *testing.T) {
	tool := New(Info{Name: "plain", ReadOnly: true}, func(context.Context, *Call, struct{}) (messages.Done, error) { return messages.Done{}, nil })
	call := &Call{Tool: tool}
	keys, masked := call.masks(false)
	assert.True(t, masked)
	assert.Empty(t, keys, "every key is masked")
	assert.Equal(t, command, tool.effect)
	assert.Equal(t, toNobody, tool.overHTTP)
}

func TestTheHubOffersNoToolThatNeedsAMachine(t *testing.T) {
	names := func(role messages.Role) (names []string) {
		for _, tool := range HostedTools(role) {
			names = append(names, tool.Name)
			assert.False(t, tool.OpenWorld || tool.ReadsOnlyFiles, tool.Name)
		}
		return names
	}
	agent, reader := names(messages.RoleAgent), names(messages.RoleReader)
	assert.Subset(t, agent, append([]string{"loop_run", "remember", "mesh_send"}, reader...))
	assert.NotContains(t, agent, "shell_job")
	assert.Subset(t, reader, []string{"recall", "mesh_inbox"})
	assert.NotContains(t, reader, "remember")
}
