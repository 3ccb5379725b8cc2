package files

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// treeOf makes a work tree, with room beside it for what is outside.
func treeOf(t *testing.T, contents map[string]string, deny ...settings.PathGlob) Tree {
	t.Helper()
	base, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	tree := Tree{base + "/tree", policy.New(&settings.Policy{PolicyRules: settings.PolicyRules{DenyPaths: deny}}, messages.PolicyOptions{})}
	require.NoError(t, os.Mkdir(tree.Root, 0o700))
	for name, content := range contents {
		require.NoError(t, os.MkdirAll(filepath.Dir(tree.absolute(name)), 0o700))
		require.NoError(t, os.WriteFile(tree.absolute(name), []byte(content), 0o600))
	}
	return tree
}

func walked(t *testing.T, tree Tree, start string) (paths []string) {
	t.Helper()
	require.NoError(t, (&Reader{Tree: tree}).Walk(t.Context(), start, func(file Found) bool {
		paths = append(paths, file.Path)
		return true
	}))
	return paths
}

func TestReadsStayInsideTheTreeAndThePolicy(t *testing.T) {
	tree := treeOf(t, map[string]string{"a": "x", "bin": "\x00", "d/.env": "x", "d/b": "x", "Keys/k": "x", "../outside/f": "x", "../tree2/f": "x"},
		settings.PathGlob{Glob: ".env"}, settings.PathGlob{Glob: "keys/**"})
	for link, target := range map[string]string{"out": "../outside", "gone": "../none", "key": "Keys/k", "in": tree.Root + "/d", "loop": "loop"} {
		require.NoError(t, os.Symlink(target, tree.absolute(link)))
	}
	require.NoError(t, syscall.Mkfifo(tree.absolute("fifo"), 0o600))
	for want, names := range map[messages.Code][]string{
		"":                    {"a", "./d/../a", "in/b", tree.Root + "/a"},
		messages.Denied:       {"../outside/f", "../tree2/f", "out/f", "out/none", "gone", "d/.env", "in/.env", "key", "Keys/k", "Keys/none", filepath.Dir(tree.Root)},
		messages.NotFound:     {"none", "d/none/x"},
		messages.InvalidInput: {"fifo", "d", "bin", "loop", "a/x", "a\x00"},
	} {
		for _, name := range names {
			_, err := (&Reader{Tree: tree}).ReadText(name)
			require.Equal(t, want, messages.CodeOf(err), "%s: %v", name, err)
		}
	}
	require.Equal(t, []string{"a", "bin", "d/b"}, walked(t, tree, "."))
}

func TestTextReadsTheSameHoweverItIsSaved(t *testing.T) {
	saved := map[string]string{
		"plain": "é\nb\n", "bom": "\ufeffé\r\nb\r\n", "cr": "é\rb\r",
		"le": "\xff\xfe\xe9\x00\r\x00\n\x00b\x00\r\x00\n\x00", "be": "\xfe\xff\x00\xe9\x00\n\x00b\x00\n",
	}
	r := &Reader{Tree: treeOf(t, saved)}
	for name := range saved {
		page, err := r.Read(messages.FileRead{Path: name})
		require.NoError(t, err)
		used := map[string]string{"le": "utf-16", "be": "utf-16"}[name]
		require.Equal(t, messages.FilePage{Content: "é\nb\n", TotalLines: 2, Encoding: used, Notice: page.Notice}, page, name)
		require.Equal(t, used != "", strings.Contains(page.Notice, "`encoding`"), name)
	}
}

func TestBytesThatAreNoTextAreShownAsSuch(t *testing.T) {
	r := &Reader{Tree: treeOf(t, map[string]string{"f": "a\n\xf1\xf3\n"})}
	page, err := r.Read(messages.FileRead{Path: "f"})
	require.NoError(t, err)
	require.Equal(t, "a\n\uFFFD\uFFFD\n", page.Content)
	require.Regexp(t, "not UTF-8 at line 2.*`encoding` windows-1252", page.Notice)
	page, err = r.Read(messages.FileRead{Path: "f", Encoding: "cp1251"})
	require.NoError(t, err)
	require.Equal(t, messages.FilePage{Content: "a\nсу\n", TotalLines: 2, Encoding: "windows-1251"}, page)
}

func TestPagesJoinToTheFile(t *testing.T) {
	text := strings.Repeat("a line of some length\n", 2000) + "last"
	r := &Reader{Tree: treeOf(t, map[string]string{"f": text, "wide": strings.Repeat("é", messages.PageBytes) + "\nnext\n"})}
	for _, limit := range []int{0, 700} {
		var joined string
		for req := (messages.FileRead{Path: "f", StartLine: 1, Limit: limit}); req.StartLine > 0; {
			page, err := r.Read(req)
			require.NoError(t, err)
			require.Equal(t, 2001, page.TotalLines)
			require.Equal(t, page.NextLine > 0, page.HasMore)
			joined, req.StartLine = joined+page.Content, page.NextLine
		}
		require.Equal(t, text, joined)
	}
	page, err := r.Read(messages.FileRead{Path: "wide"})
	require.NoError(t, err)
	require.True(t, page.Truncated && page.NextLine == 2 && len(page.Content) <= messages.PageBytes)
}

func TestAWalkIgnoresWhatGitDoes(t *testing.T) {
	contents := map[string]string{
		".gitignore":     "\ufeff# comment\r\n*.log\r\n!keep.log\n/top\nbuild/\ndocs/*.md\n**/gen/**\n!**/gen/kept\n\\#hash\n{a,b}\nspace \nx[0-9]\ny[!0-9]\nz[[:digit:]]\na/**/deep\n!build/in\n",
		"sub/.gitignore": "!*.log\n/local\n",
	}
	for name := range strings.FieldsSeq(`a.log keep.log top sub/top build/in sub/build sub/s.log sub/local sub/more/local docs/a.md docs/in/a.md
		gen/x sub/gen/kept sub/gen/y #hash {a,b} b space x1 xa y1 ya z1 za a/deep a/b/c/deep a/shallow`) {
		contents[name] = ""
	}
	tree := treeOf(t, contents)
	want := strings.Fields(`.gitignore a/shallow b docs/in/a.md keep.log sub/.gitignore sub/build sub/gen/kept sub/more/local sub/s.log sub/top xa y1 za`)
	require.Equal(t, want, walked(t, tree, "."))
	require.Equal(t, want[5:11], walked(t, tree, "sub"))
	if _, err := exec.LookPath("git"); err == nil {
		git := exec.Command("sh", "-c", "git init -q && git ls-files --others --exclude-standard")
		git.Dir, git.Env = tree.Root, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GIT_CONFIG_NOSYSTEM=1"}
		out, err := git.Output()
		require.NoError(t, err)
		require.Equal(t, want, slices.Sorted(strings.FieldsSeq(string(out))))
	}
}

// The stamp is set as if the file were old, which a test would otherwise have to wait for.
func TestARewriteWithTheSameSizeAndTimeIsAChange(t *testing.T) {
	r := &Reader{Tree: treeOf(t, map[string]string{"f": "one"})}
	var before, after unix.Stat_t
	require.NoError(t, unix.Lstat(r.absolute("f"), &before))
	info, err := os.Stat(r.absolute("f"))
	require.NoError(t, err)
	require.Zero(t, stamp(&before, info.ModTime()), "attributes of this moment prove nothing")
	_, err = r.ReadFile("f")
	require.NoError(t, err)
	sources, _ := r.Sources()
	sources[0].Stamp = attributes(&before)
	unchanged, _ := r.Unchanged(sources)
	require.True(t, unchanged)
	for after = before; after.Ctim == before.Ctim; require.NoError(t, unix.Lstat(r.absolute("f"), &after)) {
		require.NoError(t, os.WriteFile(r.absolute("f"), []byte("two"), 0o600))
		require.NoError(t, os.Chtimes(r.absolute("f"), info.ModTime(), info.ModTime()))
	}
	unchanged, _ = r.Unchanged(sources)
	require.False(t, unchanged)
}

func TestAListingIsNotAllowedOnceAnEntryIsDenied(t *testing.T) {
	reader := &Reader{Tree: treeOf(t, map[string]string{"d/a.pem": "x", "d/keys/k": "x"})}
	_, err := reader.ReadDir("d")
	require.NoError(t, err)
	sources, _ := reader.Sources()
	for glob, want := range map[string]bool{"*.pem": false, "keys/": false, "a.pem/": true, "k": true} {
		require.Equal(t, want, treeOf(t, nil, settings.PathGlob{Glob: glob}).Allowed(sources), glob)
	}
}

func TestALargeFileIsReadInWindows(t *testing.T) {
	const secret = "ghp_0123456789012345678901234567890123456789"
	var text strings.Builder
	lines := 0
	for ; text.Len() < 3*windowBytes; lines++ {
		fmt.Fprintf(&text, "%d é %s %s\n", lines+1, secret, strings.Repeat("x", lines%400))
	}
	text.WriteString(strings.Repeat("é", maxWindow) + "\nlast")
	short := text.String()[:2*windowBytes]
	r := &Reader{Tree: treeOf(t, map[string]string{
		"f": text.String(), "crlf": strings.ReplaceAll(short, "\n", "\r\n"), "cr": strings.ReplaceAll(short, "\n", "\r"), "many": strings.Repeat(short, 20),
	})}
	for name, want := range map[string]string{"f": text.String(), "crlf": short, "cr": short} {
		got, err := r.ReadText(name)
		require.True(t, err == nil && got == want, name)
	}
	page, err := r.Read(messages.FileRead{Path: "f", StartLine: 3000, Limit: 3000})
	require.NoError(t, err)
	require.Equal(t, strings.ReplaceAll(strings.Join(strings.SplitAfter(short, "\n")[2999:5999], ""), secret, policy.Redacted), page.Content)
	page, err = r.Read(messages.FileRead{Path: "f", StartLine: lines + 2})
	require.NoError(t, err)
	require.Equal(t, messages.FilePage{Content: "last", TotalLines: lines + 2}, page)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = r.Read(messages.FileRead{Path: "many", Limit: 5})
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(16*windowBytes))
}

func TestANameThatLooksTheSameIsSuggested(t *testing.T) {
	r := &Reader{Tree: treeOf(t, map[string]string{"cafe\u0301/9.41\u202fAM.txt": "x", "secret.pem": "x"}, settings.PathGlob{Glob: "*.pem"})}
	_, err := r.Read(messages.FileRead{Path: "caf\u00e9/9.41 AM.txt"})
	require.Equal(t, messages.NotFound, messages.CodeOf(err))
	require.ErrorContains(t, err, `9.41\u202fAM.txt"?`)
	_, err = r.Read(messages.FileRead{Path: "secret.pen"})
	require.NotContains(t, err.Error(), "secret.pem")
}
