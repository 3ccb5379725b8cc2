package testrunner

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/testreport"
)

var testA = testreport.Test{Name: "a.py::TestA::test_a", Title: "test_a"}

func TestOnlyASkipWithoutAConditionIsPlain(t *testing.T) {
	const goTest, pyTest = "func TestA(t *testing.T) {\n", "def test_a():\n"
	for source, plain := range map[string]bool{
		goTest + "\tt.Skip(\"later\")\n}":                                                       true,
		goTest + "\tt.Parallel()\n\t// It is wrong.\n\tt.SkipNow()\n":                           true,
		goTest + "\tif testing.Short() {\n\t\tt.Skip()\n\t}\n}":                                 false,
		goTest + "\tif up {\n\t\treturn\n\t}\n\tt.Skip()\n}":                                    false,
		goTest + "\tgot := Half(6)\n\tt.Skipf(\"if %d\", got)\n}":                               true,
		goTest + "\tswitch os {\n\tcase a:\n\t\tt.Skip()\n\t}\n}":                               false,
		"func a() int {\n\treturn 1\n}\n" + goTest + "\tt.Skip()\n}":                            true,
		pyTest + "    # if it is mended\n    pytest.skip('later')\n":                            true,
		"class TestA:\n    def a(self):\n        return 1\n    @pytest.mark.skip\n":             true,
		"@pytest.mark.skipif(True, reason='later')\n" + pyTest:                                  true,
		"@pytest.mark.xfail(strict=True)\n" + pyTest:                                            true,
		"@pytest.mark.xfail(\n    sys.platform == 'win32')\n" + pyTest:                          false,
		"windows = pytest.mark.skip() if POSIX else plain\n":                                    false,
		pyTest + "    try:\n        import a\n    except ImportError:\n        pytest.skip()\n": false,
		"@pytest.mark.skip(reason='later')\n" + pyTest:                                          true,
		"@pytest.mark.xfail\n" + pyTest:                                                         true,
		"@pytest.mark.xfail(\n    reason='later')\n" + pyTest:                                   true,
		"pytest.param(1, marks=pytest.mark.xfail),":                                             true,
		"@unittest.expectedFailure\n" + pyTest:                                                  true,
		pyTest + "    \"\"\"Adds.\"\"\"\n    pytest.skip()\n":                                   true,
		"@pytest.mark.skipif(WINDOWS, reason='paths')\n" + pyTest:                               false,
		"@pytest.mark.xfail(PYPY, reason='counts')\n" + pyTest:                                  false,
		"@unittest.skipUnless(lxml, 'lxml')\n" + pyTest:                                         false,
		pyTest + "    if not lxml:\n        pytest.skip()\n":                                    false,
		pyTest + "    model.fit(x)\n":                                                           false,
		"  it.skip('a', () => {})":                                                              true,
		"describe.only('a', () => {})":                                                          true,
		"let rest = items.iter().skip(1);":                                                      false,
		pyTest + "    skip('later')\n":                                                          true,
		pyTest + "    if (\n        POSIX\n    ):\n        pytest.skip()\n":                     false,
		goTest + "\tif a {\n\t\tb()\n\t}\n\tt.Skip()\n}":                                        true,
		"xit('a', () => {})":                                                                    true,
		"test('a', { skip: true }, () => {})":                                                   true,
		"test('a', { skip: isWindows }, () => {})":                                              false,
		"it.skipIf(isWindows)('a', () => {})":                                                   false,
		";(isWindows ? it.skip : it)('a', () => {})":                                            false,
		"@pytest.mark.skipif(\n    True,\n    reason='later',\n)\n" + pyTest:                    true,
		"@unittest.skipUnless(False, 'later')\n" + pyTest:                                       true,
		"def test_a(case, default):\n    case.run()\n    pytest.skip()\n":                       true,
		goTest + "\tif a {\n\t\tb()\n\t} else {\n\t\tt.Skip()\n\t}\n}":                          false,
		"it.skip(`is 0 if negative`, () => a ?? b)":                                             true,
		"it.todo('a', () => {})":                                                                true,
		"it.fails('a', () => {})":                                                               true,
		"@pytest.mark.xfail(True, reason='later')\n" + pyTest:                                   true,
		"const onWindows =\n  isWindows\n    ? it\n    : it.skip;":                              false,
		"it('a', { fails: true }, () => {})":                                                    true,
		"test('a', {todo:true}, () => {})":                                                      true,
		"test('a', { expectFailure: true }, () => {})":                                          true,
		"test('a', (t) => {\n  t.todo('later')\n})":                                             true,
		"it('a', () => {\n  check({ fails: true })\n})":                                         false,
		"it.todo('a')": false,
		"#[test]\n#[ignore = \"later\"]\nfn a() {}":     true,
		"#[test]\n#[cfg_attr(miri, ignore)]\nfn a() {}": false,
	} {
		for _, text := range []string{source, strings.ReplaceAll(source, "\n", "\r\n")} {
			require.Equal(t, plain, SkipsPlainly(nil, []byte(text), nil)(testreport.Test{}), text)
			require.False(t, SkipsPlainly([]byte(source), []byte(text), nil)(testA), text)
		}
	}
}

func TestAPlainSkipIsOnlyForTheTestsThatItReaches(t *testing.T) {
	const a, b = "def test_a():\n    pass\n", "def test_b():\n    pass\n"
	const mark, method = "@pytest.mark.skip(reason='slow suite')\n", "    def test_a(self):\n        pass\n"
	const jsA = "  it('test_a', () => {})\n})\n"
	const table, uses = "ROWS = [\n    pytest.param(1, marks=pytest.mark.xfail),\n", "]\n@pytest.mark.parametrize('n', ROWS)\n" + a
	elsewhere := SkipNames([]byte("todo = pytest.mark.skip()\ndef later():\n    pytest.skip()\ndef needs():\n    if A:\n        pytest.skip()\n" + table + "]\n"))
	require.Equal(t, []string{"todo", "later"}, elsewhere)
	for _, c := range []struct {
		was, now string
		want     bool
	}{
		{mark + b, mark + b + a, false},
		{mark + b, "@pytest.mark.skip(reason='another')\n" + b + a, false},
		{mark + b, b + mark + a, true},
		{"", mark + "class TestB:\n    pass\n" + a, false},
		{mark + "class TestB:\n", mark + "class TestB:\n" + method, true},
		{"", "class TestB:\n    def setUp(self):\n        self.skipTest('')\n" + method, true},
		{"", "class TestB:\n    def off(self):\n        self.skipTest('')\n" + method, false},
		{"pytestmark = pytest.mark.skip\n", "pytestmark = pytest.mark.skip\n" + a, true},
		{"", "@pytest.fixture(autouse=True)\ndef off():\n    pytest.skip()\n" + a, true},
		{"", "@pytest.mark.parametrize('n', [\n    pytest.param(1, marks=pytest.mark.skip),\n])\n@other\n" + a + b, true},
		{table + uses, table + "    2,\n" + uses, false},
		{table + uses, table + "    pytest.param(2, marks=pytest.mark.skip),\n" + uses, true},
		{"", "from marks import todo\n@todo\n" + a, true},
		{"", "from marks import (\n    todo,\n)\n@todo\n" + b + a, false},
		{"", "@pytest.mark.parametrize('n', [pytest.param(1, marks=[todo] if A else [])])\n" + a, false},
		{"", "class Base:\n" + method + mark + "class TestA(Base):\n    pass\n", true},
		{"", "@pytest.mark.todo\n" + a, false},
		{"", "def test_a():\n    later()\n", true},
		{"", "def test_a():\n    needs()\n", false},
		{"describe.skip('d', () => {\n})\n", "describe.skip('d', () => {\n" + jsA, true},
		{"", "describe.skip('d', () => {\n})\ndescribe('e', () => {\n" + jsA, false},
		{"", "describe('d', () => {\n  it.only('b', () => {})\n" + jsA, true},
		{"", "test.skip(\n  'test_a',\n  () => {},\n)\n", true},
		{"", "#[test]\n#[ignore]\nfn test_b() {}\n#[test]\nfn test_a() {}\n", false},
		{"", "#[ignore]\n#[test]\nfn test_a() {}\n", true},
	} {
		for _, end := range []string{"\n", "\r\n"} {
			now := "\uFEFF"[:3*(len(end)-1)] + strings.ReplaceAll(c.now, "\n", end)
			require.Equal(t, c.want, SkipsPlainly([]byte(c.was), []byte(now), elsewhere)(testA), now)
		}
	}
}

func FuzzAFileThatHasNotChangedSkipsNothingAnew(f *testing.F) {
	f.Add([]byte("a = pytest.mark.skip\n@a\ndef test_a():\n\tt.Skip()\n} else {\n#[ignore]"))
	f.Fuzz(func(t *testing.T, source []byte) {
		require.False(t, SkipsPlainly(source, source, SkipNames(source))(testA))
	})
}
