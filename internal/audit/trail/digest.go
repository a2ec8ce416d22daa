package trail

import (
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	"github.com/minio/highwayhash"
)

const digestSize = 8

// DigestKey keys the digests of payloads, so that the trail alone lets nobody test a guess at one.
//
// A digest is HighwayHash-64, a pseudorandom function: its outputs may be seen, and its key need not change.
type DigestKey [highwayhash.Size]byte

// NewDigestKey derives the key from a secret.
func NewDigestKey(secret []byte) (*DigestKey, error) {
	key, err := hkdf.Key(sha256.New, secret, nil, "waybill audit digest", highwayhash.Size)
	if err != nil {
		return nil, err
	}
	return (*DigestKey)(key), nil
}

// Digest is what a record shows for this payload.
func (k *DigestKey) Digest(payload []byte) string {
	return hex.EncodeToString(k.appendDigest(nil, payload))
}

func (k *DigestKey) appendDigest(digests, payload []byte) []byte {
	return binary.LittleEndian.AppendUint64(digests, highwayhash.Sum64(payload, k[:]))
}
