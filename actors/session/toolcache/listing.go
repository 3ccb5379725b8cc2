package toolcache

import (
	"bytes"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// listing is the cache's rules. It touches no network and no clock.
type listing struct {
	// specs are those of the last good fetch, if known says that there was one.
	specs []messages.ToolSpec
	known bool
	// failure is that of the last fetch.
	failure    error
	freshUntil time.Time
	// shown says that a host may hold a list, and so must hear of changes.
	shown bool
	// divergence is one that no caller has been told of yet.
	divergence error
}

func (l *listing) fresh(now time.Time) bool { return now.Before(l.freshUntil) }

// ready reports whether a list can be answered without a fetch.
func (l *listing) ready(now time.Time) bool { return l.known || l.fresh(now) }

// listed returns the specs that a host gets to see.
func (l *listing) listed() []messages.ToolSpec {
	return l.specs[:min(len(l.specs), messages.MaxGeneratedTools)]
}

// fetched takes the outcome of a fetch, and reports whether hosts must be told.
func (l *listing) fetched(now time.Time, specs []messages.ToolSpec, err error) (changed bool) {
	if l.failure = err; err != nil {
		l.freshUntil = now.Add(messages.ListingFailureLifetime)
		if messages.CodeOf(err) == messages.WitnessDivergence {
			l.divergence = err
		}
		return false
	}
	before := l.listed()
	l.specs, l.known, l.freshUntil = specs, true, now.Add(messages.ListingLifetime)
	return l.shown && !slices.EqualFunc(before, l.listed(), func(a, b messages.ToolSpec) bool {
		return a.Name == b.Name && a.Description == b.Description && bytes.Equal(a.InputSchema, b.InputSchema)
	})
}

// takeDivergence returns a divergence once.
func (l *listing) takeDivergence() (err error) {
	err, l.divergence = l.divergence, nil
	return err
}
