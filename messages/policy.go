package messages

// PolicyOptions say which policy a session is under.
type PolicyOptions struct{}
