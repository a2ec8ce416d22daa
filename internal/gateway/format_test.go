package gateway

import (
	"reflect"
	"slices"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

const (
	goldenPosition = "\x01\x03net\xac\x02\x07\x09"
	goldenCursor   = "\x01\x01\x03net\xac\x02\x01a\x05"
	goldenAddress  = "\x01\x01\x02id\x03ann\x04back\x01\xff"

	goldenLocatedAddress = "\x01\x02\x02id\x03ann\x04back\x01\xff\x0d\x01\x00\x80\xe8\xfc\xa6\x87\x03\x80\xc5\x80\xf0\x63"
)

func checkFormat[T interface{ encode() []byte }](t *testing.T, value T, golden string, decode func([]byte) (T, error)) {
	t.Helper()
	if got := string(value.encode()); got != golden {
		t.Errorf("%+v is stored as %q, want %q", value, got, golden)
	}
	if got, err := decode([]byte(golden)); err != nil || !reflect.DeepEqual(got, value) {
		t.Errorf("%q is read as %+v, error %v", golden, got, err)
	}
	for _, bad := range []string{"\x02" + golden[1:], golden[:len(golden)-1], golden + "\x00"} {
		if _, err := decode([]byte(bad)); err == nil {
			t.Errorf("%q was read", bad)
		}
	}
}

func cursorInNet(b []byte) (replayCursor, error) { return decodeReplayCursor(b, "net") }

func TestStoredFormats(t *testing.T) {
	checkFormat(t, relayPosition{"net", 300, ledger.Ticket{Epoch: 7, N: 9}}, goldenPosition, decodeRelayPosition)
	checkFormat(t, replayCursor{network: "net", seq: 300, listing: true, asset: "a", ask: 5}, goldenCursor, cursorInNet)
	checkFormat(t, returnAddress{mqtt.Client{ID: "id", User: "ann"}, "back", []byte{0xff}, true, nil}, goldenAddress, decodeReturnAddress)
	place := assert.Must(geo.DecodePlace(assert.Must(geo.At(52.52, 13.405)).Append(nil)))
	checkFormat(t, returnAddress{mqtt.Client{ID: "id", User: "ann"}, "back", []byte{0xff}, true, place}, goldenLocatedAddress, decodeReturnAddress)
	if c, err := decodeReplayCursor([]byte(goldenCursor), "other"); err != nil || c != (replayCursor{network: "other"}) {
		t.Errorf("in another network the cursor is %+v, error %v", c, err)
	}
}

func checkRereading[T interface{ encode() []byte }](t *testing.T, b []byte, decode func([]byte) (T, error)) {
	if value, err := decode(b); err == nil {
		checkFormat(t, value, string(value.encode()), decode)
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{goldenPosition, goldenCursor, goldenAddress, goldenLocatedAddress} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		checkRereading(t, b, decodeRelayPosition)
		checkRereading(t, b, cursorInNet)
		checkRereading(t, b, decodeReturnAddress)
	})
}

func TestMergedPagesStopWhereEitherListMayGoOn(t *testing.T) {
	records := func(seqs ...uint64) (list []query.Record) {
		for _, seq := range seqs {
			list = append(list, query.Record{Seq: seq})
		}
		return list
	}
	for _, c := range [][3][]query.Record{
		{records(1, 4, 9), records(2, 4, 6), records(1, 2, 4, 6)},
		{nil, records(3, 5), records(3, 5)},
	} {
		if got := mergePages(slices.Clone(c[0]), c[1]); !reflect.DeepEqual(got, c[2]) {
			t.Errorf("%v and %v gave %v", c[0], c[1], got)
		}
	}
}
