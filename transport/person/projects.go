package person

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

// RootOf returns where this machine has a project, or "" if it does not.
func RootOf(ctx context.Context, s *session.Session, id string) (string, error) {
	if id == "" || id == s.Project.ID {
		return s.Project.Root, nil
	}
	known, err := actors.AskHub(ctx, s, messages.ListProjects{})
	for _, p := range known {
		for _, path := range []string{p.Path, id} {
			if p.ID != id || !filepath.IsAbs(path) {
				continue
			}
			if _, err := os.Stat(path); err == nil {
				return path, nil
			}
		}
	}
	return "", err
}

// PolicyAt returns the policy of the work tree at root, and for one that is not here the session's own.
func PolicyAt(s *session.Session, root string) (*policy.Policy, error) {
	found, err := project.Find(root)
	if err != nil || root == "" {
		found = s.Project
	}
	settings, err := found.Settings()
	if err != nil {
		return nil, err
	}
	return policy.New(settings.Policy, messages.PolicyOptions{}).At(found.Root), nil
}

// MaskAt returns the function that masks secrets by PolicyAt.
func MaskAt(s *session.Session, root string) func(string) string {
	rules, err := PolicyAt(s, root)
	return func(text string) string {
		switch {
		case text == "":
			return ""
		case err != nil:
			return "(hidden while the project's settings do not parse)"
		default:
			return rules.Mask(text)
		}
	}
}

// MaskPass masks what a pass quotes from the project. The pass may be nil.
func MaskPass(pass *messages.GatePass, mask func(string) string) {
	if pass != nil {
		pass.Command = mask(pass.Command)
		for i := range pass.Flags {
			pass.Flags[i].Text = mask(pass.Flags[i].Text)
		}
	}
}

// MaskLap masks a lap's texts.
func MaskLap(lap *messages.Lap, mask func(string) string) {
	lap.Detail, lap.Note, lap.Excerpt, lap.Dispute = mask(lap.Detail), mask(lap.Note), mask(lap.Excerpt), mask(lap.Dispute)
}

// MaskRuns masks what gates ran and printed, by the policy of each run's own project.
func MaskRuns(s *session.Session, runs []messages.RunOverview) {
	masks := map[string]func(string) string{}
	for i, run := range runs {
		gate := cmp.Or(run.Gate, &messages.GateRun{})
		if masks[gate.Root] == nil {
			masks[gate.Root] = MaskAt(s, gate.Root)
		}
		mask, found := masks[gate.Root], &gate.Last
		found.Output, found.Dispute = mask(found.Output), mask(found.Dispute)
		MaskPass(found.Pass, mask)
		MaskLap(&runs[i].Last, mask)
	}
}
