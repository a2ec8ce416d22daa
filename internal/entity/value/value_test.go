package value

import (
	"encoding/json"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestDates(t *testing.T) {
	for text, want := range map[string]string{
		"2026-03-01": "2026-03-01T00:00:00.000Z", "2026-03-01T10": "2026-03-01T10:00:00.000Z", "2026-03-01T1020Z": "2026-03-01T10:20:00.000Z",
		"2026-03-01T10:20:30.45678+02": "2026-03-01T08:20:30.456Z", "1960-03-01T102030.5-0130": "1960-03-01T11:50:30.500Z",
		"2026-03-01Z": "", "2026-13-01": "", "2026-03-01T": "", "2026-03-01T24:00": "", "2026-03-01T10:20.5": "", "2026-03-01T10:20+1": "",
	} {
		if date, ok := ParseDate(text); ok != (want != "") || ok && date.String() != want {
			t.Errorf("%s: got %s, %v, want %q", text, date, ok, want)
		}
	}
}

func TestNumbersAreKeptWholeAndShownRounded(t *testing.T) {
	v := assert.Must(Parse([]byte(` [1.0, -0, 1E3, 1e-12, -0.1234567896, 1e300, "1.0"] `)))
	assert.Equal(t, v.Text, `[1,0,1000,1e-12,-0.1234567896,1e+300,"1.0"]`)
	assert.Equal(t, v.String(), `[1,0,1000,0,-0.12345679,1e+300,"1.0"]`)
}

// plain takes a value apart into what encoding/json would give.
func plain(v Value) any {
	switch v.Kind {
	case Object:
		object := map[string]any{}
		for name, member := range v.Members() {
			object[name] = plain(member)
		}
		return object
	case Array:
		array := []any{}
		for item := range v.Items() {
			array = append(array, plain(item))
		}
		return array
	default:
		return map[Kind]any{Number: v.Num, String: v.Text, Bool: v.IsTrue()}[v.Kind]
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"a\"":[1.50,{"b":null},[],{}],"c":"\u00e9\\,}","d":-1e-7,"e":true}`)
	f.Fuzz(func(t *testing.T, text string) {
		v, err := Parse([]byte(text))
		if err != nil {
			return
		}
		var want any
		assert.NoError(t, json.Unmarshal([]byte(text), &want))
		assert.DeepEqual(t, plain(v), want)
		assert.Equal(t, json.Valid(v.AppendRounded(nil)), true)
	})
}
