// Package search finds the lines of a work tree that match a regular expression.
package search

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/crewlatch/crewlatch/internal/files"
	"github.com/crewlatch/crewlatch/internal/globs"
	"github.com/crewlatch/crewlatch/internal/textfile"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// batchFiles is how many files are searched side by side before the walk goes on.
	batchFiles = 512
	maxSkipped = 10
	// lead is how much of a long line is shown before its match.
	lead = 80
)

type search struct {
	reader  *files.Reader
	matcher *matcher
	// wanted is the number of matches that settles the page: those skipped, those shown, and one more.
	wanted  int
	matches []messages.FileMatch
	skipped []string

	encoding string
	unread   unreadText
	// failure is that of the one file that the search was pointed at.
	failure error
}

// Search answers file_search.
func Search(ctx context.Context, reader *files.Reader, req messages.FileSearch) (messages.FileMatches, error) {
	m, err := newMatcher(req.Pattern)
	if err != nil {
		return messages.FileMatches{}, err
	}
	start := cmp.Or(req.Path, ".")
	keeps, err := fileFilter(req.Glob)
	if err != nil {
		return messages.FileMatches{}, err
	}
	limit := messages.Limit(req.Limit, messages.DefaultSearchLimit, messages.MaxSearchLimit)
	if _, err := textfile.Lookup(req.Encoding); err != nil {
		return messages.FileMatches{}, err
	}
	s := &search{reader: reader, matcher: m, wanted: req.Offset + limit + 1, encoding: req.Encoding}
	var batch []files.Found
	kept := false
	err = reader.Walk(ctx, start, func(file files.Found) bool {
		if file.Err != nil || keeps(file) {
			batch, kept = append(batch, file), kept || file.Err == nil
		}
		if len(batch) == batchFiles {
			s.scan(ctx, batch)
			batch = batch[:0]
		}
		return len(s.matches) < s.wanted && ctx.Err() == nil
	})
	s.scan(ctx, batch)
	if err = cmp.Or(err, s.failure, ctx.Err()); err != nil {
		return messages.FileMatches{}, err
	}
	budget := messages.MaxFilePage
	if req.Limit == 0 {
		budget = messages.PageBytes
	}
	page := messages.FileMatches{Matches: []messages.FileMatch{}, Skipped: s.skipped, Notice: s.unread.notice()}
	if !kept && req.Glob != "" {
		page.Notice = fmt.Sprintf("The glob %q matches no file that git does not ignore, so nothing was searched. Write several as one, like *.{ts,tsx}.", messages.Clip(req.Glob, 200))
	}
	for _, match := range s.matches[min(req.Offset, len(s.matches)):] {
		budget -= len(match.Path) + len(match.Text)
		if page.HasMore = page.Count == limit || budget < 0 && page.Count > 0; page.HasMore {
			break
		}
		page.Matches, page.Count = append(page.Matches, match), page.Count+1
	}
	return page, nil
}

// unreadText is the first of the files with bytes that are no text, and how many there are.
type unreadText struct {
	name    string
	reading textfile.Reading
	count   int
}

func (u unreadText) notice() string {
	if u.count > 1 {
		u.name += fmt.Sprintf(" (like %d more)", u.count-1)
	}
	return u.reading.Notice(u.name, "`encoding`")
}

// fileFilter reads a glob, which may be meant from the top of the work tree or from where the search starts.
func fileFilter(pattern string) (keeps func(files.Found) bool, err error) {
	if pattern == "" {
		return func(files.Found) bool { return true }, nil
	}
	rest, negated := strings.CutPrefix(pattern, "!")
	glob, valid := globs.New(rest)
	if !valid || rest == "" {
		return nil, messages.Errorf(messages.InvalidInput, "glob %q is not valid; write it like *.go, src/**/*.{ts,tsx} or !*_test.go", messages.Clip(pattern, 200))
	}
	return func(file files.Found) bool {
		return negated != (glob.Covers(file.Path, false) || file.Below != file.Path && glob.Covers(file.Below, false))
	}, nil
}

// scan takes results in the order of the files, and none past the wanted, so that no result depends on timing.
func (s *search) scan(ctx context.Context, batch []files.Found) {
	matches, failures := make([][]messages.FileMatch, len(batch)), make([]error, len(batch))
	used := make([]textfile.Reading, len(batch))
	missing := s.wanted - len(s.matches)
	var found atomic.Int64
	files.Each(len(batch), func(i int, buf *[]byte) bool {
		used[i], failures[i] = s.reader.Scan(batch[i], s.encoding, buf, func(c files.Chunk) bool {
			matches[i] = s.inChunk(matches[i], batch[i].Path, c, missing)
			return len(matches[i]) < missing && ctx.Err() == nil
		})
		return found.Add(int64(len(matches[i]))) < int64(missing) && ctx.Err() == nil
	})
	for i := 0; i < len(batch) && len(s.matches) < s.wanted; i++ {
		s.matches = append(s.matches, matches[i]...)
		if used[i].BadLine > 0 {
			if s.unread.count++; s.unread.count == 1 {
				s.unread.name, s.unread.reading = files.Spell(batch[i].Path), used[i]
			}
		}
		if batch[i].Named() {
			s.failure = failures[i]
		}
		if failures[i] != nil && len(s.skipped) < maxSkipped {
			s.skipped = append(s.skipped, messages.AsError(failures[i]).Message)
		}
	}
}

// inChunk matches the text as it is, and appends its lines as they are masked.
func (s *search) inChunk(matches []messages.FileMatch, path string, c files.Chunk, most int) []messages.FileMatch {
	var masked string
	firstLine := 0 // of masked
	s.matcher.lines(c.Text, func(line, column int) bool {
		number := c.Line + line - 1
		if len(matches) > 0 && matches[len(matches)-1].Line == number {
			return true // Another piece of a very long line.
		}
		if firstLine == 0 {
			masked, firstLine = s.reader.Masked(c), 1
		}
		for ; firstLine < line; firstLine++ {
			_, masked, _ = strings.Cut(masked, "\n")
		}
		shown, _, _ := strings.Cut(masked, "\n")
		matches = append(matches, messages.FileMatch{Path: files.Spell(path), Line: number, Text: strings.Clone(around(shown, column))})
		return len(matches) < most
	})
	return matches
}

// around cuts a long line to the part near a column.
func around(line string, column int) string {
	if from := min(column-lead, len(line)-messages.MaxMatchText+len("…")); len(line) > messages.MaxMatchText && from > 0 {
		for !utf8.RuneStart(line[from]) {
			from++
		}
		line = "…" + line[from:]
	}
	return messages.Clip(line, messages.MaxMatchText)
}
