package project

import (
	"context"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/messages"
)

const gitWait = 5 * time.Second

// HubID returns the id by which a hub knows a project that Find has found. onTeam says that the hub serves several machines.
func HubID(id, dataDir string, onTeam bool) string {
	if onTeam {
		if shared := SharedID(id); shared != id {
			return shared
		}
	}
	return LastingID(dataDir, id)
}

// SharedID returns a project's id as other machines know it. A repository has
// another path on each, so its remote "origin" stands for it where it has one.
func SharedID(id string) string {
	if !filepath.IsAbs(id) {
		return id
	}
	ctx, cancel := context.WithTimeout(context.Background(), gitWait)
	defer cancel()
	remote, err := git.Repo{Dir: id}.Line(ctx, "config", "--local", "--get", "remote.origin.url")
	if place := remotePlace(strings.TrimSpace(remote)); err == nil && place != "" {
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
