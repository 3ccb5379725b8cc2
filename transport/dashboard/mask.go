package dashboard

import (
	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
)

// maskGates masks secrets in what gates ran and printed, by the policy of each run's own project.
func maskGates(runs []messages.RunOverview, own *project.Project) {
	masks := map[string]func(string) string{}
	for _, run := range runs {
		if run.Gate == nil {
			continue
		}
		root, found := run.Gate.Root, &run.Gate.Last
		if masks[root] == nil {
			masks[root] = maskOf(root, own)
		}
		if found.Output != "" {
			found.Output = masks[root](found.Output)
		}
		if found.Pass != nil {
			found.Pass.Command = masks[root](found.Pass.Command)
		}
	}
}

// maskOf falls back on the dashboard's own project for a work tree that is gone.
func maskOf(root string, own *project.Project) func(string) string {
	found, err := project.Find(root)
	if err != nil {
		found = own
	}
	settings, err := found.Settings()
	if err != nil {
		return func(string) string { return "(hidden while the project's settings do not parse)" }
	}
	return policy.New(settings.Policy, messages.PolicyOptions{}).Mask
}
