package settings

// PolicySettings are the policy of a ProjectFile.
type PolicySettings struct{}
