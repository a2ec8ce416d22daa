package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
)

// Certificate is a key and a certificate for it, valid for loopback.
type Certificate struct {
	CertPEM, KeyPEM string
	pair            tls.Certificate
	t               testing.TB
}

// NewAuthority makes a certificate that signs itself and others.
func NewAuthority(t testing.TB, name string) *Certificate { return issue(t, name, nil) }

// Issue makes a certificate for a server or a client.
func (c *Certificate) Issue(name string) *Certificate { return issue(c.t, name, c) }

func issue(t testing.TB, name string, by *Certificate) *Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	assert.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: by == nil, BasicConstraintsValid: true,
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if by != nil {
		signer = by.pair
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	assert.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	assert.NoError(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	assert.NoError(t, err)
	return &Certificate{string(certPEM), string(keyPEM), pair, t}
}

// Revoke makes this authority's revocation list, in PEM form.
func (c *Certificate) Revoke(revoked ...*Certificate) string {
	list := &x509.RevocationList{Number: big.NewInt(1), ThisUpdate: time.Now(), NextUpdate: time.Now().Add(time.Hour)}
	for _, cert := range revoked {
		entry := x509.RevocationListEntry{SerialNumber: cert.pair.Leaf.SerialNumber, RevocationTime: time.Now()}
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries, entry)
	}
	issuer := *c.pair.Leaf
	issuer.KeyUsage = x509.KeyUsageCRLSign
	der, err := x509.CreateRevocationList(rand.Reader, list, &issuer, c.pair.PrivateKey.(*ecdsa.PrivateKey))
	assert.NoError(c.t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: der}))
}

// Trusted is the config of a client that trusts this authority, and shows a certificate if one is given.
func (c *Certificate) Trusted(shown *Certificate) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	config.RootCAs.AddCert(c.pair.Leaf)
	if shown != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &shown.pair, nil }
	}
	return config
}

// UseTLS gives the node a certificate from an authority, whose own it writes to ca.pem.
func (n *Node) UseTLS(authority *Certificate) *Node {
	server := authority.Issue("server")
	n.WriteFile("server.pem", server.CertPEM)
	n.WriteFile("server.key", server.KeyPEM)
	n.WriteFile("ca.pem", authority.CertPEM)
	return n.Set("tls.cert=server.pem", "tls.key=server.key")
}
