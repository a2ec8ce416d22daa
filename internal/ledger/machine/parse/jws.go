package parse

// This file reads signed ops.

import (
	"bytes"
	"encoding/base64"
	"math/big"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Signed is a JWS that has been read but not verified.
type Signed struct {
	op.Op
	Object    canon.Value // the body: the payload less op, asset, network and the claims of a JWT
	Actor     op.Actor
	Network   string
	Expires   op.Time
	NotBefore op.Time // 0 if it has no nbf
	Input     []byte  // what the signature covers
	Signature []byte
}

// Token is the compact JWS.
func (s *Signed) Token() string {
	return string(s.Input) + "." + base64.RawURLEncoding.EncodeToString(s.Signature)
}

// IsJWS tells a compact JWS from JSON.
func IsJWS(body []byte) bool {
	body = canon.Trim(body)
	return len(body) > 0 && body[0] == 'e' && bytes.Count(body, []byte(".")) == 2 // '{' in base64 starts with 'e'
}

// JWS reads a compact JWS.
func (s *Syntax) JWS(token []byte) (signed Signed, refusal *op.Refusal) {
	if len(token) > s.MaxSignedBytes {
		return signed, op.Refuse(op.TooLarge, "the signed op has %d bytes and the limit is %d", len(token), s.MaxSignedBytes)
	}
	token = canon.Trim(token)
	parts := bytes.SplitN(token, []byte("."), 3)
	for i, part := range parts {
		var err error
		if parts[i], err = base64.RawURLEncoding.Strict().AppendDecode(nil, part); err != nil || len(parts) != 3 {
			return signed, op.Refuse(op.Invalid, "a JWS must be three parts in base64url without padding, joined by dots")
		}
	}
	signed.Input, signed.Signature = token[:bytes.LastIndexByte(token, '.')], parts[2]
	if refusal := signed.readPayload(s, parts[1]); refusal != nil {
		return signed, refusal
	}
	return signed, signed.readHeader(s, parts[0])
}

func (s *Signed) readHeader(syntax *Syntax, text []byte) *op.Refusal {
	header, refusal := syntax.Object(text)
	if refusal != nil {
		return op.Refuse(op.Invalid, "the JWS header: %s", refusal.Detail)
	}
	if alg := header.Field("alg").Text; alg != "EdDSA" && alg != "Ed25519" || header.Field("crit").Kind != canon.Absent {
		return op.Refuse(op.Unauthenticated, `the JWS header must have "alg":"EdDSA" and no crit`)
	}
	s.Actor = op.Actor(header.Field("kid").Text)
	if refusal := op.RefusalOf(s.Actor.Check()); refusal != nil {
		return op.Refuse(op.Invalid, "the JWS kid: %s", refusal.Detail)
	}
	return nil
}

func (s *Signed) readPayload(syntax *Syntax, text []byte) *op.Refusal {
	payload, refusal := syntax.Object(text)
	if refusal != nil {
		return refusal
	}
	name, asset, refusal := syntax.target(payload)
	if refusal != nil {
		return op.Refuse(op.Invalid, "the JWS payload: %s", refusal.Detail)
	}
	s.Object = payload.Without("op", "asset", "network", "exp")
	readTime := wholeSeconds
	if syntax.JWTClaims {
		s.Object, readTime = s.Object.Without("iat", "nbf", "iss", "sub", "jti"), numericDate
	}
	if s.Op, refusal = syntax.Op(name, asset, s.Object); refusal != nil {
		return refusal
	}
	network := payload.Field("network")
	expires, ok := readTime(payload.Field("exp"))
	if s.OpID == "" || network.Kind != canon.String || !ok {
		return op.Refuse(op.Invalid, "the JWS payload needs op_id, network, and exp in seconds since 1970")
	}
	s.Network, s.Expires = network.Text, expires
	if nbf := payload.Field("nbf"); nbf.Kind != canon.Absent {
		if s.NotBefore, ok = readTime(nbf); !ok {
			return op.Refuse(op.Invalid, "nbf in the JWS payload must be in seconds since 1970")
		}
	}
	return nil
}

// secondsBits bounds a time, so that it fits an op.Time.
const secondsBits = 48

// wholeSeconds reads a time as rules 1 does: the digits before any point, whatever exponent follows them.
func wholeSeconds(v canon.Value) (op.Time, bool) {
	whole, _, _ := strings.Cut(v.Text, ".")
	seconds, err := strconv.ParseUint(whole, 10, secondsBits)
	return op.Time(seconds * 1000), v.Kind == canon.Number && err == nil
}

// numericDate reads a time in any form of a JSON number (RFC 7519, section 2), and rounds it down to a second.
func numericDate(v canon.Value) (op.Time, bool) {
	const maxBytes, maxExponentDigits = 64, 3 // Numbers are read exactly, so a longer one would cost time.
	e := strings.IndexAny(v.Text, "eE")
	if v.Kind != canon.Number || len(v.Text) > maxBytes || e >= 0 && len(strings.TrimLeft(v.Text[e+1:], "+-")) > maxExponentDigits {
		return 0, false
	}
	exact, ok := new(big.Rat).SetString(v.Text)
	if !ok || exact.Sign() < 0 {
		return 0, false
	}
	seconds := new(big.Int).Quo(exact.Num(), exact.Denom())
	return op.Time(seconds.Int64() * 1000), seconds.BitLen() <= secondsBits
}
