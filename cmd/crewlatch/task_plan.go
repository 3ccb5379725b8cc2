package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

const defaultPlanTime = 30 * time.Minute

func taskPlanCommand() *cobra.Command {
	var agent crewlatch.Agent
	cmd := &cobra.Command{
		Use: "plan GOAL...", Short: "Have an agent read the repository and print a plan for `task import`; changes nothing",
		Example: `  crewlatch task plan "Export reports as CSV" --host claude >plan.md`, Args: cobra.MinimumNArgs(1),
	}
	hostFlags(cmd.Flags(), &agent, 0)
	_ = cmd.MarkFlagRequired("host") // It fails only for a flag that is not declared.
	most := cmd.Flags().Duration("max-wallclock", defaultPlanTime, "the longest run")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.DraftPlan, error) {
		goal, err := textArgument(args)
		if err != nil {
			return messages.DraftPlan{}, err
		}
		ctx, cancel := context.WithTimeout(ctx, *most)
		defer cancel()
		return s.PlanTasks(ctx, goal, agent, func(kind messages.LineKind, line string) {
			if kind == messages.LineDid || kind == messages.LineCrew {
				fmt.Fprintln(os.Stderr, oneLine(line))
			}
		})
	}, func(draft messages.DraftPlan) error {
		fmt.Print(printable(draft.Plan))
		next := "Edit it as you like; `crewlatch task import FILE` then adds its tasks."
		if draft.Fault != "" {
			next = "Mend this before you import it: " + draft.Fault
		}
		fmt.Fprintln(os.Stderr, oneLine(fmt.Sprintf("Tasks in the plan: %d. Spent: %s. %s", draft.Tasks, describeSpent(draft.Tokens, draft.CostUSD), next)))
		return nil
	})
}
