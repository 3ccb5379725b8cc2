// Package fulltext turns text into search terms, ranks documents with BM25, and
// decides whether a text states a phrase. It touches no disk and no clock.
package fulltext

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/words"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

type tokenKind int

const (
	// spaced is a word or identifier of a script that separates its words.
	spaced tokenKind = iota
	// unspaced is a run of a script that does not, such as Han.
	unspaced
	// mark is punctuation, a symbol or a line break.
	mark
)

// token is text[start:end] of a normalized text.
type token struct {
	kind       tokenKind
	start, end int
}

// normalize merges the forms that only differ in width or composition.
func normalize(text string) string {
	if isASCII(text) {
		return text
	}
	return norm.NFKC.String(strings.ToValidUTF8(text, " "))
}

// tokens cuts a normalized text at Unicode word boundaries, and joins again
// what those rules cut into single characters.
func tokens(text string) iter.Seq[token] {
	return func(yield func(token) bool) {
		var run token
		emit := func(t token) bool {
			if t.kind == unspaced && run.end == t.start && run.end > run.start {
				run.end = t.end
				return true
			}
			if run.end > run.start && !yield(run) {
				return false
			}
			if run = (token{}); t.kind == unspaced {
				run = t
				return true
			}
			return yield(t)
		}
		for segments := words.FromString(text); segments.Next(); {
			segment, start := segments.Value(), segments.Start()
			if !strings.ContainsFunc(segment, isWordRune) {
				if strings.Trim(segment, " \t") != "" && !emit(token{mark, start, start + len(segment)}) {
					return
				}
				continue
			}
			for segment != "" {
				kind, n := scriptRun(segment)
				if !emit(token{kind, start, start + n}) {
					return
				}
				segment, start = segment[n:], start+n
			}
		}
		if run.end > run.start {
			yield(run)
		}
	}
}

// scriptRun measures the start of s that is all spaced or all unspaced.
func scriptRun(s string) (tokenKind, int) {
	first, _ := utf8.DecodeRuneInString(s)
	want := isUnspaced(first)
	n := strings.IndexFunc(s, func(r rune) bool { return isUnspaced(r) != want && !unicode.IsMark(r) })
	if n <= 0 {
		n = len(s)
	}
	if want {
		return unspaced, n
	}
	return spaced, n
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

// isUnspaced includes Hangul, whose words carry their particles.
func isUnspaced(r rune) bool {
	return r >= 0x0E00 && (r == 'ー' || unicode.In(r,
		unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// plainLetters covers the letters whose accent is not a separate mark.
var plainLetters = strings.NewReplacer("ø", "o", "ł", "l", "đ", "d", "ı", "i", "æ", "ae", "œ", "oe", "’", "'")

// fold removes case and accents.
func fold(word string) string {
	if isASCII(word) {
		return strings.ToLower(word)
	}
	bare := strings.Map(func(r rune) rune {
		if isAccent(r) {
			return -1
		}
		return r
	}, norm.NFD.String(cases.Fold().String(word)))
	return plainLetters.Replace(norm.NFC.String(bare))
}

// isAccent covers the marks of Latin, Greek, Cyrillic, Hebrew and Arabic, which
// writers often leave out, and invisible formatting. The vowel marks of other
// scripts are part of the word.
func isAccent(r rune) bool {
	return r >= 0x0300 && (r <= 0x06FF && unicode.Is(unicode.Mn, r) || unicode.Is(unicode.Cf, r))
}

// identifierParts cuts getUserName, foo_bar, os.Stdout and HTTPServer into their
// words. A number such as 1.2.3 stays whole.
func identifierParts(word string) []string {
	runes := []rune(word)
	var parts []string
	start := 0
	cut := func(end, next int) {
		if end > start {
			parts = append(parts, string(runes[start:end]))
		}
		start = next
	}
	for i, r := range runes {
		var before, after rune
		if i > 0 {
			before = runes[i-1]
		}
		if i+1 < len(runes) {
			after = runes[i+1]
		}
		switch {
		case r == '.' && unicode.IsDigit(before) && unicode.IsDigit(after):
		case !isWordRune(r) && !unicode.IsMark(r) && !isAccent(r):
			cut(i, i+1)
		case !unicode.IsUpper(r):
		case unicode.IsLower(before) || unicode.IsDigit(before) && unicode.IsLower(after):
			cut(i, i)
		case unicode.IsUpper(before) && unicode.IsLower(after) && (after != 's' || i+2 < len(runes)):
			// The last capital starts a word, except in a plural such as "APIs".
			cut(i, i)
		}
	}
	cut(len(runes), len(runes))
	return parts
}
