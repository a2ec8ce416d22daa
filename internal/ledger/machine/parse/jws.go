package parse

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Signed is a JWS that has been read but not verified.
type Signed struct {
	op.Op
	Object    canon.Value // the body: the payload less op, asset, network and exp
	Actor     op.Actor
	Network   string
	Expires   op.Time
	Input     []byte // what the signature covers
	Signature []byte
}

// IsJWS tells a compact JWS from JSON.
func IsJWS(body []byte) bool {
	body = canon.Trim(body)
	return len(body) > 0 && body[0] == 'e' && bytes.Count(body, []byte(".")) == 2 // '{' in base64 starts with 'e'
}

// JWS reads a compact JWS.
func JWS(token []byte) (s Signed, refusal *op.Refusal) {
	if len(token) > op.MaxSignedBytes {
		return s, op.Refuse(op.TooLarge, "the signed op has %d bytes and the limit is %d", len(token), op.MaxSignedBytes)
	}
	token = canon.Trim(token)
	parts := bytes.SplitN(token, []byte("."), 3)
	for i, part := range parts {
		var err error
		if parts[i], err = base64.RawURLEncoding.Strict().AppendDecode(nil, part); err != nil || len(parts) != 3 {
			return s, op.Refuse(op.Invalid, "a JWS must be three parts in base64url without padding, joined by dots")
		}
	}
	s.Input, s.Signature = token[:bytes.LastIndexByte(token, '.')], parts[2]
	if refusal := s.readPayload(parts[1]); refusal != nil {
		return s, refusal
	}
	return s, s.readHeader(parts[0])
}

func (s *Signed) readHeader(text []byte) *op.Refusal {
	header, refusal := Object(text)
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

func (s *Signed) readPayload(text []byte) *op.Refusal {
	payload, refusal := Object(text)
	if refusal != nil {
		return refusal
	}
	name, asset, refusal := target(payload)
	if refusal != nil {
		return op.Refuse(op.Invalid, "the JWS payload: %s", refusal.Detail)
	}
	s.Object = payload.Without("op", "asset", "network", "exp")
	if s.Op, refusal = Op(name, asset, s.Object); refusal != nil {
		return refusal
	}
	network, exp := payload.Field("network"), payload.Field("exp")
	whole, _, _ := strings.Cut(exp.Text, ".")
	seconds, err := strconv.ParseUint(whole, 10, 48)
	if s.OpID == "" || network.Kind != canon.String || exp.Kind != canon.Number || err != nil {
		return op.Refuse(op.Invalid, "the JWS payload needs op_id, network, and exp in seconds since 1970")
	}
	s.Network, s.Expires = network.Text, op.Time(seconds*1000)
	return nil
}
