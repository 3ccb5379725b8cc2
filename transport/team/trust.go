package team

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// anyAddress is a name in every leaf of the hub's own CA, so that a hub can move. No public CA can issue it.
const anyAddress = "hub.crewlatch.invalid"

func pinOf(ca *x509.Certificate) string {
	sum := sha256.Sum256(ca.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

// verifyChain requires a chain from a leaf for host to the pinned CA.
// It leaves out today's date, so that no machine's clock decides whom it trusts.
func verifyChain(chain []*x509.Certificate, pin, host string) error {
	at := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return pinOf(c) == pin })
	if at < 0 {
		return errors.New("its certificate is from another CA")
	}
	opts := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: time.Unix(0, 0)}
	opts.Roots.AddCert(chain[at])
	for _, c := range chain[:at+1] {
		if opts.Intermediates.AddCert(c); c.NotBefore.After(opts.CurrentTime) {
			opts.CurrentTime = c.NotBefore
		}
	}
	if _, err := chain[0].Verify(opts); err != nil {
		return err
	}
	if at == 0 || slices.Contains(chain[0].DNSNames, anyAddress) {
		return nil
	}
	return chain[0].VerifyHostname(host)
}

// pinnedConfig trusts the pin and nothing else. A handshake that fails it has sent no data.
func pinnedConfig(address, pin string) *tls.Config {
	host, _, _ := net.SplitHostPort(address)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: host, NextProtos: []string{"h2"},
		InsecureSkipVerify: true, // VerifyConnection takes the place of the system's roots.
		VerifyConnection: func(state tls.ConnectionState) error {
			if err := verifyChain(state.PeerCertificates, pin, host); err != nil {
				return messages.Errorf(messages.TrustChanged, "the server at %s is not the hub that the invitation named: %s. Nothing was sent to it. "+
					"If the operator confirms a new hub, run `crewlatch leave` and join with a new invitation", address, messages.Clip(err.Error(), 300))
			}
			return nil
		},
	}
}
