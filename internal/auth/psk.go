package auth

// This file reads a file of pre-shared keys, which has one IDENTITY:HEXKEY on each line, as Mosquitto's psk_file does.

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// maxKeyBytes is eight times the size that RFC 4279 asks every implementation to support.
const maxKeyBytes = 512

type keyFile struct{ byIdentity map[string]keyEntry }

type keyEntry struct {
	line int
	key  []byte
}

// parseKeys never quotes a line in an error, since it may hold a key.
func parseKeys(name, text string) (*keyFile, error) {
	file := &keyFile{byIdentity: map[string]keyEntry{}}
	for number, line := range textfile.Lines(text) {
		identity, digits := splitKey(line)
		key, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(digits), "0x"))
		first, isRepeat := file.byIdentity[identity]
		problem := ""
		switch {
		case identity == "" || digits == "":
			problem = "this is not IDENTITY:KEY: write it as sensor-1:KEY, with a key from 'openssl rand -hex 16'"
		case !utf8.ValidString(identity) || strings.ContainsFunc(identity, unicode.IsControl):
			problem = "the identity is not UTF-8 text: save the file as UTF-8"
		case err != nil || len(key) == 0 || len(key) > maxKeyBytes:
			problem = fmt.Sprintf("the key is not 1 to %d bytes in hexadecimal, with two digits for each: "+
				"convert a key that is text with 'printf KEY | xxd -p -c 512'", maxKeyBytes)
		case len(key) == 1 && strings.Contains(identity, ":"):
			problem = "the key has colons between its bytes: remove them"
		case isRepeat && !bytes.Equal(first.key, key):
			problem = fmt.Sprintf("this identity already has a key on line %d: remove one", first.line)
		}
		if problem != "" {
			return nil, fmt.Errorf("%s:%d: %s", name, number, problem)
		}
		file.byIdentity[identity] = keyEntry{number, key}
	}
	return file, nil
}

// splitKey cuts a line at its last colon, because identities such as urn:imei:490154203237518 have colons too.
// A comment may follow the key.
func splitKey(line string) (identity, digits string) {
	afterColon := false
	var previous rune
	for i, r := range line {
		if r == '#' && afterColon && unicode.IsSpace(previous) {
			line = line[:i]
			break
		}
		afterColon, previous = afterColon || r == ':', r
	}
	colon := strings.LastIndexByte(line, ':')
	return strings.TrimSpace(line[:max(colon, 0)]), strings.TrimSpace(line[colon+1:])
}

// AcceptsPreSharedKeys reports whether there is a file of pre-shared keys.
func (p *Policy) AcceptsPreSharedKeys() bool { return p.keys != nil }

// PreSharedKey returns the key of an identity, or nil.
func (p *Policy) PreSharedKey(identity string) []byte {
	if p.keys == nil {
		return nil
	}
	return p.keys.byIdentity[identity].key
}

// KeyIdentities lists the identities that have a pre-shared key, sorted. It is nil without a file.
func (p *Policy) KeyIdentities() []string {
	if p.keys == nil {
		return nil
	}
	return sortedNames(p.keys.byIdentity)
}

// loginWithKey takes the identity that a client has proved in its handshake as its user name. The login stands for as
// long as the file has the same key.
func (g *Guard) loginWithKey(proved *mqtt.PreSharedKey) (mqtt.Grant, *mqtt.Refusal) {
	valid := func() bool { return bytes.Equal(g.Policy().PreSharedKey(proved.Identity), proved.Key) }
	if !valid() {
		return mqtt.Grant{}, mqtt.Refuse(reason.NotAuthorized, mqtt.CauseUnauthenticated, "the pre-shared key has been changed or removed")
	}
	return mqtt.Grant{User: proved.Identity, Valid: valid}, nil
}
