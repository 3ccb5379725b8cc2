package globs

import (
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/git"
)

func TestAPatternAlsoMatchesThePathThatItSpells(t *testing.T) {
	for pattern, names := range map[string][]string{
		"app/[id]/keys.txt":     {"app/[id]/keys.txt", "app/i/keys.txt"},
		"app/[id]/":             {"app/[id]/a/b"},
		"[[...slug]].tsx":       {"pages/[[...slug]].tsx"},
		"app/[id]/*.{ts,tsx}":   {"app/[id]/page.tsx"},
		"{{project.name}}/*.py": {"{{project.name}}/a.py"},
		`a\[1\]/[b]`:            {"a[1]/[b]", "a[1]/b"},
	} {
		glob, valid := New(pattern)
		require.True(t, valid, pattern)
		for _, name := range names {
			assert.True(t, glob.Covers(name, false), "%s on %s", pattern, name)
		}
		assert.False(t, glob.Covers("app/other/keys.txt", false), pattern)
	}
}

func TestRulesAgreeWithGitCheckIgnore(t *testing.T) {
	base, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	t.Setenv("HOME", base)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	write := func(name, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(base+"/"+name), 0o700))
		require.NoError(t, os.WriteFile(base+"/"+name, []byte(text), 0o600))
	}
	read := func(path string) string {
		text, _ := os.ReadFile(path)
		return string(text)
	}
	write(".gitconfig", "[user]\nname=t\nemail=t@example.com\n[core]\nignoreCase=false\n")
	for _, args := range []string{"init -q main", "-C main commit -q --allow-empty -m first", "-C main worktree add -q ../linked"} {
		_, err := git.Repo{Dir: base}.Run(t.Context(), strings.Fields(args)...)
		require.NoError(t, err)
	}
	var names []string
	for _, dir := range []string{"", "a/", "a/b/", "b/", "ab/", "[a]/"} {
		for _, file := range []string{"x", "a.o", "ax", "{a,b}", "]", "-", "X1", "a b", "!", "^"} {
			write("linked/top/"+dir+file, "")
			names = append(names, dir+file)
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	pieces := strings.Split(`a b x a b x / / / * * ** ** *** ? .o top/ [a] [!a] [^a] [a-x] []] [a-] [[:upper:]] [[:punct:]] [[:digit:]x] {a,b} \! \[a] [ \ ! .`, " ")
	rules := func() string {
		var text strings.Builder
		for range random.IntN(4) {
			text.WriteString([]string{"", "", "", "!"}[random.IntN(4)])
			for range 1 + random.IntN(3) {
				text.WriteString(pieces[random.IntN(len(pieces))])
			}
			text.WriteString([]string{"\n", "\r\n", " \n"}[random.IntN(3)])
		}
		return text.String()
	}
	root, global := base+"/linked/top", ".config/git/ignore"
	for round := range 100 {
		if round == 50 {
			global = "elsewhere"
			write(".gitconfig", "[core]\nexcludesFile=~/elsewhere\nignoreCase=false\n")
		}
		files := map[string]string{}
		for _, name := range []string{global, "main/.git/info/exclude", "linked/.gitignore", "linked/top/.gitignore", "linked/top/a/.gitignore"} {
			files[name] = rules()
			write(name, files[name])
		}
		var listed strings.Builder
		_ = git.Repo{Dir: base + "/linked"}.Stream(t.Context(), strings.NewReader("top\x00top/"+strings.Join(names, "\x00top/")), &listed, "check-ignore", "-z", "--stdin")
		want := strings.Split(listed.String(), "\x00")
		all := Rules{Outer: OuterRules(t.Context(), root, read), Inner: map[string]Ignore{
			".": ParseIgnore(files["linked/top/.gitignore"]), "a": ParseIgnore(files["linked/top/a/.gitignore"]),
		}}
		if slices.Contains(want, "top") {
			require.Empty(t, all.Outer, "%q", files)
			continue
		}
		for _, name := range names {
			ignored := all.Ignored(name, false)
			for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
				ignored = ignored || all.Ignored(dir, true)
			}
			require.Equal(t, slices.Contains(want, "top/"+name), ignored, "%s under %q", name, files)
		}
	}
}
