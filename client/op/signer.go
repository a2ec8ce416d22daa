package op

import (
	"cmp"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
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
// The op needs an op_id. Of a private value it signs the digest, and adds the value as Secrets.
func (s Signer) Sign(o Op, expires time.Time) (string, error) {
	if o.OpID == "" {
		return "", errors.New("a signed op needs an op_id")
	}
	var secrets Secrets
	var valuesErr, filesErr error
	o.Private, secrets.Private, valuesErr = o.Private.conceal()
	o.Files, secrets.Files, filesErr = o.Files.conceal()
	if err := cmp.Or(valuesErr, filesErr); err != nil {
		return "", err
	}
	payload, err := json.Marshal(struct {
		Op
		ToNetwork string `json:"to_network,omitempty"`
		Network   string `json:"network"`
		Expires   int64  `json:"exp"`
	}{o, o.Network, s.Network, expires.Unix()})
	if err != nil {
		return "", err
	}
	header := append(canon.AppendString([]byte(`{"alg":"EdDSA","kid":`), s.Actor), '}')
	encode := base64.RawURLEncoding.EncodeToString
	input := encode(header) + "." + encode(payload)
	token := input + "." + encode(ed25519.Sign(s.Key, []byte(input)))
	if len(secrets.Private)+len(secrets.Files) == 0 {
		return token, nil
	}
	trailer, err := json.Marshal(secrets)
	return token + SecretsMark + encode(trailer), err
}
