package landing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/messages"
)

// model joins the queue's rules to a session's real round, over a repository in memory. A commit is the names of the branches that it holds.
type model struct {
	t require.TestingT
	queue
	now    time.Time
	all    map[string]*record
	target []string
	passes func(commit []string) bool
	// inTheWay says that the user's edit keeps every landing out of the checkout, and noPlace that no gate can run.
	inTheWay, noPlace bool
	// runs counts the gate's, and passed has each commit that it has passed.
	runs   int
	passed map[string]bool

	fault fault
	// calls counts those of the round, to the repository and to the hub.
	calls int
	die   context.CancelFunc
}

// fault strikes one of a round's calls, counted from 1, before or after that has had its effect.
type fault struct {
	call        int
	after, kill bool
	// push has a person commit to the target just then, in place of a failure.
	push bool
}

var session = messages.Caller{Session: "s", Agent: "a"}

func newModel(t require.TestingT, branches ...string) *model {
	m := &model{t: t, now: time.Unix(1e9, 0), all: map[string]*record{}, passed: map[string]bool{}, target: []string{"root"}}
	m.Key.Repository = "/repo"
	m.passes = func(commit []string) bool {
		return !slices.ContainsFunc(commit, func(name string) bool { return strings.HasPrefix(name, "bad") })
	}
	m.queueAll(branches...)
	return m
}

func (m *model) queueAll(branches ...string) {
	for _, name := range branches {
		m.all[name] = &record{Landing: messages.Landing{ID: name, Target: "main"}}
		m.add(m.all[name], m.now)
	}
}

// do is one call. Nothing has an effect once the session is dead.
func (m *model) do(failure error, effect func()) error {
	m.calls++
	f := m.fault
	if f.push && f.call == m.calls {
		m.target = append(m.target, fmt.Sprint("person", len(m.target)))
	}
	if f.push || f.call != m.calls && (!f.kill || f.call == 0 || m.calls < f.call) {
		effect()
		return nil
	}
	if f.after && f.call == m.calls {
		effect()
	}
	if f.kill {
		m.die()
	}
	return failure
}

var errGit = errors.New("git has failed")

func (m *model) tip() string { return strings.Join(m.target, " ") }

func (m *model) Ask(ctx context.Context, request messages.Message) (any, error) {
	var refusal error
	effect := func() {}
	switch req := request.(type) {
	case messages.KeepRound:
		<-ctx.Done()
		return nil, ctx.Err()
	case messages.BeginMove:
		effect = func() {
			refusal = errors.Join(m.holds(session.Session, req.Token), m.beginMove(req.Trial))
		}
	case messages.EndRound:
		effect = func() { refusal = errors.Join(req.Validate(), m.holds(session.Session, req.Token), m.end(req, m.now)) }
	}
	err := m.do(messages.Errorf(messages.HubUnreachable, "the hub is gone"), effect)
	require.NoError(m.t, refusal)
	return messages.Done{}, err
}

func (m *model) Tip(context.Context) (tip string, err error) {
	err = m.do(errGit, func() { tip = m.tip() })
	return tip, err
}

func (m *model) Contains(_ context.Context, commit, part string) (bool, error) {
	return strings.HasPrefix(commit+" ", part+" "), m.do(errGit, func() {})
}

// Merge finds a conflict between any two branches whose names start with clash.
func (m *model) Merge(_ context.Context, _, onto string, member messages.Landing) (commit string, refusal *messages.StoppedLanding, err error) {
	if strings.HasPrefix(member.ID, "clash") && strings.Contains(onto, "clash") {
		refusal = &messages.StoppedLanding{Status: messages.LandingConflict}
	}
	return onto + " " + member.ID, refusal, m.do(errGit, func() {})
}

func (m *model) Judge(_ context.Context, _, commit string, _ []messages.Landing) (j lander.Judgement, err error) {
	if m.noPlace {
		return j, &place.Error{Reason: "the disk is full"}
	}
	err = m.do(errGit, func() {
		m.runs++
		j.Verdict = messages.CommitVerdict{Passed: m.passes(strings.Fields(commit)), Detail: "verdict", Tests: &messages.TestSummary{Changed: strings.Fields(commit)}}
		m.passed[commit] = m.passed[commit] || j.Verdict.Passed
	})
	return j, err
}

func (m *model) Changed(_ context.Context, from, to string) ([]string, error) {
	return strings.Fields(strings.TrimPrefix(to, from)), m.do(errGit, func() {})
}

func (m *model) Move(_ context.Context, trial messages.Trial) (moved bool, err error) {
	if m.inTheWay {
		return false, &git.Obstacle{Reason: "an edit is in the way"}
	}
	err = m.do(errGit, func() {
		if moved = trial.Base == m.tip(); moved {
			require.True(m.t, m.passed[trial.Tested], "the target moves only to what has passed")
			m.target = strings.Fields(trial.Tested)
		}
	})
	return moved && err == nil, err
}

func (m *model) Moved(context.Context, messages.Trial) string {
	_ = m.do(nil, func() {})
	return ""
}

func (m *model) Obstructed(context.Context, []string) error {
	if m.inTheWay {
		return errGit
	}
	return m.do(errGit, func() {})
}

func (m *model) PullRequests() *lander.Pulls { return nil }

func (m *model) Withdraw(_ context.Context, ended []messages.Landing) {
	_ = m.do(nil, func() {
		for _, l := range ended {
			require.Equal(m.t, l.Status == messages.LandingLanded, slices.Contains(m.target, l.ID))
		}
	})
}

// step plays one round, and reports whether there was one.
func (m *model) step(f fault) bool {
	round := m.take(session, m.now)
	if round.Kind == "" {
		return false
	}
	var ctx context.Context
	ctx, m.die = context.WithCancel(context.Background())
	defer m.die()
	m.fault, m.calls = f, 0
	err := lander.PlayRound(ctx, m, m, round, strings.Clone)
	if m.Round != nil { // The lease ends with the session, or when that asks for a round again.
		require.Error(m.t, err)
		m.void(m.now)
	}
	return true
}

func (m *model) drain() {
	for steps := 0; m.step(fault{}); steps++ {
		require.Less(m.t, steps, 1000, "the queue does not come to rest")
	}
}

// settleAll lets time pass until the queue is empty, and checks that its records and the target agree.
func (m *model) settleAll() (landed []string) {
	m.inTheWay, m.noPlace = false, false
	for hours := 0; len(m.open) > 0; hours++ {
		require.Less(m.t, hours, 5, "the queue has stalled")
		m.now = m.now.Add(time.Hour)
		m.drain()
	}
	landed = slices.DeleteFunc(slices.Clone(m.target), func(name string) bool { return m.all[name] == nil })
	for name, l := range m.all {
		assert.Equal(m.t, slices.Contains(landed, name), l.Status == messages.LandingLanded, name)
		assert.Equal(m.t, strings.HasPrefix(name, "bad"), l.Status == messages.LandingFailed || l.Status == messages.LandingCancelled && strings.HasPrefix(name, "bad"), name)
	}
	return landed
}

func TestAFailureOrAKillAtEachStepOfEachRoundLosesNothing(t *testing.T) {
	for round, more := 0, true; more; round++ {
		for call, reached := 1, true; reached; call++ {
			for _, f := range []fault{{}, {after: true}, {kill: true}, {kill: true, after: true}, {push: true}} {
				m := newModel(t, "clash1", "good", "bad", "clash2", "last")
				for range round {
					m.step(fault{})
				}
				f.call = call
				more = m.step(f)
				reached = more && m.calls >= call
				landed := m.settleAll()
				assert.Len(t, landed, 3, "round %d, %+v", round, f)
				assert.Subset(t, landed, []string{"good", "last"})
			}
		}
	}
}

func TestEachBranchLandsOnceOrNotAtAllWhateverDies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, wanted := newModel(t), []string{}
		for i := range rapid.IntRange(1, 60).Draw(t, "events") {
			switch event := rapid.IntRange(0, 14).Draw(t, "event"); {
			case event < 3:
				wanted = append(wanted, fmt.Sprint("good", i))
				m.queueAll(wanted[len(wanted)-1])
			case event == 3:
				m.queueAll(fmt.Sprint("bad", i))
			case event == 4:
				m.target = append(m.target, fmt.Sprint("person", len(m.target)))
			case event == 5 && len(m.open) > 0:
				if l := rapid.SampledFrom(m.open).Draw(t, "cancelled"); m.cancel(l, "someone", m.now) == nil {
					wanted = slices.DeleteFunc(wanted, func(name string) bool { return name == l.ID })
				}
			case event == 6:
				m.inTheWay, m.noPlace = rapid.Bool().Draw(t, "in the way"), rapid.Bool().Draw(t, "no place")
			case event == 7:
				m.now = m.now.Add(time.Minute)
			case event == 8:
				m.retryAll("", m.now)
			default:
				m.step(fault{rapid.IntRange(0, 12).Draw(t, "call"), rapid.Bool().Draw(t, "after"), rapid.Bool().Draw(t, "kill"), event == 9})
			}
		}
		assert.ElementsMatch(t, wanted, m.settleAll())
	})
}
