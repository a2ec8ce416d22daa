package auth

// This file finds a user's password, among the managed users and in the password file.

import (
	"crypto/sha512"
	"strconv"

	"github.com/waybill-broker/waybill/internal/auth/managed"
)

// managedUser returns nil if there is none of that name, or if the policy has no managed users.
func (g *Guard) managedUser(policy *Policy, name string) *managed.User {
	if !policy.settings.ManagedUsers {
		return nil
	}
	return g.directory.User(name)
}

// accountOf returns nil for a user without a password. A managed user's password comes before one in the file.
func (g *Guard) accountOf(policy *Policy, name string) *account {
	user := g.managedUser(policy, name)
	if user == nil || user.PasswordHash == "" {
		return policy.fileAccount(name)
	}
	if cached := g.managedAccounts.get(name); cached != nil && cached.encodedHash == user.PasswordHash {
		return cached
	}
	hash, err := parseHash(user.PasswordHash)
	if err != nil {
		return nil
	}
	parsed := &account{encodedHash: user.PasswordHash, hash: hash}
	g.managedAccounts.put(name, parsed)
	return parsed
}

// fileAccount also finds the users of other listeners where names are otherwise taken as claimed. A name stands for one
// user on every listener, so whoever could claim it would get that user's sessions and assets.
func (p *Policy) fileAccount(name string) *account {
	switch {
	case p.passwords != nil:
		return p.passwords.byUser[name]
	case p.VerifiesNames():
		return nil
	default:
		return p.listenerAccount(name)
	}
}

// dummyAccount is hashed against for an unknown user, so that timing does not reveal which users exist.
func (p *Policy) dummyAccount() *account {
	if p.passwords != nil && p.passwords.dummy != nil {
		return p.passwords.dummy
	}
	derive, _ := pbkdf2Deriver(strconv.Itoa(newRounds), make([]byte, newSaltSize)) // The rounds are in range.
	return &account{hash: passwordHash{make([]byte, sha512.Size), derive}}
}

// dropCached frees what was derived from entries that have changed.
func (g *Guard) dropCached(change managed.Change) {
	for name := range change.Users {
		g.managedAccounts.delete(name)
	}
	if change.Everyone {
		g.indexedRoles.clear()
	}
}

// CheckHash returns an error if a text is not a password hash in one of the forms of a password file.
func CheckHash(encoded string) error {
	_, err := parseHash(encoded)
	return err
}

// HashIfChanged returns oldHash if that is the hash of the password, and otherwise a new one. Setting the same password
// again therefore disconnects nobody.
func HashIfChanged(oldHash, password string) (string, error) {
	if hash, err := parseHash(oldHash); err == nil && hash.matches([]byte(password)) {
		return oldHash, nil
	}
	return HashPBKDF2(password)
}
