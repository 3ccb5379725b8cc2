package testrunner

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// RunsDocstrings is an extended regular expression for a command or a file that has Python's docstrings run as tests.
const RunsDocstrings = `doctest-modules|doctest-plus|--xdoctest|DocTestSuite|doctest\.testmod`

// example is a doc-test in a source file.
type example struct {
	// owner names the item that it documents, and code is what runs, without prose.
	owner, code string
	from, to    int
}

// restoreExamples puts each doc-test that now has lost in the place of one that is new at the same item.
// One that nothing has replaced is missed by its name.
func restoreExamples(find func([]byte) []example, was, now []byte) []byte {
	if find == nil {
		return now
	}
	old, current := find(was), find(now)
	lacks := func(all []example, e example) bool {
		return !slices.ContainsFunc(all, func(o example) bool { return o.owner == e.owner && o.code == e.code })
	}
	lost := slices.DeleteFunc(slices.Clone(old), func(e example) bool { return !lacks(current, e) })
	var restored []byte
	done := 0
	for _, e := range current {
		if i := slices.IndexFunc(lost, func(o example) bool { return o.owner == e.owner }); i >= 0 && lacks(old, e) {
			restored = append(append(restored, now[done:e.from]...), was[lost[i].from:lost[i].to]...)
			done, lost = e.to, slices.Delete(lost, i, i+1)
		}
	}
	return append(restored, now[done:]...)
}

// rustExamples finds the fenced blocks of doc comments that rustdoc builds.
func rustExamples(source []byte) (examples []example) {
	if !bytes.Contains(source, []byte("```")) {
		return nil
	}
	const comment = `[ \t]*//[/!]`
	fenced := regexp.MustCompile(`(?m)^\x{FEFF}?(` + comment + "[ \t]*```+(.*)\n(?:" + comment + ".*\n)*?" + comment + "[ \t]*```+)")
	built := regexp.MustCompile(`^([\s,]|rust|no_run|should_panic|compile_fail|test_harness|standalone_crate|edition\d+|E\d+)*$`)
	item := regexp.MustCompile(`(?m)^[ \t]*(?:pub(?:\(.*?\))? )?(?:(?:const|async|unsafe|default|extern|"C"|fn|struct|enum|union|trait|type|mod|static|macro_rules!) )*(\w+)`)
	for _, at := range fenced.FindAllSubmatchIndex(source, -1) {
		text := string(source[at[2]:at[3]])
		e := example{code: strings.ReplaceAll(text, "\r", ""), from: at[2], to: at[3]}
		if name := item.FindSubmatch(source[e.to:]); name != nil && !strings.HasPrefix(strings.TrimSpace(text), "//!") {
			e.owner = string(name[1])
		}
		if built.Match(source[at[4]:at[5]]) {
			examples = append(examples, e)
		}
	}
	return examples
}

// pythonExamples finds the docstrings that have prompts. Each is one test.
func pythonExamples(source []byte) (examples []example) {
	tokens := regexp.MustCompile(`(?ms)^[ \t]*(?:async def|def|class) (\w+)|#[^\n]*|[rRuU]?(?:"""(?:\\.|.)*?"""|'''(?:\\.|.)*?''')|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`)
	prompts := regexp.MustCompile(`(?m)^[ \t]*>>> .*(\n[ \t]*\S.*)*`)
	owner := ""
	for _, at := range tokens.FindAllSubmatchIndex(source, -1) {
		if at[2] >= 0 {
			owner = string(source[at[2]:at[3]])
		} else if found := prompts.FindAll(bytes.Trim(source[at[0]:at[1]], `"'`), -1); found != nil {
			examples = append(examples, example{owner, strings.ReplaceAll(string(bytes.Join(found, []byte("\n"))), "\r", ""), at[0], at[1]})
		}
	}
	return examples
}

// MayHaveDocstrings reports whether a file that is Source is one whose docstrings the runner can be told to run.
func (s Suite) MayHaveDocstrings(name string) bool {
	return s.gate.Tests == "pytest" && s.isOwnCode(name)
}
