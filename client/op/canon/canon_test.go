package canon

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

func parse(t *testing.T, text string) Value {
	t.Helper()
	v, err := Parse([]byte(text), 8)
	assert.NoError(t, err)
	return v
}

func TestCanonicalForm(t *testing.T) {
	got := parse(t, ByteOrderMark+"{ \"b\" : [1.0, -0, 1E+2, true],\r\n\t\"a\": \"\\u003c\\/\\ud83d\\ude00\\t\\n\\\"\" }").JSON()
	if want := `{"b":[1.0,-0,1E+2,true],"a":"</😀\u0009\n\""}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRefusals(t *testing.T) {
	var many string
	for i := range 40 {
		many += fmt.Sprintf(`"%d":0,`, i)
	}
	for text, want := range map[string]string{
		`{"a":1,"\u0061":2}`:        "repeated",
		`{` + many + `"16":0}`:      "repeated",
		`{` + many + `"3":0}`:       "repeated",
		`"\ud800\u0041"`:            "surrogate",
		"\"\xff\"":                  "UTF-8",
		strings.Repeat("[", 100000): "deep",
		"{\n\"a\":1,}":              "line 2, column 7",
		`01`:                        "more after",
	} {
		if _, err := Parse([]byte(text), 8); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s: got %v, want %q", text, err, want)
		}
	}
}

func TestMerge(t *testing.T) {
	for _, c := range [][3]string{
		{`{"a":1,"b":2,"c":3}`, `{"d":4,"a":null,"b":[null]}`, `{"b":[null],"c":3,"d":4}`},
		{`{"a":{"x":1}}`, `{"a":{"y":{"z":null}},"q":null}`, `{"a":{"x":1,"y":{}}}`},
		{`[1]`, `{"a":1}`, `{"a":1}`},
		{`{"a":1}`, `"s"`, `"s"`},
	} {
		target := parse(t, c[0])
		if got := Merge(target, parse(t, c[1])).JSON(); string(got) != c[2] || string(target.JSON()) != c[0] {
			t.Errorf("%s + %s = %s, and the target is now %s", c[0], c[1], got, target.JSON())
		}
	}
}

// FuzzParse holds the parser against the standard library's.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{`{"a":[1,2.5e-3,null,{"b":"\u00e9\ud83d\ude00\b"}]}`, `-`, `"\u+123"`, `[1,]`, ` true `} {
		f.Add([]byte(seed))
	}
	decode := func(text []byte) (v any) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		_ = decoder.Decode(&v)
		return v
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		v, err := Parse(text, 64)
		text = bytes.TrimPrefix(text, []byte(ByteOrderMark))
		if err != nil {
			if json.Valid(text) && strings.Contains(err.Error(), "expected") {
				t.Fatalf("valid JSON was refused: %v", err)
			}
			return
		}
		again, err := Parse(v.JSON(), 64)
		if !json.Valid(text) || !reflect.DeepEqual(decode(text), decode(v.JSON())) || err != nil || !bytes.Equal(again.JSON(), v.JSON()) {
			t.Fatalf("%q became %q", text, v.JSON())
		}
	})
}
