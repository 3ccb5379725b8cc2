package mesh

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func TestQueueExpiresAndPages(t *testing.T) {
	var q queue
	began := time.Now()
	for i := range messages.MaxMailbox {
		q.push(slotOf(messages.MailRecord{Mail: messages.Mail{ID: uint64(i + 1), CreatedAt: began.Add(time.Duration(i) * time.Second)}, Bytes: 4096}))
	}
	require.True(t, q.full(began.Add(messages.MailRetention-time.Second), false))
	require.False(t, q.full(began.Add(messages.MailRetention+time.Second), false))

	ids, more := q.page(messages.MaxMailbox, 0)
	require.Equal(t, []uint64{3, 4}, ids, "a default page is bounded in bytes")
	require.True(t, more)
	q.drop(4)
	ids, more = q.page(7, 20)
	require.Equal(t, []uint64{5, 6, 7}, ids, "what is not on disk is not shown")
	require.False(t, more)
}

// settle does what the actor does after each change, and returns the claims that it granted.
func (lt *lockTable) settle() (granted []*lockRequest) {
	for c, ok := lt.next(); c != nil; c, ok = lt.next() {
		if lt.withdraw(c); ok {
			lt.held[c.path], granted = messages.LockRecord{FilePath: c.path, By: c.agent}, append(granted, c)
		}
	}
	return granted
}

func (lt *lockTable) ask(agent, path string) {
	lt.queue = append(lt.queue, &lockRequest{agent: agent, path: path})
	lt.settle()
}

func TestLocksAreServedInOrderOfArrival(t *testing.T) {
	lt := newLockTable()
	order := []*lockRequest{{agent: "a", path: "/d/x"}, {agent: "b", path: "/d"}, {agent: "c", path: "/d/y"}, {agent: "d", path: "/d/y"}}
	for _, c := range order {
		lt.ask(c.agent, c.path)
	}
	for i, c := range order[1:] {
		require.Len(t, lt.held, 1)
		delete(lt.held, order[i].path)
		require.Equal(t, []*lockRequest{c}, lt.settle())
	}
}

// Whatever is asked, locks of two agents never overlap, and when the agents that are not waiting release theirs, every wait ends.
func TestLocksExcludeAndNeverJam(t *testing.T) {
	agents, paths := []string{"a", "b", "c", "d"}, []string{"/", "/d", "/d/x", "/d/y", "/dx", "/e", "/e/z"}
	r := rand.New(rand.NewPCG(3, 3))
	for range 2000 {
		lt := newLockTable()
		for range 12 {
			if path := paths[r.IntN(len(paths))]; r.IntN(4) == 0 {
				delete(lt.held, path)
				lt.settle()
			} else {
				lt.ask(agents[r.IntN(len(agents))], path)
			}
			for _, a := range lt.held {
				for _, b := range lt.held {
					if a.By != b.By && overlap(a.FilePath, b.FilePath) {
						t.Fatalf("%v and %v are both held", a, b)
					}
				}
			}
		}
		for len(lt.queue) > 0 {
			waiting := len(lt.queue)
			for path, l := range lt.held {
				if !slices.ContainsFunc(lt.queue, func(c *lockRequest) bool { return c.agent == l.By }) {
					delete(lt.held, path)
				}
			}
			lt.settle()
			require.Less(t, len(lt.queue), waiting, "held: %v", lt.held)
		}
	}
}

func TestKeptMailNeitherExpiresNorIsCrowdedOut(t *testing.T) {
	var q queue
	now := time.Now()
	q.push(mailEntry{id: 1, expires: now.UnixMilli(), kept: true})
	for i := range messages.MaxMailbox {
		q.push(mailEntry{id: uint64(i + 2), expires: now.Add(time.Hour).UnixMilli()})
	}
	require.True(t, q.full(now, false))
	require.False(t, q.full(now, true))
	q.expire(now.AddDate(1, 0, 0))
	require.Equal(t, []uint64{1}, q.unkeep())
	q.expire(now)
	require.Empty(t, q.slots)
}
