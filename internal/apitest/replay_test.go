package apitest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// A call that is made again under its key returns the first result.
func ExampleWithIdempotencyKey() {
	sys := orPanic(crewlatch.Open(crewlatch.Options{}))
	defer sys.Close()
	releases := 0
	release := crewlatch.NewTool(crewlatch.ToolInfo{Name: "release"}, func(context.Context, crewlatch.ToolCall, struct{}) (int, error) {
		releases++
		return releases, nil
	})
	s := orPanic(sys.NewSession(crewlatch.SessionOptions{Agent: "ci", Tools: []crewlatch.Tool{release}}))

	ctx := crewlatch.WithIdempotencyKey(context.Background(), "release-1.4.0")
	fmt.Println(string(orPanic(s.Call(ctx, "release", nil))))
	fmt.Println(string(orPanic(s.Call(ctx, "release", nil))))
	// Output:
	// {"ok":true,"result":1}
	// {"ok":true,"result":1,"replayed":true}
}

// A tool that reads only through its call is cached until what it read changes.
func ExampleToolCall_ReadText() {
	ctx, dir := context.Background(), orPanic(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	sys := orPanic(crewlatch.Open(crewlatch.Options{}))
	defer sys.Close()
	words := crewlatch.NewTool(crewlatch.ToolInfo{Name: "words", ReadOnly: true, ReadsOnlyFiles: true, Cacheable: true},
		func(_ context.Context, call crewlatch.ToolCall, _ struct{}) (int, error) {
			text, err := call.ReadText("notes.txt")
			return len(strings.Fields(text)), err
		})
	s := orPanic(sys.NewSession(crewlatch.SessionOptions{Dir: dir, Tools: []crewlatch.Tool{words}}))

	for _, text := range []string{"one two", "one two", "a b c d"} {
		_ = os.WriteFile(filepath.Join(dir, "notes.txt"), []byte(text), 0o600)
		fmt.Println(string(orPanic(s.Call(ctx, "words", nil))))
	}
	// Output:
	// {"ok":true,"result":2}
	// {"ok":true,"result":2,"cached":true}
	// {"ok":true,"result":4}
}

func ExampleSession_Compress() {
	ctx := context.Background()
	sys := orPanic(crewlatch.Open(crewlatch.Options{}))
	defer sys.Close()
	s := orPanic(sys.NewSession(crewlatch.SessionOptions{}))

	log := strings.Repeat("waiting for the database\n", 40) + "error: no route to db"
	short := orPanic(s.Compress(ctx, messages.Compress{Content: log}))
	fmt.Println(short.Compressed)
	fmt.Println(orPanic(s.RetrieveOriginal(ctx, messages.RetrieveOriginal{CCRID: short.CCRID})).Content == log)
	// Output:
	// waiting for the database [×40]
	// error: no route to db
	// true
}

func TestLineageDecidesReuse(t *testing.T) {
	const (
		replayed    = `"replayed":true`
		unavailable = `"reasons":["store.source_unavailable"]`
		noAuthority = `"reasons":["store.no_source_authority"]`
	)
	type outcomes struct{ plain, protected, denied, changed string }
	sources, free := outcomes{replayed, replayed, unavailable, unavailable}, outcomes{replayed, replayed, replayed, replayed}
	unknown := outcomes{replayed, noAuthority, noAuthority, replayed}
	sys := openSystem(t, crewlatch.Options{})
	for name, c := range map[string]struct {
		declares, attests, fails bool
		reads                    []string
		want                     outcomes
	}{
		"declared-and-read":     {declares: true, reads: []string{"a"}, want: sources},
		"read-and-failed":       {declares: true, fails: true, reads: []string{"a"}, want: sources},
		"attested-but-read":     {declares: true, attests: true, reads: []string{"a"}, want: sources},
		"attested":              {attests: true, want: free},
		"attested-undeclared":   {attests: true, reads: []string{"a"}, want: unknown},
		"attested-read-refused": {declares: true, attests: true, reads: []string{"../out"}, want: unknown},
		"incomplete":            {declares: true, reads: []string{"a", "../out"}, want: unknown},
		"declared-unread":       {declares: true, want: unknown},
		"silent":                {want: unknown},
	} {
		t.Run(name, func(t *testing.T) {
			dir, runs := t.TempDir(), 0
			save := func(name, content string) {
				require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
			}
			save("a", "first")
			s := agentIn(t, sys, name, dir, crewlatch.NewTool(crewlatch.ToolInfo{Name: "own", ReadsOnlyFiles: c.declares, Cacheable: true},
				func(_ context.Context, call crewlatch.ToolCall, _ struct{}) (string, error) {
					if runs++; c.attests {
						call.AttestNoReads()
					}
					for _, path := range c.reads {
						_, _ = call.ReadFile(path)
					}
					if c.fails {
						return "", errors.New("the-result")
					}
					return "the-result", nil
				}))
			expect := func(want string) {
				t.Helper()
				got, _ := s.Call(crewlatch.WithIdempotencyKey(t.Context(), "k"), "own", nil)
				require.Contains(t, string(got), want)
				require.Equal(t, !strings.Contains(want, "reasons"), strings.Contains(string(got), "the-result"))
				require.Equal(t, 1, runs)
			}
			expect("the-result")
			expect(c.want.plain)
			save("crewlatch.toml", "[policy]")
			expect(c.want.protected)
			save("crewlatch.toml", "[policy]\ndeny_paths = ['A']")
			expect(c.want.denied)
			save("crewlatch.toml", "[policy]\ndeny_tools = ['own']")
			expect(`"reasons":["policy.tool_denied"`)
			save("crewlatch.toml", "")
			unkeyed, _ := s.Call(t.Context(), "own", nil)
			require.Equal(t, c.want != unknown && !c.fails, strings.Contains(string(unkeyed), `"cached":true`))
			runs = 1
			save("a", "other")
			expect(c.want.changed)
		})
	}
}

func TestALargeResultIsReplayedWhole(t *testing.T) {
	text := strings.Repeat("0123456789abcdef", 1<<16)
	s := agentIn(t, openSystem(t, crewlatch.Options{}), "a", t.TempDir(), crewlatch.NewTool(crewlatch.ToolInfo{Name: "big"},
		func(_ context.Context, _ crewlatch.ToolCall, args struct{ MiB int }) (string, error) {
			return strings.Repeat(text, args.MiB), nil
		}))
	again := func(size int) (first, second string) {
		ctx, args := crewlatch.WithIdempotencyKey(t.Context(), fmt.Sprint(size)), struct{ MiB int }{size}
		one := orPanic(s.Call(ctx, "big", args))
		two, _ := s.Call(ctx, "big", args)
		return string(one), string(two)
	}
	first, second := again(2)
	require.True(t, first[:len(first)-1]+`,"replayed":true}` == second)
	_, second = again(messages.MaxOutcomeBytes>>20 + 1)
	require.Contains(t, second, string(messages.ResultNotKept))
}

func TestACachedSearchEqualsAFreshOne(t *testing.T) {
	for name, value := range map[string]string{"seed": "1", "checks": "15", "nofailfile": "true"} {
		require.NoError(t, flag.Set("rapid."+name, value))
	}
	hits, base := 0, t.TempDir()
	paths := rapid.SampledFrom([]string{"a.txt", "b.go", "d", "d/a.txt", "d/c.go", "d/e", "d/e/f.go", "g/h.txt"})
	queries := []messages.FileSearch{{Pattern: "hit"}, {Pattern: "hit", Path: "d"}, {Pattern: "h.t", Glob: "*.go"}, {Pattern: "(?i)HIT", Limit: 1}, {Pattern: "hit", Path: "d/e"}}
	system := actors.NewSystem(slog.New(slog.DiscardHandler))
	property := func(rt *rapid.T) {
		// Time is fake, and follows the file system's clock only where the test says so.
		time.Sleep(time.Until(nextFileTick(base)))
		defer time.Sleep(time.Minute) // A timer of protoactor's must end inside the bubble.
		sys := orPanic(crewlatch.Open(crewlatch.Options{ActorSystem: system}))
		defer sys.Close()
		dir := orPanic(os.MkdirTemp(base, ""))
		open := func() *crewlatch.Session {
			return orPanic(sys.NewSession(crewlatch.SessionOptions{Dir: dir, Toolsets: []string{"files"}}))
		}
		cached := open()
		defer cached.Close()
		at := func(label string) string { return filepath.Join(dir, paths.Draw(rt, label)) }
		// An edit that the tree does not allow, such as a file under a file, just fails.
		save := func(path string, contents ...string) {
			_ = os.MkdirAll(filepath.Dir(path), 0o700)
			_ = os.WriteFile(path, []byte(rapid.SampledFrom(contents).Draw(rt, "content")), 0o600)
			_ = os.Chtimes(path, time.Unix(1e9, 0), time.Unix(1e9, 0))
		}
		write := func(*rapid.T) { save(at("file"), "hit 1\n", "hit 2\n", "miss \n", "hit\x00 \n") }
		rt.Repeat(map[string]func(*rapid.T){
			"write": write, "rewrite": write, "write again": write,
			"delete": func(*rapid.T) { _ = os.RemoveAll(at("path")) },
			"rename": func(*rapid.T) { _ = os.Rename(at("from"), at("to")) },
			"link":   func(*rapid.T) { _ = os.Symlink(at("target"), at("link")) },
			"ignore": func(*rapid.T) {
				save(filepath.Join(dir, rapid.SampledFrom([]string{".gitignore", "d/.gitignore"}).Draw(rt, "rules")), "*.go\n", "*.gx\n", "e/  \n", "!c.go")
			},
			"policy": func(*rapid.T) {
				save(filepath.Join(dir, "crewlatch.toml"), "", "policy.deny_paths=['e']", "policy.deny_paths=['g']", "policy.redact=['[1]']")
			},
			// The cache trusts the attributes of files that are 100 ms old. That now holds for all so far, and for no later change.
			"age": func(*rapid.T) {
				time.Sleep(time.Until(nextFileTick(base).Add(100*time.Millisecond - time.Microsecond)))
			},
			"": func(*rapid.T) {
				fresh := open()
				defer fresh.Close()
				for _, query := range queries {
					want, _ := fresh.Call(rt.Context(), "file_search", query)
					got, _ := cached.Call(rt.Context(), "file_search", query)
					hits += strings.Count(string(got), `"cached":true`)
					require.Equal(rt, string(want), strings.Replace(string(got), `,"cached":true`, "", 1))
				}
			},
		})
	}
	rapid.Check(t, func(rt *rapid.T) { rapid.SyncTest(rt, property) })
	require.Greater(t, hits, 300)
}

// nextFileTick returns a time of the file system's clock that is after every change so far, and not after any that follows.
func nextFileTick(dir string) time.Time {
	probe := orPanic(os.CreateTemp(dir, "clock"))
	defer probe.Close()
	for began := orPanic(probe.Stat()).ModTime(); ; {
		orPanic(probe.WriteAt([]byte{0}, 0))
		if now := orPanic(probe.Stat()).ModTime(); now.Sub(began) > time.Microsecond {
			return now
		}
	}
}
