package node

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// maxPEMSize holds every public authority several times over.
const maxPEMSize = 16 << 20

// readTLS returns nil if the config names no certificate.
func readTLS(cfg *config.Config) (*tls.Config, error) {
	if cfg.TLS.Cert == "" && cfg.TLS.Key == "" {
		return nil, nil
	}
	cert, err := readPEM(cfg, "tls.cert", cfg.TLS.Cert)
	if err != nil {
		return nil, err
	}
	key, err := readPEM(cfg, "tls.key", cfg.TLS.Key)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, cfg.Errorf("tls.cert", "%w: %s and %s must be a certificate and its key, in PEM form and without a passphrase",
			err, cfg.TLS.Cert, cfg.TLS.Key)
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}
	if cfg.TLS.ClientCA == "" {
		return secure, nil
	}
	authorities, err := readPEM(cfg, "tls.client_ca", cfg.TLS.ClientCA)
	if err != nil {
		return nil, err
	}
	if secure.ClientCAs = x509.NewCertPool(); !secure.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, cfg.Errorf("tls.client_ca", "%s holds no certificate in PEM form", cfg.TLS.ClientCA)
	}
	secure.SessionTicketsDisabled = true // A resumed session would outlive a reload that drops its authority.
	secure.ClientAuth = tls.VerifyClientCertIfGiven
	if cfg.TLS.RequireClientCert {
		secure.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return secure, nil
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
