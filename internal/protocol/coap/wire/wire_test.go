package wire

import (
	"testing"

	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestTheBytesAreThoseOfTheStandard(t *testing.T) {
	// The request of RFC 7252's figure 17, and a block option of RFC 7959.
	m := &Message{Code: codes.GET, ID: 0x7d35, Token: []byte{0x20}, Path: []string{"temperature"}, Block2: &Block{Number: 2, More: true, Size: 64}}
	datagram := []byte("\x41\x01\x7d\x35\x20\xbbtemperature\xc1\x2a")
	assert.DeepEqual(t, m.Encode(), datagram)
	assert.DeepEqual(t, assert.Must(Decode(datagram)), m)
}

func TestUnsupportedOptions(t *testing.T) {
	for options, want := range map[string]message.OptionID{
		"\x10":             message.IfMatch,
		"\xd1\x04\x32\x00": message.Accept, // twice
		"\xd1\x0a\x00\x00": message.Block2, // twice
		"\x20":             0,              // unknown, but elective
	} {
		assert.Equal(t, assert.Must(Decode([]byte("\x40\x01\x00\x01"+options))).Unsupported, want)
	}
}

func FuzzDecode(f *testing.F) {
	one := new(uint32(1))
	f.Add((&Message{
		Code: codes.PUT, Token: []byte("t"), Payload: []byte("p"), Path: []string{"ps", ""}, Query: []string{"qos=1"}, LocationPath: []string{"l"},
		ETag: []byte("e"), Echo: []byte("e"), RequestTag: []byte("r"), Block1: &Block{Size: 16}, Block2: &Block{Number: 1 << 19, Size: 1024},
		Observe: one, ContentFormat: one, Accept: one, MaxAge: one, Size1: one, Size2: one, NoResponse: one,
	}).Encode())
	f.Fuzz(func(t *testing.T, datagram []byte) {
		m, err := Decode(datagram)
		if err != nil {
			return
		}
		again, err := Decode(m.Encode())
		assert.NoError(t, err)
		assert.DeepEqual(t, again.Encode(), m.Encode())
		assert.DeepEqual(t, again.Path, m.Path)
		assert.DeepEqual(t, again.Block2, m.Block2)
	})
}
