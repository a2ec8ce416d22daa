package trail

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math/bits"

	"github.com/minio/highwayhash"
)

const (
	digestSize = 8
	// shortPayload is the longest payload for NH. HighwayHash is faster beyond it, but its setup alone costs a small
	// message a fifth of its whole way through the broker.
	shortPayload = 512
)

// DigestKey keys the digests of payloads, so that the trail alone lets nobody test a guess at one.
//
// A short payload is digested as in UMAC: the universal hash NH, here over 64-bit words with the length as the first
// pair, and then AES. For a longer one, HighwayHash takes the place of NH.
type DigestKey struct {
	nh      [1 + shortPayload/16][2]uint64
	cipher  cipher.Block
	highway []byte
}

// NewDigestKey derives the key from a secret.
func NewDigestKey(secret []byte) (*DigestKey, error) {
	k := &DigestKey{}
	keys, err := hkdf.Key(sha256.New, secret, nil, "waybill audit digest", highwayhash.Size+aes.BlockSize+16*len(k.nh))
	if err != nil {
		return nil, err
	}
	k.highway, keys = keys[:highwayhash.Size], keys[highwayhash.Size:]
	if k.cipher, err = aes.NewCipher(keys[:aes.BlockSize]); err != nil {
		return nil, err
	}
	_, err = binary.Decode(keys[aes.BlockSize:], binary.LittleEndian, &k.nh)
	return k, err
}

// Digest is what a record shows for this payload.
func (k *DigestKey) Digest(payload []byte) string {
	return hex.EncodeToString(k.appendDigests(nil, k.appendHash(nil, payload)))
}

// appendHash does the first half of a digest, and appends 16 bytes that must stay secret.
func (k *DigestKey) appendHash(hashes, payload []byte) []byte {
	if len(payload) > shortPayload {
		hash := highwayhash.Sum128(payload, k.highway)
		return append(hashes, hash[:]...)
	}
	high, low := bits.Mul64(uint64(len(payload))+k.nh[0][0], k.nh[0][1])
	var tail [16]byte
	for i := 1; len(payload) > 0; i++ {
		if len(payload) < len(tail) {
			copy(tail[:], payload)
			payload = tail[:]
		}
		h, l := bits.Mul64(binary.LittleEndian.Uint64(payload)+k.nh[i][0], binary.LittleEndian.Uint64(payload[8:])+k.nh[i][1])
		var carry uint64
		low, carry = bits.Add64(low, l, 0)
		high, _ = bits.Add64(high, h, carry)
		payload = payload[16:]
	}
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(hashes, low), high)
}

// appendDigests does the second half for many hashes, which it overwrites. In one loop they overlap in the processor.
func (k *DigestKey) appendDigests(digests, hashes []byte) []byte {
	for ; len(hashes) > 0; hashes = hashes[aes.BlockSize:] {
		k.cipher.Encrypt(hashes, hashes)
		digests = binary.LittleEndian.AppendUint64(digests, binary.LittleEndian.Uint64(hashes))
	}
	return digests
}
