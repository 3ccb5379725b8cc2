package testreport

import (
	"fmt"
	"strconv"
	"strings"
)

// Line is what coverage says of a line that has code.
type Line struct {
	Hit bool
	// InFunction says that loading the file does not run it. Where a format does not tell, it is false.
	InFunction bool
}

// Coverage has the lines of each file, which is named as its tool names it.
type Coverage map[string]map[int]Line

func (c Coverage) note(file string, number int, line Line) {
	if c[file] == nil {
		c[file] = map[int]Line{}
	}
	was := c[file][number]
	c[file][number] = Line{Hit: was.Hit || line.Hit, InFunction: was.InFunction || line.InFunction}
}

// maxBlock bounds the lines of one block of Go's profile.
const maxBlock = 10_000

// AddGo adds a profile of `go test -coverprofile`.
func (c Coverage) AddGo(data []byte) {
	for text := range strings.Lines(string(data)) {
		at := strings.LastIndexByte(text, ':')
		var first, last, column, statements, count int
		if _, err := fmt.Sscanf(text[at+1:], "%d.%d,%d.%d %d %d", &first, &column, &last, &column, &statements, &count); err != nil || at < 0 || statements == 0 {
			continue
		}
		for number := first; number <= last && number-first < maxBlock; number++ {
			c.note(text[:at], number, Line{Hit: count > 0, InFunction: true})
		}
	}
}

// AddLCOV adds a trace file. The line on which a function starts counts as run only if the function was.
func (c Coverage) AddLCOV(data []byte) {
	for record := range strings.SplitSeq(string(data), "end_of_record") {
		var file string
		lines, starts, functions := map[int]Line{}, map[string]int{}, map[int]Line{}
		for text := range strings.Lines(record) {
			kind, value, _ := strings.Cut(strings.TrimSpace(text), ":")
			first, rest, _ := strings.Cut(value, ",")
			number, _ := strconv.Atoi(first)
			switch kind {
			case "SF":
				file = value
			case "DA":
				lines[number] = Line{Hit: !strings.HasPrefix(rest, "0")}
			case "FN":
				starts[rest] = number
			case "FNDA":
				functions[starts[rest]] = Line{Hit: number > 0 || functions[starts[rest]].Hit, InFunction: true}
			}
		}
		for number, line := range functions {
			lines[number] = line
		}
		for number, line := range lines {
			c.note(file, number, line)
		}
	}
}
