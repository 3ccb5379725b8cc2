package testrunner

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/crewlatch/crewlatch/internal/testreport"
)

// MaySkip is an extended regular expression for a file that may give a name to a skip.
const MaySkip = "[sS]kip|xfail|expectedFailure"

type skipPatterns struct {
	// skip matches a line that skips tests, and file one that does so for a whole file, whose tests no report then names.
	skip, file *regexp.Regexp
	// condition matches one that may keep a skip from happening, and text what is no code.
	condition, text *regexp.Regexp
	// tests matches one that opens a test or a group of them, defines one that gives a name, and hook a name that the runner calls.
	tests, defines, hook *regexp.Regexp
}

var skips = sync.OnceValue(func() skipPatterns {
	return skipPatterns{
		skip: regexp.MustCompile(`\b(t|tb|T\(\))\.Skip(f|Now)?\(|\b(pytest|mark|unittest|it|test|describe|suite|context|concurrent|this|t|ctx)\.(skip|only|xfail|fails|failing|expectFailure)\b|` +
			`\b(it|test|describe|suite)\.todo\(("",|$)|\b(t|ctx|context)\.todo\(|` +
			`\b([sS]kipTest|expectedFailure)\b|^@?(skip|xfail)(\(|$)|^[xf](it|test|describe)\(|` +
			`(\b(skip|todo)|\b(it|test|describe|suite)[.(].*\b(fails|expectFailure)):\s*(true|"")|(?i:skipif\((condition=)?(true|1)[,)]|(skipunless|runif)\((false|0)[,)])|#\[ignore\b|@(Disabled|Ignore)\b`),
		file: regexp.MustCompile(`(?m)^(//go:build ignore\s*$|pytest\.skip\(|raise (unittest\.)?SkipTest)`),
		condition: regexp.MustCompile(`\bif\b|^(\} )?(elif|else|case|default|except|catch)\b($|:|\s*[^\s.=\[])|(^| )\?( |$)|^(:|let) |&&|\|\||` +
			`mark\.xfail\(\s*(condition|[\w.]+(\s*(==|[^\w\s.=]|$)|\s+\w))`),
		text:    regexp.MustCompile(`"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'|\x60[^\x60\n]*\x60|(//|# ).*`),
		tests:   regexp.MustCompile(`^((async )?def test|class |func (\(.*?\) )?Test|(await )?[xf]?(it|test|describe|suite|context)[.(])`),
		defines: regexp.MustCompile(`^(?:export )?(?:async )?(?:(?:def|function|func(?: \(.*?\))?) (\w+)|(?:const |let |var )?(\w+)(?::[^=]+)? ?= ?)`),
		hook:    regexp.MustCompile(`^(pytestmark|TestMain|[sS]et_?[uU]p(_?([cC]lass|[mM]odule|method|function|Test|Suite))?)$`),
	}
})

// codeLine is a line of code in the outline that its indents give.
type codeLine struct {
	// code is text without its strings and comments.
	text, code string
	// parent is the line that it is indented under, or -1.
	indent, parent int
	// conditional says that it need not run: for a condition on it or on a line that it is under, or for a return before it.
	conditional bool
}

type outline []codeLine

func outlineOf(source []byte) (o outline) {
	p := skips()
	source = regexp.MustCompile(`(?s)""".*?"""`).ReplaceAll(withoutBOM(source), []byte(`""`))
	source = regexp.MustCompile(`(?ms)^[ \t]*/\*.*?\*/`).ReplaceAll(source, nil)
	source = regexp.MustCompile(`(?i)(xfail|skipif|skipunless|runif)\(\s+`).ReplaceAll(source, []byte("$1(")) // The condition may stand on the next line.
	source = regexp.MustCompile(`xfail\((condition=)?True\b`).ReplaceAll(source, []byte("xfail("))
	returned := map[int]bool{}
	for text := range strings.Lines(string(source)) {
		line := codeLine{text: text, code: strings.TrimSpace(p.text.ReplaceAllString(text, `""`)), indent: len(text) - len(strings.TrimLeft(text, " \t")), parent: len(o) - 1}
		if line.code == "" {
			continue
		}
		if line.code == `""` || strings.ContainsAny(line.code[:1], ")]}") && !strings.HasSuffix(line.code, "{") { // It opens nothing.
			if len(o) > 0 {
				o[len(o)-1].text += text
			}
			continue
		}
		if strings.ContainsAny(line.code[:1], ")]}") { // It goes on with the line that has opened the bracket.
			line.indent++
		}
		for line.parent >= 0 && o[line.parent].indent >= line.indent {
			line.parent = o[line.parent].parent
		}
		for at := line.parent; at >= 0 && strings.HasPrefix(line.code, "return"); at = o[at].parent {
			if returned[at] = true; strings.Contains(o[at].code, "func") || strings.Contains(o[at].code, "def ") || strings.Contains(o[at].code, "=>") {
				break
			}
		}
		line.conditional = p.condition.MatchString(line.code) || line.parent >= 0 && (o[line.parent].conditional || returned[line.parent])
		o = append(o, line)
	}
	return o
}

// block returns a line with all that is indented under it, or for -1 the file.
func (o outline) block(at int) []byte {
	var text []byte
	for i := max(at, 0); i < len(o) && (at < 0 || i == at || o[i].indent > o[at].indent); i++ {
		text = append(text, o[i].text...)
	}
	return text
}

// owner returns what a skip on a line is for: the line that opens a test or a group, -1 for the file, or a name that it defines.
func (o outline) owner(line int) (at int, name string) {
	p := skips()
	for at = line; at >= 0 && !strings.Contains(o[line].code, ".only"); at = o[at].parent {
		if mark := o[at]; strings.ContainsAny(mark.code[:1], "@#") {
			for at < len(o)-1 && (o[at].indent > mark.indent || strings.ContainsAny(o[at].code[:1], "@#")) {
				at++
			}
			return at, ""
		}
		switch defined := p.defines.FindStringSubmatch(o[at].code); {
		case defined != nil && p.hook.MatchString(defined[1]+defined[2]), at > 0 && strings.Contains(o[at-1].code, "autouse"):
		case p.tests.MatchString(o[at].code):
			return at, ""
		case defined != nil && (defined[1] != "" || o[at].parent < 0):
			return at, defined[1] + defined[2]
		}
	}
	return -1, ""
}

// plain returns the lines that match a pattern and have no condition.
func (o outline) plain(pattern *regexp.Regexp) (lines []int) {
	for i, line := range o {
		if !line.conditional && pattern.MatchString(line.code) {
			lines = append(lines, i)
		}
	}
	return lines
}

// SkipNames returns the functions and marks of a file that skip whichever test uses them.
func SkipNames(source []byte) (names []string) {
	o := outlineOf(source)
	for _, line := range o.plain(skips().skip) {
		if at, name := o.owner(line); name != "" && (at == line || !strings.HasSuffix(o[at].code, "[")) { // A table has other rows too.
			names = append(names, name)
		}
	}
	return names
}

// plainSkips returns, for each skip without a condition, the code of the tests that it is for. names are as from SkipNames.
func plainSkips(source []byte, names []string) (blocks [][]byte) {
	o, imports := outlineOf(source), regexp.MustCompile(`^(import|from|export \{|module\.exports|__all__)|require\(`)
	for _, line := range o.plain(skips().skip) {
		at, name := o.owner(line)
		if blocks = append(blocks, o.block(at)); name != "" {
			names = append(slices.Clip(names), name)
		}
	}
	for _, name := range names {
		for _, line := range o.plain(regexp.MustCompile(`\b` + name + `\b`)) {
			top := line
			for o[top].parent >= 0 {
				top = o[top].parent
			}
			if at, defines := o.owner(line); defines == "" && !imports.MatchString(o[top].code) && !strings.Contains(o[line].code, "mark."+name) {
				blocks = append(blocks, o.block(at))
			}
		}
	}
	return blocks
}

// SkipsPlainly returns whether an edit has brought a skip without a condition for a test. For a test that the file does
// not spell out, any such skip counts. names are those of the other files. The texts are read once, at the first question.
func SkipsPlainly(was, now []byte, names []string) func(testreport.Test) bool {
	read := sync.OnceValues(func() (old, all [][]byte) { return plainSkips(was, names), plainSkips(now, names) })
	return func(t testreport.Test) bool {
		parts := append(strings.Split(t.Name, "::"), t.Title) // A class may only inherit the test.
		count := func(blocks [][]byte) (n int) {
			for _, block := range blocks {
				if slices.ContainsFunc(parts, func(part string) bool { return spells(block, part) }) {
					n++
				}
			}
			return n
		}
		old, all := read()
		if len(all) == 0 || !spells(now, t.Title) {
			return len(all) > len(old)
		}
		return count(all) > count(old)
	}
}

// SwitchesOff reports whether a file has gained such a skip for all of its tests.
func SwitchesOff(was, now []byte) bool { return skips().file.Match(now) && !skips().file.Match(was) }

// FailingMarks counts the tests of a file that jest expects to fail. Before version 30 it reports them as any that pass,
// so nothing tells whether a condition has held.
func FailingMarks(source []byte) (n int) {
	if !bytes.Contains(source, []byte(".failing")) {
		return 0
	}
	mark := regexp.MustCompile(`\b(it|test)(\.\w+)*\.failing\b`)
	for _, line := range outlineOf(source) {
		n += len(mark.FindAllString(line.code, -1))
	}
	return n
}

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
