package testrunner

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
)

// This file has the tests that stand in a source file.

// item is a top-level part of a source file, with the space and the comments before it.
type item struct {
	text   []byte
	isTest bool
}

// code is its text whatever the line endings.
func (i item) code() string {
	return strings.ReplaceAll(strings.TrimSpace(string(i.text)), "\r\n", "\n")
}

// head is the line that opens it.
func (i item) head() string {
	return string(bytes.TrimSpace(regexp.MustCompile(`(?m)^[^#/\s][^{;\r\n]*`).Find(i.text)))
}

func testsAmong(items []item) []item {
	return slices.DeleteFunc(slices.Clone(items), func(i item) bool { return !i.isTest })
}

// restoreInSource restores the tests that split finds in a source file. A new file keeps its own. Each old item takes the place
// of its new version, since a macro must come before its use.
func restoreInSource(split func(source []byte) []item) restorer {
	same := func(a, b item) bool { return a.code() == b.code() }
	return func(_ string, was, now []byte) (restored []byte) {
		old, items := testsAmong(split(withoutBOM(was))), split(withoutBOM(now))
		if len(was) == 0 || slices.EqualFunc(old, testsAmong(items), same) {
			return now
		}
		putBack := func(count int) {
			for _, o := range old[:count] {
				restored = append(append(append(restored, '\n'), bytes.TrimSpace(o.text)...), '\n')
			}
			old = old[count:]
		}
		for _, i := range items {
			if i.isTest {
				putBack(1 + slices.IndexFunc(old, func(o item) bool { return o.head() == i.head() }))
			} else {
				restored = append(restored, i.text...)
			}
		}
		putBack(len(old))
		return restored
	}
}

// splitVitestBlocks separates the top-level blocks that only vitest enters from the rest. A block ends where its indentation does.
func splitVitestBlocks(source []byte) (items []item) {
	inside := false
	for line := range bytes.Lines(source) {
		begins := bytes.HasPrefix(line, []byte("if")) && bytes.Contains(line, []byte("import.meta.vitest"))
		if !inside {
			items = append(items, item{isTest: begins})
		}
		items[len(items)-1].text = append(items[len(items)-1].text, line...)
		inside = (begins || inside) && !bytes.HasPrefix(line, []byte("}")) && (!begins || !bytes.HasSuffix(bytes.TrimSpace(line), []byte("}")))
	}
	return items
}

// rustTokens matches brackets and semicolons. Comments and literals are tokens too, so that none in those counts.
const rustTokens = `(?s)//[^\n]*|/\*.*?\*/|\b[bc]?r(?:".*?"|#".*?"#|##".*?"##|###".*?"###|####".*?"####|#{5,}".*?"#{5,})|` +
	`"(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'|[{}\[\]();]`

// rustTest matches the start of an attribute that makes a function a test, and rustForTests that of one which keeps an item to tests.
const (
	rustTest     = `#\[\s*(?:\w+::)*(?:test|rstest|test_case|quickcheck|proptest)\b`
	rustForTests = `#\[\s*cfg\(\s*(?:all\((?:[^\]]*,)?\s*)?test\b`
)

var rustTokenizer = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(rustTokens) })

// rustItemEnd returns the length of the item with which source starts, or 0 if that does not end.
func rustItemEnd(source []byte) int {
	for end, depth := 0, 0; depth >= 0; {
		at := rustTokenizer().FindIndex(source[end:])
		if at == nil {
			break
		}
		token := source[end+at[0]]
		if end += at[1]; strings.IndexByte("{[(", token) >= 0 {
			depth++
		} else if strings.IndexByte("}])", token) >= 0 {
			depth--
		}
		if depth == 0 && (token == ';' || token == '}' && !bytes.HasPrefix(source[end:], []byte(";"))) {
			return end
		}
	}
	return 0
}

// splitRustTests separates from the other top-level items those that have a test attribute, a private module named for tests,
// and the calls of a macro that starts with a test.
func splitRustTests(source []byte) (items []item) {
	if regexp.MustCompile(`(?m)^#!\[cfg\(test\)\]`).Match(source) {
		return []item{{source, true}}
	}
	starts := rustTest + "|" + rustForTests + `|mod (\w+_)?tests? \{|#\[cfg\(any\(test\b[^{]*mod test\w* \{|#\[cfg\(any\([^\]]*\btest\b(?s:.*)` + rustTest
	for _, macro := range regexp.MustCompile(`(?m)^macro_rules! (\w+) \{[^{]*\{[\s$(]*`+rustTest).FindAllSubmatch(source, -1) {
		starts += "|" + string(macro[1]) + "!"
	}
	isTest := regexp.MustCompile(`(?m)^(` + starts + `)`)
	for end := rustItemEnd(source); end > 0; end = rustItemEnd(source) {
		items, source = append(items, item{source[:end], isTest.Match(source[:end])}), source[end:]
	}
	return append(items, item{text: source})
}

// TestOnlyModules returns the paths, without an extension, of the modules in other files that a Rust file or a Cargo.toml has only for its tests.
func TestOnlyModules(name string, source []byte) (paths []string) {
	if path.Base(name) == "Cargo.toml" {
		var manifest struct{ Test []struct{ Path string } }
		_ = toml.Unmarshal(withoutBOM(source), &manifest) // One that cannot be read has no tests.
		for _, target := range manifest.Test {
			if module := moduleOf(path.Join(path.Dir(name), target.Path)); module != path.Dir(name) && path.Base(module) != "src" {
				paths = append(paths, module)
			}
		}
		return paths
	}
	for _, test := range testsAmong(splitRustTests(withoutBOM(source))) {
		switch declared := regexp.MustCompile(`(?:#\[path *= *"([^"]*)"\][^;]*)?\bmod (\w+);$`).FindSubmatch(test.text); {
		case declared == nil:
		case declared[1] != nil:
			paths = append(paths, moduleOf(path.Join(path.Dir(name), string(declared[1]))))
		default:
			paths = append(paths, path.Join(moduleOf(name), string(declared[2])))
		}
	}
	return paths
}

// moduleOf returns the directory that has the modules of a Rust file.
func moduleOf(name string) string {
	if module := strings.TrimSuffix(name, ".rs"); !slices.Contains(words("lib main mod"), path.Base(module)) {
		return module
	}
	return path.Dir(name)
}
