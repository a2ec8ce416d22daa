package mesh

import (
	"bytes"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/siglog"
)

func goldenPeerState() []byte {
	return []byte("\x01\x01" + "\x02" + strings.Repeat("\x00", 31) + "nonce..." + "\x02m2" + "\x03" + strings.Repeat("\x00", 31))
}

func TestGoldenPeerState(t *testing.T) {
	s := peerState{member: "m2", keys: []siglog.Key{{3}}, nonce: [8]byte([]byte("nonce...")), digest: [32]byte{2}, retainedSynced: true}
	if !bytes.Equal(s.encode(), goldenPeerState()) {
		t.Fatalf("%q", s.encode())
	}
}

func FuzzPeerState(f *testing.F) {
	f.Add(goldenPeerState())
	f.Fuzz(func(t *testing.T, b []byte) {
		var s, again peerState
		if s.decode(b) == nil && (again.decode(s.encode()) != nil || !bytes.Equal(again.encode(), s.encode())) {
			t.Fatalf("%x does not survive", b)
		}
	})
}
