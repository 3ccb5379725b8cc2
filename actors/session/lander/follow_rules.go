package lander

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/forge"
	"github.com/crewlatch/crewlatch/messages"
)

// sight is all that is known of a pull request at one time.
type sight struct {
	landing messages.Landing
	// auto is merge = "auto", and onForge says that there is a forge to ask.
	auto, onForge bool
	// head is where its branch is, if that exists.
	head string
	// arrived is the target's commit that has brought its work, if any.
	arrived string
	// replaced says that people have merged other work in its place.
	replaced bool
	// conflicts are the files in which it conflicts with the target.
	conflicts []string
	// rewritten says that the target has lost a commit which the branch has of it.
	rewritten bool
	remote    forge.Pull
	checks    []forge.Check
	requests  []forge.Review
}

// step is what is to be done about a pull request.
type step int

const (
	awaitForge step = iota
	awaitPerson
	markLanded
	markClosed
	giveUp
	testAgain
	proposeAgain
	sendBack
	askMerge
)

func (s sight) named(outcome forge.Outcome) (names []string) {
	for _, check := range s.checks {
		if check.Outcome == outcome {
			names = append(names, check.Name)
		}
	}
	return names
}

// endedEarly reports whether it has not been seen open since the push, so that people may have merged an older commit.
func (s sight) endedEarly() bool {
	return s.remote.Closed && s.landing.Pull.State == messages.PullPushed
}

// unanswered returns the requests for changes that the author has not been given yet.
func (s sight) unanswered() []forge.Review {
	return slices.DeleteFunc(slices.Clone(s.requests), func(r forge.Review) bool { return slices.Contains(s.landing.Pull.Answered, r.ID) })
}

// faults says what the author has to mend.
func (s sight) faults() string {
	var faults []string
	if len(s.conflicts) > 0 {
		faults = append(faults, "it conflicts with "+s.landing.Target)
	}
	if failed := s.named(forge.Failed); failed != nil {
		faults = append(faults, "checks have failed: "+list(failed))
	}
	if len(s.unanswered()) > 0 {
		faults = append(faults, "a reviewer asks for changes")
	}
	return strings.Join(faults, "; ")
}

func list(names []string) string {
	return strings.Join(strings.Fields(forge.Visible(strings.Join(Named(names), ", "))), " ")
}

// decide is the rules of a pull request's life. It touches no clock, disk or network.
func decide(s sight, now time.Time) (next step, why string) {
	pull, faults := s.landing.Pull, s.faults()
	age := now.Sub(pull.PushedAt)
	forForge := func(why string) (step, string) {
		if age > messages.ChecksPatience {
			return awaitPerson, fmt.Sprintf("%s, %s after the push", why, messages.ChecksPatience)
		}
		return awaitForge, why
	}
	switch {
	case s.replaced:
		return giveUp, "its branch " + pull.Branch + " was merged with other commits, and none of its own work"
	case s.arrived != "":
		return markLanded, ""
	case s.remote.Merged && s.endedEarly():
		return proposeAgain, "its pull request was merged without its newest commits"
	case s.remote.Merged && s.remote.Base != s.landing.Target:
		return awaitPerson, "it was merged into " + s.remote.Base + ", and has not reached " + s.landing.Target
	case s.remote.Merged:
		return forForge("it was merged, and " + s.landing.Target + " does not have it")
	case s.remote.Closed || s.head == "" && !s.onForge:
		return markClosed, ""
	case s.head != pull.Pushed:
		return testAgain, "its branch has changed"
	case s.onForge && s.remote.Head != pull.Pushed:
		return forForge("the forge has not seen the push yet")
	case s.rewritten:
		return giveUp, bringsBack(s.landing)
	case faults != "" && s.landing.Task != "" && pull.Fixes >= messages.MaxPullFixes:
		return awaitPerson, fmt.Sprintf("%s. It has been sent back %d times, and is now a person's to mend or close", faults, pull.Fixes)
	case faults != "":
		return sendBack, faults
	case !s.onForge:
		return awaitPerson, strings.TrimSpace("it is on the branch " + pull.Branch + ", for a person to merge. " + pull.Said)
	case s.named(forge.Running) != nil:
		return forForge("checks are running: " + list(s.named(forge.Running)))
	case len(s.checks) == 0 && age < messages.ChecksGrace:
		return awaitForge, "no check has reported yet"
	case len(s.checks) == 0:
		return awaitPerson, "no check has reported, so a person merges it"
	case s.named(forge.Stopped) != nil:
		return awaitPerson, "these checks did not end, or fail on " + s.landing.Target + " too: " + list(s.named(forge.Stopped))
	case len(s.requests) > 0:
		return awaitPerson, "it is updated, and waits for the reviewer who asked for changes"
	case len(pull.Unapproved) > 0:
		return awaitPerson, "its checks have passed. It changes old tests, so a person merges it"
	case !s.auto || s.remote.Base != s.landing.Target:
		return awaitPerson, "its checks have passed, and a person merges it"
	case pull.Enqueued:
		return forForge("it is in the forge's merge queue")
	case s.remote.Behind:
		return testAgain, "it is behind " + s.landing.Target
	case strings.HasSuffix(s.remote.Held, "unknown"):
		return forForge(s.remote.Held)
	case s.remote.Held != "":
		return awaitPerson, "its checks have passed, and it cannot be merged yet: " + s.remote.Held
	default:
		return askMerge, ""
	}
}

// bringsBack is why a pull request is given up. Its branch only moves forward, so no fix can lose that commit.
func bringsBack(l messages.Landing) string {
	return "its pull request has a commit that has since been taken off " + l.Target + ". Close it, since a merge would bring that back"
}

// keep leaves a landing in review.
func keep(l messages.Landing, state messages.PullState, detail string) messages.ReviewedLanding {
	return reviewedAs(l, messages.LandingInReview, state, detail)
}

func closed(l messages.Landing) messages.ReviewedLanding {
	if l.Pull.Number == 0 {
		return reviewedAs(l, messages.LandingFailed, messages.PullClosed, "its branch "+l.Pull.Branch+" was deleted without a merge")
	}
	return reviewedAs(l, messages.LandingFailed, messages.PullClosed, "its pull request was closed without a merge: "+l.Pull.URL)
}

func reviewedAs(l messages.Landing, status messages.LandingStatus, state messages.PullState, detail string) messages.ReviewedLanding {
	r := messages.ReviewedLanding{ID: l.ID, Status: status, Pull: *l.Pull, Detail: detail}
	r.Pull.State = state
	return r
}
