package messages

// PolicyOptions say which policy a session is under.
type PolicyOptions struct {
	// Governed protects the session even where the project has no [policy] table.
	Governed bool
	// Role adds the rules of [policy.roles.NAME] to those that apply to all.
	Role string
}
