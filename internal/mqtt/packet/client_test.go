package packet

import (
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

func TestAnAnswerIsReadAsServersWriteIt(t *testing.T) {
	for wire, want := range map[string]Answer{
		"\x20\x02\x00\x01":     {Type: TypeConnack, Reason: reason.UnsupportedProtocolVersion, MaximumQoS: 2},
		"\x40\x03\x00\x07\x95": {Type: TypePuback, ID: 7, Reason: reason.PacketTooLarge, MaximumQoS: 2},
		"\x20\x12\x01\x00\x0f\x24\x01\x25\x00\x29\x00\x13\x00\x1e\x21\x00\x64\x1a\x00\x00": {
			Type: TypeConnack, SessionPresent: true, MaximumQoS: 1, NoRetain: true, KeepAlive: 30, ReceiveMaximum: 100,
		},
	} {
		var got Answer
		assert.NoError(t, got.Decode(Frame{wire[0], []byte(wire[2:])}, V5))
		assert.DeepEqual(t, got, want)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(byte(0x20), []byte("\x01\x00\x05\x24\x01\x13\x00\x1e"))
	f.Add(byte(0x90), []byte("\x00\x01\x00\x87"))
	f.Fuzz(func(t *testing.T, first byte, body []byte) {
		for _, v := range []Version{V311, V5} {
			var answer Answer
			if answer.Decode(Frame{first, body}, v) == nil && (answer.MaximumQoS > 2 || len(answer.Reasons) > len(body)) {
				t.Fatalf("decoded %+v", answer)
			}
		}
	})
}
