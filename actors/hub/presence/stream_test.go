package presence_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch/actors/hub/hubtest"
	"github.com/crewlatch/crewlatch/messages"
)

func TestAStreamThatALateAttemptReplacesEndsWithTheCodeThatCallsWaitOut(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		c := hubtest.Open(t, "")
		c.Caller.Agent, c.Caller.Session = "a", "one"
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ended := make(chan error, 2)
		for range 2 {
			go func() { ended <- c.Hub.Watch(ctx, messages.Join{Caller: c.Caller}, func(messages.Event) {}) }()
			synctest.Wait()
		}
		assert.Equal(t, messages.HubUnreachable, messages.CodeOf(<-ended))
	})
}
