// Package auth decides who may connect and what they may do, from Mosquitto's password and ACL files and from
// client certificates. MQTT and HTTP share it.
package auth

import (
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// MaxFileSize bounds a password or ACL file. It holds over a million users.
const MaxFileSize = 256 << 20

// Settings name the files and users of a Policy.
type Settings struct {
	PasswordFile   string
	ACLFile        string
	AllowAnonymous *bool // nil: yes on loopback while there is no password file
	Admins         []string
	Auditors       []string
	ClientCAs      *x509.CertPool // what the TLS listeners trust
}

// Policy is one reading of the files. It never changes; a reload replaces it.
type Policy struct {
	settings  Settings
	passwords *passwords // nil without a file
	acl       *ACL       // nil without a file
}

// Load reads the files.
func Load(settings Settings) (*Policy, error) {
	p := &Policy{settings: settings}
	var passwordErr, aclErr error
	if settings.PasswordFile != "" {
		p.passwords, passwordErr = readFile("auth.password_file", settings.PasswordFile, parsePasswords)
	}
	if settings.ACLFile != "" {
		p.acl, aclErr = readACL(settings.ACLFile)
	}
	if err := errors.Join(passwordErr, aclErr); err != nil {
		return nil, err
	}
	return p, nil
}

func readFile[T any](key, path string, parse func(name, text string) (*T, error)) (*T, error) {
	text, err := textfile.Read(path, MaxFileSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; correct the path, which is relative to the node's directory", key, err)
	}
	return parse(path, text)
}

// Users lists the names in the password file, sorted. It is nil without a file.
func (p *Policy) Users() []string {
	if p.passwords == nil {
		return nil
	}
	users := slices.AppendSeq([]string{}, maps.Keys(p.passwords.byUser))
	slices.Sort(users)
	return users
}

// Rules lists the ACL's rules in the order of its file. It is nil without a file.
func (p *Policy) Rules() []Rule {
	if p.acl == nil {
		return nil
	}
	return p.acl.Rules
}

// AllowsAnonymous reports whether a client at door needs neither a password nor a certificate.
func (p *Policy) AllowsAnonymous(door mqtt.Door) bool {
	switch {
	case door.AllowAnonymous != nil:
		return *door.AllowAnonymous
	case p.settings.AllowAnonymous != nil:
		return *p.settings.AllowAnonymous
	default:
		return door.Loopback && p.passwords == nil
	}
}

// trusts reports whether a certificate that was verified under an earlier policy still stands.
func (p *Policy) trusts(cert *x509.Certificate, earlier *x509.CertPool) bool {
	roots := p.settings.ClientCAs
	if roots == nil || roots.Equal(earlier) {
		return roots != nil
	}
	_, err := cert.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	return err == nil
}

// certifiedUser is the common name of the client's certificate, or "".
func certifiedUser(door mqtt.Door) string {
	if door.Certificate == nil {
		return ""
	}
	return door.Certificate.Subject.CommonName
}
