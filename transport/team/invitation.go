// Package team is the hub across machines: its TLS listener and the checks on
// each key, and a machine's membership with its pinned client.
package team

import (
	"crypto/rand"
	"encoding/hex"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/crewlatch/crewlatch/messages"
)

const (
	scheme = "crewlatch://"
	// keyPrefix lets scanners, and the masking of output, tell a key.
	keyPrefix   = "clk_"
	secretBytes = 24
)

var (
	invitationPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([^/]+)/([0-9a-f]{64})/([0-9a-f]{48})`) })
	hostPattern       = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9_.-]{1,253}$`) })
)

// NewSecret returns the secret of an invitation.
func NewSecret() string {
	secret := make([]byte, secretBytes)
	rand.Read(secret)
	return hex.EncodeToString(secret)
}

// NewKey returns a key. It is made where it will be used, and the hub gets only its hash.
func NewKey() string { return keyPrefix + NewSecret() }

// Invitation is all that a machine needs to join.
type Invitation struct{ Address, Pin, Secret string }

func (i Invitation) String() string { return scheme + i.Address + "/" + i.Pin + "/" + i.Secret }

// ParseInvitation finds an invitation in a text, also where mail or chat has wrapped or quoted it. No error holds the text.
func ParseInvitation(text string) (Invitation, error) {
	text = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || r == '>' || r == 0 {
			return -1
		}
		return r
	}, text)
	_, rest, found := strings.Cut(text, scheme)
	if !found {
		return Invitation{}, messages.Errorf(messages.InvalidInput, "the input holds no invitation, which starts with %s", scheme)
	}
	parts := invitationPattern().FindStringSubmatch(rest)
	if parts == nil {
		return Invitation{}, messages.Errorf(messages.InvalidInput, "the invitation is cut short or damaged; it is %sHOST:PORT/, 64 hex digits, / and 48 more", scheme)
	}
	if CheckAddress(parts[1]) != nil {
		return Invitation{}, messages.Errorf(messages.InvalidInput, "the invitation's address is not HOST:PORT")
	}
	return Invitation{Address: parts[1], Pin: parts[2], Secret: parts[3]}, nil
}

// CheckAddress requires HOST:PORT.
func CheckAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	number, _ := strconv.ParseUint(port, 10, 64)
	if err != nil || number == 0 || number > 65535 || net.JoinHostPort(host, port) != address || net.ParseIP(host) == nil && !hostPattern().MatchString(host) {
		return messages.Errorf(messages.InvalidInput, "the address %q is not HOST:PORT", messages.Clip(address, 80))
	}
	return nil
}
