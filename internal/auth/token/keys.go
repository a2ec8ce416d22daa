package token

// This file reads the keys that sign tokens.

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

const (
	minRSABits    = 2048
	minSecretSize = 32
)

// ParseKeyFile reads public keys and certificates in PEM form, or a JSON Web Key, or a set of those. Only a JSON Web Key
// can hold a shared secret, so that no public key is ever taken for one.
func ParseKeyFile(text string) ([]jose.JSONWebKey, error) {
	parse := parsePEM
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		parse = parseJSONKeys
	}
	keys, err := parse([]byte(text))
	if err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return nil, errors.New(`it holds no key: give public keys or certificates in PEM form, or JSON Web Keys; ` +
			`a shared secret is {"kty": "oct", "k": "BASE64URL"}`)
	}
	for _, key := range keys {
		if err := checkKey(key); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

func parsePEM(text []byte) (keys []jose.JSONWebKey, err error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		var key jose.JSONWebKey
		switch block.Type {
		case "PUBLIC KEY":
			key.Key, err = x509.ParsePKIXPublicKey(block.Bytes)
		case "RSA PUBLIC KEY":
			key.Key, err = x509.ParsePKCS1PublicKey(block.Bytes)
		case "CERTIFICATE":
			var certificate *x509.Certificate
			if certificate, err = x509.ParseCertificate(block.Bytes); err == nil {
				key.Key = certificate.PublicKey
			}
		default:
			err = fmt.Errorf("it holds a %s: give the public key, which 'openssl pkey -pubout' prints", block.Type)
		}
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func parseJSONKeys(text []byte) ([]jose.JSONWebKey, error) {
	var set jose.JSONWebKeySet
	if err := json.Unmarshal(text, &set); err != nil || set.Keys != nil {
		return set.Keys, err
	}
	var key jose.JSONWebKey
	err := json.Unmarshal(text, &key)
	return []jose.JSONWebKey{key}, err
}

// parsePublishedKeys reads a provider's key set. It skips the keys that cannot verify a token here, as RFC 7517,
// section 5, asks, and so also any secret, which is none once it is published.
func parsePublishedKeys(text []byte) (keys []jose.JSONWebKey, err error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := json.Unmarshal(text, &set); err != nil {
		return nil, fmt.Errorf("the answer is not a JSON Web Key Set: %w", err)
	}
	for _, encoded := range set.Keys {
		var key jose.JSONWebKey
		if json.Unmarshal(encoded, &key) == nil && key.IsPublic() && key.Use != "enc" && checkKey(key) == nil {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("the answer holds no public key for signatures")
	}
	return keys, nil
}

func checkKey(key jose.JSONWebKey) error {
	switch material := key.Key.(type) {
	case *ecdsa.PublicKey, ed25519.PublicKey:
	case *rsa.PublicKey:
		if material.N.BitLen() < minRSABits {
			return fmt.Errorf("an RSA key must have at least %d bits", minRSABits)
		}
	case []byte:
		if len(material) < minSecretSize {
			return fmt.Errorf("a shared secret must have at least %d bytes", minSecretSize)
		}
	default:
		return errors.New("a key must be an RSA, ECDSA or Ed25519 public key, or a shared secret")
	}
	return nil
}
