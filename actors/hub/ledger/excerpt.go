package ledger

import (
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/compress"
	"github.com/crewlatch/crewlatch/messages"
)

// maxListedName is in bytes.
const maxListedName = 200

// withFinding gives a lap the little of its finding that it keeps: a run has the whole only for its newest lap.
func withFinding(lap messages.Lap, found *messages.GateFinding) messages.Lap {
	lap.Failed, lap.Excerpt, lap.Dispute, lap.Was = nil, "", "", ""
	if found == nil || lap.Passed {
		return lap
	}
	if lap.Dispute = messages.Clip(found.Dispute, messages.MaxLapDetail); lap.Dispute != "" {
		return lap
	}
	var failed, assertions []string
	if found.Tests != nil {
		for _, failure := range found.Tests.Failed {
			failed, assertions = append(failed, failure.Name), append(assertions, failure.Message)
		}
		failed = append(failed, found.Tests.Missing...)
	}
	for i, name := range failed {
		failed[i] = messages.Clip(name, maxListedName)
	}
	if len(failed) > messages.MaxLapFailures {
		failed = append(failed[:messages.MaxLapFailures], "…")
	}
	lap.Failed = failed
	excerpt := strings.TrimSpace(strings.Join(assertions, "\n"))
	if excerpt == "" {
		if excerpt = found.Output; len(excerpt) > messages.MaxLapExcerpt {
			var log compress.Stream
			_, _ = log.Write([]byte(excerpt))
			excerpt = log.Excerpt(messages.MaxLapExcerpt)
		}
	}
	lap.Excerpt = messages.Clip(strings.TrimSpace(excerpt), messages.MaxLapExcerpt)
	return lap
}

// dropOldExcerpts keeps the failures of as many of the newest laps as fit a result.
func dropOldExcerpts(laps []messages.Lap) {
	room := messages.PageBytes
	for i, lap := range slices.Backward(laps) {
		if room -= len(lap.Excerpt) + len(strings.Join(lap.Failed, `","`)); room < 0 {
			laps[i].Failed, laps[i].Excerpt = nil, ""
		}
	}
}
