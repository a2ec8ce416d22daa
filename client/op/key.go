package op

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"strings"

	"github.com/oasisprotocol/curve25519-voi/curve"
	voi "github.com/oasisprotocol/curve25519-voi/primitives/ed25519"

	"github.com/waybill-broker/waybill/client/op/canon"
)

// Hash is a SHA-256 hash. In JSON it is hexadecimal.
type Hash [sha256.Size]byte

// String is the hash in hexadecimal.
func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText implements encoding.TextMarshaler.
func (h Hash) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hash) UnmarshalText(text []byte) error {
	raw, err := hex.DecodeString(string(text))
	if err != nil || len(raw) != len(h) {
		return errors.New("a hash must be 64 hexadecimal digits")
	}
	*h = Hash(raw)
	return nil
}

// PublicKey is an Ed25519 public key. In JSON it is base64url without padding, as in a JWK.
type PublicKey [ed25519.PublicKeySize]byte

// PublicKeyOf is the public half of a key.
func PublicKeyOf(key ed25519.PrivateKey) PublicKey { return PublicKey(key[ed25519.SeedSize:]) }

// String is the key in base64url.
func (k PublicKey) String() string { return base64.RawURLEncoding.EncodeToString(k[:]) }

// MarshalText implements encoding.TextMarshaler.
func (k PublicKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads either kind of base64, hexadecimal, or PEM.
func (k *PublicKey) UnmarshalText(text []byte) error {
	text = canon.Trim(text)
	raw, err := hex.DecodeString(string(text))
	if err != nil {
		raw, err = base64.RawURLEncoding.DecodeString(strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(string(text)))
	}
	if block, _ := pem.Decode(text); block != nil {
		// This is how every Ed25519 SubjectPublicKeyInfo starts (RFC 8410).
		raw, err = bytes.TrimPrefix(block.Bytes, []byte("\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00")), nil
	}
	if err != nil || len(raw) != len(k) {
		return errors.New("a key must be an Ed25519 public key: 32 bytes in base64 or hexadecimal, or PEM")
	}
	*k = PublicKey(raw)
	return nil
}

// Sound reports whether the key is a point of large order. Anyone can sign for one that is not.
func (k PublicKey) Sound() bool {
	compressed := curve.CompressedEdwardsY(k)
	point, err := curve.NewEdwardsPoint().SetCompressedY(&compressed)
	return err == nil && !point.IsSmallOrder()
}

// Verify checks a signature by the rules of ZIP-215, under which single and batch checks agree.
func (k PublicKey) Verify(message, signature []byte) bool {
	return voi.VerifyWithOptions(k[:], message, signature, &voi.Options{Verify: voi.VerifyOptionsZIP_215})
}

// EncodePrivateKey is the content of a key file: PKCS #8 in PEM, as OpenSSL writes it.
func EncodePrivateKey(key ed25519.PrivateKey) []byte {
	der, _ := x509.MarshalPKCS8PrivateKey(key) // It fails only for other types of key.
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

// ParsePrivateKey reads a key file.
func ParsePrivateKey(file []byte) (ed25519.PrivateKey, error) {
	if block, _ := pem.Decode(canon.Trim(file)); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, errors.New("it is not an Ed25519 private key in PEM, which starts with -----BEGIN PRIVATE KEY-----")
}
