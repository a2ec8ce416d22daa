// Package auth decides who may connect and what they may do, from Mosquitto's password and ACL files, client
// certificates, tokens, and managed users, roles and bans. Every protocol shares it.
package auth

import (
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/internal/auth/token"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// MaxFileSize is the largest password or ACL file that is read. It is enough for over a million users.
const MaxFileSize = 256 << 20

// Settings name the files and users of a Policy.
type Settings struct {
	PasswordFile   string
	ACLFile        string
	PSKFile        string
	AllowAnonymous *bool // If nil, anonymous clients are allowed on loopback while names are not verified.
	Admins         []string
	Auditors       []string
	ClientCAs      *x509.CertPool // the authorities whose client certificates the TLS listeners accept
	ManagedUsers   bool
	Tokens         *token.Verifier // nil if no tokens are accepted

	Revoked Revocations
	// CertificateOnlyAdmits is set if a client with a certificate must log in as if it had none.
	CertificateOnlyAdmits bool
	Listeners             map[string]ListenerSettings // by mqtt.ConnInfo.ListenerID
}

// Policy holds the settings and the parsed files. It is immutable, and a reload replaces it.
type Policy struct {
	settings  Settings
	passwords *passwordFile // nil without a file
	keys      *keyFile      // nil without a file
	acl       *ACL          // nil without a file

	listeners    map[string]*Policy
	ownPasswords bool // This is the policy of a listener with its own password file.
	// listenerHasPasswords is set if any listener of the node has a password file of its own.
	listenerHasPasswords bool
}

// Load reads the files that the settings name. If several are bad, the error describes them all.
func Load(settings Settings) (*Policy, error) {
	p := &Policy{settings: settings}
	var passwordErr, keyErr, aclErr error
	if settings.PasswordFile != "" {
		p.passwords, passwordErr = readFile("auth.password_file", settings.PasswordFile, parsePasswords)
	}
	if settings.PSKFile != "" {
		p.keys, keyErr = readFile("auth.psk_file", settings.PSKFile, parseKeys)
	}
	if settings.ACLFile != "" {
		p.acl, aclErr = readACL(settings.ACLFile)
	}
	if err := errors.Join(passwordErr, keyErr, aclErr); err != nil {
		return nil, err
	}
	if err := p.loadListeners(); err != nil {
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
	return sortedNames(p.passwords.byUser)
}

// sortedNames never returns nil.
func sortedNames[T any](byName map[string]T) []string {
	names := slices.AppendSeq([]string{}, maps.Keys(byName))
	slices.Sort(names)
	return names
}

// Rules lists the ACL's rules in the order of its file. It is nil without a file.
func (p *Policy) Rules() []Rule {
	if p.acl == nil {
		return nil
	}
	return p.acl.Rules
}

// AllowsAnonymous reports whether a client on conn needs neither a password nor a certificate.
func (p *Policy) AllowsAnonymous(conn mqtt.ConnInfo) bool {
	p = p.On(conn)
	switch {
	case conn.AllowAnonymous != nil:
		return *conn.AllowAnonymous
	case p.settings.AllowAnonymous != nil:
		return *p.settings.AllowAnonymous
	default:
		return conn.Loopback && p.isTrial()
	}
}

// AcceptsPasswords reports whether there is a password file, or there are managed users.
func (p *Policy) AcceptsPasswords() bool { return p.passwords != nil || p.settings.ManagedUsers }

// VerifiesNames reports whether a client must prove the user name that it gives. If not, the node is only being tried
// out: a name is taken as claimed, and local clients are admins.
func (p *Policy) VerifiesNames() bool { return p.AcceptsPasswords() || p.settings.Tokens != nil }

// HasManagedUsers reports whether managed users and roles are in force.
func (p *Policy) HasManagedUsers() bool { return p.settings.ManagedUsers }

// Tokens returns the verifier of tokens, or nil if none are accepted.
func (p *Policy) Tokens() *token.Verifier { return p.settings.Tokens }

// stillTrusts reports whether this policy accepts a certificate that was verified against the earlier authorities.
func (p *Policy) stillTrusts(cert *x509.Certificate, earlier *x509.CertPool) bool {
	if p.settings.Revoked.Has(cert) {
		return false
	}
	roots := p.settings.ClientCAs
	if roots == nil || roots.Equal(earlier) {
		return roots != nil
	}
	_, err := cert.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	return err == nil
}

// certificateUser returns the common name of the client's certificate, or "" if it has none that logs it in.
func (p *Policy) certificateUser(conn mqtt.ConnInfo) string {
	if conn.Certificate == nil || p.settings.CertificateOnlyAdmits {
		return ""
	}
	return conn.Certificate.Subject.CommonName
}
