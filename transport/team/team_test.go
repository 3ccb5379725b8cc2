package team

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

var sample = Invitation{Address: "hub.example.test:7420", Pin: strings.Repeat("ab", 32), Secret: strings.Repeat("c0", 24)}

func TestAnInvitationSurvivesTheWayToItsMachine(t *testing.T) {
	text := sample.String()
	for _, sent := range []string{text, "\ufeff" + text + "\r\n", `"` + text + `"`, "Join with <" + text + ">.", "> " + text[:60] + "\n> " + text[60:], "`" + text[:9] + "\u200b" + text[9:] + "`"} {
		parsed, err := ParseInvitation(sent)
		require.NoError(t, err, sent)
		assert.Equal(t, sample, parsed)
	}
	for sent, cause := range map[string]string{
		"": "no invitation", text[:len(text)-1]: "cut short", strings.Replace(text, ":7420", "", 1): "HOST:PORT", strings.Replace(text, "hub.", "me@hub.", 1): "HOST:PORT",
	} {
		_, err := ParseInvitation(sent)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), sample.Secret[:40])
	}
}

func FuzzInvitation(f *testing.F) {
	f.Add(sample.String())
	f.Add("> crewlatch://[::1]:1/" + sample.Pin + "/\n" + sample.Secret + "0")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := ParseInvitation(text)
		if err != nil {
			require.Equal(t, messages.InvalidInput, messages.CodeOf(err))
			return
		}
		again, err := ParseInvitation(parsed.String())
		require.NoError(t, err)
		require.Equal(t, parsed, again)
		// The host that is dialled is the one that the request is for.
		u, err := url.Parse("https://" + parsed.Address + JoinPath)
		require.NoError(t, err)
		require.Equal(t, []string{parsed.Address, JoinPath}, []string{u.Host, u.Path})
	})
}

func issue(t *testing.T, name string, issuer *tls.Certificate, from time.Time) tls.Certificate {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: from, NotAfter: from.Add(1000 * time.Hour)}
	if template.IsCA = strings.HasSuffix(name, "CA"); template.IsCA {
		template.BasicConstraintsValid, template.KeyUsage = true, x509.KeyUsageCertSign
	} else {
		template.DNSNames = []string{name}
	}
	cert, err := newCertificate(template, issuer)
	require.NoError(t, err)
	return cert
}

func chainOf(t *testing.T, cert tls.Certificate) []*x509.Certificate {
	chain, err := x509.ParseCertificates(slices.Concat(cert.Certificate...))
	require.NoError(t, err)
	return chain
}

func TestThePinDecidesAndNoClock(t *testing.T) {
	for _, now := range []time.Time{time.Now(), time.Now().AddDate(-10, 0, 0), time.Now().AddDate(10, 0, 0)} {
		ca, other := issue(t, "CA", nil, now), issue(t, "CA", nil, now)
		middle := issue(t, "middle CA", &ca, now)
		leaf, pin := issue(t, "hub.test", &middle, now.Add(time.Hour)), pinOf(ca.Leaf)
		assert.NoError(t, verifyChain(chainOf(t, leaf), pin, "hub.test"))
		assert.Error(t, verifyChain(chainOf(t, leaf), pin, "other.test"), "another host of a company's CA")
		assert.Error(t, verifyChain(chainOf(t, leaf), pinOf(other.Leaf), "hub.test"))
		assert.Error(t, verifyChain([]*x509.Certificate{issue(t, "hub.test", &other, now).Leaf, other.Leaf, ca.Leaf}, pin, "hub.test"), "the pinned CA is only shown")
		assert.Error(t, verifyChain(chainOf(t, issue(t, "hub.test", &leaf, now)), pin, "hub.test"), "a leaf has signed it")
	}
}

func TestTheOperatorsCertificateIsRenewedUnderItsCA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "hub.pem")
		install := func(cert tls.Certificate, certificates int) tls.Certificate {
			key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
			require.NoError(t, err)
			data := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
			for _, c := range chainOf(t, cert)[:certificates] {
				data = append(data, certificatePEM(c)...)
			}
			require.NoError(t, os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(string(data), "\n", "\r\n")), 0o600))
			return cert
		}
		open := func() (*identity, error) {
			return newIdentity(nil, Options{CertFile: file, KeyFile: file}, "hub.test", slog.New(slog.DiscardHandler))
		}
		ca, other := issue(t, "CA", nil, time.Now()), issue(t, "CA", nil, time.Now())
		install(issue(t, "hub.test", &ca, time.Now()), 1)
		_, err := open()
		require.ErrorContains(t, err, "append the CA")
		install(issue(t, "elsewhere.test", &ca, time.Now()), 2)
		_, err = open()
		require.ErrorContains(t, err, "not hub.test")
		install(issue(t, "hub.test", nil, time.Now()), 1)
		_, err = open()
		require.NoError(t, err, "one that has signed itself is its own CA")

		install(issue(t, "hub.test", &ca, time.Now()), 2)
		id, err := open()
		require.NoError(t, err)
		renewed := install(issue(t, "hub.test", &ca, time.Now()), 2)
		for range 2 {
			time.Sleep(fileRenewal + time.Second)
			served, _ := id.certificate(nil)
			assert.Equal(t, renewed.Certificate, served.Certificate)
			install(issue(t, "hub.test", &other, time.Now()), 2)
		}
	})
}
