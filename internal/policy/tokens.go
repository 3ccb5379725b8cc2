package policy

import (
	"os"
	"slices"
	"strings"
)

// shortestToken keeps a placeholder in one of the variables from hiding ordinary words.
const shortestToken = 20

// The variables that may hold a forge's token, by who is given it.
var (
	GitHubVariables     = []string{"GH_TOKEN", "GITHUB_TOKEN"}
	EnterpriseVariables = []string{"GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"}
	GiteaVariables      = []string{"GITEA_TOKEN", "FORGEJO_TOKEN"}
)

// TokenVariables returns all of those.
func TokenVariables() []string {
	return slices.Concat(GitHubVariables, EnterpriseVariables, GiteaVariables)
}

// ownTokens finds this process's tokens in a text by their values, since Gitea's look like any commit's id.
func ownTokens(text string) (spans []span) {
	for _, name := range TokenVariables() {
		value := strings.TrimSpace(os.Getenv(name))
		for from := 0; len(value) >= shortestToken; from += len(value) {
			at := strings.Index(text[from:], value)
			if at < 0 {
				break
			}
			from += at
			spans = append(spans, span{from, from + len(value)})
		}
	}
	return spans
}
