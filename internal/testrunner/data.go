package testrunner

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const quotes = "\"'`"

// onlyTestWords, as a whole name, are of data whatever the source says.
const onlyTestWords = "expected want golden goldens testdata testcase testcases"

// namePatterns match a piece of a name, and one that speaks of tests. They are tried on each part of each changed path.
var namePatterns = sync.OnceValues(func() (piece, word *regexp.Regexp) {
	return regexp.MustCompile(`(?s)[A-Z]?[a-z]+|[A-Z]+|[0-9]+|.`), regexp.MustCompile(`(?i)^(test|expect|golden|fixture|(want|case|snapshot|vector)s?$)`)
})

// testWords cuts a name into its words, numbers and signs, and says which of them speak of tests. Those name the product's own things too.
func testWords(name string) (pieces []string, found []int) {
	cut, word := namePatterns()
	pieces = cut.FindAllString(name, -1)
	for i, piece := range pieces {
		if word.MatchString(piece) {
			found = append(found, i)
		}
	}
	return pieces, found
}

// dataOf returns the names by which tests may know a file that is no code of the runner's: the parts of its path that have a word for tests.
func (s Suite) dataOf(inDir string) (modules []Module) {
	if s.isOwnCode(s.dir + inDir) {
		return nil
	}
	parts := strings.Split(inDir, "/")
	for i, part := range parts {
		pieces, found := testWords(part)
		var data []string
		for _, word := range found {
			data = append(data, spellings(pieces, word, i == len(parts)-1 && path.Ext(part) != ""))
		}
		if len(data) > 0 {
			modules = append(modules, Module{
				Path: s.dir + path.Join(parts[:i+1]...), Name: part, Named: true, home: true,
				Data: strings.Join(data, "|"), Sure: slices.Contains(words(onlyTestWords), strings.ToLower(part)),
			})
		}
	}
	return modules
}

// spellings returns an extended regular expression for a name as code spells it: whole, without its extension, or with
// any of the pieces around one word left to a glob, a format or a concatenation.
// Only a file's whole name needs no quotes or slashes around it.
func spellings(pieces []string, word int, isFile bool) string {
	literal := func(from, to int) string { return regexp.QuoteMeta(strings.Join(pieces[from:to], "")) }
	// cutAt has the quotes if a concatenation may be cut at a piece.
	cutAt := func(i int) string {
		if strings.ContainsAny(pieces[i], "-_.") {
			return quotes
		}
		return ""
	}
	edge := "[/" + quotes + "]"
	before, after := []string{edge + literal(0, word)}, []string{literal(word+1, len(pieces)) + edge}
	if isFile {
		before, after = []string{`(^|[^[:alnum:]_.-])` + literal(0, word)}, []string{literal(word+1, len(pieces)) + `([^[:alnum:]_]|$)`}
	}
	if stem := len(pieces) - 2; isFile && (stem > 1 || slices.Contains(words(onlyTestWords), pieces[0])) && stem > word && pieces[stem] == "." { // Another word alone is too common.
		after = append(after, literal(word+1, stem)+"["+quotes+"]")
	}
	for i := 1; i <= word; i++ {
		before = append(before, "([]*?}"+cutAt(i)+"]|%[0-9]*[sdv])"+literal(i, word))
	}
	ending := "(.*" + regexp.QuoteMeta(path.Ext(strings.Join(pieces, ""))) + "|[^" + quotes + "]*[}sdv])?" + edge
	for i := word + 1; i < len(pieces); i++ {
		after = append(after, literal(word+1, i)+"[*?{$%["+cutAt(i-1)+"]"+ending)
	}
	return "(" + strings.Join(before, "|") + ")" + literal(word, word+1) + "(" + strings.Join(after, "|") + ")"
}

// embeds matches the line with which Go builds data into a program.
func (m Module) embeds() string { return "go:embed (.*[ /])?" + regexp.QuoteMeta(m.Name) }

// IsOpenedBy reports whether code has the data's name, or a pattern with its extension, in a path. A comment or a sentence does not count.
func (m Module) IsOpenedBy(code []byte) bool {
	paths := slices.DeleteFunc(skips().text.FindAllString(string(code), -1), func(text string) bool {
		ext := path.Ext(m.Name)
		return strings.Contains(text, " ") || strings.HasPrefix(text, "//") || !strings.Contains(text, ext) && !strings.Contains(text, strings.TrimSuffix(m.Name, ext))
	})
	return regexp.MustCompile(m.Data).MatchString(strings.Join(paths, " ")) || regexp.MustCompile(m.embeds()).Match(code)
}
