package op

// Private values and files. The ledger holds a salted digest of each, and only the nodes of its readers hold the content.

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"hash"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/client/op/canon"
)

// The limits on private values and files. An op's values count against MaxBodyBytes.
const (
	MaxFileBytes    = 256 << 20
	MaxReaders      = 32 // of one value or file, besides its writer
	MaxPrivateNames = 64 // of an asset's values, and of its files; erased ones make room
)

// These stand for an asset's private values and for its files in Transition.Fields.
const (
	PrivateField = "private"
	FilesField   = "files"
)

// Private is a private value or a file. An op sets Value and Readers, and the node does the rest.
type Private struct {
	// Value is any JSON. An asset or an event has it only from a reader's node, and for a user who may read it.
	Value json.RawMessage `json:"value,omitempty"`
	// Readers are members. The writer's member is always one.
	Readers []string `json:"readers,omitempty"`
	// Salt keeps Digest from being tested against guesses. It is random, unless the op sets it.
	Salt   Hash `json:"salt,omitzero"`
	Digest Hash `json:"digest,omitzero"`

	Size int64  `json:"size,omitempty"` // of a file
	Type string `json:"type,omitempty"` // a file's media type

	Writer  string `json:"writer,omitempty"`  // the member that wrote it, and that alone can erase it
	Seq     uint64 `json:"seq,omitempty"`     // of the event that wrote it
	Erased  bool   `json:"erased,omitempty"`  // every node has deleted it, or will once it has the erase
	Missing bool   `json:"missing,omitempty"` // this node is a reader's, and has not been able to fetch the value yet
}

// PrivateSet is values or files by name. That of an Erase has only names, and is a list in JSON.
type PrivateSet map[string]Private

// Named is the PrivateSet of an Erase.
func Named(names ...string) PrivateSet {
	set := PrivateSet{}
	for _, name := range names {
		set[name] = Private{}
	}
	return set
}

// Names lists the names in order.
func (s PrivateSet) Names() []string { return slices.Sorted(maps.Keys(s)) }

// MarshalJSON writes a list if the set has only names.
func (s PrivateSet) MarshalJSON() ([]byte, error) {
	for _, p := range s {
		if p.Value != nil || p.Readers != nil || p.Digest != (Hash{}) || p.Erased {
			return json.Marshal(map[string]Private(s))
		}
	}
	return json.Marshal(s.Names())
}

// UnmarshalJSON reads an object or a list of names.
func (s *PrivateSet) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("[")) {
		return json.Unmarshal(data, (*map[string]Private)(s))
	}
	var names []string
	err := json.Unmarshal(data, &names)
	*s = Named(names...)
	return err
}

// CheckPrivateName refuses a bad name for a private value or a file.
func CheckPrivateName(name string) error {
	if !isLevel(name, MaxLabelBytes) || name == "." || name == ".." {
		return Refuse(Invalid, "%s cannot name a private value or a file: use 1 to %d bytes without /, + or #, and not . or ..",
			canon.Quote(name), MaxLabelBytes)
	}
	return nil
}

// NewSalt returns a random salt.
func NewSalt() (salt Hash) {
	_, _ = rand.Read(salt[:]) // It never fails.
	return salt
}

// ValueDigest is the digest of a private value. White space and escapes in the JSON do not change it.
func ValueDigest(salt Hash, value []byte) (Hash, error) {
	parsed, err := canon.Parse(value, MaxDepth)
	if err != nil {
		return Hash{}, Refuse(Invalid, "a private value must be JSON: %v", err)
	}
	return canon.Digest("waybill/private/1", salt[:], parsed.JSON()), nil
}

// NewFileDigest returns the hash whose sum, once a file has been written to it, is the file's digest.
func NewFileDigest(salt Hash) hash.Hash {
	h := sha256.New()
	h.Write(append([]byte("waybill/file/1\x00"), salt[:]...))
	return h
}

// Secret is what opens a digest: its salt, and a value unless it is a file's.
type Secret struct {
	Salt  Hash            `json:"salt"`
	Value json.RawMessage `json:"value,omitempty"`
}

// Secrets travel beside a signed op, which itself goes into the ledger: after the JWS come SecretsMark and this JSON in
// base64url without padding. The node takes them off.
type Secrets struct {
	Private map[string]Secret `json:"private,omitempty"`
	Files   map[string]Secret `json:"files,omitempty"`
}

// SecretsMark parts a JWS from its Secrets.
const SecretsMark = "~"

// conceal returns the set with digests in place of values and salts, and what it took out.
func (s PrivateSet) conceal() (PrivateSet, map[string]Secret, error) {
	concealed, secrets := maps.Clone(s), map[string]Secret{}
	for name, p := range s {
		if p.Value != nil {
			if p.Salt == (Hash{}) {
				p.Salt = NewSalt()
			}
			var err error
			if p.Digest, err = ValueDigest(p.Salt, p.Value); err != nil {
				return nil, nil, err
			}
		}
		if p.Salt != (Hash{}) {
			secrets[name] = Secret{Salt: p.Salt, Value: p.Value}
			concealed[name] = Private{Digest: p.Digest, Readers: p.Readers, Size: p.Size, Type: p.Type}
		}
	}
	return concealed, secrets, nil
}
