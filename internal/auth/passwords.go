package auth

// This file reads and edits a password file, which has one USER:HASH on each line.

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// MaxPasswordSize is the most that a CONNECT can carry.
const MaxPasswordSize = 65535

type passwordFile struct {
	byUser map[string]*account
	dummy  *account // It is hashed against for an unknown user, so that timing does not reveal which users exist.
}

type account struct {
	line           int
	encodedHash    string // as written in the file
	hash           passwordHash
	cachedPassword atomic.Pointer[digest] // the password that last matched, which need not be hashed again
}

func parsePasswords(name, text string) (*passwordFile, error) {
	p := &passwordFile{byUser: map[string]*account{}}
	for number, line := range textfile.Lines(text) {
		user, hashed, ok := splitAccount(line)
		if !ok || user == "" {
			return nil, fmt.Errorf("%s:%d: this is not USER:HASH: remove the line, and add users with 'waybill passwd'", name, number)
		}
		if !utf8.ValidString(user) {
			return nil, fmt.Errorf("%s:%d: the name is not UTF-8: save the file as UTF-8", name, number)
		}
		h, err := parseHash(hashed)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w: set it again with 'waybill passwd %s %s'", name, number, err, name, user)
		}
		if first, ok := p.byUser[user]; ok && first.encodedHash != hashed {
			return nil, fmt.Errorf("%s:%d: %s already has a password on line %d: remove one", name, number, user, first.line)
		}
		p.byUser[user] = &account{line: number, encodedHash: hashed, hash: h}
		if p.dummy == nil {
			p.dummy = p.byUser[user]
		}
	}
	return p, nil
}

func splitAccount(line string) (user, hashed string, ok bool) {
	user, hashed, ok = strings.Cut(line, ":")
	hashed, _ = textfile.Word(strings.TrimSpace(hashed)) // A comment may follow.
	return strings.TrimSpace(user), hashed, ok
}

// CheckUser returns an error if a user name cannot be written in a password file.
func CheckUser(user string) error {
	if user == "" || len(user) > 65535 || !utf8.ValidString(user) || user != strings.TrimSpace(user) ||
		user[0] == '#' || strings.Contains(user, ":") || strings.ContainsFunc(user, unicode.IsControl) {
		return errors.New("a user name is UTF-8 text without a colon or control character, with no # first and no space at either end")
	}
	return nil
}

// SetPassword returns the text of a password file with user's hash replaced or added, or with the user removed if
// hashed is empty. Every other line stays as it is.
func SetPassword(text, user, hashed string) (edited string, existed bool) {
	entry := user + ":" + hashed + "\n"
	if hashed == "" {
		entry = ""
	}
	var out strings.Builder
	for line := range strings.Lines(text) {
		if name, _, ok := splitAccount(line); ok && name == user {
			out.WriteString(entry)
			entry, existed = "", true
		} else {
			out.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return out.String() + entry, existed
}
