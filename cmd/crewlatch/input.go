package main

import (
	"io"

	"github.com/crewlatch/crewlatch/internal/textfile"
)

// asText gives up to most bytes of a user's text as UTF-8. A BOM is dropped, and UTF-16 that has one is converted.
func asText(r io.Reader, most int64) io.Reader {
	return io.LimitReader(textfile.Marked(r), most)
}

func readText(r io.Reader, most int64) ([]byte, error) { return io.ReadAll(asText(r, most)) }
