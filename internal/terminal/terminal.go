// Package terminal turns what programs print into what a person would see of it.
package terminal

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	// height is how many rows the cursor can go back up, and maxColumn how far it can be sent to the right.
	height, maxColumn = 100, 1000
)

var escape = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]_P][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z]|[=>78Mc])?`)
})

// Screen is a terminal of endless width without colours. It follows carriage returns,
// backspaces, and the codes that move the cursor and erase, with which programs redraw their progress.
type Screen struct {
	// Line takes each row once the cursor can no longer reach it.
	Line func(string)
	// Width, if not 0, is the number of bytes after which Write drops the rest of a line.
	Width int

	rows     []string
	row, col int
	// cells, if not nil, is the cursor's row while it is being changed.
	cells   []rune
	partial []byte
}

// Plain reports whether text has nothing that a terminal would act on, other than line feeds and tabs.
func Plain(text string) bool {
	return strings.IndexByte(text, '\x1b') < 0 && strings.IndexByte(text, '\r') < 0 && strings.IndexByte(text, '\b') < 0
}

// Shown returns text as a terminal would have left it.
func Shown(text string) string {
	if Plain(text) {
		return text
	}
	var out strings.Builder
	s := Screen{Line: func(line string) { out.WriteString(line + "\n") }}
	s.Print(text)
	if s.Flush() {
		return out.String()
	}
	return strings.TrimSuffix(out.String(), "\n")
}

// Write is Print for output that comes in arbitrary pieces.
func (s *Screen) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		end := bytes.IndexAny(rest, "\r\n")
		text := rest
		if end >= 0 {
			text = rest[:end]
		}
		if s.Width > 0 {
			text = text[:min(len(text), max(s.Width-len(s.partial), 0))]
		}
		if s.partial = append(s.partial, text...); end < 0 {
			break
		}
		s.Print(string(append(s.partial, rest[end])))
		s.partial, rest = s.partial[:0], rest[end+1:]
	}
	return len(p), nil
}

// Print shows text, which must not end inside a character or an escape sequence.
func (s *Screen) Print(text string) {
	for line := range strings.Lines(text) {
		line, ends := strings.CutSuffix(line, "\n")
		if whole := strings.TrimSuffix(line, "\r"); ends && s.row == len(s.rows) && s.cells == nil && s.col == 0 && Plain(whole) {
			s.rows = append(s.rows, whole)
		} else {
			s.draw(line)
		}
		if ends {
			s.moveTo(s.row + 1)
			s.col = 0
		}
	}
}

// Flush gives out the rows that are left, and reports whether the last one was ended.
func (s *Screen) Flush() (ended bool) {
	s.Print(string(s.partial))
	s.moveTo(s.row)
	for len(s.rows) > s.row && s.rows[len(s.rows)-1] == "" {
		s.rows = s.rows[:len(s.rows)-1]
	}
	ended = len(s.rows) <= s.row
	for _, row := range s.rows {
		s.Line(row)
	}
	*s = Screen{Line: s.Line, Width: s.Width}
	return ended
}

func (s *Screen) moveTo(row int) {
	for len(s.rows) < row || s.cells != nil && len(s.rows) <= s.row {
		s.rows = append(s.rows, "")
	}
	if s.cells != nil {
		s.rows[s.row], s.cells = string(s.cells), nil
	}
	for s.row = max(row, 0); s.row > height; s.row-- {
		s.Line(s.rows[0])
		s.rows = s.rows[1:]
	}
}

// edit makes the cursor's row changeable.
func (s *Screen) edit() {
	if s.cells == nil {
		if s.cells = []rune{}; s.row < len(s.rows) {
			s.cells = []rune(s.rows[s.row])
		}
	}
}

func (s *Screen) draw(text string) {
	for text != "" {
		r, n := utf8.DecodeRuneInString(text)
		switch r {
		case '\r':
			s.col = 0
		case '\b':
			s.col = max(s.col-1, 0)
		case '\x1b':
			n = len(escape().FindString(text))
			s.obey(text[:n])
		default:
			if s.Width > 0 && s.col >= s.Width {
				break
			}
			for s.edit(); len(s.cells) <= s.col; {
				s.cells = append(s.cells, ' ')
			}
			s.cells[s.col] = r
			s.col++
		}
		text = text[n:]
	}
}

// obey ignores the codes that clear the whole screen, since what they clear was there to be read.
func (s *Screen) obey(code string) {
	argument, isControl := strings.CutPrefix(code[:len(code)-1], "\x1b[")
	if !isControl || code[len(code)-1] == 'm' {
		return
	}
	mode, _ := strconv.Atoi(argument)
	n := min(max(mode, 1), maxColumn)
	switch letter := code[len(code)-1]; letter {
	case 'A', 'F':
		s.moveTo(s.row - n)
	case 'B', 'E':
		s.moveTo(min(s.row+n, max(len(s.rows), s.row+1)))
	case 'C':
		s.col = max(s.col, min(s.col+n, maxColumn))
	case 'D':
		s.col = max(s.col-n, 0)
	case 'G':
		s.col = n - 1
	case 'K', 'J':
		if letter == 'J' && mode != 0 {
			return
		}
		s.edit()
		s.erase(mode)
		if letter == 'J' {
			s.rows = s.rows[:min(len(s.rows), s.row+1)]
		}
	}
	if strings.ContainsAny(code[len(code)-1:], "EF") {
		s.col = 0
	}
}

// erase clears the row from the cursor on (mode 0), up to it (1), or whole (2).
func (s *Screen) erase(mode int) {
	switch {
	case mode == 0:
		s.cells = s.cells[:min(s.col, len(s.cells))]
	case mode == 1 && s.col+1 < len(s.cells):
		copy(s.cells, []rune(strings.Repeat(" ", s.col+1)))
	default:
		s.cells = s.cells[:0]
	}
}
