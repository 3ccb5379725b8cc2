package team

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/private"
	"github.com/crewlatch/crewlatch/messages"
)

// The files of a data directory. pendingFile has the key of a join whose answer has not come.
const (
	memberFile  = "team.json"
	pendingFile = "team-pending.json"
	// hubsFile has the HubList of a cluster, as last heard.
	hubsFile = "team-hubs.json"
)

func hubsPath(home string) string {
	if home == "" {
		return ""
	}
	return filepath.Join(home, hubsFile)
}

// Membership is a data directory's place in a team hub.
type Membership struct {
	messages.Member
	Key string `json:"key"`
	// Invitation is the one that made the key.
	Invitation messages.SecretHash `json:"invitation"`
	// Heartbeat and Grace are the hub's at that time.
	Heartbeat time.Duration `json:"heartbeat_ns,omitempty"`
	Grace     time.Duration `json:"grace_ns,omitempty"`
}

// Load returns the membership of a data directory, or nil. One that cannot be
// read is an error: to take it for none would split the team over two hubs.
func Load(home string) (*Membership, error) { return load(filepath.Join(home, memberFile)) }

func load(path string) (*Membership, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var m Membership
	if err == nil {
		err = cmp.Or(json.Unmarshal(bytes.TrimPrefix(data, bom), &m), m.check())
	}
	if err != nil {
		return nil, messages.Errorf(messages.Denied, "%s cannot be used: %s. Correct it, or run `crewlatch leave`", path, messages.AsError(err).Message)
	}
	return &m, nil
}

func (m *Membership) check() error {
	if len(m.Pin) != 64 || !strings.HasPrefix(m.Key, keyPrefix) {
		return errors.New("it lacks the pin or the key")
	}
	return CheckAddress(m.Address)
}

func (m *Membership) save(path string) error {
	data, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return private.Replace(path, append(data, '\n'))
}
