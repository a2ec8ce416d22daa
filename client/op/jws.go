package op

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/client/op/canon"
)

// Signer signs ops as an actor that has a registered key.
type Signer struct {
	Actor   Actor
	Key     ed25519.PrivateKey
	Network string
}

// Sign returns the op as a compact JWS, which any node takes until it expires, at most RetryTime ahead.
// The op needs an op_id.
func (s Signer) Sign(o Op, expires time.Time) (string, error) {
	if o.OpID == "" {
		return "", errors.New("a signed op needs an op_id")
	}
	payload, err := json.Marshal(struct {
		Op
		Network string `json:"network"`
		Expires int64  `json:"exp"`
	}{o, s.Network, expires.Unix()})
	if err != nil {
		return "", err
	}
	header := append(canon.AppendString([]byte(`{"alg":"EdDSA","kid":`), s.Actor), '}')
	encode := base64.RawURLEncoding.EncodeToString
	input := encode(header) + "." + encode(payload)
	return input + "." + encode(ed25519.Sign(s.Key, []byte(input))), nil
}

// Signed is a JWS that has been read but not verified.
type Signed struct {
	Op
	Object    canon.Value // the body: the payload less op, asset, network and exp
	Actor     Actor
	Network   string
	Expires   Time
	Input     []byte // what the signature covers
	Signature []byte
}

// IsSigned tells a compact JWS from JSON.
func IsSigned(body []byte) bool {
	body = trim(body)
	return len(body) > 0 && body[0] == 'e' && bytes.Count(body, []byte(".")) == 2 // '{' in base64 starts with 'e'
}

// ParseSigned reads a compact JWS.
func ParseSigned(token []byte) (s Signed, refusal *Refusal) {
	if len(token) > MaxSignedBytes {
		return s, Refuse(TooLarge, "the signed op has %d bytes and the limit is %d", len(token), MaxSignedBytes)
	}
	token = trim(token)
	parts := bytes.SplitN(token, []byte("."), 3)
	for i, part := range parts {
		var err error
		if parts[i], err = base64.RawURLEncoding.Strict().AppendDecode(nil, part); err != nil || len(parts) != 3 {
			return s, Refuse(Invalid, "a JWS must be three parts in base64url without padding, joined by dots")
		}
	}
	s.Input, s.Signature = token[:bytes.LastIndexByte(token, '.')], parts[2]
	if refusal := s.readPayload(parts[1]); refusal != nil {
		return s, refusal
	}
	return s, s.readHeader(parts[0])
}

func (s *Signed) readHeader(text []byte) *Refusal {
	header, refusal := ParseObject(text)
	if refusal != nil {
		return Refuse(Invalid, "the JWS header: %s", refusal.Detail)
	}
	if alg := header.Field("alg").Text; alg != "EdDSA" && alg != "Ed25519" || header.Field("crit").Kind != canon.Absent {
		return Refuse(Unauthenticated, `the JWS header must have "alg":"EdDSA" and no crit`)
	}
	s.Actor = Actor(header.Field("kid").Text)
	if refusal := s.Actor.Check(); refusal != nil {
		return Refuse(Invalid, "the JWS kid: %s", refusal.Detail)
	}
	return nil
}

func (s *Signed) readPayload(text []byte) *Refusal {
	payload, refusal := ParseObject(text)
	if refusal != nil {
		return refusal
	}
	name, asset, refusal := target(payload)
	if refusal != nil {
		return Refuse(Invalid, "the JWS payload: %s", refusal.Detail)
	}
	s.Object = payload.Without("op", "asset", "network", "exp")
	if s.Op, refusal = FromObject(name, asset, s.Object); refusal != nil {
		return refusal
	}
	network, exp := payload.Field("network"), payload.Field("exp")
	whole, _, _ := strings.Cut(exp.Text, ".")
	seconds, err := strconv.ParseUint(whole, 10, 48)
	if s.OpID == "" || network.Kind != canon.String || exp.Kind != canon.Number || err != nil {
		return Refuse(Invalid, "the JWS payload needs op_id, network, and exp in seconds since 1970")
	}
	s.Network, s.Expires = network.Text, Time(seconds*1000)
	return nil
}
