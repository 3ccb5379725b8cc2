package fulltext

// AnalysisVersion changes whenever Terms gives another result for some text. A Segment of another version is of no use.
const AnalysisVersion = 1

// Segment is an index laid out for storing: a few long slices, which are quick to decode.
type Segment struct {
	Docs   int
	Length int64
	// Terms[i] has the next Counts[i] of Postings.
	Terms  []string
	Counts []uint32
	// Postings packs, from the highest bits down, the distance from the term's previous document, the length and the frequency.
	Postings []uint64
}

const frequencyBits, lengthBits = 4, 16

// Segment returns the index's contents.
func (ix *Index) Segment() Segment {
	s := Segment{Docs: ix.docs, Length: ix.length}
	for term, list := range ix.lists {
		s.Terms, s.Counts = append(s.Terms, term), append(s.Counts, uint32(len(list.postings)))
		var previous uint32
		for _, p := range list.postings {
			s.Postings = append(s.Postings, (uint64(p.doc-previous)<<lengthBits|uint64(p.length))<<frequencyBits|uint64(p.frequency))
			previous = p.doc
		}
	}
	return s
}

// AddSegment adds documents that the index does not hold yet. Adding segments in ascending order is fastest.
func (ix *Index) AddSegment(s Segment) {
	ix.docs += s.Docs
	ix.length += s.Length
	rest := s.Postings
	for i, term := range s.Terms {
		list := ix.list(term)
		var doc uint32
		for _, packed := range rest[:s.Counts[i]] {
			doc += uint32(packed >> (lengthBits + frequencyBits))
			list.insert(posting{doc, uint16(packed & maxFrequency), uint16(packed >> frequencyBits)})
		}
		rest = rest[s.Counts[i]:]
	}
}
