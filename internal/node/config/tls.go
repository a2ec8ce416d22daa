package config

// This file has the listeners' TLS settings, and their checks.

import "errors"

// The bounds of TLS.MaxRecordSize, which are those of RFC 6066's maximum fragment length and of TLS itself.
const (
	minRecordSize = 512
	maxRecordSize = 16 << 10
)

// TLS serves the mqtts, wss, https and coaps listeners. Its paths go through Config.Path.
type TLS struct {
	// The certificate chain.
	Cert string `yaml:"cert"`
	// Its private key.
	Key string `yaml:"key"`
	// The authorities of client certificates: a file or a directory.
	ClientCA string `yaml:"client_ca"`
	// Refuse clients without a certificate.
	RequireClientCert bool `yaml:"require_client_cert"`
	// Certificate revocation lists.
	CRL string `yaml:"crl"`
	// By default, a certificate's common name is the user. With `password`, its client must also log in.
	UserFrom string `yaml:"user_from" oneof:"certificate password"`
	// The oldest TLS version that is accepted. Default: 1.2.
	MinVersion string `yaml:"min_version" oneof:"1.2 1.3"`
	// Also offer old devices' cipher suites.
	LegacyCiphers bool `yaml:"legacy_ciphers"`
	// The largest record sent to an mqtts client, from 512. Default: 16KiB.
	MaxRecordSize Size `yaml:"max_record_size"`
}

// TLSOf returns the settings that hold for a listener. Its own replace the node's whole, except that the node's
// certificate serves if they name none.
func (c *Config) TLSOf(l Listener) TLS {
	if l.TLS == nil {
		return c.TLS
	}
	own := *l.TLS
	if own.Cert == "" && own.Key == "" {
		own.Cert, own.Key = c.TLS.Cert, c.TLS.Key
	}
	return own
}

// TakesPreSharedKeys reports whether a kind of listener has them. It then needs no certificate.
func (c *Config) TakesPreSharedKeys(kind Kind) bool { return kind == CoAPS && c.Auth.PSKFile != "" }

// AuthorityFiles returns the files that hold the authorities of client certificates.
func (c *Config) AuthorityFiles(settings TLS) []string { return c.filesAt(settings.ClientCA) }

func (c *Config) checkTLS() error {
	errs := []error{c.checkTLSSection("tls", c.TLS)}
	for _, l := range c.Listen.Clients() {
		settings := c.TLSOf(l.Listener)
		if l.TLS != nil {
			errs = append(errs, c.checkTLSSection(l.Key+".tls", settings))
		}
		hasCertificate := settings.Cert != "" && settings.Key != ""
		switch {
		case l.Kind == CoAPS && settings.MinVersion == "1.3":
			errs = append(errs, c.Errorf(l.Key, "CoAP uses DTLS 1.2, and min_version is 1.3: give this listener a tls of its own"))
		case !l.Encrypted() || hasCertificate || c.TakesPreSharedKeys(l.Kind):
		case l.Kind == CoAPS:
			errs = append(errs, c.Errorf(l.Key, "a DTLS listener needs a certificate or pre-shared keys: set tls.cert and tls.key, or auth.psk_file"))
		default:
			errs = append(errs, c.Errorf(l.Key, "a TLS listener needs a certificate: set tls.cert and tls.key"))
		}
	}
	return errors.Join(errs...)
}

func (c *Config) checkTLSSection(key string, settings TLS) error {
	const needsAuthority = "this needs tls.client_ca, the authority that signs clients' certificates"
	switch size := settings.MaxRecordSize; {
	case settings.RequireClientCert && settings.ClientCA == "":
		return c.Errorf(key+".require_client_cert", needsAuthority)
	case settings.CRL != "" && settings.ClientCA == "":
		return c.Errorf(key+".crl", needsAuthority)
	case size != 0 && (size < minRecordSize || size > maxRecordSize):
		return c.Errorf(key+".max_record_size", "this must be from 512 bytes to 16KiB")
	}
	return nil
}
