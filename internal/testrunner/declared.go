package testrunner

import (
	"bytes"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"io"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Declared is a test as its file declares it.
type Declared struct {
	// Title is as in testreport.Test.
	Title string
	// Body is its source.
	Body string
	// MaySkip says that the test, or what it stands in, can skip it.
	MaySkip bool
	// Nested says that it stands in a function, a loop or a condition, or in a file for another build, and so may not run with its file.
	Nested bool
}

// Declared returns the tests that are sure to run with a file.
func (s Suite) Declared(name string, source []byte) []Declared {
	return slices.DeleteFunc(s.Written(name, source), func(t Declared) bool { return t.Nested })
}

// Written returns all the tests that a file spells out.
func (s Suite) Written(name string, source []byte) []Declared {
	if s.runner.declared == nil {
		return nil
	}
	source = bytes.ReplaceAll(withoutBOM(source), []byte("\r\n"), []byte("\n"))
	tests, around := s.runner.declared(name, source), string(source)
	for _, t := range tests {
		around = strings.Replace(around, t.Body, "", 1)
	}
	skipsAround := CanSkip(around)
	for i, t := range tests {
		tests[i].MaySkip = skipsAround || CanSkip(t.Body)
	}
	return tests
}

// Rewritten returns the tests that a file declares now, and did not declare with the same source before.
func (s Suite) Rewritten(name string, was, now []byte) []Declared {
	old := map[string]bool{}
	for _, t := range s.Written(name, was) {
		old[substance(t.Body)] = true
	}
	return slices.DeleteFunc(s.Written(name, now), func(t Declared) bool { return old[substance(t.Body)] })
}

// OnlyAddsTests reports whether a test file differs from what it was by nothing but whole new tests and their imports.
func (s Suite) OnlyAddsTests(name string, was, now []byte) bool {
	imports := regexp.MustCompile(`(?m)^\s*(import [\w.]+|import \(|(import )?"[\w./-]+")\s*$`) // Those that cannot take over a name in use.
	return substance(imports.ReplaceAllString(s.withoutNewTests(name, was, now), "")) == substance(imports.ReplaceAllString(string(was), ""))
}

// OnlyAddsLines is OnlyAddsTests, but also lets imports gain names, and definitions or other lines be put among the old ones,
// such as a table's rows or further checks. It goes by the words of those lines: none may skip a test, nor outside of a new
// definition leave it, catch its failure, open a comment or change a variable.
func (s Suite) OnlyAddsLines(name string, was, now []byte) bool {
	diverts := regexp.MustCompile(`(?i)\b(return|continue|break|goto|exit|try|recover|if\W+false)|/\*|"""|\x27{3}|^[\w.,\[\]\s]+\s[-+]?=\s`)
	defines := regexp.MustCompile(`^\s*(((async|pub|export) )*(def|class|func|function|fn) |(describe|it|test)(\(|\.each))`)
	before, imported := cutImports(string(was))
	after, imports := cutImports(s.withoutNewTests(name, was, now))
	old := slices.Collect(strings.Lines(substance(before)))
	definedAt := math.MaxInt // the indent of the new definition that is being read
	for line := range strings.Lines(substance(after)) {
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		if indent <= definedAt {
			definedAt = math.MaxInt
		}
		switch isOld := len(old) > 0 && strings.TrimRight(line, ",;\n") == strings.TrimRight(old[0], ",;\n"); { // The last line may have had no separator.
		case isOld && indent < definedAt:
			old = old[1:]
		case CanSkip(line):
			return false
		case indent > definedAt:
		case defines.MatchString(line):
			definedAt = indent
		case diverts.MatchString(line):
			return false
		}
	}
	return len(old) == 0 && !slices.ContainsFunc(imported, func(word string) bool { return !slices.Contains(imports, word) })
}

// cutImports returns code without its imports, and the names and paths in those.
func cutImports(code string) (rest string, words []string) {
	imports := regexp.MustCompile(`(?m)^[ \t]*((from \S+ )?import|use) ([^\n({]*[({][^)}]*[)}])?[^;\n]*|^const \{[^}]*\} = require\([^;\n]*`)
	return imports.ReplaceAllString(code, ""), regexp.MustCompile(`[\w./@-]+`).FindAllString(strings.Join(imports.FindAllString(code, -1), " "), -1)
}

// withoutNewTests returns a file as it is now, less the tests whose titles it did not have.
func (s Suite) withoutNewTests(name string, was, now []byte) string {
	rest, old := strings.ReplaceAll(string(now), "\r\n", "\n"), s.Written(name, was)
	for _, t := range s.Written(name, now) {
		if !slices.ContainsFunc(old, func(o Declared) bool { return o.Title == t.Title }) {
			rest = strings.Replace(rest, t.Body, "", 1)
		}
	}
	return rest
}

// substance is code without blank lines, and without those that only close a bracket.
func substance(code string) string {
	var kept strings.Builder
	for line := range strings.Lines(code) {
		if strings.Trim(line, " \t\r\n)]};") != "" {
			kept.WriteString(strings.TrimRight(line, "\r\n") + "\n")
		}
	}
	return kept.String()
}

// CanSkip reports whether a piece of test code mentions a way to skip a test.
func CanSkip(code string) bool {
	lower := strings.ToLower(code)
	for _, word := range []string{"skip", "xfail", "expectedfailure", ".todo", "todo:", ".only", "runif", "#[ignore", "xdescribe"} {
		if strings.Contains(lower, word) {
			return true
		}
	}
	return false
}

func declaredInGo(name string, source []byte) (tests []Declared) {
	target := build.Default
	target.OpenFile = func(string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(source)), nil }
	built, _ := target.MatchFile(path.Dir(name), path.Base(name))
	files := token.NewFileSet()
	file, _ := parser.ParseFile(files, name, source, parser.SkipObjectResolution) // What parses is enough.
	if file == nil {
		return nil
	}
	for _, decl := range file.Decls {
		fn, ok := decl.(*ast.FuncDecl)
		if !ok || fn.Recv != nil || fn.Body == nil || fn.Name.Name == "TestMain" {
			continue
		}
		rest, isTest := strings.CutPrefix(fn.Name.Name, "Test")
		if first, _ := utf8.DecodeRuneInString(rest); isTest && !unicode.IsLower(first) {
			from, to := files.Position(fn.Pos()).Offset, files.Position(fn.End()).Offset
			tests = append(tests, Declared{Title: fn.Name.Name, Body: string(source[from:max(min(to, len(source)), from)]), Nested: !built})
		}
	}
	return tests
}

func declaredInPython(_ string, source []byte) []Declared {
	source = regexp.MustCompile(`(?s)""".*?"""`).ReplaceAll(source, []byte(`""`))
	return declaredByIndent(source, `^(?:async )?def (test\w*)\(`, `^class (Test\w*|\w+\(.*TestCase\))`, "@", "fixture")
}

func declaredInJavaScript(_ string, source []byte) []Declared {
	source = regexp.MustCompile(`(?sm)^\s*/\*.*?\*/`).ReplaceAll(source, nil)
	return declaredByIndent(source, "^(?:await )?(?:it|test)\\(\\s*(?:'([^'\\\\]+)'|\"([^\"\\\\]+)\"|`([^`\\\\$]+)`)\\s*,", `^(describe|suite)\(`, "", "")
}

func declaredInRust(_ string, source []byte) (tests []Declared) {
	if bytes.Contains(source, []byte("#![cfg")) {
		return nil
	}
	for _, t := range declaredByIndent(source, `^(?:pub )?(?:async )?fn (\w+)\(`, `^(pub )?mod (test|tests) `, "#[", "cfg(") {
		if strings.Contains(t.Body, "test]") {
			tests = append(tests, t)
		}
	}
	return tests
}

// declaredByIndent finds the lines that match test. They are nested if inside a line that does not match container. The lines
// above a test that start with marker are part of it, and one that has the word unless makes it no test.
func declaredByIndent(source []byte, test, container, marker, unless string) (tests []Declared) {
	isTest, isContainer := regexp.MustCompile(test), regexp.MustCompile(container)
	type block struct {
		indent    int
		container bool
	}
	var open []block
	var markers strings.Builder
	// body is the test that is being read, at the indent bodyAt.
	var body *strings.Builder
	bodyAt := 0
	finish := func() {
		if body != nil {
			tests[len(tests)-1].Body, body = body.String(), nil
		}
	}
	for line := range strings.Lines(string(source)) {
		text := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		continues := text == "" || strings.IndexByte(")]}", text[0]) >= 0
		if body != nil && (continues || indent > bodyAt) {
			body.WriteString(line)
			continue
		}
		if finish(); markers.Len() > 0 && (continues || indent > open[len(open)-1].indent) {
			markers.WriteString(line)
			continue
		} else if continues {
			continue
		}
		for len(open) > 0 && open[len(open)-1].indent >= indent {
			open = open[:len(open)-1]
		}
		reached := len(open) == 0 || open[len(open)-1].container
		if match := isTest.FindStringSubmatch(text); match != nil && (unless == "" || !strings.Contains(markers.String(), unless)) {
			tests, body, bodyAt = append(tests, Declared{Title: strings.Join(match[1:], ""), Nested: !reached}), &strings.Builder{}, indent
			body.WriteString(markers.String() + line)
		}
		if marker != "" && strings.HasPrefix(text, marker) {
			markers.WriteString(line)
		} else {
			markers.Reset()
		}
		open = append(open, block{indent, reached && isContainer.MatchString(text)})
	}
	finish()
	return tests
}
