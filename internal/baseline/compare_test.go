package baseline

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/testreport"
)

type reported = []testreport.Test

func TestWhichOldTestsANewCaseCanStandInFor(t *testing.T) {
	old, fresh := testreport.Test{Name: "a", Title: "a", Group: "g"}, testreport.Test{Name: "b", Title: "b", Group: "g"}
	literal, skipped := old, old
	literal.Literal, skipped.Outcome = true, testreport.Skipped
	once := testreport.Report{Tests: reported{old}}
	twice := testreport.Merge(once, once).Tests
	for name, c := range map[string]struct {
		before, now reported
		missing     []string
	}{
		"a case with another name":               {reported{old}, reported{fresh}, nil},
		"a test whose title is spelled out":      {reported{literal}, reported{fresh}, []string{"a"}},
		"a case that is now skipped":             {reported{old}, reported{skipped, fresh}, []string{"a"}},
		"a name that two suites still have":      {twice, twice, nil},
		"a name that one of two suites has lost": {twice, once.Tests, []string{"a"}},
	} {
		got := Work{}.compare(expected{}.with(c.before), testreport.Report{Tests: c.now}, nil)
		got.excuse(byGroup)
		require.Equal(t, c.missing, namesOf(got.missing), name)
	}
}

func TestOnlyANewCaseMayFailForWantOfItsFixture(t *testing.T) {
	old := reported{{Name: "T"}, {Name: "T/a", Group: "T"}}
	own := reported{{Name: "T"}, {Name: "T/a"}, {Name: "T/b"}, {Name: "T/c", Outcome: testreport.Skipped}, {Name: "U/b"}}
	failing := func(name, group, message string) testreport.Test {
		return testreport.Test{Name: name, Group: group, Message: message, Outcome: testreport.Failed}
	}
	for name, c := range map[string]struct {
		run  reported
		want []string
	}{
		"a new case":                {reported{failing("T", "", ""), failing("T/b", "T", "x")}, nil},
		"its test's own check, too": {reported{failing("T", "", "x"), failing("T/b", "T", "x")}, []string{"T"}},
		"one that the work skips":   {reported{failing("T/c", "T", "x")}, []string{"T/c"}},
		"one that the work lacks":   {reported{failing("T/d", "T", "x")}, []string{"T/d"}},
		"an old case":               {reported{failing("T/a", "T", "x")}, []string{"T/a"}},
		"a case of no old table":    {reported{failing("U/b", "U", "x")}, []string{"U/b"}},
	} {
		require.Equal(t, c.want, namesOf(failures(withoutFailedNewCases(old, own, c.run))), name)
	}
}
