package crews_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch/actors/hub/hubtest"
	m "github.com/crewlatch/crewlatch/messages"
)

func TestATranscriptKeepsItsNewestLinesAndGoesOnAfterARestart(t *testing.T) {
	dir, lines := t.TempDir(), slices.Repeat([]m.TranscriptLine{{Task: "task-1", Text: "a line"}}, m.MaxLogBatch)
	t.Run("before", func(t *testing.T) {
		worker := hubtest.Open(t, dir).Join("crew-1")
		for range m.MaxTranscriptLines / m.MaxLogBatch {
			hubtest.Ask(worker, m.LogWork{Lines: lines})
		}
	})
	worker := hubtest.Open(t, dir).Join("crew-2")
	followed := make(chan m.Transcript)
	go func() {
		page, _ := hubtest.Try(worker, m.ReadTranscript{Task: "1", After: m.MaxTranscriptLines, Wait: time.Minute})
		followed <- page
	}()
	hubtest.Ask(worker, m.LogWork{Status: m.WorkerStatus{Task: "task-1", Phase: m.PhaseAgent}, Lines: lines[:1]})
	assert.Equal(t, m.Transcript{Working: true, Lines: []m.TranscriptLine{{N: m.MaxTranscriptLines + 1, Task: "task-1", Worker: "crew-2", Text: "a line"}}}, <-followed)
	assert.EqualValues(t, 2, hubtest.Ask(worker, m.ReadTranscript{Task: "1"}).Lines[0].N)
}

func TestASpanThatGrowsIsStoredOnce(t *testing.T) {
	worker, now := hubtest.Open(t, "").Join("crew-1"), time.Now().UTC()
	span := m.Span{Worker: "crew-1", Task: "task-1", Phase: m.PhaseAgent, Began: now, Ended: now}
	for range 2 {
		span.Ended, span.Tokens = span.Ended.Add(time.Second), span.Tokens+5
		hubtest.Ask(worker, m.LogWork{Spans: []m.Span{span}})
	}
	assert.Equal(t, []m.Span{span}, hubtest.Ask(worker, m.ListSpans{Since: span.Ended}).Spans)
	assert.Empty(t, hubtest.Ask(worker, m.ListSpans{Since: span.Ended.Add(time.Second)}).Spans)
}
