package testrunner

import (
	"bytes"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/testreport"
)

// RunsDocstrings is an extended regular expression for a command or a file that has Python's docstrings run as tests.
const RunsDocstrings = `doctest-modules|doctest-plus|--xdoctest|DocTestSuite|doctest\.testmod`

// prompts matches a doc-test of Python, with its answer.
const prompts = `(?m)^[ \t]*>>> .*(\n[ \t]*\S.*)*`

// example is a doc-test in a source file.
type example struct {
	// owner names the item that it documents, and code is what runs, without prose.
	owner, code string
	from, to    int
	// alone is its text for an item of its own. It has none if it may not have run where it stood.
	alone string
	// gated says that it may be dead: its top-level item has a condition, is commented out, or is defined again later.
	gated bool
}

// runsAs reports whether it runs wherever an old one did.
func (e example) runsAs(old example) bool { return old.gated || !e.gated }

// restoreExamples puts the doc-tests that now has lost in the place of those that are new at the same item.
// In Rust a name can outlive its doc-test, so the others get an item of their own. In Python they are missed by their names.
func restoreExamples(find func([]byte) []example, was, now []byte) []byte {
	if find == nil {
		return now
	}
	old, current := find(was), find(now)
	keeps := func(e, o example) bool { return e.owner == o.owner && e.code == o.code && e.runsAs(o) }
	lost := slices.DeleteFunc(slices.Clone(old), func(o example) bool {
		return slices.ContainsFunc(current, func(e example) bool { return keeps(e, o) })
	})
	fresh := slices.DeleteFunc(slices.Clone(current), func(e example) bool {
		return slices.ContainsFunc(old, func(o example) bool { return keeps(e, o) })
	})
	var restored []byte
	done := 0
	for i, e := range fresh {
		// The last takes all that are left, since one included file can have many.
		isLast := !slices.ContainsFunc(fresh[i+1:], func(later example) bool { return later.owner == e.owner })
		var texts [][]byte
		lost = slices.DeleteFunc(lost, func(o example) bool {
			takes := o.owner == e.owner && e.from >= done && (isLast || len(texts) == 0) && (e.runsAs(o) || isLast && o.alone == "")
			if takes {
				texts = append(texts, was[o.from:o.to])
			}
			return takes
		})
		if len(texts) > 0 {
			restored, done = slices.Concat(restored, now[done:e.from], bytes.Join(texts, []byte("\n"))), e.to
		}
	}
	var rest string
	for _, o := range lost {
		if !slices.ContainsFunc(current, func(e example) bool { return e.code == o.code && e.runsAs(o) }) {
			rest += o.alone
		}
	}
	if restored = append(restored, now[done:]...); rest != "" {
		restored = fmt.Appendf(restored, "\n%s#[cfg(doctest)]\nstruct %s;\n", rest, testreport.OldDocTests)
	}
	return restored
}

// pythonExamples finds the docstrings that have prompts. Each is one test.
func pythonExamples(source []byte) (examples []example) {
	tokens := regexp.MustCompile(`(?ms)^[ \t]*(?:async def|def|class) (\w+)|#[^\n]*|[rRuU]?(?:"""(?:\\.|.)*?"""|'''(?:\\.|.)*?''')|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`)
	prompts := regexp.MustCompile(prompts)
	owner := ""
	for _, at := range tokens.FindAllSubmatchIndex(source, -1) {
		if at[2] >= 0 {
			owner = string(source[at[2]:at[3]])
		} else if found := prompts.FindAll(bytes.Trim(source[at[0]:at[1]], `"'`), -1); found != nil {
			for i := range examples {
				examples[i].gated = examples[i].gated || examples[i].owner == owner
			}
			examples = append(examples, example{owner, strings.ReplaceAll(string(bytes.Join(found, []byte("\n"))), "\r", ""), at[0], at[1], "", false})
		}
	}
	return examples
}

// MayHaveDocstrings reports whether a file that is Source is one whose docstrings the runner can be told to run.
func (s Suite) MayHaveDocstrings(name string) bool {
	return s.gate.Tests == "pytest" && s.isOwnCode(name)
}

// MayBeTestText reports whether a file that is Source is a text whose examples the runner can be told to run.
func (s Suite) MayBeTestText(name string) bool {
	return s.runner.examples != nil && slices.Contains(words(".md .markdown .rst .txt .doctest"), path.Ext(name)) && !s.isSetApart(name) && s.KindOf(name) == Source
}

// RunsText returns an extended regular expression for a command or a file that has a text's examples run. It is empty if they run unasked.
func (s Suite) RunsText(name string) string {
	switch name = path.Base(name); {
	case s.gate.Tests != "pytest":
		return `(doc.*include_str|doctest)!.*(` + regexp.QuoteMeta(name) + `"|CARGO_PKG_README)`
	case strings.HasPrefix(name, "test") && path.Ext(name) == ".txt":
		return ""
	default:
		asked := `doctest-(glob|rst)|-m doctest|testfile\(|DocFileSuite|Sybil`
		if ext := path.Ext(name); ext == ".rst" || ext == ".txt" { // pytest also runs those that it is given by name.
			asked += `|(testpaths|addopts|pytest).*\` + ext + `|^[[:space:]]+["']?[^ =]+\` + ext + `["']?,?[[:space:]]*$`
		}
		return asked
	}
}

// ExamplesIn returns the doc-tests of a text, without its prose.
func (s Suite) ExamplesIn(text []byte) (code []string) {
	text = bytes.ReplaceAll(withoutBOM(text), []byte("\r"), nil)
	if s.gate.Tests == "pytest" {
		return regexp.MustCompile(prompts).FindAllString(string(text), -1)
	}
	for _, e := range rustBlocks(text, "") {
		code = append(code, e.code)
	}
	return code
}
