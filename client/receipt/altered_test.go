package receipt

import (
	"strings"
	"testing"
)

// A reader of the file would see the first field, and encoding/json would keep the second.
func TestAReceiptCannotShowOneThingAndProveAnother(t *testing.T) {
	for _, file := range []string{
		`{"state":{"holder":"m9/eve"},"State":{"holder":"m1/ann"}}`,
		`{"kind":"absence","\u212aind":"state"}`,
		`{"block":{"validators":[{"power":1,"POWER":2}]}}`,
	} {
		if _, err := Parse([]byte(file)); err == nil || !strings.Contains(err.Error(), "repeated") {
			t.Errorf("%s: got %v", file, err)
		}
	}
	if _, err := Parse([]byte(`{"state":{"data":{"a":1,"A":2}}}`)); err != nil {
		t.Errorf("an asset's own fields may differ by case alone: %v", err)
	}
}
