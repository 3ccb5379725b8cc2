package apitest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
	m "github.com/crewlatch/crewlatch/messages"
)

// grow adds a hub of this process to the cluster of h, and returns once it has a vote.
func (h *teamHub) grow(opts crewlatch.TeamOptions) *teamHub {
	t, home := h.t, h.t.TempDir()
	opts.Listen = rig.FreeAddress()
	member := orPanic(crewlatch.JoinCluster(t.Context(), home, orPanic(h.operator.InviteHub(t.Context())).Text, opts.Listen))
	added := startTeamHub(t, home, opts)
	require.NoError(t, rig.Eventually(func() bool {
		return slices.ContainsFunc(added.status().Members, func(in m.ClusterMember) bool { return in.ID == member.ID && in.Role != m.MemberLearner })
	}))
	return added
}

func (h *teamHub) status() m.ClusterStatus { return orPanic(h.operator.ClusterStatus(h.t.Context())) }

func TestAStoreFoundsAClusterAndItsOwnRecordsMoveToATenant(t *testing.T) {
	t.Parallel()
	a, ctx, dir := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme"), t.Context(), t.TempDir()
	local, remote := joinedAgent(t, a.operator, "here", dir), joinedAgent(t, a.machine("acme", m.RoleAgent), "there", dir)
	orPanic(local.Remember(ctx, m.Remember{Content: "a local fact", Scope: m.ScopeGlobal}))
	orPanic(local.MeshLock(ctx, m.Lock{FilePath: "/f", Action: m.LockAcquire}))
	token := orPanic(remote.MeshLock(ctx, m.Lock{FilePath: "/f", Action: m.LockAcquire})).FencingToken
	var before, after bytes.Buffer
	require.NoError(t, a.operator.ExportTenant(ctx, &before, "acme"))

	founding := orPanic(a.operator.InviteHub(ctx))
	restored := t.TempDir()
	backup := orPanic(os.Open(founding.Backup))
	defer backup.Close()
	assert.Positive(t, orPanic(crewlatch.Restore(ctx, restored, backup)))
	assert.Empty(t, orPanic(a.operator.InviteHub(ctx)).Backup)
	b := a.grow(crewlatch.TeamOptions{})
	require.NoError(t, b.operator.ExportTenant(ctx, &after, "acme"))
	for line := range strings.Lines(before.String()) {
		if !strings.Contains(line, `"table":"peer"`) && !strings.Contains(line, `"table":"project"`) { // They have been seen since.
			assert.Contains(t, after.String(), line)
		}
	}
	assert.Equal(t, token, orPanic(remote.MeshLock(ctx, m.Lock{FilePath: "/f", Action: m.LockQuery})).FencingToken)

	failsWith(t, m.Denied, "only with a key", errorOf(local.Recall(ctx, m.Recall{Query: "fact"})))
	assert.Empty(t, orPanic(b.operator.Status(ctx)).Agents, "no process id is looked at")
	failsWith(t, m.InvalidInput, "never had a key", errorOf(b.operator.AdoptLocal(ctx, "acme")))
	orPanic(b.operator.CreateTenant(ctx, m.CreateTenant{Name: "ours"}))
	orPanic(b.operator.AdoptLocal(ctx, "ours"))
	adopted := joinedAgent(t, b.machine("ours", m.RoleAgent), "here", dir)
	assert.Equal(t, "here", adopted.Agent())
	assert.Equal(t, "a local fact", orPanic(adopted.Recall(ctx, m.Recall{Query: "fact"})).Results[0].Content)
	assert.EqualValues(t, 2, orPanic(adopted.Remember(ctx, m.Remember{Content: "the next"})).ID)
	orPanic(b.operator.VerifyAudit(ctx, "ours"))

	t.Run("a restore founds a new cluster", func(t *testing.T) {
		var backup bytes.Buffer
		require.NoError(t, b.operator.Backup(ctx, &backup))
		home := t.TempDir()
		orPanic(crewlatch.Restore(ctx, home, &backup))
		anew := startTeamHub(t, home, crewlatch.TeamOptions{})
		assert.Equal(t, a.info.Pin, anew.info.Pin)
		assert.Len(t, orPanic(anew.operator.Tenants(ctx)).Tenants, 2)
		anew.grow(crewlatch.TeamOptions{})
		assert.Len(t, anew.status().Members, 2)
		old := strings.Replace(founding.Text, a.info.Address, anew.info.Address, 1)
		failsWith(t, m.Denied, "invitation", errorOf(crewlatch.JoinCluster(ctx, t.TempDir(), old, "127.0.0.1:1")))
	})
}

// operatorsCertificate writes a certificate for loopback that has signed itself.
func operatorsCertificate(t *testing.T) crewlatch.TeamOptions {
	key := orPanic(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	file := filepath.Join(t.TempDir(), "hub.pem")
	require.NoError(t, os.WriteFile(file, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: orPanic(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: orPanic(x509.MarshalPKCS8PrivateKey(key))}),
	), 0o600))
	return crewlatch.TeamOptions{CertFile: file, KeyFile: file}
}

func TestEveryMemberServesAllUnderTheOperatorsCertificateAndHearsRevocations(t *testing.T) {
	t.Parallel()
	opts, ctx := operatorsCertificate(t), t.Context()
	a := startTeamHub(t, t.TempDir(), opts, "acme")
	b := a.grow(opts)
	c := b.grow(opts)
	key, scraper := c.key("acme", m.RoleAgent), c.key("acme", m.RoleMetrics)
	for _, h := range []*teamHub{a, b, c} {
		assert.Equal(t, http.StatusOK, h.request(key.Secret, "GET /healthz", "").status)
		assert.Regexp(t, `(?s)crewlatch_cluster_lag_entries.*crewlatch_cluster_leader [1-3]\n.*crewlatch_cluster_term \d`, h.request(scraper.Secret, "GET /metrics", "").body)
		assert.Equal(t, http.StatusForbidden, h.request(key.Secret, "GET /metrics", "").status)
		assert.Equal(t, http.StatusUnauthorized, h.request("clk_unknown", "GET /healthz", "").status)
		require.NoError(t, h.operator.CheckStore(ctx))
	}

	// An agent over HTTP at one member keeps its session and its lock when another stops.
	web := c.overHTTP(key.Secret, "agent=web", "2025-11-25")
	assert.Contains(t, callOver(t, web, "mesh_lock", `{"file_path":"/f","action":"acquire"}`), `"ok":true`)
	a.stop()
	assert.Contains(t, callOver(t, web, "mesh_lock", `{"file_path":"/f","action":"release"}`), `"released":true`)

	assert.Equal(t, http.StatusOK, b.request(key.Secret, "GET /healthz", "").status)
	orPanic(c.operator.RevokeKey(ctx, key.ID))
	for _, h := range []*teamHub{b, c} {
		assert.Contains(t, h.request(key.Secret, "GET /healthz", "").body, "revoked")
	}

	foreign := operatorsCertificate(t)
	for cause, wrong := range map[string]crewlatch.TeamOptions{"founded with --tls-cert": {}, "another CA": foreign} {
		wrong.Listen = "127.0.0.1:0"
		assert.ErrorContains(t, crewlatch.RunHub(ctx, crewlatch.HubOptions{Home: a.home, Team: wrong}), cause)
	}
}

func TestOnlyMembersReachThePeersRoutesAndAnInvitationWorksOnce(t *testing.T) {
	t.Parallel()
	a, ctx := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme"), t.Context()
	b := a.grow(crewlatch.TeamOptions{})
	key, own := a.key("acme", m.RoleAgent), operatorsCertificate(t)
	for _, h := range []*teamHub{a, b} {
		for _, path := range []string{"/peer/v1/messages", "/peer/v1/snapshot", "/peer/v1/operator/cluster/v1/status", "/cluster/v1/status", "/operator/v1/dump/backup"} {
			for _, method := range []string{"GET ", "POST "} {
				assert.Equal(t, http.StatusNotFound, h.request(key.Secret, method+path, "{}").status, path)
			}
		}
		for _, shown := range [][]tls.Certificate{nil, {orPanic(tls.LoadX509KeyPair(own.CertFile, own.KeyFile))}} {
			conn := orPanic(tls.Dial("tcp", h.info.Address, &tls.Config{ServerName: "from-1.member.crewlatch.invalid", InsecureSkipVerify: true, Certificates: shown}))
			fmt.Fprintf(conn, "GET /peer/v1/operator/healthz HTTP/1.0\r\nAuthorization: Bearer %s\r\n\r\n", key.Secret)
			answer, err := io.ReadAll(conn)
			assert.Empty(t, answer)
			assert.Error(t, err)
			_ = conn.Close()
		}
	}

	join := func(invitation, address string) (m.ClusterMember, error) {
		return crewlatch.JoinCluster(ctx, t.TempDir(), invitation, address)
	}
	invitation := orPanic(b.operator.InviteHub(ctx)).Text
	failsWith(t, m.Denied, "not one for a hub", errorOf(join(a.invite("acme", m.RoleAgent), "127.0.0.1:1")))
	failsWith(t, m.Denied, "does not know this invitation", errorOf(crewlatch.Join(ctx, t.TempDir(), invitation, "laptop")))
	failsWith(t, m.InvalidInput, "not HOST:PORT", errorOf(join(invitation, "no-port")))
	assert.EqualValues(t, 3, orPanic(join(invitation, "127.0.0.1:1")).ID)
	failsWith(t, m.Denied, "has been used", errorOf(join(invitation, "127.0.0.1:2")))
	assert.EqualValues(t, 4, orPanic(join(orPanic(a.operator.InviteHub(ctx)).Text, "127.0.0.1:1")).ID, "it takes the place of the one that is down")
	assert.Len(t, orPanic(b.operator.RemoveHub(ctx, 4)).Members, 2)
	failsWith(t, m.InvalidInput, "on another member", errorOf(b.operator.RemoveHub(ctx, 2)))
	failsWith(t, m.NotFound, "no member 9", errorOf(b.operator.RemoveHub(ctx, 9)))
}
