package config

// This file has the settings and the checks that bridges and webhooks share.

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// ClientTLS is for a connection that this node makes. Its paths go through Config.Path.
type ClientTLS struct {
	// The trusted authorities: a file or a directory. Default: the system's.
	CA string `yaml:"ca"`
	// A client certificate.
	Cert string `yaml:"cert"`
	// Its private key.
	Key string `yaml:"key"`
	// ALPN protocol names.
	ALPN []string `yaml:"alpn"`
	// The name to verify. Default: the URL's host.
	ServerName string `yaml:"server_name"`
	// Accept any name that the authority has signed.
	SkipNameCheck bool `yaml:"skip_name_check"`
	// The oldest TLS version that is accepted. Default: 1.2.
	MinVersion string `yaml:"min_version" oneof:"1.2 1.3"`
}

func (t *ClientTLS) isSet() bool {
	return t.CA != "" || t.Cert != "" || t.Key != "" || len(t.ALPN) > 0 || t.ServerName != "" || t.SkipNameCheck || t.MinVersion != ""
}

// outboundName is the name of a bridge or a webhook, which becomes a level of topics and a part of client ids.
var outboundName = regexp.MustCompile(`^[\pL\pN_.-]{1,64}$`)

func (c *Config) checkOutboundName(key, name string, taken map[string]bool) error {
	switch {
	case !outboundName.MatchString(name):
		return c.Errorf(key+".name", "this needs a name of up to 64 letters, digits, dots, dashes and underscores")
	case taken[name]:
		return c.Errorf(key+".name", "%s is the name of an earlier one too: give each its own", name)
	}
	taken[name] = true
	return nil
}

// checkOutboundURLs does not quote a URL, because that may hold a secret.
func (c *Config) checkOutboundURLs(key string, urls []string, tls *ClientTLS, example string, plain, encrypted []string) error {
	if len(urls) == 0 {
		return c.Errorf(key+".url", "this needs a URL, such as %s", example)
	}
	schemes, anyEncrypted := slices.Concat(plain, encrypted), false
	for _, text := range urls {
		u, err := url.Parse(text)
		switch {
		case err != nil || u.Hostname() == "" || !slices.Contains(schemes, u.Scheme):
			return c.Errorf(key+".url", "this is not a URL with one of the schemes %s: write it as %s", strings.Join(schemes, ", "), example)
		case u.User != nil && !strings.HasPrefix(u.Scheme, "http"):
			return c.Errorf(key+".url", "a login does not go in the URL: set user and password_file")
		case u.Port() != "" && checkAddress(u.Host) != nil:
			return c.Errorf(key+".url", "%w", checkAddress(u.Host))
		}
		anyEncrypted = anyEncrypted || slices.Contains(encrypted, u.Scheme)
	}
	switch {
	case tls.isSet() && !anyEncrypted:
		return c.Errorf(key+".tls", "the URL is not encrypted: start it with %s://, or remove tls", encrypted[0])
	case (tls.Cert == "") != (tls.Key == ""):
		return c.Errorf(key+".tls", "a client certificate needs both cert and key")
	}
	return nil
}

func (c *Config) checkRetry(key string, shortest, longest time.Duration) error {
	if longest != 0 && shortest > longest {
		return c.Errorf(key+".retry_min", "this is longer than retry_max: lower it, or raise that")
	}
	return nil
}
