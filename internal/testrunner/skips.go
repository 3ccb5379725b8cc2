package testrunner

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"
)

type skipPatterns struct {
	// skip matches a line that skips tests, and file one that does so for a whole file, whose tests no report then names.
	skip, file *regexp.Regexp
	// condition matches one that may keep a skip from happening, and text what is no code.
	condition, text *regexp.Regexp
	// shared matches one that names a skip, or has it hold for a group.
	shared *regexp.Regexp
}

var skips = sync.OnceValue(func() skipPatterns {
	return skipPatterns{
		skip: regexp.MustCompile(`\b(t|tb|T\(\))\.Skip(f|Now)?\(|\b(pytest|mark|unittest|it|test|describe|suite|context|concurrent|this|t|ctx)\.(skip|only|xfail)\b|` +
			`\b([sS]kipTest|expectedFailure)\b|^@?(skip|xfail)(\(|$)|^[xf](it|test|describe)\(|` +
			`\b(skip|todo): (true|"")|(?i:skipif\(\s*true\b)|#\[ignore\b|@(Disabled|Ignore)\b`),
		file:      regexp.MustCompile(`(?m)^(//go:build ignore\s*$|pytest\.skip\(|raise (unittest\.)?SkipTest)`),
		condition: regexp.MustCompile(`\b(if|elif|else|case|default|except|catch)\b|\?|&&|\|\||mark\.xfail\(\s*(condition|[\w.]+(\s*(==|[^\w\s.=]|$)|\s+\w))`),
		shared:    regexp.MustCompile(`^\w+\s*=|(describe|suite|context)\b|\.only\b`),
		text:      regexp.MustCompile(`"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|(//|# ).*`),
	}
})

// plainSkip is a skip without a condition.
type plainSkip struct {
	// line has it, and owner is the line that it marks or is indented under.
	line, owner string
}

// isShared reports whether it can reach a test that is added later.
func (s plainSkip) isShared() bool {
	return skips().shared.MatchString(s.line) || strings.HasPrefix(s.owner, "class ")
}

// plainSkips returns those that have no condition: on their line, on one that they are indented under, or as a return before them.
func plainSkips(source []byte) (found []plainSkip) {
	type block struct {
		line   string
		indent int
		// conditional says that the rest of it need not run, and function that a return ends it.
		conditional, function bool
	}
	p, open, marking := skips(), []block{{indent: -1}}, false
	// The first argument of a mark may stand on the next line.
	for line := range strings.Lines(regexp.MustCompile(`xfail\(\s+`).ReplaceAllString(string(source), "xfail(")) {
		code := strings.TrimSpace(p.text.ReplaceAllString(line, `""`))
		if code == "" || code == `""` {
			continue
		}
		if marking {
			found[len(found)-1].owner, marking = code, strings.ContainsAny(code[:1], "@#")
		}
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		if strings.ContainsAny(code[:1], ")]}") { // It goes on with the line that has opened the bracket.
			indent++
		}
		open = slices.DeleteFunc(open, func(b block) bool { return b.indent >= indent })
		for i := len(open) - 1; i > 0 && strings.HasPrefix(code, "return"); i-- {
			if open[i].conditional = true; open[i].function {
				break
			}
		}
		open = append(open, block{code, indent, p.condition.MatchString(code), strings.Contains(code, "func") || strings.Contains(code, "def ") || strings.Contains(code, "=>")})
		if p.skip.MatchString(code) && !slices.ContainsFunc(open, func(b block) bool { return b.conditional }) {
			found, marking = append(found, plainSkip{strings.TrimSpace(line), open[len(open)-2].line}), strings.ContainsAny(code[:1], "@#")
		}
	}
	return found
}

// SkipsPlainly returns whether an edit may have a test skipped without a condition: the file has gained such a skip, or has
// a shared one and has gained the test. The texts are read once, at the first question.
func SkipsPlainly(was, now []byte) func(title string) bool {
	read := sync.OnceValues(func() (gained, shared bool) {
		old, all := plainSkips(was), plainSkips(now)
		return slices.ContainsFunc(all, func(s plainSkip) bool { return !slices.Contains(old, s) }), slices.ContainsFunc(all, plainSkip.isShared)
	})
	return func(title string) bool {
		gained, shared := read()
		return gained || shared && AddsTest(was, now, title)
	}
}

// SwitchesOff reports whether a file has gained such a skip for all of its tests.
func SwitchesOff(was, now []byte) bool { return skips().file.Match(now) && !skips().file.Match(was) }

// AddsTest reports whether a file has gained the text that declares a test, even where no runner would come to it.
func AddsTest(was, now []byte, title string) bool { return spells(now, title) && !spells(was, title) }

func spells(source []byte, title string) bool {
	for _, around := range [][2]string{{" ", "("}, {"'", "'"}, {`"`, `"`}, {"`", "`"}} {
		if title != "" && bytes.Contains(source, []byte(around[0]+title+around[1])) {
			return true
		}
	}
	return false
}
