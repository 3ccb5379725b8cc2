package crewlatch_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

// One agent imports a table, and another queries it with a tool that was generated for it.
func ExampleSession_EntityImport() {
	ctx := context.Background()
	sys := orPanic(crewlatch.Open(crewlatch.Options{}))
	defer sys.Close()
	planner := orPanic(sys.NewSession(crewlatch.SessionOptions{Agent: "planner"}))
	worker := orPanic(sys.NewSession(crewlatch.SessionOptions{Agent: "worker"}))

	file := strings.NewReader("id,title,done\n1,Fix the login,true\n2,Write the manual,false\n")
	orPanic(planner.EntityImport(ctx, "ticket", file, messages.ImportOptions{}))
	type ticket struct {
		Title string `json:"title"`
		Done  bool   `json:"done"`
	}
	records := orPanic(messages.NewRecords(ticket{Title: "Tag the release"}))
	orPanic(planner.EntityPut(ctx, messages.EntityPut{Entity: "ticket", Records: records}))

	open := orPanic(worker.Call(ctx, "cr_filter_ticket_by_done", map[string]bool{"done": false}))
	fmt.Println(string(open))
	// Output:
	// {"ok":true,"results":[{"id":2,"title":"Write the manual","done":false},{"id":3,"title":"Tag the release","done":false}],"meta":{"total_count":2,"limit":20,"offset":0}}
}
