package messages

// GeneratedOptions say where a session gets its generated tools.
type GeneratedOptions struct{}
