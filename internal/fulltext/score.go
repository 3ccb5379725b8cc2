package fulltext

import "math"

const (
	// priorDocs is added to the number of documents, so that in a nearly empty
	// index a word that is present weighs about as much as one that is not.
	priorDocs = 20
	// fullMatch is the score of a document of average length that holds each term of the query once.
	fullMatch = 0.8
)

// bm25 holds the formula's parameters: k1 is how much a repeated word counts, and b how much a document's length does.
type bm25 struct{ k1, b float64 }

var (
	// wholeWords, the usual parameters, are those of Score. A gate's threshold depends on them.
	wholeWords = bm25{k1: 1.2, b: 0.75}
	// shortTexts are those of a Search. In a sentence or two, which words are present matters more than how often.
	shortTexts = bm25{k1: 0.5, b: 0.5}
)

// Hit is a document that a search found.
type Hit struct {
	Doc uint32
	// Score lies in 0..1 and depends on the query and the document, not on the other hits.
	Score float64
}

type scorer struct {
	// A posting's share is top × f / (f + base + perLength × length).
	top, base, perLength float64
	docs                 float64
}

func (ix *Index) scorer(p bm25) scorer {
	average := max(float64(ix.length), 1) / max(float64(ix.docs), 1)
	return scorer{top: 1 + p.k1, base: p.k1 * (1 - p.b), perLength: p.k1 * p.b / average, docs: float64(ix.docs + priorDocs)}
}

// share is 1 for a term that stands once in a document of average length.
func (s scorer) share(frequency, length uint16) float64 {
	f := float64(frequency)
	return s.top * f / (f + s.base + s.perLength*float64(length))
}

// rarity is the weight of a term that count documents hold.
func (s scorer) rarity(count float64) float64 {
	n := min(max(count, 1), s.docs-priorDocs+1)
	return math.Log(1 + (s.docs-n+0.5)/(n+0.5))
}

// scale maps the weighted mean of a document's shares onto 0..1. It keeps the order.
func scale(mean float64) float64 {
	most := 1 + wholeWords.k1
	return 1 - math.Pow(1-mean/most, math.Log(1-fullMatch)/math.Log(1-1/most))
}

// Score returns one document's score for the result of Query. It counts whole words and English stems only.
func (ix *Index) Score(query []string, doc uint32) float64 {
	s := ix.scorer(wholeWords)
	var sum, most float64
	for _, term := range query {
		weight := s.rarity(float64(ix.Count(term)))
		most += weight
		if p, found := ix.posting(term, doc); found {
			sum += weight * s.share(p.frequency, p.length)
		}
	}
	if sum == 0 {
		return 0
	}
	return scale(sum / most)
}
