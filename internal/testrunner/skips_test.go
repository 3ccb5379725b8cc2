package testrunner

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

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
		"it.todo('a')": false,
		"#[test]\n#[ignore = \"later\"]\nfn a() {}":     true,
		"#[test]\n#[cfg_attr(miri, ignore)]\nfn a() {}": false,
	} {
		for _, text := range []string{source, strings.ReplaceAll(source, "\n", "\r\n")} {
			require.Equal(t, plain, SkipsPlainly(nil, []byte(text))(""), text)
			require.False(t, SkipsPlainly([]byte(source), []byte(text))("test_a"), text)
		}
	}
}
