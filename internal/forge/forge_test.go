package forge

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/internal/policy"
)

func TestARemoteTellsWhereTheTokenMayGo(t *testing.T) {
	for _, c := range []struct{ remote, web, want string }{
		{"git@github.com:Acme/shop.git", "", "https://api.github.com/ github.com/acme/shop"},
		{"ssh://git@ssh.github.com:443/acme/shop", "", "https://api.github.com/ github.com/acme/shop"},
		{"http://me:secret@GitHub.com/acme/shop.git/", "", "https://api.github.com/ github.com/acme/shop"},
		{"acme@acme.ghe.com:acme/shop.git", "", "https://api.acme.ghe.com/ acme.ghe.com/acme/shop"},
		{"https://github.com.example.test/acme/shop", "", "https://github.com.example.test/api/v1/ github.com.example.test/acme/shop"},
		{"https://github.com@example.test:3000/git/acme/shop", "", "https://example.test:3000/git/api/v1/ example.test/acme/shop"},
		{"ssh://git@example.test:2222/acme/shop.git", "", "https://example.test/api/v1/ example.test/acme/shop"},
		{"git@example.test:acme/shop.git", "http://example.test:3000/", "http://example.test:3000/api/v1/ example.test/acme/shop"},
		{"git@example.test:acme/shop.git", "https://other.test", "own host"},
		{"https://example.test/acme/shop", "http://example.test", "no less secure"},
		{"/srv/acme/shop.git", "", ErrNone.Error()},
		{"file:///srv/acme/shop.git", "", ErrNone.Error()},
		{"example.test:shop.git", "", ErrNone.Error()},
	} {
		site, _, err := Parse(c.remote, c.web)
		if err != nil {
			assert.ErrorContains(t, err, c.want, c.remote)
		} else {
			assert.Equal(t, c.want, site.api().String()+" "+site.String(), c.remote)
		}
	}
}

func TestEachKindOfHostHasItsOwnToken(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	sites := map[string]Site{
		"GITHUB_TOKEN":            {Kind: GitHub, Web: url.URL{Host: "github.com"}},
		"GITHUB_ENTERPRISE_TOKEN": {Kind: GitHub, Web: url.URL{Host: "example.test"}},
		"FORGEJO_TOKEN":           {Kind: Gitea, Web: url.URL{Host: "example.test"}},
	}
	for set := range sites {
		for _, name := range policy.TokenVariables() {
			t.Setenv(name, map[bool]string{true: "secret"}[name == set])
		}
		for name, site := range sites {
			token, _, err := site.token(t.Context())
			assert.Equal(t, name == set, token == "secret" && err == nil, "%s for the site of %s", set, name)
		}
		assert.Equal(t, []string{"PATH=/"}, WithoutTokens([]string{set + "=secret", "PATH=/"}))
	}
}

func TestTheTokenStaysWithTheAPI(t *testing.T) {
	var seen []string
	echo := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		seen = append(seen, r.Header.Get("Authorization")+"|"+string(body))
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		} else {
			fmt.Fprint(w, "it is secret")
		}
	}
	api, other := httptest.NewServer(http.HandlerFunc(echo)), httptest.NewServer(http.HandlerFunc(echo))
	defer api.Close()
	defer other.Close()
	address, _ := url.Parse(api.URL + "/api/")
	client := http.Client{Transport: &transport{api: address, token: "secret"}}
	for _, to := range []string{other.URL + "/api/", api.URL + "/raw/"} {
		seen = nil
		resp, err := client.Post(api.URL+"/api/?to="+to, "text/plain", strings.NewReader("my secret"))
		require.NoError(t, err)
		reply, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		assert.Equal(t, []string{"Bearer secret|my [redacted]", "|", "it is [redacted]"}, append(seen, string(reply)))
	}
}

func TestARateLimitSaysWhenItEnds(t *testing.T) {
	now := time.Unix(1e9, 0)
	for _, c := range []struct {
		status int
		header http.Header
		body   string
		want   time.Duration
	}{
		{403, nil, `{"message":"no"}`, 0},
		{403, nil, `{"message":"You have exceeded a secondary rate limit"}`, time.Minute},
		{403, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {"1000000600"}}, "", 10 * time.Minute},
		{404, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {"1000000600"}}, "", 0},
		{429, http.Header{"Retry-After": {"7"}}, "<html>", 7 * time.Second},
		{503, http.Header{"Retry-After": {now.Add(time.Hour).UTC().Format(http.TimeFormat)}}, "", time.Hour},
		{429, http.Header{"Retry-After": {"99999999"}}, "", longestLimit},
	} {
		at := refusalOf(&http.Response{StatusCode: c.status, Header: c.header}, []byte(c.body), now).RetryAt
		assert.Equal(t, c.want, max(at.Sub(now), 0), "%+v", c)
	}
}

func texts() *rapid.Generator[string] {
	words := rapid.SampledFrom([]string{
		"@", "ann", "#", "!", "1", " ", "\n", "\r", "\\", "`", "```", "&", "&#64;", "&#x23;", "&commat;", "&num;", "&#49;", "GH-", "gh", "-",
		"Fixes ", "closes: ", "acme/shop", "https://example.test/acme/shop/issues/", "\x1b[0m", "\x00", "<!--", "-->", "\u2028",
	})
	return rapid.Custom(func(t *rapid.T) string { return strings.Join(rapid.SliceOfN(words, 0, 12).Draw(t, "words"), "") })
}

func TestAnAgentsTextMentionsNobodyAndClosesNothing(t *testing.T) {
	live := regexp.MustCompile(`(?i)@\w|[#!]\d|\bGH-\d|/issues/\d`)
	closes := regexp.MustCompile(`(?i)\b(fixes|closes):? +(\w+/\w+)?(#|\bGH-|https://\S+/issues/)\d`)
	rapid.Check(t, func(t *rapid.T) {
		text := texts().Draw(t, "text")
		inert := Inert(text)
		rendered := html.UnescapeString(regexp.MustCompile(`\\([[:punct:]])`).ReplaceAllString(inert, "$1"))
		require.NotRegexp(t, live, inert)
		require.NotRegexp(t, live, rendered)
		require.NotRegexp(t, closes, ClosingNothing(text))
		fence, rest, _ := strings.Cut(Fenced(text), "text\n")
		require.Equal(t, 1, strings.Count(rest, fence), "only the last line ends the block")
	})
	assert.Equal(t, "ann@example.test wrote #12 in C#", strings.ReplaceAll(Inert("ann@example.test wrote #12 in C#"), joiner, ""))
	assert.Equal(t, "Fixes issue #1, as in #2", ClosingNothing("Fixes #1, as in #2"))
}

func TestEveryLineOfAQuoteIsMarked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		quote := Quote(texts().Draw(t, "from"), texts().Draw(t, "text"), 1000)
		for _, line := range regexp.MustCompile("[\n\r\u2028]").Split(quote, -1)[1:] {
			require.True(t, strings.HasPrefix(line, "> "), "%q", quote)
		}
	})
	assert.Equal(t, "Quoted from ann:\n> Do this.", Quote("ann", "Do <!-- and\r\nthat -->this.\U000E0041", 100))
}

func TestALogIsCutToWhatExplainsIt(t *testing.T) {
	noise := strings.Repeat("2026-01-01T00:00:00.1234567Z compiling\n", 1000)
	got := Explaining(noise+"--- FAIL: TestSum\n    sum_test.go:9: got 3\n"+noise+"##[error]Exit code 1.\nCleaning up\n", 300)
	assert.Regexp(t, `^…\ncompiling\ncompiling\n--- FAIL: TestSum\n    sum_test.go:9: got 3\n(?s:.*)##\[error\]Exit code 1.$`, got)
	assert.Less(t, len(got), 350)
}

func FuzzTextStaysTextOnAForgeAndForAnAgent(f *testing.F) {
	f.Add("Fixes #1, says @someone\n```\n<!-- hidden -->error: it\u2028failed")
	mention := regexp.MustCompile(`@\w|#\d`)
	f.Fuzz(func(t *testing.T, text string) {
		assert.NotRegexp(t, mention, html.UnescapeString(Inert(text)))
		fence, rest, _ := strings.Cut(Fenced(text), "text\n")
		assert.NotContains(t, strings.TrimSuffix(rest, "\n"+fence), fence)
		assert.NotRegexp(t, `\n[^>]`, Quote(text, text, 1000))
		assert.Less(t, len(Explaining(text, 500)), 1000)
	})
}
