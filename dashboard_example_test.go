package crewlatch_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/crewlatch/crewlatch"
)

func ExampleSession_ServeDashboard() {
	sys, err := crewlatch.Open(crewlatch.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer sys.Close()
	viewer, _ := sys.NewSession(crewlatch.SessionOptions{Agent: "dashboard", Beside: true})

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	err = viewer.ServeDashboard(ctx, crewlatch.DashboardOptions{Ready: func(url, _ string) {
		fmt.Println(strings.HasPrefix(url, "http://127.0.0.1:"))
		stop() // A real program shows the URL and goes on serving.
	}})
	fmt.Println(err)
	// Output:
	// true
	// <nil>
}
