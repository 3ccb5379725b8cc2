package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func dashboardCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "dashboard", Short: "Serve a live page of what needs you, loops, tasks, jobs and mail", Args: cobra.NoArgs}
	port := cmd.Flags().Uint16("port", 0, "the port on 127.0.0.1 (default any free one)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withSession(crewlatch.SessionOptions{Agent: messages.DashboardAgent, Beside: true}, nil, func(s *crewlatch.Session) error {
			return s.ServeDashboard(cmd.Context(), crewlatch.DashboardOptions{Port: int(*port), Ready: announceDashboard})
		})
	}
	return cmd
}

// announceDashboard writes the URL that can approve to the controlling terminal
// alone, so that a program which starts the command and reads its output never has it.
func announceDashboard(url, approvalURL string) {
	terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0)
	if err != nil {
		fmt.Println(url)
		fmt.Fprintln(os.Stderr, "This URL cannot approve loops: for that, run `crewlatch dashboard` in a terminal.")
		return
	}
	defer terminal.Close()
	if info, err := os.Stdout.Stat(); err != nil || info.Mode()&os.ModeCharDevice == 0 {
		fmt.Println(url)
	}
	fmt.Fprintf(terminal, "%s\nKeep this URL from your agents: it can approve loops. Ctrl-C stops the dashboard.\n", approvalURL)
}
