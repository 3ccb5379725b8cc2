package persistence

import "github.com/crewlatch/crewlatch/messages"

// The tables of what crews have done. Each comment gives the key's parts.
var (
	// Spans: Str(project), Num(task's number, or 0), Num(start in Unix nanoseconds), Str(worker).
	Spans = newTable[messages.Span]("crew-span")
	// Transcripts: Str(project), Num(task's number), Num(line's number).
	Transcripts = newTable[messages.TranscriptLine]("crew-line")
)

func init() { // They are only shown.
	skip(Spans)
	skip(Transcripts)
}
