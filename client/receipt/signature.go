package receipt

// This file checks the actor's own signature in an event.

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

var errNotSigned = errors.New("the actor's signature in the event does not hold for that event")

// verifyActor checks that the signature in an event, if it has one, is its actor's under the event's key, and is for
// this op in this network. The validators vouch that the key was the actor's.
func verifyActor(e *op.Event, network string) error {
	if e.Signature == "" && e.Key == nil {
		return nil
	}
	parts := strings.Split(e.Signature, ".")
	if len(parts) != 3 || e.Key == nil {
		return errNotSigned
	}
	signature, err := base64.RawURLEncoding.DecodeString(parts[2])
	if err != nil || !e.Key.Verify([]byte(parts[0]+"."+parts[1]), signature) {
		return errNotSigned
	}
	header, payload := decodePart(parts[0]), decodePart(parts[1])
	body := payload.Without("op", "asset", "op_id", "network", "exp", "iat", "nbf", "iss", "sub", "jti")
	matches := header.Field("kid").Text == string(e.Actor) && payload.Field("network").Text == network &&
		payload.Field("op").Text == string(e.Op) && payload.Field("asset").Text == e.Asset && payload.Field("op_id").Text == e.OpID
	if !matches || !bytes.Equal(body.JSON(), e.Body) {
		return errNotSigned
	}
	return nil
}

// decodePart reads the header or the payload of a JWS. What cannot be read has no fields.
func decodePart(part string) canon.Value {
	text, decodeErr := base64.RawURLEncoding.DecodeString(part)
	value, parseErr := canon.Parse(text, op.MaxDepth)
	if decodeErr != nil || parseErr != nil {
		return canon.Value{}
	}
	return value
}
