package testreport

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func outcomes(t *testing.T, parse func([]byte) (Report, error), text string) (got []string) {
	r, err := parse([]byte(text))
	require.NoError(t, err)
	for _, test := range Merge(r.Under("/tree")).Tests {
		got = append(got, strings.TrimSpace(fmt.Sprint(test.Name, " ", []string{"passed", "skipped", "failed"}[test.Outcome], " ", test.Message)))
	}
	return got
}

var goEvents = `{"Action":"run","Package":"m","Test":"TestA"}
` + strings.Repeat(`{"Action":"output","Package":"m","Test":"TestA","Output":"error: noise that the code prints\n"}`+"\n", 2000) +
	`{"Action":"output","Package":"m","Test":"TestA","Output":"    a_test.go:9: got 1, want 2\n"}
{"Action":"fail","Package":"m","Test":"TestA"}
not an event
{"Action":"skip","Package":"m","Test":"TestB"}
{"Action":"run","Package":"m","Test":"TestC"}
{"Action":"fail","Package":"m"}
{"ImportPath":"n [n.test]","Action":"build-output","Output":"n.go:1:1: undefined: X\n"}
{"Action":"fail","Package":"n","FailedBuild":"n [n.test]"}
`

func TestGoEventsKeepTheAssertionAboveAnyNoise(t *testing.T) {
	assert.Equal(t, []string{
		"m.TestA failed a_test.go:9: got 1, want 2", "m.TestB skipped", "m.TestC failed the test did not finish", "n failed n.go:1:1: undefined: X",
	}, outcomes(t, ParseGo, goEvents))
}

const junitFile = `<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="s"><testsuite name="inner">
<testcase classname="C" name="é"><failure message="no">trace</failure></testcase>
<testcase classname="C" name="twice"/><testcase classname="C" name="twice"><skipped/></testcase>
<testcase classname="D" name="initializationError"><error>boom</error></testcase>
</testsuite></testsuite></testsuites>`

func TestJUnitAsToolsSaveIt(t *testing.T) {
	for _, text := range []string{
		junitFile, "\uFEFF" + strings.ReplaceAll(junitFile, "\n", "\r\n"), strings.NewReplacer("UTF-8", "ISO-8859-1", "é", "\xe9").Replace(junitFile),
	} {
		assert.Equal(t, []string{"C.twice passed", "C.twice #2 skipped", "C.é failed no", "D failed boom"}, outcomes(t, ParseJUnit, text))
	}
	_, err := ParseJUnit([]byte(junitFile[:100]))
	assert.ErrorContains(t, err, "no JUnit XML")
}

func TestPytestGetsItsNodeIDs(t *testing.T) {
	assert.Equal(t, []string{"t/test_a.py::TestX::test_y[1] failed torn down", "t/test_a.py::TestZ::test_inherited passed", "t/test_b.py failed ImportError: z"}, outcomes(t, ParsePytest, `<testsuite>
<testcase classname="t.test_a.TestX" name="test_y[1]" file="t/test_a.py"/>
<testcase classname="t.test_a.TestX" name="test_y[1]" file="t/test_a.py"><error message="torn down"/></testcase>
<testcase classname="t.test_a.TestZ" name="test_inherited" file="t/base.py"/>
<testcase classname="" name="t.test_b" file="t/test_b.py"><error message="collection failure">trace
E   ImportError: z</error></testcase></testsuite>`))
}

const jestReport = `{"testResults":[{"name":"/tree/a.test.js","status":"failed","assertionResults":[
{"ancestorTitles":["d"],"title":"t","status":"failed","failureMessages":["\u001b[31mno\u001b[0m\n    at x (/tree/node_modules/j.js)"]},{"title":"u","status":"todo"}]},
{"name":"/tree/b.test.js","status":"failed","message":"cannot find /tree/c.js"}]}`

func TestJestNamesAreTheSameInAnyCopy(t *testing.T) {
	assert.Equal(t, []string{"a.test.js > d > t failed no", "a.test.js > u skipped", "b.test.js failed cannot find c.js"}, outcomes(t, ParseJest, jestReport))
}

const cargoOutput = `     Running unittests src/lib.rs (target/debug/deps/calc-1f2e)
running 2 tests
test tests::a ... printed
FAILED
test tests::b - should panic ... ok
failures:
---- tests::a stdout ----
noise
thread 'tests::a' panicked at src/lib.rs:3:
no
failures:
    tests::a
test result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured
     Running tests/x.rs (target/debug/deps/x-1f2e)
test c ... ignored, later
   Doc-tests calc
test src/lib.rs - add (line 3) ... ok
test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured
`

func TestCargoOutputTellsOfABinaryThatEndedEarly(t *testing.T) {
	assert.Equal(t, []string{
		"calc doc-tests::src/lib.rs - add passed", "calc src/lib.rs::tests::a failed thread 'tests::a' panicked at src/lib.rs:3:\nno", "calc src/lib.rs::tests::b passed",
		"tests/x.rs failed the test binary ended before its tests had", "tests/x.rs::c skipped",
	}, outcomes(t, ParseCargo, cargoOutput))
}

func TestOutputOfOtherThreadsChangesNoCargoVerdict(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		noise := rapid.SampledFrom([]string{"", "", "[INFO] ok\n", "half a line", "FAILED to connect\n", "\n"})
		verdicts := rapid.SliceOfN(rapid.SampledFrom([]Outcome{Passed, Skipped, Failed}), 1, 6).Draw(t, "verdicts")
		output, list, counts := "     Running tests/x.rs (target/debug/deps/x-1f2e)\nrunning 6 tests\n", "", map[Outcome]int{}
		for i, verdict := range verdicts {
			for _, write := range []string{fmt.Sprintf("test t%d ... ", i), map[Outcome]string{Passed: "ok", Skipped: "ignored", Failed: "FAILED"}[verdict], "\n"} {
				output += noise.Draw(t, "noise") + write
			}
			if counts[verdict]++; verdict == Failed {
				list += fmt.Sprintf("    t%d\n", i)
			}
		}
		if list != "" {
			output += "\nfailures:\n\nfailures:\n" + list
		}
		r, err := ParseCargo(fmt.Appendf(nil, "%s\ntest result: ok. %d passed; %d failed; %d ignored; 0 measured\n", output, counts[Passed], counts[Failed], counts[Skipped]))
		require.NoError(t, err)
		require.Len(t, r.Tests, len(verdicts))
		for i, test := range r.Tests {
			require.Equal(t, verdicts[i], test.Outcome, output)
		}
	})
}

func FuzzAReportIsRefusedOrHasUniqueNames(f *testing.F) {
	for _, seed := range []string{goEvents[len(goEvents)-500:], junitFile, jestReport, cargoOutput} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, parse := range []func([]byte) (Report, error){ParseGo, ParseJUnit, ParsePytest, ParseJest, ParseCargo} {
			r, _ := parse(data)
			seen := map[string]bool{}
			for _, test := range Merge(r).Tests {
				require.False(t, seen[test.Name])
				seen[test.Name] = true
			}
		}
	})
}

func TestATestThatPassesByFailingCountsAsSkipped(t *testing.T) {
	for status, want := range map[string]Outcome{"passed": Skipped, "failed": Failed} {
		r, err := ParseJest([]byte(`{"testResults":[{"name":"a.js","assertionResults":[{"title":"a","failing":true,"status":"` + status + `"}]}]}`))
		require.NoError(t, err)
		require.Equal(t, want, r.Tests[0].Outcome)
	}
}

func TestATargetWithoutAHarnessFailsAsAWhole(t *testing.T) {
	r, err := ParseCargo([]byte("     Running tests/a.rs (a-1)\n     Running tests/b.rs (b-1)\nthread 'main' panicked at b.rs\nerror: test failed, to rerun pass `--test b`\n"))
	require.NoError(t, err)
	require.Len(t, r.Tests, 1)
	require.Equal(t, brokenUnit("tests/b.rs", r.Tests[0].Message), r.Tests[0])
	require.Contains(t, r.Tests[0].Message, "panicked")
}

func TestOnlyTheFailuresOfLostDocTestsAreReported(t *testing.T) {
	const name = "src/lib.rs - " + OldDocTests + " (line 9)"
	const start = "   Doc-tests a\n\nrunning 1 test\ntest " + name
	for output, want := range map[string]int{
		start + " ... ok\n\ntest result: ok. 1 passed; 0 failed; 0 ignored; 0 measured\n":                                                     0,
		start + " ... FAILED\n\nfailures:\n\nfailures:\n    " + name + "\n\ntest result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured\n": 1,
	} {
		r, err := ParseCargo([]byte(output))
		require.NoError(t, err)
		require.Len(t, r.Tests, want)
	}
}
