package mesh

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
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
			lt.put(messages.LockRecord{FilePath: c.path, By: c.agent, Tree: c.tree})
			granted = append(granted, c)
		}
	}
	return granted
}

func (lt *lockTable) ask(agent, path string) {
	if c := (&lockRequest{agent: agent, path: path}); !lt.deadlocks(c) {
		lt.enqueue(c)
	}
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
		lt.drop(order[i].path)
		granted := lt.settle()
		require.Len(t, granted, 1)
		require.Equal(t, c.agent, granted[0].agent)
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
				lt.drop(path)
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
					lt.drop(path)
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

// The indexes find what a look at every lock does, and nothing that the table remembers hides a wait that is over.
func TestTheLockTableAgreesWithLookingAtEverything(t *testing.T) {
	agents := []string{"a", "b", "c", messages.SubagentName("a", "x")}
	r := rand.New(rand.NewPCG(4, 4))
	draw := func() *lockRequest {
		dir := []string{"/r", "/r/w", "/r-2", ""}[r.IntN(4)]
		c := &lockRequest{agent: agents[r.IntN(len(agents))], path: cmp.Or(dir+[]string{"", "/d", "/d/x", "/d.x", "/e"}[r.IntN(5)], "/")}
		if dir != "" {
			c.tree = messages.LockTree{Dir: dir, Repository: "/r", Exclusive: r.IntN(2) == 0}
		}
		return c
	}
	for range 200 {
		lt := newLockTable()
		for range 25 {
			switch c := draw(); {
			case r.IntN(3) == 0:
				lt.drop(lockKey(c.agent, c.path))
			case r.IntN(8) == 0 && len(lt.queue) > 0:
				lt.withdraw(lt.queue[r.IntN(len(lt.queue))])
			case !lt.deadlocks(c):
				lt.enqueue(c)
			}
			lt.settle()
			for _, c := range append([]*lockRequest{draw()}, lt.queue...) {
				var holders []string
				for _, l := range lt.held {
					if c.meets(l.FilePath, l.Tree) && c.isOthers(l.By) {
						holders = append(holders, l.By)
					}
				}
				slices.Sort(holders)
				require.True(t, slices.Equal(slices.Compact(holders), lt.holdersOf(c)), "%v among %v", c, lt.held)
				require.Equal(t, holders != nil, lt.blocked(c))
				if slices.Contains(lt.queue, c) {
					require.True(t, (holders != nil || lt.ahead(c) != nil) && !lt.deadlocks(c), "%v among %v", c, lt.held)
				}
			}
		}
	}
}

func TestAWaiterThatAsksAgainKeepsItsPlace(t *testing.T) {
	lt, now := newLockTable(), time.Now()
	lt.ask("holder", "/f")
	for _, waited := range []time.Duration{2 * time.Second, 0, 3 * time.Second, time.Second} {
		req := messages.AcquireLock{Wait: 30 * time.Second}
		lt.enqueue(&lockRequest{agent: waited.String(), path: "/f", since: waitingSince(actors.Origin{WaitUntil: now.Add(req.Wait - waited)}, req)})
	}
	for _, agent := range []string{"3s", "2s", "1s", "0s"} {
		lt.drop("/f")
		require.Equal(t, agent, lt.settle()[0].agent)
	}
}

func TestASharedMessagePrefersLivePeersAndSaysWhoWasLeftOut(t *testing.T) {
	d, now := newDirectory(), time.Now()
	for i := range messages.MaxRecipients + 200 {
		name := fmt.Sprintf("p%04d", i)
		d.peers[name] = messages.PeerRecord{Agent: name, LastSeen: now.Add(time.Duration(i) * time.Second)}
	}
	d.holders["p0000"] = "session"
	_, all, err := d.resolve("sender", messages.PostMail{Send: messages.Send{To: messages.TargetBroadcast}})
	require.NoError(t, err)
	reached, leftOut, err := d.choose(all)
	require.NoError(t, err)
	require.Equal(t, []string{"p0000", "p0201"}, reached[:2])
	require.Equal(t, []any{messages.MaxRecipients, 200, "p0200"}, []any{len(reached), len(leftOut), leftOut[0]})
}
