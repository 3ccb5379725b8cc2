package messages

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"
)

// Limits of a team hub.
const (
	MaxTenants    = 1000
	MaxTenantName = 64
	// MaxKeys bounds the keys, with those revoked within AuditRetention, and MaxInvitations those made in one InvitationRetention.
	MaxKeys        = 100_000
	MaxInvitations = 10_000
	// MaxLabel is in characters.
	MaxLabel = 128
	// MaxTenantPeers bounds the names of a tenant that is reached with keys.
	MaxTenantPeers = 100_000

	// InvitationLife is how long an invitation can be used. Until InvitationRetention its use can be repeated.
	InvitationLife      = 15 * time.Minute
	InvitationRetention = 24 * time.Hour

	// DefaultHeartbeat is how long a link may be silent before it is pinged, and how long the ping may take.
	DefaultHeartbeat = 5 * time.Second
	// DefaultGrace is how long a session whose link is lost keeps its locks and runs.
	DefaultGrace = 30 * time.Second
	// DefaultRateLimit is the requests of one key in a second.
	DefaultRateLimit = 5000
	// DefaultQuota is the bytes that a tenant may store.
	DefaultQuota = 10 << 30
)

// TrustChanged says that the hub's certificate does not match the pin. It is final.
const TrustChanged Code = "trust_changed"

// ErrRevoked answers a key that has been revoked, and ends its streams.
var ErrRevoked = Errorf(Denied, "this machine's key has been revoked; ask the hub's operator for an invitation, or run `crewlatch leave`")

// TeamInfo is how a hub is reached over TCP.
type TeamInfo struct {
	Address string `json:"address"`
	// Pin is the hex SHA-256 of the CA's public key.
	Pin string `json:"pin"`
	// CA is that certificate, as PEM.
	CA        string        `json:"ca"`
	Heartbeat time.Duration `json:"heartbeat_ns"`
	Grace     time.Duration `json:"grace_ns"`
}

// Member is what a machine knows of the hub that it has joined, but for its key.
type Member struct {
	Address string `json:"address"`
	Pin     string `json:"pin"`
	Tenant  string `json:"tenant"`
	Role    Role   `json:"role"`
	KeyID   string `json:"key_id"`
}

// Left is a membership that has ended.
type Left struct {
	Member
	// Revoked is false if the hub could not be reached. The key then works until the operator revokes it.
	Revoked bool `json:"revoked"`
}

// SecretHash is the hex SHA-256 of a key or an invitation's secret. The hub stores nothing else of them.
type SecretHash string

// HashSecret returns the hash of a secret. Secrets are random, so it needs no salt.
func HashSecret(secret string) SecretHash {
	sum := sha256.Sum256([]byte(secret))
	return SecretHash(hex.EncodeToString(sum[:]))
}

// KeyID is the public name of the key with this hash.
func (h SecretHash) KeyID() string { return "k" + string(h[:min(len(h), 16)]) }

func (h SecretHash) check() error {
	if len(h) != 2*sha256.Size || strings.Trim(string(h), "0123456789abcdef") != "" {
		return Errorf(InvalidInput, "a secret's hash must be a SHA-256 in lower-case hex")
	}
	return nil
}

// Tenant is a team whose data no other sees.
type Tenant struct {
	Name       string    `json:"name"`
	CreatedAt  time.Time `json:"created_at"`
	QuotaBytes int64     `json:"quota_bytes"`
}

// CreateTenant makes a tenant. QuotaBytes is DefaultQuota unless set.
type CreateTenant struct {
	Write[Tenant]
	Name       string `json:"name"`
	QuotaBytes int64  `json:"quota_bytes,omitempty"`
}

// Validate checks the name.
func (c CreateTenant) Validate() error {
	if err := CheckText("the tenant's name", c.Name, MaxTenantName); err != nil {
		return err
	}
	if strings.Trim(c.Name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return Errorf(InvalidInput, "the tenant's name %q may hold only a-z, 0-9 and - _ .", c.Name)
	}
	return CheckNotNegative("the quota", c.QuotaBytes)
}

// SetQuota changes what a tenant may store.
type SetQuota struct {
	Release[Tenant]
	Tenant     string `json:"tenant"`
	QuotaBytes int64  `json:"quota_bytes"`
}

// Validate requires a quota.
func (s SetQuota) Validate() error {
	if s.QuotaBytes <= 0 {
		return Errorf(InvalidInput, "the quota must be more than 0 bytes")
	}
	return nil
}

// ListTenants asks for the tenants, by name. It measures each one's records.
type ListTenants struct{ Read[TenantList] }

// Patience implements Patient.
func (ListTenants) Patience() time.Duration { return 10 * time.Minute }

// TenantList answers ListTenants.
type TenantList struct {
	Tenants []TenantUse `json:"tenants"`
}

// TenantUse is a tenant with what it stores.
type TenantUse struct {
	Tenant
	UsedBytes int64 `json:"used_bytes"`
}

// Grant is what a key will be allowed. Role is RoleAgent unless set.
type Grant struct {
	Tenant string `json:"tenant"`
	Role   Role   `json:"role"`
	// Label says whose key it is.
	Label string `json:"label,omitempty"`
}

func (g Grant) check() error {
	return cmp.Or(CheckText("the tenant", g.Tenant, MaxTenantName), g.Role.check(), checkLabel(g.Label))
}

func checkLabel(label string) error { return CheckText("the label", cmp.Or(label, "none"), MaxLabel) }

// Invite stores an invitation.
type Invite struct {
	Write[InvitationRecord]
	Grant
	Hash SecretHash `json:"hash"`
}

// Validate checks the grant.
func (i Invite) Validate() error {
	if i.Role == RoleMetrics {
		return Errorf(InvalidInput, "a metrics key is for a scraper, which cannot join; use `crewlatch key create`")
	}
	return cmp.Or(i.check(), i.Hash.check())
}

// InvitationRecord is an invitation as it is stored.
type InvitationRecord struct {
	Grant
	Hash      SecretHash `json:"hash"`
	ExpiresAt time.Time  `json:"expires_at"`
	// UsedBy is the id of the key that it has made.
	UsedBy string `json:"used_by,omitempty"`
}

// Redeem turns an invitation into the key that the joining machine has made. It can be repeated with the same key.
type Redeem struct {
	Local[KeyInfo]
	// Invitation is stamped by the hub, from the request's bearer.
	Invitation SecretHash `json:"-"`
	Key        SecretHash `json:"key"`
	// Label is used if the invitation has none.
	Label string `json:"label,omitempty"`
}

// Validate checks the key and the label.
func (r Redeem) Validate() error { return cmp.Or(r.Key.check(), checkLabel(r.Label)) }

// CreateKey stores a key without an invitation.
type CreateKey struct {
	Write[KeyInfo]
	Grant
	Hash SecretHash `json:"hash"`
}

// Validate checks the grant.
func (c CreateKey) Validate() error { return cmp.Or(c.check(), c.Hash.check()) }

// KeyInfo describes a key.
type KeyInfo struct {
	ID string `json:"id"`
	Grant
	CreatedAt time.Time `json:"created_at"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
}

// AccessKeyRecord is a key as it is stored.
type AccessKeyRecord struct {
	KeyInfo
	Hash SecretHash `json:"hash"`
}

// Authenticate finds the key that a request bears.
type Authenticate struct {
	Local[KeyInfo]
	Hash SecretHash
}

// ListKeys asks for the keys of a tenant, or of all, oldest first.
type ListKeys struct {
	Read[KeyList]
	Tenant string `json:"tenant,omitempty"`
}

// KeyList answers ListKeys.
type KeyList struct {
	Keys []KeyInfo `json:"keys"`
}

// RevokeKey ends a key, its sessions and its hold on names.
type RevokeKey struct {
	Release[KeyInfo]
	ID string `json:"id"`
}

// RevokeOwnKey is RevokeKey for the key that asks.
type RevokeOwnKey struct{ Release[KeyInfo] }

// KeyRevoked tells the hub's actors of a revocation that is on disk.
type KeyRevoked struct{ Tenant, ID string }

// CheckQuota fails if the caller's tenant stores more than Share times its quota.
type CheckQuota struct {
	Local[Done]
	Share float64
}

// KeepSecret returns the hub's secret of a name. If there is none, it stores Fresh as that.
type KeepSecret struct {
	Local[[]byte]
	Name  string
	Fresh []byte
}

// SecretRecord is such a secret as it is stored.
type SecretRecord struct {
	Name  string `json:"name"`
	Value []byte `json:"value"`
}
