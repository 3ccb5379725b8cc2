package testrunner

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// rustBlocks finds the blocks of Markdown that rustdoc builds, fenced or indented, where each line starts with prefix.
func rustBlocks(text []byte, prefix string) (examples []example) {
	fence, indented := prefix+"[ \t]*(?:```+|~~~+)", prefix+`(?: {4}| ?\t).*`
	// Attributes, plain comments and empty lines may stand among a comment's lines, and attributes may be its fences.
	const inAttribute = `[ \t]*#!?\[[^\]]*doc *= *"(?:` + "```" + `|~~~)[^\]]*\].*`
	line := `(?:` + prefix + `.*|[ \t]*(?://.*|#!?\[[^\]]*\].*|\r?))\n`
	blocks := regexp.MustCompile(`(?m)^\x{FEFF}?((?:` + fence + `(.*)\n|(?:` + inAttribute + `\n)+)(?:` + line + `)*?(?:` + fence + `|` + inAttribute + `)|` +
		prefix + `(?: ?#.*|[ \t\r]*)\n` + indented + `(?:\n(?:` + prefix + `[ \t\r]*\n)*` + indented + `)*)`)
	built := regexp.MustCompile(`^([\s,]|rust|no_run|should_panic|compile_fail|test_harness|standalone_crate|edition\d+|E\d+)*$`)
	for _, at := range blocks.FindAllSubmatchIndex(text, -1) {
		if at[4] < 0 || built.Match(text[at[4]:at[5]]) {
			examples = append(examples, example{code: strings.ReplaceAll(string(text[at[2]:at[3]]), "\r", ""), from: at[2], to: at[3]})
		}
	}
	return examples
}

// rustExamples finds the doc-tests of comments, the attributes that include a file of them, and the tests that stand inside another item.
func rustExamples(source []byte) []example {
	examples := rustBlocks(source, `[ \t]*//[/!]`)
	for _, at := range regexp.MustCompile(`(?m)^\x{FEFF}?([ \t]*#!?\[[^\]]*doc *= *include_str![^\]]*\])`).FindAllSubmatchIndex(source, -1) {
		examples = append(examples, example{code: string(bytes.Join(bytes.Fields(source[at[2]:at[3]]), nil)), from: at[2], to: at[3]})
	}
	ownerOf, outer := rustOwners(source), strings.NewReplacer("//!", "///", "#![doc", "#[doc", "#![cfg_attr", "#[cfg_attr")
	for i, e := range examples {
		examples[i].owner, examples[i].alone = ownerOf(e.from), outer.Replace(string(source[e.from:e.to]))+"\n"
	}
	for _, at := range regexp.MustCompile(`(?ms)^\x{FEFF}?[ \t]*/\*[!*].*?\*/`).FindAllIndex(source, -1) {
		for _, e := range rustBlocks(source[at[0]:at[1]], `(?:[ \t]*\*)?`) {
			examples = append(examples, example{ownerOf(at[0]), e.code, at[0] + e.from, at[0] + e.to, "/**\n" + e.code + "\n*/\n", false})
		}
	}
	var nested []example
	start := 0
	for _, item := range splitRustTests(source) {
		end, text := start+len(item.text), "\n"+string(item.text)
		for i, e := range examples {
			if e.owner != "" && start <= e.from && e.from < end && strings.Contains(text, "#[cfg(") {
				examples[i].alone, examples[i].gated = "", strings.Contains(text, "\n#[cfg(")
			}
		}
		if !item.isTest {
			nested = append(nested, nestedRustTests(source[:end], start)...)
		}
		start = end
	}
	examples = append(examples, nested...)
	for _, at := range rustTokenizer().FindAllIndex(source, -1) {
		token := source[at[0]:at[1]]
		for i := 0; i < len(examples) && bytes.HasPrefix(token, []byte("/*")) && token[2] != '*' && token[2] != '!'; i++ {
			if at[0] < examples[i].from && examples[i].from < at[1] {
				examples[i].alone, examples[i].gated = "", true
			}
		}
	}
	slices.SortFunc(examples, func(a, b example) int { return a.from - b.from })
	return examples
}

// rustNested matches a test or an item for tests from its first attribute to its name, where it stands inside another item.
var rustNested = sync.OnceValue(func() *regexp.Regexp {
	const attributes = `(?:#\[[^\]]*\]\s*)*`
	return regexp.MustCompile(`(?m)^[ \t]+` + attributes + `(?:` + rustTest + `[^{;]*?\b(fn \$?\w+)|` + rustForTests + `[^\]]*\]\s*` + attributes +
		`(?:pub(?:\(\w+\))? )?(?:(?:const|async|unsafe) )*((?:fn|const|static|mod|impl|struct|enum|macro_rules!) \w+))`)
})

// nestedRustTests finds those from an offset on.
func nestedRustTests(source []byte, from int) (tests []example) {
	for {
		at := rustNested().FindSubmatchIndex(source[from:])
		if at == nil {
			return tests
		}
		name, start := string(source[from+max(at[2], at[4]):from+max(at[3], at[5])]), from+at[0]
		from = max(start+rustItemEnd(source[start:]), from+at[1])
		tests = append(tests, example{name, strings.ReplaceAll(string(source[start:from]), "\r", ""), start, from, "", false})
	}
}

// rustOwners returns a function that names the item which a comment or an attribute at an offset is for. That is "" for the module itself.
func rustOwners(source []byte) func(at int) string {
	tokens, inner := rustTokenizer(), regexp.MustCompile(`^[\s\x{FEFF}]*(//|/\*|#)!`)
	item := regexp.MustCompile(`^(?:pub(?:\(.*?\))? )?(?:(?:const|async|unsafe|default|extern|"\w+"|fn|struct|enum|union|trait|type|mod|static|mut|macro_rules!) )*(\w*)`)
	return func(at int) string {
		rest := source[at:]
		if inner.Match(rest) {
			return ""
		}
		for depth := 0; ; {
			rest = bytes.TrimLeft(rest, " \t\r\n\uFEFF")
			token := tokens.FindIndex(rest)
			if token == nil || depth == 0 && rest[0] != '#' && rest[0] != '/' {
				return string(item.FindSubmatch(rest)[1])
			}
			switch rest[token[0]] {
			case '[':
				depth++
			case ']':
				depth--
			}
			rest = rest[token[1]:]
		}
	}
}
