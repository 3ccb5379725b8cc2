package fulltext

import (
	"encoding/binary"
	"slices"
)

// AnalysisVersion changes whenever Terms gives another result for some text. A Segment of another version is of no use.
const AnalysisVersion = 1

// Segment is an index laid out for storing: a few long slices, which are quick to decode.
type Segment struct {
	Docs   int
	Length int64
	// Terms[i] has the next Counts[i] of Postings.
	Terms  []string
	Counts []uint32
	// Postings has a varint for each that packs, from the highest bits down, the distance from the term's previous document, the length and the frequency.
	Postings []byte
}

const frequencyBits, lengthBits = 4, 16

// Segment returns the index's contents.
func (ix *Index) Segment() Segment {
	s := Segment{Docs: ix.docs, Length: ix.length}
	for term, list := range ix.lists {
		s.Terms, s.Counts = append(s.Terms, term), append(s.Counts, uint32(len(list.postings)))
		var previous uint32
		for _, p := range list.postings {
			s.Postings = binary.AppendUvarint(s.Postings, (uint64(p.doc-previous)<<lengthBits|uint64(p.length))<<frequencyBits|uint64(p.frequency))
			previous = p.doc
		}
	}
	return s
}

// AddSegments adds documents that the index does not hold yet. Adding them in ascending order, and many at once, is fastest.
func (ix *Index) AddSegments(segments []Segment) {
	// Each list grows once, by all that the segments have for it.
	lists := make([][]*postingList, len(segments))
	for i, s := range segments {
		lists[i] = make([]*postingList, len(s.Terms))
		for j, term := range s.Terms {
			lists[i][j] = ix.list(term)
			lists[i][j].expected += s.Counts[j]
		}
	}
	for i, s := range segments {
		ix.docs += s.Docs
		ix.length += s.Length
		rest := s.Postings
		for j, list := range lists[i] {
			list.postings, list.expected = slices.Grow(list.postings, int(list.expected)), 0
			var doc uint32
			for range s.Counts[j] {
				packed, n := binary.Uvarint(rest)
				doc, rest = doc+uint32(packed>>(lengthBits+frequencyBits)), rest[n:]
				list.insert(posting{doc, uint16(packed & maxFrequency), uint16(packed >> frequencyBits)})
			}
		}
	}
}
