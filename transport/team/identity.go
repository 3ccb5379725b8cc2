package team

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	caSecret = "ca"
	caLife   = 30 * 365 * 24 * time.Hour
	leafLife = 90 * 24 * time.Hour
	// backdating is for other programs' clients, which go by their own clocks.
	backdating = 48 * time.Hour
	// A leaf of the hub's CA is made anew after leafRenewal, and the operator's files are read again after fileRenewal.
	leafRenewal = 24 * time.Hour
	fileRenewal = 10 * time.Second
)

// identity is the hub's certificate, which is renewed under one CA.
type identity struct {
	log   *slog.Logger
	host  string
	issue func() (tls.Certificate, error)
	every time.Duration
	ca    *x509.Certificate

	mu      sync.Mutex
	current *tls.Certificate
	renewed time.Time
}

func newIdentity(ownCA []byte, opts Options, host string, log *slog.Logger) (*identity, error) {
	id := &identity{log: log, host: host, every: fileRenewal, issue: func() (tls.Certificate, error) { return loadPair(opts.CertFile, opts.KeyFile) }}
	if opts.CertFile == "" {
		ca, err := tls.X509KeyPair(ownCA, ownCA)
		if err != nil {
			return nil, fmt.Errorf("reading the hub's CA: %w", err)
		}
		id.every, id.issue = leafRenewal, func() (tls.Certificate, error) { return newLeaf(ca, host) }
	}
	if err := id.renew(); err != nil {
		return nil, fmt.Errorf("the hub's certificate cannot be used: %w", err)
	}
	return id, nil
}

// loadPair is tls.LoadX509KeyPair for files that may start with a BOM, which would hide their first block.
func loadPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, certErr := os.ReadFile(certFile)
	key, keyErr := os.ReadFile(keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(bytes.TrimPrefix(cert, bom), bytes.TrimPrefix(key, bom))
}

var bom = []byte("\ufeff")

// renew takes only a certificate that the machines which have joined will accept. The first one decides the CA: the last of its chain.
func (id *identity) renew() error {
	id.renewed = time.Now()
	cert, err := id.issue()
	if err != nil {
		return err
	}
	chain, err := x509.ParseCertificates(slices.Concat(cert.Certificate...))
	if err != nil {
		return err
	}
	if id.ca == nil {
		id.ca = chain[len(chain)-1]
		if !id.ca.IsCA && id.ca.CheckSignature(id.ca.SignatureAlgorithm, id.ca.RawTBSCertificate, id.ca.Signature) != nil {
			return fmt.Errorf("its file ends with %q, which is no CA; append the CA's certificate", id.ca.Subject)
		}
	}
	if err := verifyChain(chain, pinOf(id.ca), id.host); err != nil {
		return err
	}
	id.current = &cert
	return nil
}

func (id *identity) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	// The second test notices a step of the clock, which the first does not.
	if time.Since(id.renewed) > id.every || time.Since(id.renewed.Round(0)).Abs() > id.every {
		if err := id.renew(); err != nil {
			id.log.Error("the hub keeps its old certificate", "error", err)
		}
	}
	return id.current, nil
}

// KeepCA returns the hub's own CA with its key, as PEM, and makes it the first time. It lives in the store, so that a backup restores the hub's identity.
func KeepCA(ctx context.Context, h *hub.Hub) ([]byte, error) {
	fresh, err := newCertificate(&x509.Certificate{
		Subject: pkix.Name{CommonName: "crewlatch hub CA"}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().Add(caLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(fresh.PrivateKey)
	if err != nil {
		return nil, err
	}
	offer := append(certificatePEM(fresh.Leaf), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	return hub.AskOwn(ctx, h, messages.Caller{}, messages.KeepSecret{Name: caSecret, Fresh: offer})
}

func certificatePEM(c *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})
}

func newLeaf(ca tls.Certificate, host string) (tls.Certificate, error) {
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "crewlatch hub"}, NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(leafLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, DNSNames: []string{anyAddress},
	}
	if ip := net.ParseIP(host); ip != nil {
		leaf.IPAddresses = []net.IP{ip}
	} else {
		leaf.DNSNames = append(leaf.DNSNames, host)
	}
	return newCertificate(leaf, &ca)
}

// newCertificate makes a key and its certificate, signed by issuer or, without one, by itself.
func newCertificate(template *x509.Certificate, issuer *tls.Certificate) (cert tls.Certificate, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return cert, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return cert, err
	}
	cert = tls.Certificate{Certificate: append([][]byte{der}, issuer.Certificate...), PrivateKey: key}
	cert.Leaf, err = x509.ParseCertificate(der)
	return cert, err
}
