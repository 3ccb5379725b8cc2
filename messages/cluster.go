package messages

import "time"

// Limits of a cluster.
const (
	// MaxMembers leaves room to replace two hubs of five at once.
	MaxMembers = 7
	// MaxClockSkew is how far a member's clock may be from a majority's. Past it, the member does not lead.
	MaxClockSkew = 5 * time.Second
)

// ErrLeaderChanged answers what a change of a cluster's leader cuts off. A write may have taken effect, and its receipt answers the retry.
var ErrLeaderChanged = Errorf(HubUnreachable, "the cluster's leader has changed, or has lost its majority")

// MemberRole is what a hub does in its cluster.
type MemberRole string

// The roles of a cluster's members.
const (
	// MemberLeader answers the calls.
	MemberLeader MemberRole = "leader"
	// MemberFollower keeps a copy, and votes.
	MemberFollower MemberRole = "follower"
	// MemberLearner is catching up, and has no vote yet.
	MemberLearner MemberRole = "learner"
)

// ClusterStatus is a cluster as its leader sees it, or while there is none, as the hub that was asked does.
type ClusterStatus struct {
	// Leader is the leader's address, or empty.
	Leader string `json:"leader"`
	// Term grows with each election.
	Term    uint64          `json:"term"`
	Members []ClusterMember `json:"members"`
	// LogEntries is the length of the log that is kept for members that fall behind.
	LogEntries uint64 `json:"log_entries"`
}

// ClusterMember is one hub of a cluster.
type ClusterMember struct {
	ID      uint64     `json:"id"`
	Address string     `json:"address"`
	Role    MemberRole `json:"role"`
	// Lag counts the committed entries of the log that the member lacks.
	Lag uint64 `json:"lag"`
	// Up says that it has been heard in the last moments.
	Up bool `json:"up"`
	// ClockOffsetS is how far its clock is ahead of the one that reports, in whole seconds.
	ClockOffsetS float64 `json:"clock_offset_s"`
}

// ClusterInvitation lets one hub join a cluster.
type ClusterInvitation struct {
	// Text holds a secret.
	Text      string    `json:"invitation"`
	ExpiresAt time.Time `json:"expires_at"`
	// Backup is set if this invitation founded the cluster. It is the file with the store as it was before.
	Backup string `json:"backup,omitempty"`
}

// Adopted says how many records of the tenant local a tenant has been given.
type Adopted struct {
	Tenant  string `json:"tenant"`
	Records int    `json:"records"`
}

// Recovered says how a cluster's survivor has become a single hub.
type Recovered struct {
	Records int `json:"records"`
	// Backup is the file that holds them too.
	Backup string `json:"backup"`
}
