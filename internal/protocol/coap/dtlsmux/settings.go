package dtlsmux

// This file turns a listener's settings into Pion's, and notes what a client proves in its handshake.

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pion/dtls/v3"
	"github.com/pion/logging"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Settings say how a server and its clients prove who they are. At least one of the fields is set.
type Settings struct {
	// TLS gives its Certificates, ClientCAs, ClientAuth and VerifyConnection.
	TLS *tls.Config
	// Key returns the pre-shared key of an identity, or nil.
	Key func(identity string) []byte
}

// CertificateSuites lists the cipher suites for certificates. The first is the one that RFC 7252 makes mandatory.
func CertificateSuites() []dtls.CipherSuiteID {
	return []dtls.CipherSuiteID{
		dtls.TLS_ECDHE_ECDSA_WITH_AES_128_CCM_8, dtls.TLS_ECDHE_ECDSA_WITH_AES_128_CCM,
		dtls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, dtls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
		dtls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, dtls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
		dtls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, dtls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
	}
}

// keySuites lists those for pre-shared keys, likewise. The last is what LwM2M devices may have alone.
func keySuites() []dtls.CipherSuiteID {
	return []dtls.CipherSuiteID{
		dtls.TLS_PSK_WITH_AES_128_CCM_8, dtls.TLS_PSK_WITH_AES_128_CCM, dtls.TLS_PSK_WITH_AES_256_CCM_8,
		dtls.TLS_PSK_WITH_AES_128_GCM_SHA256, dtls.TLS_PSK_WITH_CHACHA20_POLY1305_SHA256, dtls.TLS_PSK_WITH_AES_128_CBC_SHA256,
	}
}

// serverOptions are for one handshake, which writes the client's certificate or key to info. That is proved only once
// the handshake is complete.
func (s Settings) serverOptions(id connectionID, info *mqtt.ConnInfo) []dtls.ServerOption {
	options := []dtls.ServerOption{
		dtls.WithConnectionIDGenerator(func() []byte { return id[:] }),
		dtls.WithLoggerFactory(&logging.DefaultLoggerFactory{Writer: io.Discard}),
	}
	var suites []dtls.CipherSuiteID
	if s.Key != nil {
		suites = keySuites()
		options = append(options, dtls.WithPSK(func(identity []byte) ([]byte, error) {
			key := s.Key(string(identity))
			if key == nil {
				return nil, fmt.Errorf("auth.psk_file has no key for the identity %.100q", identity)
			}
			if earlier := info.PreSharedKey; earlier != nil && earlier.Identity != string(identity) {
				return nil, errors.New("the client gave two identities")
			}
			info.PreSharedKey = &mqtt.PreSharedKey{Identity: string(identity), Key: key}
			return key, nil
		}))
	}
	if s.TLS != nil {
		suites = slices.Concat(suites, CertificateSuites())
		options = append(options, dtls.WithCertificates(s.TLS.Certificates...))
	}
	if s.TLS != nil && s.TLS.ClientCAs != nil {
		options = append(options, s.clientCertificateOptions(info)...)
	}
	return append(options, dtls.WithCipherSuites(suites...))
}

func (s Settings) clientCertificateOptions(info *mqtt.ConnInfo) []dtls.ServerOption {
	clientAuth := dtls.VerifyClientCertIfGiven
	if s.TLS.ClientAuth == tls.RequireAndVerifyClientCert {
		clientAuth = dtls.RequireAndVerifyClientCert
	}
	verify := func(_ [][]byte, chains [][]*x509.Certificate) error {
		if len(chains) > 0 {
			info.Certificate = chains[0][0]
		}
		if s.TLS.VerifyConnection == nil {
			return nil
		}
		return s.TLS.VerifyConnection(tls.ConnectionState{VerifiedChains: chains})
	}
	return []dtls.ServerOption{dtls.WithClientAuth(clientAuth), dtls.WithClientCAs(s.TLS.ClientCAs), dtls.WithVerifyPeerCertificate(verify)}
}
