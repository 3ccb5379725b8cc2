package fulltext

import (
	"iter"
	"math"
	"slices"
	"strings"
)

// maxFrequency is where a term's count in one document stops mattering.
const maxFrequency = 15

// Index is an inverted index in memory. The zero value is empty. It is for one goroutine.
type Index struct {
	lists  map[string]*postingList
	docs   int
	length int64
	// spellings is nil until MatchForms.
	spellings *spellings
}

type posting struct {
	doc       uint32
	frequency uint16
	// length is the document's, kept here so that scoring reads one array.
	length uint16
}

type postingList struct {
	// postings ascend by doc.
	postings []posting
	// shortest[f] is the least length seen with frequency f, or 0. It bounds the term's score.
	shortest [maxFrequency + 1]uint16
	// expected is scratch space for AddSegments.
	expected uint32
}

func (l *postingList) insert(p posting) {
	if n := len(l.postings); n == 0 || l.postings[n-1].doc < p.doc {
		l.postings = append(l.postings, p)
	} else {
		at, _ := l.find(p.doc, n)
		l.postings = slices.Insert(l.postings, at, p)
	}
	if least := &l.shortest[p.frequency]; *least == 0 || p.length < *least {
		*least = p.length
	}
}

// find returns where doc is or would be among the first n postings.
func (l *postingList) find(doc uint32, n int) (int, bool) {
	// Gallop down from the top: searches move through the list in that direction.
	low, high := 0, n
	for step := 1; step <= n; step *= 2 {
		if l.postings[n-step].doc < doc {
			low = n - step + 1
			break
		}
		high = n - step
	}
	for low < high {
		if middle := int(uint(low+high) >> 1); l.postings[middle].doc < doc {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < n && l.postings[low].doc == doc
}

// Add indexes a document under the result of Terms. The caller numbers
// documents; adding them in ascending order is fastest.
func (ix *Index) Add(doc uint32, terms []string) {
	ix.docs++
	ix.length += int64(len(terms))
	length := uint16(min(len(terms), math.MaxUint16))
	for term, count := range counted(terms) {
		ix.list(term).insert(posting{doc, uint16(min(count, maxFrequency)), length})
	}
}

// list returns a term's postings, and enters the term if it is new.
func (ix *Index) list(term string) *postingList {
	list := ix.lists[term]
	if list == nil {
		if ix.lists == nil {
			ix.lists = map[string]*postingList{}
		}
		list, term = &postingList{}, strings.Clone(term)
		ix.lists[term] = list
		ix.spellings.add(term)
	}
	return list
}

// Remove takes out a document that was added with these terms.
func (ix *Index) Remove(doc uint32, terms []string) {
	ix.docs--
	ix.length -= int64(len(terms))
	for term := range counted(terms) {
		list := ix.lists[term]
		if list == nil {
			continue
		}
		if at, found := list.find(doc, len(list.postings)); found {
			list.postings = slices.Delete(list.postings, at, at+1)
		}
		if len(list.postings) == 0 {
			delete(ix.lists, term)
			ix.spellings.remove(term)
		}
	}
}

// counted yields each distinct term of a sorted list with its count.
func counted(terms []string) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for start, end := 0, 0; start < len(terms); start = end {
			for end < len(terms) && terms[end] == terms[start] {
				end++
			}
			if !yield(terms[start], end-start) {
				return
			}
		}
	}
}

// Count returns how many documents hold term.
func (ix *Index) Count(term string) int {
	if list := ix.lists[term]; list != nil {
		return len(list.postings)
	}
	return 0
}

func (ix *Index) posting(term string, doc uint32) (posting, bool) {
	if list := ix.lists[term]; list != nil {
		if at, found := list.find(doc, len(list.postings)); found {
			return list.postings[at], true
		}
	}
	return posting{}, false
}

// Holding returns the documents above after that hold at least one term of every group, highest first.
func (ix *Index) Holding(groups [][]string, after uint32) []uint32 {
	if len(groups) == 0 {
		return nil
	}
	size := func(group []string) (n int) {
		for _, term := range group {
			n += ix.Count(term)
		}
		return n
	}
	var docs []uint32
	for _, term := range slices.MinFunc(groups, func(a, b []string) int { return size(a) - size(b) }) {
		if list := ix.lists[term]; list != nil {
			for i := len(list.postings) - 1; i >= 0 && list.postings[i].doc > after; i-- {
				docs = append(docs, list.postings[i].doc)
			}
		}
	}
	slices.Sort(docs)
	docs = slices.DeleteFunc(slices.Compact(docs), func(doc uint32) bool { return !ix.Holds(doc, groups) })
	slices.Reverse(docs)
	return docs
}

// Holds reports whether doc holds at least one term of every group.
func (ix *Index) Holds(doc uint32, groups [][]string) bool {
	for _, group := range groups {
		if !slices.ContainsFunc(group, func(term string) bool { _, found := ix.posting(term, doc); return found }) {
			return false
		}
	}
	return true
}
