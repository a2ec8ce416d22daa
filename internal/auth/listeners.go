package auth

// This file gives a listener its own authorities, passwords and ACL.

import (
	"crypto/x509"
	"errors"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

// ListenerSettings replace the node's Settings for the clients of one listener.
type ListenerSettings struct {
	PasswordFile string // unless it is "", it replaces the node's file, its managed users and its tokens
	ACLFile      string // "" is the node's

	ClientCAs             *x509.CertPool
	Revoked               Revocations
	CertificateOnlyAdmits bool
}

func (p *Policy) loadListeners() error {
	for _, own := range p.settings.Listeners {
		p.listenerHasPasswords = p.listenerHasPasswords || own.PasswordFile != ""
	}
	listeners := map[string]*Policy{}
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(p.settings.Listeners)) {
		own, derived := p.settings.Listeners[id], *p
		derived.settings.ClientCAs, derived.settings.Revoked = own.ClientCAs, own.Revoked
		derived.settings.CertificateOnlyAdmits = own.CertificateOnlyAdmits
		var passwordErr, aclErr error
		if own.PasswordFile != "" {
			derived.ownPasswords, derived.settings.ManagedUsers, derived.settings.Tokens = true, false, nil
			derived.passwords, passwordErr = readFile("the password_file of "+id, own.PasswordFile, parsePasswords)
		}
		if own.ACLFile != "" {
			derived.acl, aclErr = readACL(own.ACLFile)
		}
		listeners[id], errs = &derived, append(errs, passwordErr, aclErr)
	}
	p.listeners = listeners
	for _, policy := range listeners {
		policy.listeners = listeners
	}
	return errors.Join(errs...)
}

// listenerAccount finds a user in the listeners' own password files. Of several that have the name, the first counts.
func (p *Policy) listenerAccount(name string) (found *account) {
	var foundID string
	for id, own := range p.listeners {
		if own.ownPasswords && own.passwords.byUser[name] != nil && (found == nil || id < foundID) {
			found, foundID = own.passwords.byUser[name], id
		}
	}
	return found
}

// On returns the policy for the clients of a connection's listener.
func (p *Policy) On(conn mqtt.ConnInfo) *Policy {
	if own := p.listeners[conn.ListenerID]; own != nil {
		return own
	}
	return p
}

func (g *Guard) policyOn(conn mqtt.ConnInfo) *Policy { return g.policy.Load().On(conn) }

// isTrial reports whether the node checks no password or token on any listener.
func (p *Policy) isTrial() bool { return !p.VerifiesNames() && !p.listenerHasPasswords }
