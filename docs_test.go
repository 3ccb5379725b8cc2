package crewlatch_test

import (
	"os"
	"os/exec"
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

// An alias would show no fields in `go doc`.
func TestTheEmbeddingGuideNamesOnlyWhatGoDocShows(t *testing.T) {
	api, err := exec.Command("go", "doc", "-all", ".").Output()
	require.NoError(t, err)
	assert.Empty(t, regexp.MustCompile(`(?m)^type \w+ = .*`).FindAllString(string(api), -1))
	named := regexp.MustCompile("`(?:[A-Z]\\w+\\.)?([A-Z]\\w+)`").FindAllStringSubmatch(prose(t, "docs/embedding.md"), -1)
	require.NotEmpty(t, named)
	for _, name := range named {
		assert.True(t, regexp.MustCompile(`(?m)^(func (\(.*?\) )?|type |\t)`+name[1]+`\b`).Match(api), "the API has no %s", name[0])
	}
}
