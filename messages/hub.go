package messages

import (
	"bytes"
	"time"
)

// ErrHubStopped answers the requests and streams that an orderly shutdown cuts off.
var ErrHubStopped = &Error{Code: HubUnreachable, Message: "the hub was stopped", Retryable: true, Details: RawJSON(`{"stopped":true}`)}

// IsHubStopped recognises ErrHubStopped, also after it has crossed the link.
func IsHubStopped(err error) bool {
	return CodeOf(err) == HubUnreachable && bytes.Equal(AsError(err).Details, ErrHubStopped.Details)
}

// DescribeHub asks the hub about itself.
type DescribeHub struct{ Read[HubInfo] }

// HubInfo answers DescribeHub.
type HubInfo struct {
	PID       int       `json:"pid"`
	Version   string    `json:"version"`
	StartedAt time.Time `json:"started_at"`
	UptimeS   float64   `json:"uptime_s"`
	// StorageFull says that writes are being refused for lack of disk space.
	StorageFull bool `json:"storage_full"`
	// OnDemand says that the hub ends by itself when it is idle.
	OnDemand bool `json:"on_demand,omitempty"`
	// Team is nil unless the hub listens on TCP.
	Team *TeamInfo `json:"team,omitempty"`
	// Clustered says that the hub is a member of a cluster.
	Clustered bool `json:"clustered,omitempty"`
}

// StopHub asks the hub's process to shut down in order. It is a Read because
// it stores nothing and may be repeated.
type StopHub struct{ Read[HubInfo] }

// Receipt is stored with a write's effect, under its request id, and answers its retries.
type Receipt struct {
	Operation string  `json:"op"`
	Reply     RawJSON `json:"reply"`
}
