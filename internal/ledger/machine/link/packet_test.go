package link

import (
	"encoding/hex"
	"encoding/json"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
)

func sampleOffer() Offer {
	return Offer{To: []op.Addressee{"m2"}, Message: []byte(`"hi"`), Items: []Item{
		{ID: "p", Type: "pallet", State: "full", Version: 3, Holder: "m1/u", Data: []byte(`{"kg":1}`), Crossings: 1, Route: []op.Stop{{Network: "z", Asset: "q"}}},
		{ID: "c", Version: 2, Holder: "m1", Data: []byte(`{}`), Private: op.PrivateSet{"v": {Digest: op.Hash{1}, Writer: "m1", Readers: []string{"m1"}}}},
	}}
}

// Linked networks run different releases, so these bytes never change.
func TestPacketsKeepTheirBytes(t *testing.T) {
	offer := sampleOffer()
	export := Packet{Kind: Export, Asset: "p", Seq: 7, Deadline: 1000, Body: offer.Encode()}.Split()[0]
	answer := AnswerTo("p", 7, op.ExportResult{Asset: "p@a", Holder: "m2/u"}).Split()[0]
	assert.Equal(t, hex.EncodeToString(export), "78017007e80701026d3204226869220201700670616c6c65740466756c6c03046d312f75087b226b67223a317d00000101017a01710000"+
		"0163000002026d31027b7d000000000101760100000000000000000000000000000000000000000000000000000000000000026d3100000001026d3100")
	assert.Equal(t, hex.EncodeToString(answer), "61017007000003704061046d322f75")
	assert.Equal(t, Chain(Chain(op.Hash{}, export), answer).String(), "d10e77dedc6386ccdede17f6efabb270261a88fbd7abdc88454a19156b914278")
	again, ok := ParseOffer(ParsePacket(export).Body)
	assert.Equal(t, ok, true)
	assert.DeepEqual(t, again, offer)
}

func TestAnOfferThatNoAssetCouldHaveIsRefused(t *testing.T) {
	for name, alter := range map[string]func(*Offer){
		"no addressee":    func(o *Offer) { o.To = nil },
		"no asset":        func(o *Offer) { o.Items = nil },
		"an id":           func(o *Offer) { o.Items[0].ID = "a/b" },
		"a state":         func(o *Offer) { o.Items[0].State = "\x00" },
		"data":            func(o *Offer) { o.Items[0].Data = []byte(`{},"holder":"m1"`) },
		"a message":       func(o *Offer) { o.Message = []byte(`{`) },
		"its own parent":  func(o *Offer) { o.Items[1].Parent = 1 },
		"a digest's list": func(o *Offer) { o.Items[1].Private["v"] = op.Private{Writer: "m1"} },
	} {
		offer := sampleOffer()
		alter(&offer)
		if _, ok := ParseOffer(offer.Encode()); ok {
			t.Errorf("an offer with %s was taken", name)
		}
	}
}

func FuzzPacket(f *testing.F) {
	offer := sampleOffer()
	f.Add(Packet{Kind: Export, Asset: "p", Body: offer.Encode()}.Split()[0])
	f.Add(AnswerTo("p", 7, op.ExportResult{Code: op.Declined}).Split()[0])
	f.Fuzz(func(t *testing.T, data []byte) {
		body := ParsePacket(data).Body
		if result, ok := ParseAnswer("a", body); ok {
			again, _ := ParseAnswer("a", AnswerTo("p", 1, result).Body)
			assert.Equal(t, again, result)
		}
		if offer, ok := ParseOffer(body); ok {
			again, _ := ParseOffer(offer.Encode())
			assert.DeepEqual(t, again, offer)
			assert.Equal(t, json.Valid(offer.Items[0].Data), true)
		}
	})
}
