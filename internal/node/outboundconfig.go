package node

// This file turns the config's bridges and webhooks into the specs of connectors, and reads the files that they name.

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/protocol/bridge"
	"github.com/waybill-broker/waybill/internal/protocol/mqttclient"
	"github.com/waybill-broker/waybill/internal/protocol/outbound"
	"github.com/waybill-broker/waybill/internal/protocol/webhook"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// maxSecretSize is the longest password that MQTT can carry.
const maxSecretSize = 65535

// outboundSpecs are all the connectors of a config.
type outboundSpecs struct{ bridges, webhooks []outbound.Spec }

// readOutbound reports all that is wrong with the connectors. nodeID names this node to other brokers.
func readOutbound(cfg *config.Config, nodeID string) (specs outboundSpecs, err error) {
	var errs []error
	for i, b := range cfg.Bridges {
		r := &connectorReader{cfg: cfg, key: config.Item("bridges", i), digest: sha256.New()}
		specs.bridges = append(specs.bridges, r.complete(r.bridge(&b, nodeID).Spec(), b.Name, b.LocalUser))
		errs = append(errs, r.errs...)
	}
	for i, w := range cfg.Webhooks {
		r := &connectorReader{cfg: cfg, key: config.Item("webhooks", i), digest: sha256.New()}
		specs.webhooks = append(specs.webhooks, r.complete(r.webhook(&w).Spec(), w.Name, w.LocalUser))
		errs = append(errs, r.errs...)
	}
	return specs, errors.Join(errs...)
}

func checkOutbound(cfg *config.Config) error {
	_, err := readOutbound(cfg, "")
	return err
}

// connectorReader reads the settings of one connector. It gathers the errors, and hashes all that it reads, so that a reload
// notices a renewed certificate or a new password.
type connectorReader struct {
	cfg    *config.Config
	key    string
	digest hash.Hash
	errs   []error
}

func (r *connectorReader) complete(spec outbound.Spec, name, localUser string) outbound.Spec {
	for _, sub := range spec.Subscriptions {
		if _, refusal := prefix.ParseFilter(sub.Filter, nil); refusal != nil {
			r.fail("topics", "%q: %s", sub.Filter, refusal.Detail)
		}
	}
	spec.Name, spec.LocalUser, spec.Fingerprint = name, localUser, string(r.digest.Sum(nil))
	return spec
}

func (r *connectorReader) bridge(b *config.Bridge, nodeID string) bridge.Options {
	_ = json.NewEncoder(r.digest).Encode(b) // A config always encodes.
	opt := bridge.Options{
		NodeID: nodeID, RoundRobin: b.RoundRobin, Backoff: outbound.NewBackoff(b.RetryMin, b.RetryMax),
		Dialer:   mqttclient.Dialer{TLS: r.tls(&b.TLS), MaxPacketSize: int(r.cfg.Limits.MaxPacketSize)},
		Version:  map[string]packet.Version{"3.1": packet.V31, "3.1.1": packet.V311, "5": packet.V5}[cmp.Or(b.Protocol, "3.1.1")],
		ClientID: cmp.Or(b.ClientID, b.Name+"-"+nodeID), User: b.User, CleanStart: b.CleanStart, KeepAlive: cmp.Or(b.KeepAlive, time.Minute),
		LocalState: b.State != "off", RemoteState: b.State == "both",
		BridgeBit: valueOr(b.BridgeBit, true), Retain: valueOr(b.Retain, true), MaxQoS: valueOr(b.MaxQoS, 2),
		MaxRate: b.MaxRate, MaxInflight: int(b.MaxInflight), MaxPacketSize: int(min(b.MaxPacketSize, packet.MaxSize)),
	}
	opt.StateTopic = cmp.Or(b.StateTopic, "$SYS/broker/connection/"+strings.NewReplacer("+", "_", "#", "_").Replace(opt.ClientID)+"/state")
	for _, text := range b.URL {
		opt.URLs = append(opt.URLs, checkedURL(text))
	}
	if b.BindAddress != "" {
		opt.Dialer.LocalAddr = &net.TCPAddr{IP: net.ParseIP(b.BindAddress)}
	}
	for _, t := range b.Topics {
		opt.Rules = append(opt.Rules, bridge.Rule{
			Filter: t.Filter, LocalPrefix: t.LocalPrefix, RemotePrefix: t.RemotePrefix, QoS: valueOr(t.QoS, 1),
			In: t.Direction == "in" || t.Direction == "both", Out: t.Direction != "in",
		})
	}
	if text, ok := r.readFile("password_file", b.PasswordFile, maxSecretSize); ok {
		if opt.Password = []byte(strings.TrimSpace(text)); len(opt.Password) == 0 || strings.Contains(string(opt.Password), "\n") {
			r.fail("password_file", "%s must hold the password alone, on one line", b.PasswordFile)
		}
	}
	return opt
}

func (r *connectorReader) webhook(w *config.Webhook) webhook.Options {
	_ = json.NewEncoder(r.digest).Encode(w) // A config always encodes.
	opt := webhook.Options{
		Filters: w.Topics, URL: checkedURL(w.URL), TLS: r.tls(&w.TLS), Header: http.Header{"User-Agent": {"Waybill/" + Version()}},
		DropOn: w.DropOn, Timeout: w.Timeout, Backoff: outbound.NewBackoff(w.RetryMin, w.RetryMax),
	}
	for name, value := range w.Headers {
		opt.Header.Set(name, value)
	}
	if text, ok := r.readFile("secret_file", w.SecretFile, maxSecretSize); ok {
		var err error
		if opt.Secrets, err = webhook.ParseSecrets(text); err != nil {
			r.fail("secret_file", "%s: %w", w.SecretFile, err)
		}
	}
	return opt
}

func (r *connectorReader) tls(t *config.ClientTLS) *tls.Config {
	secure := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: t.ALPN, ServerName: t.ServerName, RootCAs: r.authorities(t.CA)}
	if t.MinVersion == "1.3" {
		secure.MinVersion = tls.VersionTLS13
	}
	if t.SkipNameCheck { // crypto/tls can skip only the whole check, so the rest of it is done here.
		secure.InsecureSkipVerify = true
		secure.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, secure.RootCAs) }
	}
	cert, hasCert := r.readFile("tls.cert", t.Cert, maxPEMSize)
	key, hasKey := r.readFile("tls.key", t.Key, maxPEMSize)
	if hasCert && hasKey {
		pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
		if err != nil {
			r.fail("tls.cert", "%w: %s and %s must be a certificate and its key, in PEM form and without a passphrase", err, t.Cert, t.Key)
		}
		// A cloud broker knows a device's certificate without listing its authority, and Certificates would then not be sent.
		secure.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return secure
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

// authorities reads a PEM file, or those of a directory. Without a path it returns nil, for the system's.
func (r *connectorReader) authorities(path string) *x509.CertPool {
	if path == "" {
		return nil
	}
	pool, texts := x509.NewCertPool(), []string{}
	if entries, err := os.ReadDir(r.cfg.Path(path)); err == nil {
		for _, entry := range entries { // Such a directory may hold other things too.
			text, _ := textfile.Read(filepath.Join(r.cfg.Path(path), entry.Name()), maxPEMSize)
			texts = append(texts, text)
		}
		r.digest.Write([]byte(strings.Join(texts, "")))
	} else if text, ok := r.readFile("tls.ca", path, maxPEMSize); ok {
		texts = append(texts, text)
	} else {
		return pool
	}
	if !pool.AppendCertsFromPEM([]byte(strings.Join(texts, "\n"))) {
		r.fail("tls.ca", "%s holds no certificate in PEM form", path)
	}
	return pool
}

// readFile reports false if path is empty, or if it cannot be read.
func (r *connectorReader) readFile(name, path string, limit int64) (text string, ok bool) {
	if path == "" {
		return "", false
	}
	text, err := textfile.Read(r.cfg.Path(path), limit)
	if err != nil {
		r.fail(name, "%w; a path is relative to the node's directory", err)
	}
	r.digest.Write(fmt.Appendf(nil, "%q", text))
	return text, err == nil
}

func (r *connectorReader) fail(name, format string, args ...any) {
	r.errs = append(r.errs, r.cfg.Errorf(r.key+"."+name, format, args...))
}

// checkedURL parses a URL that the config's own check has passed.
func checkedURL(text string) *url.URL {
	u, _ := url.Parse(text)
	return u
}

func valueOr[T any](value *T, otherwise T) T {
	if value == nil {
		return otherwise
	}
	return *value
}
