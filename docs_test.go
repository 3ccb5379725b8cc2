package crewlatch_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeBlock  = regexp.MustCompile("(?ms)^```.*?^```")
	heading    = regexp.MustCompile(`(?m)^#+ (.*)`)
	linkTarget = regexp.MustCompile(`\]\(([^):]*)\)`)
	notInSlug  = regexp.MustCompile(`[^\w -]`)
)

func prose(t *testing.T, page string) string {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	return codeBlock.ReplaceAllString(string(text), "")
}

// anchors returns those that GitHub gives a page's headings.
func anchors(t *testing.T, page string) (all []string) {
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		title := strings.ToLower(linkTarget.ReplaceAllString(match[1], ""))
		all = append(all, strings.ReplaceAll(notInSlug.ReplaceAllString(title, ""), " ", "-"))
	}
	return all
}

func TestEveryLinkLeadsSomewhereAndTheReadmeToEveryPage(t *testing.T) {
	pages, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range pages {
		assert.Contains(t, prose(t, "README.md"), "]("+page+")")
	}
	for _, page := range append(pages, "README.md", "CHANGELOG.md") {
		text := prose(t, page)
		assert.NotRegexp(t, `(?m)^<{7} `, text, "%s has a conflict's marker", page)
		for _, link := range linkTarget.FindAllStringSubmatch(text, -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if assert.FileExists(t, target, "%s links to it", page) && anchor != "" {
				assert.Contains(t, anchors(t, target), anchor, "%s links to %s", page, link[1])
			}
		}
	}
}
