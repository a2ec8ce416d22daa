package receipt

import (
	"testing"

	"github.com/waybill-broker/waybill/client/op"
)

func TestACrossingNeedsAnExportToTheNetworkThatImported(t *testing.T) {
	in := &op.Event{Op: op.Import, Body: []byte(`{"network":"a","asset":"p","version":2,"crossings":1}`)}
	for _, export := range []struct {
		name op.Name
		body string
	}{
		{op.Export, `{"network":"b"}`},
		{op.Export, `{"to_network":"b"}`},
		{op.Export, `{"network":"a","to_network":"b"}`},
		{op.Carried, `{"asset":"pallet","network":"b","op":"export","seq":7}`},
	} {
		out := &op.Event{Op: export.name, Asset: "p", Version: 2, Body: []byte(export.body)}
		for _, to := range []string{"a", "b", "c"} {
			c := Crossing{From: "a", To: to, Export: &Proven{Event: out}, Import: &Proven{Event: in}}
			if got, want := c.isNumber(1), to == "b"; got != want {
				t.Errorf("%s %s, imported by %s: got %v, want %v", export.name, export.body, to, got, want)
			}
		}
	}
}
