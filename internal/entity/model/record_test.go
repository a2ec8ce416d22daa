package model

import (
	"encoding/hex"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

func goldenEvent() (Event, []byte) {
	event := Event{Correlator: "c", Token: "k", Change: Change{
		Alteration: Changed,
		Entity: Entity{Key: Key{"/", "E", "T"}, Created: 1, Modified: 2, Deadline: 300, Correlator: "c", Attrs: []Attr{
			{Name: "a", Type: "N", Value: value.OfNumber(1.5), Created: 1, Modified: 2, Metadata: []Metadatum{{"m", "B", value.OfBool(true)}}},
			{Name: "b", Type: "S", Value: value.OfItems(value.OfNull())},
		}},
		Touched: []Touch{{Name: "a", Action: Updated, ValueChanged: true, PreviousType: "S", Previous: value.OfString("x")}},
	}}
	return event, AppendEvent(nil, string(event.Entity.Append(nil)), &event.Change, event.Correlator, event.Token)
}

func TestGoldenBytes(t *testing.T) {
	event, encoded := goldenEvent()
	const (
		header = "012f" + "0145" + "0154" + "01" + "02" + "ac02" + "0163" + "02"
		attrA  = "0161" + "014e" + "023ff8000000000000" + "01" + "02" + "01" + "016d" + "0142" + "0701"
		attrB  = "0162" + "0153" + "06065b6e756c6c5d" + "00" + "00" + "00"
		rest   = "02" + "0163" + "016b" + "01" + "0161" + "02" + "01" + "0153" + "040178"
	)
	assert.Equal(t, hex.EncodeToString(encoded), "32"+header+attrA+attrB+rest)
	var decoded Event
	assert.NoError(t, decoded.Decode(string(encoded)))
	assert.DeepEqual(t, decoded, event)
}

func FuzzDecodeEvent(f *testing.F) {
	_, encoded := goldenEvent()
	f.Add(string(encoded))
	f.Fuzz(func(t *testing.T, text string) {
		var event, again Event
		if event.Decode(text) == nil {
			assert.NoError(t, again.Decode(string(AppendEvent(nil, string(event.Entity.Append(nil)), &event.Change, event.Correlator, event.Token))))
			assert.Equal(t, again.Entity.Key, event.Entity.Key)
		}
	})
}
