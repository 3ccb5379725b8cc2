package main

import (
	"context"
	"fmt"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/settings"
)

// checkForge says nothing of a project that does not land through pull requests. Other checks report what keeps it from looking.
func (d *diagnosis) checkForge(ctx context.Context) {
	found, err := project.Find(".")
	if err != nil {
		return
	}
	if declared, err := found.Settings(); err != nil || declared.Land == nil || declared.Land.Via != settings.ViaPullRequest {
		return
	}
	sys, err := connect(nil)
	if err != nil {
		return
	}
	defer sys.Close()
	s, err := sys.NewSession(crewlatch.SessionOptions{Agent: defaultAgent, AgentType: defaultAgent, Beside: true})
	if err != nil {
		return
	}
	access, err := s.ForgeAccess(ctx)
	if err == nil && access.Forge == "" {
		d.Checks = append(d.Checks, finding{Check: "forge", Passed: true, Warning: true,
			Detail: "the remote is not on GitHub, Gitea or Forgejo, so landings push a branch and open no pull request",
			Remedy: "If it is on one of them, give its web address as forge in [land]."})
		return
	}
	if err == nil && !access.MayPush {
		err = fmt.Errorf("the token from %s may not write to %s", access.TokenFrom, access.Repository)
	}
	d.add("forge", fmt.Sprintf("%s (%s) takes the token from %s, whose account may write there", access.Repository, access.Forge, access.TokenFrom), err,
		"Give it a token that may write the repository's contents and pull requests, and read its issues and checks.")
}
