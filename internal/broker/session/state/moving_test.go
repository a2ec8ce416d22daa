package state

import (
	"encoding/hex"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func exampleMoving() *Moving {
	m := &Moving{
		Header:        Header{Client: &mqtt.Client{ID: "c", User: "u"}, Expiry: 60, Token: &mqtt.Token{Roles: []string{"r"}}},
		Subscriptions: []Named{{"t", []byte{0, 1, 0}}}, Devices: []Named{{"d", []byte{9}}},
		First: packetIDs + 5, InFlight: []InFlight{{AwaitPubrec, []byte{7}}},
	}
	m.Received.Add(3)
	return m
}

func TestAMovingSessionKeepsItsBytesAndItsPacketIdentifiers(t *testing.T) {
	encoded := exampleMoving().Append(nil)
	assert.Equal(t, hex.EncodeToString(encoded), "01"+"0b0801630175003c00010172"+"0300"+"01017403000100"+"0101640109"+"848004"+"01020107")
	var decoded Moving
	assert.NoError(t, decoded.Decode(encoded))
	assert.DeepEqual(t, &decoded, exampleMoving())
	window := decoded.Window()
	assert.Equal(t, window.Find(6).Step, AwaitPubrec)
}

func TestAHeaderKeepsItsRoamingState(t *testing.T) {
	header := Header{Client: &mqtt.Client{ID: "c"}, Held: 4, Roaming: []byte("{}")}
	assert.Equal(t, hex.EncodeToString(header.Append(nil)), "10016300000000"+"04027b7d")
	var decoded Header
	assert.NoError(t, decoded.Decode(header.Append(nil)))
	assert.DeepEqual(t, decoded, header)
}

func FuzzMoving(f *testing.F) {
	f.Add(exampleMoving().Append(nil))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var first, second Moving
		if first.Decode(encoded) == nil {
			assert.NoError(t, second.Decode(first.Append(nil)))
			assert.DeepEqual(t, second.InFlight, first.InFlight)
		}
	})
}
