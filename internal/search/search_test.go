package search

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/files"
	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/messages"
)

func TestTheMatcherAgreesWithTryingEveryLine(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	draw := func(most int, parts ...string) (text string) {
		for range 1 + r.IntN(most) {
			text += parts[r.IntN(len(parts))]
		}
		return text
	}
	matched := 0
	for range 20_000 {
		pattern := draw(5, "a", "ab", "B", "k", "é", "(?i)", "(?i:És)", "[ab]", "[^a]", `\w`, `\pL`, `\s`, `\b`, "^", "$", ".", "|", "(a|bB)", "(k|)", "*", "+", "?", "{0,2}", "{2}", "{2,}", "{1,2}", `[ab\n]`, `\d`)
		naive, err := regexp.Compile(pattern)
		if err != nil {
			continue
		}
		m, err := newMatcher(pattern)
		require.NoError(t, err, pattern)
		text := draw(30, "a", "b", "A", "B", "k", "K", "\u212a", "s", "\u017f", "é", "É", "1", " ", "\n", "\n")
		var want, got []int
		for i, line := range strings.Split(strings.TrimSuffix(text, "\n"), "\n") {
			if naive.MatchString(line) {
				want = append(want, i+1)
			}
		}
		m.lines([]byte(text), func(line, _ int) bool { got = append(got, line); return true })
		require.Equal(t, want, got, "%q in %q", pattern, text)
		matched += len(got)
	}
	require.Greater(t, matched, 5000)
}

func TestSearch(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	keyLine := strings.Repeat("Ab1/", 16)
	contents := map[string]string{
		"a.go": "x\r\nfind me\r\n", "src/b.ts": "find\n", "src/in/c.tsx": "\xff\xfef\x00i\x00n\x00d\x00", "binary": "find\x00",
		"wide.js": strings.Repeat("é", 900) + "find" + strings.Repeat("é", 900),
		"id.pem":  "-----BEGIN PRIVATE KEY-----\n" + keyLine + "\n-----END PRIVATE KEY-----\n",
	}
	for i := range 2 * batchFiles {
		contents[fmt.Sprintf("many/%04d", i)] = "row\nrow\n"
	}
	for name, content := range contents {
		require.NoError(t, os.MkdirAll(filepath.Dir(root+"/"+name), 0o700))
		require.NoError(t, os.WriteFile(root+"/"+name, []byte(content), 0o600))
	}
	search := func(req messages.FileSearch) (messages.FileMatches, error) {
		return Search(t.Context(), &files.Reader{Tree: files.Tree{Root: root, Policy: policy.New(nil, messages.PolicyOptions{})}}, req)
	}
	for req, want := range map[messages.FileSearch]string{
		{Pattern: "find", Glob: "!*.js"}:                       "a.go:2:find me src/b.ts:1:find src/in/c.tsx:1:find",
		{Pattern: "me$", Path: "a.go"}:                         "a.go:2:find me",
		{Pattern: "find", Glob: "src/**/*.{ts,tsx}", Limit: 1}: "src/b.ts:1:find more",
		{Pattern: "find", Path: "src", Glob: "in/*"}:           "src/in/c.tsx:1:find",
		{Pattern: "row", Offset: 1501, Limit: 2}:               "many/0750:2:row many/0751:1:row more",
		{Pattern: "Ab1"}:                                       "id.pem:2:[redacted]",
	} {
		page, err := search(req)
		require.NoError(t, err)
		var got []string
		for _, match := range page.Matches {
			got = append(got, fmt.Sprintf("%s:%d:%s", match.Path, match.Line, match.Text))
		}
		if require.Len(t, got, page.Count); page.HasMore {
			got = append(got, "more")
		}
		require.Equal(t, want, strings.Join(got, " "))
	}
	page, err := search(messages.FileSearch{Pattern: "find", Path: "wide.js"})
	require.NoError(t, err)
	require.Regexp(t, `^…é+findé+…$`, page.Matches[0].Text)
	for _, req := range []messages.FileSearch{{Pattern: "("}, {Pattern: `a\nb`}, {Pattern: "a", Glob: "["}, {Pattern: "a", Path: "binary"}} {
		_, err := search(req)
		require.Equal(t, messages.InvalidInput, messages.CodeOf(err), req)
	}
}

func TestASearchSaysWhatItCouldNotSee(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(root+"/a.ts", []byte("// \xf1\xf3\xec\xec\xe0\n"), 0o600))
	require.NoError(t, os.WriteFile(root+"/big.log", []byte(strings.Repeat("a line of the log\n", 200_000)+"needle\n"), 0o600))
	reader := &files.Reader{Tree: files.Tree{Root: root, Policy: policy.New(nil, messages.PolicyOptions{})}}
	find := func(req messages.FileSearch) messages.FileMatches {
		found, err := Search(t.Context(), reader, req)
		require.NoError(t, err)
		return found
	}
	require.Regexp(t, "a.ts is not UTF-8.*`encoding`", find(messages.FileSearch{Pattern: "сумма"}).Notice)
	require.Equal(t, "// сумма", find(messages.FileSearch{Pattern: "сумма", Encoding: "cp1251"}).Matches[0].Text)
	require.Contains(t, find(messages.FileSearch{Pattern: "x", Glob: "*.ts,*.tsx"}).Notice, "matches no file")
	require.Equal(t, 200_001, find(messages.FileSearch{Pattern: "^needle$"}).Matches[0].Line)

	if os.WriteFile(root+"/caf\xe9", []byte("odd name"), 0o600) == nil { // Some file systems take only UTF-8.
		path := find(messages.FileSearch{Pattern: "odd"}).Matches[0].Path
		require.Equal(t, `caf\xe9`, path)
		page, err := reader.Read(messages.FileRead{Path: path})
		require.NoError(t, err)
		require.Equal(t, "odd name", page.Content)
	}
}
