package messages

import "time"

// Limits that all capabilities share. Each capability's own stand beside its messages.
const (
	// MaxLineBytes bounds one MCP message, and one request or reply on the link.
	MaxLineBytes = 16 << 20
	// MaxCallsInFlight bounds the unanswered MCP requests of one connection.
	MaxCallsInFlight = 1024
	// PageBytes is the size that a result stays near unless the caller asks for more.
	PageBytes = 10 << 10

	// DrainTimeout is how long calls in flight may still answer after EOF.
	DrainTimeout = 5 * time.Second
	// ReachTimeout is how long a request waits for a hub that is starting or restarting.
	ReachTimeout = 5 * time.Second
	// AskTimeout is how long the hub may take over a request, beyond any wait that it asks for.
	AskTimeout = 30 * time.Second
	// ReceiptRetention is how long the hub remembers a request id. It exceeds the longest retry.
	ReceiptRetention = min(time.Hour, maxRetention)
)
