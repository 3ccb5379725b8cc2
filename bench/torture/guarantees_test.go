package main

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheGuaranteesNameRealTestsAndEveryChecker(t *testing.T) {
	tree := os.DirFS("../..")
	declared, declaration := map[string]bool{}, regexp.MustCompile(`(?m)^func ((?:Test|Fuzz)\w+)\(`)
	require.NoError(t, fs.WalkDir(tree, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(tree, path)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			declared[string(match[1])] = true
		}
		return err
	}))
	page, err := fs.ReadFile(tree, "docs/guarantees.md")
	require.NoError(t, err)
	named := regexp.MustCompile(`\b(Test|Fuzz)[A-Z]\w+`).FindAllString(string(page), -1)
	require.NotEmpty(t, named)
	for _, name := range named {
		assert.True(t, declared[name], "docs/guarantees.md names %s, and there is no such test", name)
	}
	for _, c := range checkers {
		assert.True(t, strings.Contains(string(page), "*"+c.name+"*"), "docs/guarantees.md leaves out the checker %s", c.name)
	}
}

func TestEveryFailpointHasItsPlaceInTheSourceAndAChecker(t *testing.T) {
	tree, placed := os.DirFS("../.."), ""
	require.NoError(t, fs.WalkDir(tree, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		source, err := fs.ReadFile(tree, path)
		placed += strings.Join(regexp.MustCompile(`failpoint\.On\(failpoint\.\w+\)`).FindAllString(string(source), -1), "")
		return err
	}))
	list, err := fs.ReadFile(tree, "internal/failpoint/failpoint.go")
	require.NoError(t, err)
	declared := regexp.MustCompile(`(\w+) +Name = "(.+)"`).FindAllStringSubmatch(string(list), -1)
	require.Len(t, declared, len(plants))
	for _, match := range declared {
		assert.Contains(t, placed, "(failpoint."+match[1]+")", "the planted bug is gone from the source")
		assert.True(t, slices.ContainsFunc(plants, func(p plant) bool { return string(p.bug) == match[2] }), match[1])
	}
}
