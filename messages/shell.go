package messages

// ShellOptions say how a session runs commands.
type ShellOptions struct{}
