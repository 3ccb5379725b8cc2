package mesh

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/nearest"
	"github.com/crewlatch/crewlatch/messages"
)

// nearNames is how many names a mistyped address is answered with.
const nearNames = 5

// directory is the mesh's copy of what the presence actor has stored.
type directory struct {
	peers    map[string]messages.PeerRecord
	sessions map[string]bool
	// holders maps the name of each agent that is online to its session.
	holders map[string]string
	// dashboards maps the session of each dashboard that is running to its name.
	dashboards map[string]string
}

func newDirectory() directory {
	return directory{peers: map[string]messages.PeerRecord{}, sessions: map[string]bool{}, holders: map[string]string{}, dashboards: map[string]string{}}
}

func (d directory) enter(s messages.SessionRecord) {
	d.sessions[s.ID] = true
	if delete(d.dashboards, s.ID); messages.IsDashboard(s.Agent) && !s.Away {
		d.dashboards[s.ID] = s.Agent
	}
	if !s.Beside && !s.Away {
		d.holders[s.Agent] = s.ID
	} else if d.holders[s.Agent] == s.ID {
		delete(d.holders, s.Agent)
	}
}

func (d directory) leave(c messages.Caller, now time.Time) {
	delete(d.sessions, c.Session)
	delete(d.dashboards, c.Session)
	if d.holders[c.Agent] == c.Session {
		delete(d.holders, c.Agent)
	}
	if peer, known := d.peers[c.Agent]; known {
		peer.LastSeen = now
		d.peers[c.Agent] = peer
	}
}

func (d directory) forgetPeers(now time.Time) {
	maps.DeleteFunc(d.peers, func(name string, p messages.PeerRecord) bool {
		return d.holders[name] == "" && now.Sub(p.LastSeen) > p.Retention()
	})
}

func (d directory) disown(key string) {
	for name, peer := range d.peers {
		if peer.Owner == key {
			peer.Owner = ""
			d.peers[name] = peer
		}
	}
}

// checkOwner denies a key the name of another.
func (d directory) checkOwner(key, name string) error {
	if owner := d.peers[name].Owner; owner != "" && owner != key {
		return messages.Errorf(messages.Denied, "the name %s belongs to another key; do this on that agent's machine", name)
	}
	return nil
}

// isPerson reports whether mail to a name is for a person. Such a name gets no shared mail.
func (d directory) isPerson(name string) bool {
	return messages.IsDashboard(name) && d.holders[name] == "" || d.peers[name].IsCommandLine()
}

func (d directory) online(name string) bool {
	return d.holders[name] != "" || messages.IsDashboard(name) && slices.Contains(slices.Collect(maps.Values(d.dashboards)), name)
}

func (d directory) checkPeer(name string) error {
	if _, known := d.peers[name]; known {
		return nil
	}
	near := nearest.Names(name, slices.Collect(maps.Keys(d.peers)), nearNames)
	return messages.Errorf(messages.NotFound, "there is no peer %q; the nearest names are %s", messages.Clip(name, 80), cmp.Or(strings.Join(near, ", "), "none")).
		With(struct {
			Near []string `json:"near"`
		}{near})
}

// resolve returns the kind of a message's address and the peers that it reaches.
func (d directory) resolve(sender string, req messages.PostMail) (targetType string, recipients []string, err error) {
	var project string
	switch {
	case req.To == messages.TargetBroadcast:
		targetType = messages.TargetBroadcast
	case req.To == messages.DashboardAgent: // The person can be written to before any page has been opened.
		return messages.TargetPeer, []string{req.To}, nil
	case req.Project != "":
		targetType = messages.TargetProject
		if project = d.findProject(req.Project, req.Within); project == "" {
			return "", nil, messages.Errorf(messages.NotFound, "no peer works in %s; mesh_peers shows each one's project_path", req.Project)
		}
	default:
		return messages.TargetPeer, []string{req.To}, d.checkPeer(req.To)
	}
	for name, peer := range d.peers {
		if name != sender && !d.isPerson(name) && (project == "" || peer.Project == project) {
			recipients = append(recipients, name)
		}
	}
	return targetType, recipients, nil
}

// choose returns the peers that one message can reach, in order of name: those online, and then those seen last.
func (d directory) choose(peers []string) (reached, leftOut []string, err error) {
	if reached = peers; len(peers) > messages.MaxRecipients {
		online := func(name string) int { return min(len(d.holders[name]), 1) }
		slices.SortFunc(peers, func(a, b string) int {
			return cmp.Or(online(b)-online(a), d.peers[b].LastSeen.Compare(d.peers[a].LastSeen), cmp.Compare(a, b))
		})
		if reached, leftOut = peers[:messages.MaxRecipients], peers[messages.MaxRecipients:]; online(leftOut[0]) == 1 {
			return nil, nil, messages.Errorf(messages.TooLarge, "more than %d of the peers are online, which is all that one message reaches; send it to each project", messages.MaxRecipients)
		}
	}
	slices.Sort(reached)
	return reached, leftOut, nil
}

// findProject returns id if a peer works in it, else the innermost project of a peer that holds within, else "".
func (d directory) findProject(id, within string) string {
	var best messages.PeerRecord
	for _, peer := range d.peers {
		if peer.Project == id {
			return id
		}
		if within != "" && len(peer.ProjectPath) > len(best.ProjectPath) && covers(peer.ProjectPath, within) {
			best = peer
		}
	}
	return best.Project
}
