package canon

import (
	"crypto/sha256"
	"encoding/binary"
)

// Digest hashes a domain and some parts, each behind its length as four big-endian bytes.
func Digest(domain string, parts ...[]byte) (sum [sha256.Size]byte) {
	h := sha256.New()
	var buf [64]byte
	h.Write(append(binary.BigEndian.AppendUint32(buf[:0], uint32(len(domain))), domain...))
	for _, part := range parts {
		h.Write(binary.BigEndian.AppendUint32(buf[:0], uint32(len(part))))
		h.Write(part)
	}
	h.Sum(sum[:0])
	return sum
}

// Message is what a key signs for a domain: the domain, a zero byte and the Digest.
func Message(domain string, parts ...[]byte) []byte {
	sum := Digest(domain, parts...)
	return append([]byte(domain+"\x00"), sum[:]...)
}
