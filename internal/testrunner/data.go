package testrunner

import (
	"path"
	"regexp"
	"strings"
	"sync"
)

const (
	// onlyTestWords, as a whole name, are of data whatever the source says. mayBeTestWords name the product's own things too.
	onlyTestWords  = `expected|want|goldens?|test(data|cases?)`
	mayBeTestWords = `test(s|ing)?|cases?|fixtures?|snapshots?|vectors?`
	quotes         = "\"'`"
)

var testWord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:^|[^a-z])(?:(` + onlyTestWords + `)|` + mayBeTestWords + `)(?:[^a-z]|$)`)
})

// dataOf returns the names by which tests may know a file that is no code of the runner's. They are the parts of its path
// that have a word for tests, and its ending from that word on, which is what a glob has.
func (s Suite) dataOf(inDir string) (modules []Module) {
	parts := strings.Split(inDir, "/")
	for i, part := range parts {
		word := testWord().FindStringSubmatchIndex(part)
		if word == nil || s.isOwnCode(s.dir+inDir) {
			continue
		}
		m := Module{Path: s.dir + path.Join(parts[:i+1]...), Name: part, Named: true, home: true, Sure: word[3]-word[2] == len(part)}
		if m.Data = "[/" + quotes + "]NAME[/" + quotes + "]"; i == len(parts)-1 && path.Ext(part) != "" {
			m.Data = `(^|[^[:alnum:]_.-])NAME([^[:alnum:]_]|$)`
		}
		if modules = append(modules, m); i == len(parts)-1 && word[0] > 0 {
			m.Name, m.Data = part[word[0]:], "([*}"+quotes+"]|%[sdv])NAME["+quotes+"]"
			modules = append(modules, m)
		}
	}
	return modules
}
