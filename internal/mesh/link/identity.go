package link

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"time"
)

// Purpose is what a connection is for. It is the TLS application protocol.
type Purpose string

// The purposes.
const (
	Mesh Purpose = "waybill-mesh/1"
	Seed Purpose = "waybill-seed/1" // one question about the directory
)

// ErrUnknownKey is the error of a handshake with a key that was not expected.
var ErrUnknownKey = errors.New("its key is not the one in the directory")

// Identity is a node's key, in the form in which TLS proves it.
type Identity struct {
	key         ed25519.PrivateKey
	certificate tls.Certificate
}

// NewIdentity wraps a key in a certificate. Peers read only the key from it, so its dates and name mean nothing.
func NewIdentity(key ed25519.PrivateKey) (*Identity, error) {
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Unix(0, 0), NotAfter: time.Unix(1<<33, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("cannot make a certificate from the node's key: %w", err)
	}
	return &Identity{key, tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}}, nil
}

// tlsConfig serves for both ends. It takes only a peer whose key is known, and resumes no session, so that a key
// is checked against the directory as it is now.
func (id *Identity) tlsConfig(known func(ed25519.PublicKey) bool, purposes ...Purpose) *tls.Config {
	config := &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{id.certificate},
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		InsecureSkipVerify:          true, //nolint:gosec // The directory vouches for keys, in VerifyConnection.
		VerifyConnection: func(state tls.ConnectionState) error {
			if key := peerKey(state); key == nil || !known(key) {
				return ErrUnknownKey
			}
			if state.NegotiatedProtocol == "" {
				return errors.New("it does not speak the mesh protocol")
			}
			return nil
		},
	}
	for _, purpose := range purposes {
		config.NextProtos = append(config.NextProtos, string(purpose))
	}
	return config
}

func peerKey(state tls.ConnectionState) ed25519.PublicKey {
	if len(state.PeerCertificates) == 0 {
		return nil
	}
	key, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	return key
}
