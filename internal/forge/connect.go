package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/policy"
)

// probeTimeout bounds the question of what a host is, and that to gh for its token.
const probeTimeout = 10 * time.Second

// Kind is the software of a forge.
type Kind string

// The kinds. Forgejo speaks as Gitea does.
const (
	GitHub Kind = "GitHub"
	Gitea  Kind = "Gitea or Forgejo"
)

// ErrNone says that a remote is on no forge that this package knows.
var ErrNone = errors.New("the remote is not on GitHub, Gitea or Forgejo")

// ErrNoToken says that this process has no token for a forge.
var ErrNoToken = errors.New("there is no token")

// Site is a repository on a forge.
type Site struct {
	Kind Kind
	// Web is the forge's own address, with no account and no final slash.
	Web         url.URL
	Owner, Name string
}

// String names the repository in the same way for all of its remotes.
func (s Site) String() string {
	return strings.ToLower(s.Web.Hostname() + "/" + s.Owner + "/" + s.Name)
}

// Parse reads a remote's address. web is the forge's own, where that does not follow from the remote's, and must be on
// the same host. guessed says that the remote has given only the host's name. The site has a Kind if that name tells it.
func Parse(remote, web string) (s Site, guessed bool, err error) {
	if host, path, found := strings.Cut(remote, ":"); found && !strings.Contains(host, "/") && !strings.HasPrefix(path, "//") {
		remote = "ssh://" + host + "/" + strings.TrimPrefix(path, "/")
	}
	u, err := url.Parse(remote)
	if err != nil || u.Hostname() == "" {
		return s, false, ErrNone
	}
	parts := strings.Split(strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git"), "/")
	n := len(parts)
	if n < 2 || parts[n-2] == "" || parts[n-1] == "" || strings.Contains(u.Path, "..") {
		return s, false, ErrNone
	}
	s.Owner, s.Name, s.Web = parts[n-2], parts[n-1], url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host)}
	if guessed = u.Scheme != "https" && u.Scheme != "http"; guessed {
		s.Web = url.URL{Scheme: "https", Host: strings.ToLower(u.Hostname())}
	} else if n > 2 {
		s.Web.Path = "/" + strings.Join(parts[:n-2], "/")
	}
	if web != "" {
		w, err := url.Parse(web)
		if err != nil || !strings.EqualFold(w.Hostname(), u.Hostname()) || w.Scheme != "https" && (w.Scheme != "http" || u.Scheme == "https") {
			return s, false, fmt.Errorf("[land] has forge = %q; it must be a web address on the remote's own host, %s, and no less secure than the remote", web, u.Hostname())
		}
		s.Web, guessed = url.URL{Scheme: w.Scheme, Host: strings.ToLower(w.Host), Path: strings.TrimSuffix(w.Path, "/")}, false
	}
	switch host := s.Web.Hostname(); {
	case host == "github.com" || host == "www.github.com" || host == "ssh.github.com":
		s.Kind, s.Web = GitHub, url.URL{Scheme: "https", Host: "github.com"}
	case strings.HasSuffix(host, ".ghe.com"):
		s.Kind, s.Web = GitHub, url.URL{Scheme: "https", Host: host}
	}
	return s, guessed, nil
}

// hosted reports whether GitHub itself runs the site.
func (s Site) hosted() bool {
	return s.Web.Host == "github.com" || strings.HasSuffix(s.Web.Host, ".ghe.com")
}

// api returns the address under which the site takes requests, and the only one to which its token goes.
func (s Site) api() *url.URL {
	switch {
	case s.hosted():
		return &url.URL{Scheme: "https", Host: "api." + s.Web.Host, Path: "/"}
	case s.Kind == GitHub:
		return &url.URL{Scheme: s.Web.Scheme, Host: s.Web.Host, Path: s.Web.Path + "/api/v3/"}
	default:
		return &url.URL{Scheme: s.Web.Scheme, Host: s.Web.Host, Path: s.Web.Path + "/api/v1/"}
	}
}

// Locate is Parse that asks the host what it is, with no token, unless its name tells. It fails with ErrNone for any other remote.
func Locate(ctx context.Context, remote, web string) (Site, error) {
	s, guessed, err := Parse(remote, web)
	if err != nil || s.Kind != "" {
		return s, err
	}
	probing, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for _, s.Kind = range []Kind{Gitea, GitHub} {
		found, err := s.answers(probing)
		if err != nil && (!guessed || ctx.Err() != nil) { // A host that is reached by SSH need have no web server.
			return s, fmt.Errorf("%s does not answer: %w", s.Web.Host, err)
		}
		if found {
			return s, nil
		}
	}
	return s, ErrNone
}

// answers reports whether the host is of the site's kind, by a mark that it shows even to those who must sign in.
func (s Site) answers(ctx context.Context) (bool, error) {
	path := map[Kind]string{Gitea: "version", GitHub: "meta"}[s.Kind]
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.api().String()+path, nil)
	if err != nil {
		return false, err
	}
	resp, body, err := exchange(req)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusTooManyRequests {
		return false, refusalOf(resp, body, time.Now())
	}
	if s.Kind == GitHub {
		return resp.Header.Get("X-GitHub-Enterprise-Version") != "", nil
	}
	return strings.HasPrefix(string(body), `{"version":`) || strings.Contains(string(body), "Only signed in user"), nil
}

// WithoutTokens returns an environment without the variables that may hold a token.
func WithoutTokens(env []string) []string {
	names := policy.TokenVariables()
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(names, name)
	})
}

// token returns the site's token, and where that is from. A token of github.com goes to no other host.
func (s Site) token(ctx context.Context) (token, source string, err error) {
	names, otherwise := policy.GiteaVariables, ""
	if s.Kind == GitHub {
		if names, otherwise = policy.EnterpriseVariables, ", or run `gh auth login --hostname "+s.Web.Host+"`"; s.hosted() {
			names = policy.GitHubVariables
		}
	}
	for _, name := range names {
		if token = strings.TrimSpace(os.Getenv(name)); token != "" {
			return token, name, nil
		}
	}
	if s.Kind == GitHub {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		gh := exec.CommandContext(ctx, "gh", "auth", "token", "--hostname", s.Web.Host)
		gh.WaitDelay = time.Second
		if out, err := gh.Output(); err == nil && len(strings.Fields(string(out))) == 1 {
			return strings.TrimSpace(string(out)), "gh auth token", nil
		}
	}
	return "", "", fmt.Errorf("%w for %s; set %s%s", ErrNoToken, s.Web.Host, strings.Join(names, " or "), otherwise)
}

// Connect returns the site's forge, and says where its token is from. It sends nothing.
func (s Site) Connect(ctx context.Context) (f Forge, source string, err error) {
	token, source, err := s.token(ctx)
	if err != nil {
		return nil, "", err
	}
	client := &http.Client{Transport: &transport{api: s.api(), token: token}}
	if s.Kind == GitHub {
		f, err = newGitHub(s, client)
		return f, source, err
	}
	return &giteaForge{Site: s, http: client}, source, nil
}
