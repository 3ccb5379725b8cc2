package tools

import "github.com/crewlatch/crewlatch/transport/session"

var meshTools = []*Tool{}

// watchMail returns a function that counts the mail that the agent has not been shown.
func watchMail(*session.Session) func() int { return func() int { return 0 } }
