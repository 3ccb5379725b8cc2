package fulltext

import (
	"slices"
	"strings"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
)

const (
	// maxStemBytes: anything longer is a hash or a blob, not a word.
	maxStemBytes = 40
	// maxCachedWords bounds an Analyzer's memory.
	maxCachedWords = 200_000
)

func wordSet(list string) map[string]bool {
	set := map[string]bool{}
	for w := range strings.FieldsSeq(list) {
		set[w] = true
	}
	return set
}

// stopWords are neither indexed nor searched for.
var stopWords = wordSet(`a about am an and any are as at be been being but by can could did do does for from
	had has have he her here him his how i if in into is it its me my no nor not of on or our she should so than
	that the their them then there these they this those to us was we were what when where which while who whom
	why will with would you your`)

// word is one spaced token, analysed.
type word struct {
	// folded is the token without case and accents.
	folded string
	// stem stands for the whole token. That of an identifier is made from its
	// parts joined, so getUserName and get_user_name share it.
	stem string
	stop bool
	// parts are an identifier's words; nil for a plain word.
	parts []word
}

func analyzeWord(raw string) word {
	folded := fold(raw)
	if strings.HasSuffix(folded, "n't") {
		return word{folded: folded, stem: "not", stop: true}
	}
	for _, clitic := range []string{"'s", "'ll", "'re", "'ve", "'d", "'m"} {
		if strings.HasSuffix(folded, clitic) {
			raw = raw[:strings.LastIndexAny(raw, "'’")]
			break
		}
	}
	parts := identifierParts(raw)
	w := plainWord(fold(strings.Join(parts, "")))
	if len(parts) > 1 {
		for _, part := range parts {
			w.parts = append(w.parts, plainWord(fold(part)))
		}
	}
	if strings.HasSuffix(folded, "'ll") {
		w.folded = "will"
	}
	return w
}

func plainWord(folded string) word {
	w := word{folded: folded, stem: folded, stop: folded == "" || stopWords[folded]}
	if len(folded) <= maxStemBytes && isASCII(folded) {
		env := snowballstem.NewEnv(folded)
		english.Stem(env)
		w.stem = env.Current()
	}
	return w
}

// appendTerms adds the terms under which w is indexed.
func (w word) appendTerms(terms []string) []string {
	if !w.stop {
		terms = append(terms, w.stem)
	}
	for _, part := range w.parts {
		terms = part.appendTerms(terms)
	}
	return terms
}

// Analyzer finds the terms of many texts, and remembers the words that it has
// seen. It is for one goroutine. A nil Analyzer works, and remembers nothing.
type Analyzer struct{ seen map[string]word }

// NewAnalyzer returns an empty Analyzer.
func NewAnalyzer() *Analyzer { return &Analyzer{seen: map[string]word{}} }

func (a *Analyzer) word(raw string) word {
	if a == nil {
		return analyzeWord(raw)
	}
	w, ok := a.seen[raw]
	if !ok {
		if len(a.seen) == maxCachedWords {
			clear(a.seen)
		}
		raw = strings.Clone(raw)
		w = analyzeWord(raw)
		a.seen[raw] = w
	}
	return w
}

// Terms returns the terms under which a document is indexed, sorted, with repeats.
func (a *Analyzer) Terms(text string) []string { return a.terms(text, true) }

// Terms is Analyzer.Terms for a single text.
func Terms(text string) []string { return (*Analyzer)(nil).Terms(text) }

// Query returns the distinct terms to search for. It is empty for a text of stop words and punctuation.
func Query(text string) []string { return slices.Compact((*Analyzer)(nil).terms(text, false)) }

// terms indexes an unspaced run by its pairs of characters. A document also gets
// each single character, for the queries that have only one.
func (a *Analyzer) terms(text string, document bool) []string {
	text = normalize(text)
	var terms []string
	for t := range tokens(text) {
		switch raw := text[t.start:t.end]; t.kind {
		case spaced:
			terms = a.word(raw).appendTerms(terms)
		case unspaced:
			chars := strings.Split(raw, "")
			if document || len(chars) == 1 {
				terms = append(terms, chars...)
			}
			for i := 1; i < len(chars); i++ {
				terms = append(terms, chars[i-1]+chars[i])
			}
		case mark:
		}
	}
	slices.Sort(terms)
	return terms
}
