package project

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

const gitWait = 5 * time.Second

// SharedID returns a project's id as other machines know it. A repository has
// another path on each, so its remote "origin" stands for it where it has one.
func SharedID(id string) string {
	if !filepath.IsAbs(id) {
		return id
	}
	ctx, cancel := context.WithTimeout(context.Background(), gitWait)
	defer cancel()
	git := exec.CommandContext(ctx, "git", "-C", id, "config", "--local", "--get", "remote.origin.url")
	// Inside one of git's hooks these name a repository that need not be this one.
	git.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GIT_") })
	remote, err := git.Output()
	if place := remotePlace(strings.TrimSpace(string(remote))); err == nil && place != "" {
		return byRemote(place)
	}
	return id
}

// Named returns the id of the project with this remote, or else this name.
func Named(text string) string {
	if place := remotePlace(text); place != "" {
		return byRemote(place)
	}
	return byName(text)
}

func byName(name string) string    { return "name:" + messages.Clip(name, maxName) }
func byRemote(place string) string { return "git:" + messages.Clip(place, maxName) }

// remotePlace returns the host and path of a remote, the same over SSH and HTTPS and without credentials. A local path has none.
func remotePlace(remote string) string {
	if host, path, scp := strings.Cut(remote, ":"); scp && !strings.HasPrefix(path, "//") && !strings.Contains(host, "/") {
		remote = "ssh://" + host + "/" + strings.TrimPrefix(path, "/")
	}
	parsed, err := url.Parse(remote)
	if err != nil || parsed.Hostname() == "" {
		return ""
	}
	return strings.ToLower(parsed.Hostname() + strings.TrimSuffix(strings.TrimRight(parsed.Path, "/"), ".git"))
}
