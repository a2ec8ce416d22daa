package auth

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"time"
)

// Revocations is a set of revoked certificates. nil is empty.
type Revocations map[certificateID]bool

type certificateID struct{ issuer, serial string }

// revocationList is the start of RFC 5280's CertificateList. x509.ParseRevocationList refuses version 1, which is what
// "openssl ca -gencrl" writes unless it is given a crlnumber file.
type revocationList struct {
	Content struct {
		Version    int `asn1:"optional"`
		Algorithm  pkix.AlgorithmIdentifier
		Issuer     asn1.RawValue
		ThisUpdate time.Time
		NextUpdate time.Time                 `asn1:"optional"`
		Revoked    []pkix.RevokedCertificate `asn1:"optional"`
	}
}

// ParseRevocations reads revocation lists in PEM form. They are trusted as the config is, whatever their signatures and dates.
func ParseRevocations(text []byte) (Revocations, error) {
	revoked, lists := Revocations{}, 0
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "X509 CRL" {
			continue
		}
		var list revocationList
		if _, err := asn1.Unmarshal(block.Bytes, &list); err != nil {
			return nil, err
		}
		for _, entry := range list.Content.Revoked {
			revoked[certificateID{string(list.Content.Issuer.FullBytes), entry.SerialNumber.String()}] = true
		}
		lists++
	}
	if lists == 0 {
		return nil, errors.New("it holds no revocation list in PEM form: convert one in DER form with 'openssl crl -inform DER'")
	}
	if lists < bytes.Count(text, []byte("BEGIN X509 CRL")) { // pem.Decode skips a damaged block, which would admit whom that revokes.
		return nil, errors.New("one of its revocation lists is damaged or cut off: get that list again")
	}
	return revoked, nil
}

// Has reports whether a certificate is revoked.
func (r Revocations) Has(cert *x509.Certificate) bool {
	return len(r) > 0 && r[certificateID{string(cert.RawIssuer), cert.SerialNumber.String()}]
}
