package model

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
)

// doubling is a schema of n definitions, each of which refers twice to the next, inside wrap.
func doubling(n int, wrap string) string {
	var defs []string
	for i := range n {
		ref := fmt.Sprintf(wrap, fmt.Sprintf(`{"$ref":"#/$defs/%d"}`, i+1))
		defs = append(defs, fmt.Sprintf(`"%d":{"allOf":[%s,%s]}`, i, ref, ref))
	}
	return fmt.Sprintf(`{"$ref":"#/$defs/0","$defs":{%s,"%d":{}}}`, strings.Join(defs, ","), n)
}

func TestCheckRefusesBadSchemas(t *testing.T) {
	for schema, want := range map[string]string{
		`{"type":"strnig"}`:                                       "schema.type",
		`{"$ref":"other.json"}`:                                   "only to itself",
		`{"$schema":"waybill://elsewhere/draft"}`:                 "only to itself",
		`{"$ref":"https://json-schema.org/draft/2020-12/schema"}`: "only to itself",
		`{"$ref":"#/$defs/missing"}`:                              "not found",
		`{"$ref":"#"}`:                                            "loop",
		`{"$dynamicAnchor":"a","items":{"$dynamicRef":"#a"}}`:     "$dynamicRef",
		`{"pattern":"("}`:                                         "schema.pattern",
		`{"pattern":"(abc|def){900}"}`:                            "too costly",
		`{"maximum":1e999999999}`:                                 "too costly",
		doubling(40, "%s"):                                        "too costly",
	} {
		if err := Check(op.Model{Type: "t", Schema: []byte(schema)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", schema, err, want)
		}
	}
}

// Left to the validator, the first two divide by zero, and the others compile or not as the order of a map falls.
func TestSchemasThatWouldStopOrSplitTheLedgerAreRefused(t *testing.T) {
	const draft7 = `"$schema":"http://json-schema.org/draft-07/schema#"`
	for _, schema := range []string{
		`{"$ref":"#/additionalItems","additionalItems":{"multipleOf":0}}`,
		`{"$ref":"#k","additionalItems":{"$anchor":"k","multipleOf":0}}`,
		`{"properties":{"a":{"$ref":"#/x"},"b":{"not":{"$ref":"urn:k"}}},"x":{"$id":"urn:k"}}`,
		`{"properties":{"a":{"$ref":"#%2Fx"},"b":{"not":{"$ref":"urn:k"}}},"x":{"$id":"urn:k"}}`,
		`{` + draft7 + `,"properties":{"a":{"$ref":"#/$defs/x"},"b":{"not":{"$ref":"urn:k"}}},"$defs":{"x":{"$id":"urn:k"}}}`,
		`{"not":{"$id":"urn:n",` + draft7 + `,"properties":{"a":{"$ref":"#/$defs/x"},"b":{"not":{"$ref":"urn:k"}}},"$defs":{"x":{"$id":"urn:k"}}}}`,
	} {
		const tries = 100
		taken := 0
		for range tries {
			if Check(op.Model{Type: "t", Schema: []byte(schema)}) == nil {
				taken++
			}
		}
		if taken > 0 {
			t.Errorf("%s was taken %d times in %d", schema, taken, tries)
		}
	}
	for _, schema := range []string{
		`{"properties":{"additionalItems":{"const":{"$ref":"#/x"}},"b":{"$ref":"#/properties/additionalItems"}}}`,
		`{"items":{"$ref":"#k"},"not":{"$ref":"#/$defs/a%20b/anyOf/0"},"$defs":{"a b":{"$anchor":"k","anyOf":[{}]}}}`,
		`{` + draft7 + `,"items":[{}],"additionalItems":{"$ref":"#/definitions/a"},"definitions":{"a":{}}}`,
	} {
		if err := Check(op.Model{Type: "t", Schema: []byte(schema)}); err != nil {
			t.Errorf("%s: %v", schema, err)
		}
	}
}

func TestValidate(t *testing.T) {
	for _, c := range []struct{ schema, data, want string }{
		{`{"$id":"urn:example:order","properties":{"parts":{"items":{"$ref":"#"}},"n":{"type":"integer"}}}`, `{"parts":[{"n":1},{"n":1.5}]}`, "model_violation: data.parts.1.n"},
		{`{"additionalProperties":false}`, `{"c":1,"a":1,"b":1}`, "'a', 'b', 'c'"},
		{`{"multipleOf":0.1}`, `0.3`, "<nil>"},
		{`{"$schema":"http://json-schema.org/draft-07/schema#","format":"email"}`, `"x"`, "<nil>"},
		{doubling(25, `{"items":%s}`), strings.Repeat("[", 26) + strings.Repeat("]", 26), "too_large"},
		{`{"pattern":"(a|b){400}c"}`, `"` + strings.Repeat("a", 60_000) + `"`, "too_large"},
	} {
		m, refusal := Compile(op.ModelInfo{Model: op.Model{Type: "t", Schema: []byte(c.schema)}})
		if refusal != nil {
			t.Fatal(refusal)
		}
		if _, refusal := m.Validate([]byte(c.data), true); !strings.Contains(fmt.Sprint(refusal), c.want) {
			t.Errorf("%.60s: got %v, want %q", c.schema, refusal, c.want)
		}
	}
}

func TestReadTakesJSONAndYAMLAsPeopleSaveThem(t *testing.T) {
	want := op.Model{Type: "order", Schema: []byte(`{"required":["colour"]}`), Initial: "new", Transitions: []op.Transition{{From: "new", To: "cut", By: op.Addressees{"m2"}}}}
	yaml := "# orders\ntype: order\nschema:\n  required: [colour]\ninitial: new\ntransitions:\n  - {from: new, to: cut, by: m2}\n"
	json := "\n\t{\"type\":\"order\",\"schema\":{\"required\":[\"colour\"]},\n\"initial\":\"new\",\"transitions\":[{\"from\":\"new\",\"to\":\"cut\",\"by\":[\"m2\"]}]}"
	for _, file := range []string{yaml, json, "---\n" + yaml} {
		for _, saved := range []string{file, "\xef\xbb\xbf" + strings.ReplaceAll(file, "\n", " \r\n")} {
			if got, err := Read([]byte(saved)); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%q: got %+v, %v", saved, got, err)
			}
		}
	}
	if _, err := Read([]byte("type: a\ntransitons: []")); err == nil || !strings.Contains(err.Error(), "transitons") {
		t.Errorf("a misspelt field: %v", err)
	}
}
