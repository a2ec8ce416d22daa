package mosqconf

// This file converts TLS settings. Mosquitto has them for each listener, where Waybill has one set for the node.

import "slices"

func (l *listener) requiresCertificate() bool { return !l.settings["require_certificate"].isFalse() }

// identifiesByCertificate reports whether the certificate's common name is the user, as it always is in Waybill.
func (l *listener) identifiesByCertificate() bool {
	return l.requiresCertificate() && l.settings["use_identity_as_username"].isTrue()
}

// checkTLS leaves out a listener whose TLS settings are stricter than Waybill's can be.
func (im *importer) checkTLS(l *listener) {
	if l.requiresCertificate() {
		im.checkClientCertificates(l)
	}
	for _, d := range l.settings.sorted() {
		var applies bool
		switch d.name {
		case "ciphers", "ciphers_tls1.3", "tls_engine", "tls_engine_kpass_sha1":
			applies = l.kind.TLS()
		case "tls_keyform":
			applies = l.kind.TLS() && d.word() != "pem"
		case "tls_version":
			if d.word() == "tlsv1" || d.word() == "tlsv1.1" {
				im.reportLost(d, "Waybill accepts TLS 1.2 and 1.3 only")
				continue
			}
			applies = l.kind.TLS() && d.word() != "tlsv1.2"
		case "crlfile":
			applies = l.requiresCertificate()
		case "use_subject_as_username":
			applies = l.requiresCertificate() && !l.identifiesByCertificate() && !d.isFalse()
		case "capath":
			if l.requiresCertificate() {
				im.reportLost(d, "authorities are read from one file, tls.client_ca: add these to it")
				continue
			}
		default:
			continue
		}
		if applies {
			im.exclude(l, d, noSuchRestriction)
		} else {
			im.reportUnneeded(d, "it makes no difference to this listener")
		}
	}
}

func (im *importer) checkClientCertificates(l *listener) {
	const certificateIsLogin = "in Waybill a certificate's common name is the user, and no password is asked for besides"
	d := l.settings["require_certificate"]
	passwordsGiveRights := l.accessFiles["password_file"].given() && l.accessFiles["acl_file"].given()
	switch {
	case !l.kind.TLS() || im.path(l.settings["cafile"]) == "":
		im.exclude(l, d, "it needs certfile, keyfile and cafile")
	case l.identifiesByCertificate():
		l.anonymous = false // Mosquitto refuses a certificate that has no common name.
	case !l.anonymous || passwordsGiveRights:
		im.exclude(l, d, certificateIsLogin)
	default:
		im.reportLost(d, certificateIsLogin)
	}
}

// convertClientCA takes the authority of the first listener that requires certificates. Its certificates then log in on
// every TLS listener, so those that did not trust it are left out.
func (im *importer) convertClientCA(all []*listener) {
	secure := withTLS(included(all))
	first := slices.IndexFunc(secure, (*listener).requiresCertificate)
	if first < 0 {
		return
	}
	authority := im.path(secure[first].settings["cafile"])
	im.out.TLS.ClientCA, im.out.TLS.RequireClientCert = authority, true
	for _, l := range secure {
		if !l.requiresCertificate() {
			im.exclude(l, l.origin, "all TLS listeners share their settings, and another one logs clients in by certificate")
		} else if d := l.settings["cafile"]; im.path(d) != authority {
			im.exclude(l, d, "all listeners share one authority, "+authority)
		}
	}
}

// convertServerCertificate takes the certificate and key of the first TLS listener, and reports any others.
func (im *importer) convertServerCertificate(kept []*listener) {
	secure := withTLS(kept)
	if len(secure) == 0 {
		im.out.TLS = tlsSection{}
		return
	}
	first := secure[0].settings
	im.out.TLS.Cert, im.out.TLS.Key = im.path(first["certfile"]), im.path(first["keyfile"])
	for _, l := range secure[1:] {
		for _, name := range []string{"certfile", "keyfile"} {
			if d := l.settings[name]; d.given() && im.path(d) != im.path(first[name]) {
				im.reportLost(d, "all listeners share one, "+im.path(first[name]))
			}
		}
	}
}

func withTLS(listeners []*listener) []*listener {
	return slices.DeleteFunc(slices.Clone(listeners), func(l *listener) bool { return !l.kind.TLS() })
}
