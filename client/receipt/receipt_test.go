package receipt

import (
	"os"
	"reflect"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
)

// FuzzVerify starts from receipts that a node gave out, which must go on verifying in every release. No other
// input may prove anything else. The ledger's own tests check fresh receipts across changes of validators.
func FuzzVerify(f *testing.F) {
	read := func(name string) []byte {
		file, err := os.ReadFile("testdata/" + name + ".json")
		if err != nil {
			f.Fatal(err)
		}
		return file
	}
	genesis, err := op.ParseGenesis(read("genesis"))
	if err != nil {
		f.Fatal(err)
	}
	verify := func(file []byte) (*Proven, error) {
		r, err := Parse(file)
		if err != nil {
			return nil, err
		}
		return Verify(r, genesis, Trust{})
	}
	golden := map[Kind]*Proven{}
	for _, kind := range []Kind{OfEvent, OfState, OfAbsence} {
		if golden[kind], err = verify(read(string(kind))); err != nil || golden[kind].Kind != kind {
			f.Fatalf("%s: %v", kind, err)
		}
		f.Add(read(string(kind)))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		got, err := verify(file)
		// One path may prove the absence of many assets, but never of one that exists.
		if err == nil && !reflect.DeepEqual(got, golden[got.Kind]) && (got.Kind != OfAbsence || got.Asset == "a" || got.Asset == "b") {
			t.Fatalf("it proves %+v", got)
		}
	})
}
