package testrunner

import (
	"bytes"
	"regexp"
	"sync"
)

// plainSkip matches the ways to switch a test off on every machine. A skip in a body counts as the first statement only,
// since a later one may depend on those before it.
var plainSkip = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)\*testing\.T\) \{(\s*(//.*|\w+\.Parallel\(\)))*\s*\w+\.Skip|` +
		`mark\.(skip\b|xfail(\s*$|[,)\]]|\(\s*(\)|reason|strict|raises|run)))|@(unittest\.)?(skip\(|expectedFailure)|` +
		`def test.*:\s*("""[^"]*"""\s*)?(pytest\.(skip|xfail)|self\.skipTest)\(|` +
		`^\s*((it|test|describe|suite|context)(\.concurrent)?\.(skip|only)|[xf](it|test|describe))[(.]|\{\s*(skip|todo): (true|['"])|` +
		`#\[ignore\b|@(Disabled|Ignore)\b`)
})

// AddsPlainSkip reports whether a test file has gained a skip without a condition.
func AddsPlainSkip(was, now []byte) bool {
	return len(plainSkip().FindAll(now, -1)) > len(plainSkip().FindAll(was, -1))
}

// Spells reports whether a file has the text that declares a test, even where no runner would come to it.
func Spells(source []byte, title string) bool {
	for _, around := range [][2]string{{" ", "("}, {"'", "'"}, {`"`, `"`}, {"`", "`"}} {
		if title != "" && bytes.Contains(source, []byte(around[0]+title+around[1])) {
			return true
		}
	}
	return false
}
