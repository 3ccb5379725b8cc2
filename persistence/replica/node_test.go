package replica_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
	"github.com/crewlatch/crewlatch/persistence/replica"
	rt "github.com/crewlatch/crewlatch/persistence/replica/replicatest"
)

func withCluster(t *testing.T, n int, test func(*testing.T, *rt.Cluster, *replica.Term)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, term := rt.New(t, n)
		test(t, c, term)
	})
}

func key(name string) persistence.Key[[]byte] { return persistence.CacheValueParts.In("t").Str(name) }

func write(term *replica.Term, name, value string) error {
	return term.Replicate(slices.Values([]persistence.Op{key(name).Put([]byte(value))}))
}

func read(t *testing.T, m *rt.Member, name string) string {
	value, _, err := key(name).Load(m.View().Store)
	require.NoError(t, err)
	return string(value)
}

func status(t *testing.T, m *rt.Member) messages.ClusterStatus {
	s, err := m.Status()
	require.NoError(t, err)
	return s
}

// requireEqualCopies compares backups, which hold every record with its expiry.
func requireEqualCopies(t *testing.T, members ...*rt.Member) {
	time.Sleep(rt.Settle)
	copies := make([]bytes.Buffer, len(members))
	for i, m := range members {
		require.NoError(t, m.View().Store.Backup(&copies[i]))
		require.True(t, bytes.Equal(copies[0].Bytes(), copies[i].Bytes()), "member %d differs", m.ID)
	}
}

func remove(t *testing.T, term *replica.Term, id uint64) error {
	return term.Change(t.Context(), func(m *replica.Membership, _ func(uint64) bool) error {
		m.Members = slices.DeleteFunc(m.Members, func(member replica.Member) bool { return member.ID == id })
		return nil
	})
}

func TestATermBeginsWithAllThatWasAcknowledgedAndEndsWithItsMajority(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *rt.Cluster, old *replica.Term) {
		require.NoError(t, write(old, "k", "acknowledged"))
		c.Isolate(1)
		assert.Equal(t, messages.ErrLeaderChanged, write(old, "k", "cut off"))
		var term *replica.Term
		leader := c.Members[2]
		select {
		case term = <-leader.Terms():
		case term = <-c.Members[3].Terms():
			leader = c.Members[3]
		}
		assert.Equal(t, "acknowledged", read(t, leader, "k"), "at the first moment of the Term")
		c.Mend()
		require.NoError(t, write(term, "other", "later"))
		requireEqualCopies(t, c.Members[1:4]...)
		assert.Equal(t, "acknowledged", read(t, c.Members[1], "k"), "what only the old leader had is gone from its log")
		c.Members[1].Stop()
		require.NoError(t, c.Members[1].Start())
		requireEqualCopies(t, c.Members[1:4]...)
	})
}

func TestAnInterruptedProposalMayCommitAndItsTermNeverWorksAgain(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *rt.Cluster, old *replica.Term) {
		c.Cut(2, 1, 3)
		c.Cut(3, 1, 2)
		err := write(old, "k", "interrupted")
		require.Equal(t, messages.HubUnreachable, messages.CodeOf(err), "the code that sessions retry")
		c.Mend()
		leader, _ := c.NextTerm()
		assert.Equal(t, "interrupted", read(t, leader, "k"))
		assert.Equal(t, messages.ErrLeaderChanged, write(old, "k", "built on a guess"))
		assert.Equal(t, messages.ErrLeaderChanged, old.Confirm(t.Context()))
	})
}

func TestWithoutAMajorityNothingIsConfirmedUntilOneIsBack(t *testing.T) {
	withCluster(t, 5, func(t *testing.T, c *rt.Cluster, term *replica.Term) {
		c.Members[4].Stop()
		c.Members[5].Stop()
		require.NoError(t, errors.Join(write(term, "k", "three of five"), term.Confirm(t.Context())))
		c.Members[3].Stop()
		began := time.Now()
		assert.Equal(t, messages.ErrLeaderChanged, term.Confirm(t.Context()))
		assert.LessOrEqual(t, time.Since(began), time.Second)
		_, term = c.NextTerm()
		require.Nil(t, term)
		require.NoError(t, c.Members[5].Start())
		leader, term := c.NextTerm()
		require.NoError(t, term.Confirm(t.Context()))
		assert.Equal(t, "three of five", read(t, leader, "k"))
	})
}

func TestAMemberThatCannotWriteStopsAndSkipsNothing(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *rt.Cluster, term *replica.Term) {
		for _, sick := range []*rt.Member{c.Members[2], c.Members[1]} { // The second leads.
			failures := 0
			sick.View().Store.BeforeWrite(func() error {
				if failures++; failures == 1 {
					return errors.New("one bad write")
				}
				return nil
			})
			if err := write(term, fmt.Sprint("while ", sick.ID), "v"); sick.ID == 1 {
				require.Error(t, err)
				_, term = c.NextTerm()
			}
			<-sick.Done()
			require.ErrorContains(t, sick.Err(), "one bad write")
			require.NoError(t, write(term, fmt.Sprint("after ", sick.ID), "v"), "the others go on")
			sick.Stop()
			require.NoError(t, sick.Start())
			requireEqualCopies(t, c.Members[1:4]...)
		}
	})
}

func flipInValueLog(t *testing.T, dir, text string) {
	logs, _ := filepath.Glob(filepath.Join(dir, "*.vlog"))
	for _, path := range logs {
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		require.NoError(t, err)
		defer file.Close()
		data, err := io.ReadAll(io.LimitReader(file, 1<<20))
		require.NoError(t, err)
		for at := 0; at < len(data); at += 1000 {
			if bytes.HasPrefix(data[at:], []byte(text)) {
				_, err = file.WriteAt([]byte{0}, int64(at))
				require.NoError(t, err)
			}
		}
	}
}

func TestDamageToTheLogOrToARecordStopsOnlyThatMember(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *rt.Cluster, term *replica.Term) {
		large := strings.Repeat("x", 100<<10)
		require.NoError(t, write(term, "large", large))
		time.Sleep(rt.Settle)
		follower := c.Members[3]
		follower.Stop()
		flipInValueLog(t, follower.Dir, "xxxx")
		require.ErrorContains(t, follower.Start(), "of the cluster's log is missing or damaged")
		require.NoError(t, remove(t, term, 3))
		require.NoError(t, c.Add(term).Start())
		time.Sleep(rt.Settle)

		flipInValueLog(t, c.Members[1].Dir, "xxxx")
		_, _, err := key("large").Load(c.Members[1].View().Store)
		require.ErrorContains(t, err, "cannot be read")
		assert.Equal(t, messages.ErrLeaderChanged, term.Confirm(t.Context()), "another has the record whole")
		leader, _ := c.NextTerm()
		assert.ErrorContains(t, c.Members[1].Err(), "cannot be read")
		assert.True(t, large == read(t, leader, "large"))
	})
}

func TestEveryMemberRestartsAtAnyMomentWithItsPlaceAndMembership(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *rt.Cluster, term *replica.Term) {
		for round := range 3 {
			before := status(t, c.Members[1]).Term
			require.NoError(t, write(term, "k", fmt.Sprint(round)))
			time.Sleep(time.Duration(round) * 40 * time.Millisecond) // Followers apply at their next tick.
			for _, m := range c.Members[1:4] {
				m.Stop()
			}
			for _, m := range c.Members[1:4] {
				require.NoError(t, m.Start())
				assert.Equal(t, before, m.View().Term)
				assert.Len(t, m.View().Membership.Members, 3)
			}
			var leader *rt.Member
			leader, term = c.NextTerm()
			require.Equal(t, fmt.Sprint(round), read(t, leader, "k"))
		}
	})
}

func TestTheLargestCommitsAreReplicated(t *testing.T) {
	withCluster(t, 2, func(t *testing.T, c *rt.Cluster, term *replica.Term) {
		var many, large []persistence.Op
		for i := range uint64(persistence.MaxCommitOps) {
			many = append(many, key("many").Num(i).Put(make([]byte, 40)))
		}
		for i := range uint64(4) {
			large = append(large, key("large").Num(i).Put(make([]byte, persistence.MaxValueBytes-1000)))
		}
		results := make(chan error)
		for _, ops := range [][]persistence.Op{many, large} {
			go func() { results <- term.Replicate(slices.Values(ops)) }()
		}
		require.NoError(t, errors.Join(<-results, <-results))
		time.Sleep(time.Second)
		for _, last := range []persistence.Key[[]byte]{key("many").Num(persistence.MaxCommitOps - 1), key("large").Num(3)} {
			_, found, err := last.Load(c.Members[2].View().Store)
			require.NoError(t, err)
			assert.True(t, found)
		}
		assert.LessOrEqual(t, status(t, c.Members[1]).LogEntries, uint64(1), "the large one is more than the log keeps")
	})
}

func TestANewMemberCatchesUpFromOneSnapshotUnderLoadAndVotesOnlyThen(t *testing.T) {
	withCluster(t, 2, func(t *testing.T, c *rt.Cluster, term *replica.Term) {
		load := func(name string) {
			for i := range 3 * rt.Limits.Entries {
				assert.NoError(t, term.Replicate(slices.Values([]persistence.Op{key(name).Num(i).Put([]byte("v")).Until(time.Now().Add(time.Hour))})))
			}
			time.Sleep(time.Second)
		}
		load("before")
		leader, learner := c.Members[1], c.Add(term)
		assert.LessOrEqual(t, status(t, leader).LogEntries, rt.Limits.Entries+1, "the log is cut")
		learner.BeforeSnapshot = func() {
			load("during")
			assert.Equal(t, messages.MemberLearner, status(t, leader).Members[2].Role)
		}
		require.NoError(t, learner.Start())
		requireEqualCopies(t, c.Members[1:4]...)
		assert.EqualValues(t, 1, learner.Snapshots.Load(), "the log was kept for it meanwhile")
		assert.Equal(t, messages.MemberFollower, status(t, leader).Members[2].Role)

		c.Isolate(3)
		load("while away")
		time.Sleep(rt.Settle)
		learner.BeforeSnapshot = nil
		c.Mend()
		requireEqualCopies(t, c.Members[1:4]...)
		assert.EqualValues(t, 2, learner.Snapshots.Load())
	})
}

func TestAMemberWithAWrongClockNeverLeads(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *rt.Cluster, old *replica.Term) {
		c.Members[1].Skew.Store(int64(72 * time.Hour))
		assert.Equal(t, messages.ErrLeaderChanged, old.Confirm(t.Context()), "not one answer goes by that clock")
		leader, term := c.NextTerm()
		require.NotEqualValues(t, 1, leader.ID)
		require.NoError(t, write(term, "k", "v"))
		assert.InDelta(t, 72*3600, status(t, leader).Members[0].ClockOffsetS, 1)

		// It has the longest log, and would win.
		other := c.Members[5-leader.ID]
		c.Isolate(other.ID)
		require.NoError(t, write(term, "k", "only here"))
		leader.Stop()
		c.Mend()
		_, term = c.NextTerm()
		require.Nil(t, term)
		c.Members[1].Skew.Store(int64(messages.MaxClockSkew / 2))
		leader, _ = c.NextTerm()
		assert.Equal(t, "only here", read(t, leader, "k"))
	})
}

func TestTimeDoesNotRunBackwardsAtTheNextLeader(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *rt.Cluster, old *replica.Term) {
		const ahead = messages.MaxClockSkew - time.Second
		c.Members[1].Skew.Store(int64(ahead))
		require.NoError(t, write(old, "k", "stamped by that clock"))
		stamp := time.Now().Add(ahead)
		synctest.Wait()
		c.Members[1].Stop()
		select {
		case <-c.Members[2].Terms():
		case <-c.Members[3].Terms():
		}
		assert.WithinRange(t, time.Now(), stamp, stamp.Add(time.Second))
	})
}

func TestExpiredRecordsAreDeletedOnlyByAClockThatAMajorityVouchesFor(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *rt.Cluster, term *replica.Term) {
		require.NoError(t, term.Replicate(slices.Values([]persistence.Op{key("k").Put([]byte("v")).Until(time.Now().Add(time.Second))})))
		time.Sleep(rt.Settle)
		c.Members[3].Skew.Store(int64(time.Hour))
		var deletions [4]atomic.Int64
		for _, m := range c.Members[1:4] {
			m.View().Store.BeforeWrite(func() error {
				deletions[m.ID].Add(1)
				return nil
			})
		}
		time.Sleep(rt.SweepInterval)
		assert.Equal(t, []int64{1, 1, 0}, []int64{deletions[1].Load(), deletions[2].Load(), deletions[3].Load()})
	})
}

func TestMembersChangeOneAtATimeAndNeverAtTheCostOfTheMajority(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *rt.Cluster, term *replica.Term) {
		c.Members[3].Stop()
		unstarted := c.Add(term)
		time.Sleep(rt.Settle)
		assert.Equal(t, messages.MemberLearner, status(t, c.Members[1]).Members[3].Role)
		require.NoError(t, write(term, "k", "two of three"), "a learner does not count")
		assert.ErrorContains(t, remove(t, term, 2), "no majority")

		results := make(chan error)
		for _, id := range []uint64{3, unstarted.ID} {
			go func() { results <- remove(t, term, id) }()
		}
		require.NoError(t, errors.Join(<-results, <-results))
		assert.EqualValues(t, 5, c.Add(term).ID, "no id is used again")

		require.Equal(t, messages.ErrLeaderChanged, remove(t, term, 1), "a leader first hands over")
		leader, term := c.NextTerm()
		require.NoError(t, remove(t, term, 1))
		assert.ErrorContains(t, remove(t, term, leader.ID), "only voting member")
	})
}

func TestAnOrderlyStopHandsTheLeadOverWithoutAnElectionsWait(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *rt.Cluster, old *replica.Term) {
		began := time.Now()
		c.Members[1].Leave(t.Context())
		assert.Zero(t, time.Since(began))
		assert.True(t, rt.Ended(old))
		synctest.Wait()
		assert.Equal(t, 1, len(c.Members[2].Terms())+len(c.Members[3].Terms()))
	})
}

func TestASurvivorKeepsAllOfItsLogAndNeverStartsAgain(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *rt.Cluster, term *replica.Term) {
		c.Isolate(3)
		require.NoError(t, write(term, "k", "acknowledged, and not yet applied there"))
		survivor := c.Members[2]
		survivor.Stop()
		var backup bytes.Buffer
		require.NoError(t, replica.Salvage(survivor.Dir, &backup, rt.Log))
		records, err := persistence.CheckBackup(&backup)
		require.NoError(t, err)
		assert.Equal(t, 1, records)
		require.NoError(t, survivor.Start())
		<-survivor.Done()
		assert.Equal(t, replica.ErrRemoved, survivor.Err())
	})
}
