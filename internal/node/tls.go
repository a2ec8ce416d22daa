package node

// This file reads the listeners' certificates, authorities and revocation lists.

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// maxPEMSize holds every public authority several times over.
const maxPEMSize = 16 << 20

// legacyCiphers are what old devices have: RSA key exchange, and CBC with SHA-256. Go offers them only on request.
var legacyCiphers = []uint16{
	tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
	tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA, tls.TLS_RSA_WITH_AES_128_CBC_SHA256,
	tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256, tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256,
}

// serverTLS is a tls section of the config, with its files read.
type serverTLS struct {
	config        *tls.Config           // nil without a certificate
	clients       auth.ListenerSettings // only what concerns certificates
	maxRecordSize int
}

// tlsByListener has the node's settings under "", and those of each listener that has an ID under that.
type tlsByListener map[string]serverTLS

func readTLS(cfg *config.Config) (tlsByListener, error) {
	shared, err := readServerTLS(cfg, "tls", cfg.TLS)
	all, errs := tlsByListener{"": shared}, []error{err}
	for _, l := range cfg.Listen.Clients() {
		all[l.ID()] = shared
		if l.TLS != nil {
			all[l.ID()], err = readServerTLS(cfg, l.Key+".tls", cfg.TLSOf(l.Listener))
			errs = append(errs, err)
		}
	}
	return all, errors.Join(errs...)
}

func readServerTLS(cfg *config.Config, section string, settings config.TLS) (serverTLS, error) {
	if settings.Cert == "" && settings.Key == "" {
		return serverTLS{}, nil
	}
	cert, err := readPEM(cfg, section+".cert", settings.Cert)
	if err != nil {
		return serverTLS{}, err
	}
	key, err := readPEM(cfg, section+".key", settings.Key)
	if err != nil {
		return serverTLS{}, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return serverTLS{}, cfg.Errorf(section+".cert", "%w: %s and %s must be a certificate and its key, in PEM form and without a passphrase",
			err, settings.Cert, settings.Key)
	}
	s := serverTLS{
		config:        &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}},
		maxRecordSize: int(settings.MaxRecordSize),
	}
	if settings.MinVersion == "1.3" {
		s.config.MinVersion = tls.VersionTLS13
	}
	if settings.LegacyCiphers {
		s.config.CipherSuites = slices.Clone(legacyCiphers)
		for _, suite := range tls.CipherSuites() {
			s.config.CipherSuites = append(s.config.CipherSuites, suite.ID)
		}
	}
	if settings.ClientCA != "" {
		err = s.verifyClients(cfg, section, settings)
	}
	return s, err
}

// verifyClients reads the authorities and their revocation lists.
func (s *serverTLS) verifyClients(cfg *config.Config, section string, settings config.TLS) error {
	authorities, found := x509.NewCertPool(), false
	for _, path := range cfg.AuthorityFiles(settings) {
		text, err := readPEM(cfg, section+".client_ca", path)
		if err != nil {
			return err
		}
		found = authorities.AppendCertsFromPEM(text) || found
	}
	if !found {
		return cfg.Errorf(section+".client_ca", "%s holds no certificate in PEM form", settings.ClientCA)
	}
	s.clients = auth.ListenerSettings{ClientCAs: authorities, CertificateOnlyAdmits: settings.UserFrom == "password"}
	s.config.ClientCAs = authorities
	s.config.SessionTicketsDisabled = true // A resumed session would outlive a reload that drops its authority.
	s.config.ClientAuth = tls.VerifyClientCertIfGiven
	if settings.RequireClientCert {
		s.config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	if settings.CRL == "" {
		return nil
	}
	text, err := readPEM(cfg, section+".crl", settings.CRL)
	if err != nil {
		return err
	}
	revoked, err := auth.ParseRevocations(text)
	if err != nil {
		return cfg.Errorf(section+".crl", "%s: %w", settings.CRL, err)
	}
	s.clients.Revoked = revoked
	s.config.VerifyConnection = func(state tls.ConnectionState) error {
		if slices.ContainsFunc(slices.Concat(state.VerifiedChains...), revoked.Has) {
			return fmt.Errorf("the client's certificate is revoked in %s", settings.CRL)
		}
		return nil
	}
	return nil
}

func readPEM(cfg *config.Config, key, path string) ([]byte, error) {
	if path == "" {
		return nil, fmt.Errorf("%s is not set: tls.cert and tls.key go together", key)
	}
	text, err := textfile.Read(cfg.Path(path), maxPEMSize)
	if err != nil {
		return nil, cfg.Errorf(key, "%w; this must name a PEM file, relative to the node's directory", err)
	}
	return []byte(text), nil
}
