package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

var replayScenarios = []scenario{
	{"replay/search", benchFileSearch},
	{"replay/keys", benchKeyedCalls},
}

// writeSourceTree writes files of about 4 KB that look like code, twenty to a directory. One in 500 holds a needle.
func writeSourceTree(dir string, files int) error {
	words := strings.Fields("func return err nil if for range ctx Request handler value := == { } ( ) len name Config string int open Close items // the of 0 1 42")
	r := rand.New(rand.NewPCG(1, 2))
	for i := range files {
		var text strings.Builder
		for line := range 100 {
			if line == 50 && i%500 == 0 {
				text.WriteString("needleOf7Sorts ")
			}
			for range 3 + r.IntN(12) {
				text.WriteString(words[r.IntN(len(words))] + " ")
			}
			text.WriteString("\n")
		}
		path := filepath.Join(dir, fmt.Sprintf("module%d/package%d/file%d.go", i/400, i/20, i))
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text.String()), 0o600)); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*.o\n*.log\n/bin/\nnode_modules/\n**/testdata/*.out\n"), 0o600)
}

func benchFileSearch(l *lab) error {
	w, err := l.world()
	if err != nil {
		return err
	}
	files := l.size(10_000)
	if err := writeSourceTree(w.Dir, files); err != nil {
		return err
	}
	s, err := w.Serve("--agent", "searcher")
	if err != nil {
		return err
	}
	// search checks that it finds every needle, and that it was served as it is meant to be.
	search := func(req messages.FileSearch, mustMiss bool) (cached bool, err error) {
		found, err := rig.Call[struct {
			Count  int
			Cached bool
		}](s, "file_search", req)
		if err == nil && (found.Count != (files+499)/500 || mustMiss && found.Cached) {
			err = fmt.Errorf("searching for %s gave %+v", req.Pattern, found)
		}
		return found.Cached, err
	}
	hit := func(i int) error {
		cached, err := search(messages.FileSearch{Pattern: "needleOf"}, false)
		if err == nil && i > 0 && !cached {
			err = errors.New("a repeated search was not served from the cache")
		}
		return err
	}
	walk := func(int) error {
		return filepath.WalkDir(w.Dir, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil {
				_, err = entry.Info()
			}
			return err
		})
	}
	took, err := l.timeEach(l.size(40), hit, walk)
	if err != nil {
		return err
	}
	l.report(latency(fmt.Sprintf("file_search of %d files, hit", files), took[0], "a walk that stats them", took[1].median(), 1.3))

	for _, c := range []struct{ name, pattern, grepFlags string }{
		{"plain text", "needleOf", "-rnE"},
		{"either case", "NEEDLEOF", "-rniE"},
		{"an expression", `(needle|thimble)[A-Z][a-z]+[0-9]`, "-rnE"},
		{"classes alone", `[A-Z][a-z][0-9][A-Z]`, "-rnE"},
	} {
		pattern := c.pattern
		if strings.Contains(c.grepFlags, "i") {
			pattern = "(?i)" + pattern
		}
		miss := func(i int) error {
			_, err := search(messages.FileSearch{Pattern: pattern, Limit: 100 + i}, true) // Another limit is another call.
			return err
		}
		grep := func(int) error {
			cmd := exec.CommandContext(l.ctx, "grep", c.grepFlags, c.pattern, ".")
			cmd.Dir, cmd.Env = w.Dir, []string{"LC_ALL=C"}
			_, err := cmd.Output()
			return err
		}
		if took, err = l.timeEach(l.size(20), miss, grep); err != nil {
			return err
		}
		l.report(latency(fmt.Sprintf("file_search of %d files, miss, %s", files, c.name), took[0], "grep -r", took[1].median(), 2))
	}
	return nil
}

func benchKeyedCalls(l *lab) error {
	w, err := l.world()
	if err != nil {
		return err
	}
	s, err := w.Serve("--agent", "retrier")
	if err != nil {
		return err
	}
	for _, c := range []struct{ tool, args string }{{"cache_set", `"key":"k","value":"v"`}, {"shell_run", `"command":"true"`}} {
		plain := toolCall(s, c.tool, func(int) any { return "{" + c.args + "}" })
		keyed := toolCall(s, c.tool, func(i int) any { return fmt.Sprintf(`{%s,"idempotency_key":"%s-%d"}`, c.args, c.tool, i) })
		took, err := l.timeEach(l.size(1000), plain, keyed, keyed)
		if err != nil {
			return err
		}
		l.report(latency(c.tool+" with a new key", took[1], "without a key", took[0].median(), 0),
			latency(c.tool+" replayed", took[2], "without a key", took[0].median(), 0))
	}
	return nil
}
