package mosqconf

// This file converts TLS settings.

import "cmp"

func (l *listener) requiresCertificate() bool { return !l.settings["require_certificate"].isFalse() }

// identifiesByCertificate reports whether the certificate's common name is the user.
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
			applies = l.kind.TLS() && d.word() != "tlsv1.2" && d.word() != "tlsv1.3"
			if l.kind.TLS() && !applies {
				continue
			}
		case "use_subject_as_username":
			applies = l.requiresCertificate() && !l.identifiesByCertificate() && !d.isFalse()
		case "capath", "crlfile":
			if l.requiresCertificate() {
				continue
			}
		default:
			continue
		}
		if applies {
			im.exclude(l, d, noSuchSetting)
		} else {
			im.reportUnneeded(d, "it makes no difference to this listener")
		}
	}
}

func (im *importer) checkClientCertificates(l *listener) {
	file, directory := im.path(l.settings["cafile"]), im.path(l.settings["capath"])
	switch {
	case !l.kind.TLS() || file == "" && directory == "":
		im.exclude(l, l.settings["require_certificate"], "it needs certfile, keyfile, and cafile or capath")
	case file != "" && directory != "":
		im.reportLost(l.settings["capath"], "tls.client_ca names one file or one directory: add these authorities to "+file)
	}
	if l.identifiesByCertificate() {
		l.anonymous = false // Mosquitto refuses a certificate that has no common name.
	}
}

// convertTLS makes the settings of the first TLS listener the node's. A listener with other settings keeps its own.
func (im *importer) convertTLS(kept []*listener) {
	for _, l := range kept {
		if !l.kind.TLS() {
			continue
		}
		own := im.tlsOf(l)
		im.out.TLS = cmp.Or(im.out.TLS, own)
		if own != im.out.TLS {
			l.out.TLS = own
		}
		im.advise("Old devices that have only RSA key exchange, such as AES128-SHA256, need tls.legacy_ciphers: true.")
	}
}

func (im *importer) tlsOf(l *listener) tlsSection {
	section := tlsSection{Cert: im.path(l.settings["certfile"]), Key: im.path(l.settings["keyfile"])}
	if l.settings["tls_version"].word() == "tlsv1.3" {
		section.MinVersion = "1.3"
	}
	if l.requiresCertificate() {
		section.ClientCA = cmp.Or(im.path(l.settings["cafile"]), im.path(l.settings["capath"]))
		section.RequireClientCert, section.CRL = true, im.path(l.settings["crlfile"])
		if !l.identifiesByCertificate() {
			section.UserFrom = "password"
		}
	}
	return section
}
