package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// peerDomain ends the server name with which one member calls another, and asks for mutual TLS on the hub's one port.
// The caller's id comes before it, for those who read a capture. No public CA can issue such a name.
const peerDomain = ".member.crewlatch.invalid"

// credentials are what a member needs before there is any leader. It gets them when it joins.
type credentials struct {
	// Pin is that of the CA which clients know the hubs by. HubCA is that CA with its key, unless the operator has their own.
	Pin   string `json:"pin"`
	HubCA []byte `json:"hub_ca,omitempty"`
	// Authority has signed the certificates of this cluster's members, and no others.
	Authority   ed25519.PublicKey `json:"authority"`
	Certificate []byte            `json:"certificate"`
	// Key never leaves the member.
	Key ed25519.PrivateKey `json:"key,omitempty"`
}

func newKey() ed25519.PrivateKey {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return ed25519.NewKeyFromSeed(seed)
}

func public(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

// issue returns the credentials of the member with an id and a public key. A certificate has no dates that count: it ends with the membership.
func (c credentials) issue(authority ed25519.PrivateKey, id uint64, key ed25519.PublicKey) (issued credentials, err error) {
	issued = credentials{Pin: c.Pin, HubCA: c.HubCA, Authority: public(authority)}
	issued.Certificate, err = x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: strconv.FormatUint(id, 10)}, NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, &x509.Certificate{Subject: pkix.Name{CommonName: "crewlatch cluster"}}, key, authority)
	return issued, err
}

// peerID returns the member at the other end of a connection.
func (c credentials) peerID(state *tls.ConnectionState) (uint64, error) {
	if len(state.PeerCertificates) == 0 {
		return 0, errors.New("it has shown no certificate")
	}
	cert := state.PeerCertificates[0]
	if !ed25519.Verify(c.Authority, cert.RawTBSCertificate, cert.Signature) {
		return 0, errors.New("it is no member of this cluster")
	}
	return strconv.ParseUint(cert.Subject.CommonName, 10, 64)
}

// config is mutual TLS with the member that has an id, or for 0 with any.
func (c credentials) config(want uint64, protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: protocols, SessionTicketsDisabled: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{c.Certificate}, PrivateKey: c.Key}},
		ClientAuth:   tls.RequireAnyClientCert, InsecureSkipVerify: true, // VerifyConnection takes the place of the system's roots.
		VerifyConnection: func(state tls.ConnectionState) error {
			id, err := c.peerID(&state)
			if err == nil && want != 0 && id != want {
				err = fmt.Errorf("it is member %d, not %d", id, want)
			}
			return err
		},
	}
}

func isPeer(serverName string) bool { return strings.HasSuffix(serverName, peerDomain) }
