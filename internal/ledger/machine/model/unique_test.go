package model

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
)

func mustCompile(t *testing.T, schema string) *Compiled {
	m, refusal := Compile(op.ModelInfo{Model: op.Model{Type: "t", Schema: []byte(schema)}})
	if refusal != nil {
		t.Fatal(refusal)
	}
	return m
}

func TestUniqueItemsAgreesWithTheValidatorsOwn(t *testing.T) {
	const schema = `{"uniqueItems":true}`
	compiler := jsonschema.NewCompiler()
	assert.NoError(t, compiler.AddResource("s", assert.Must(jsonschema.UnmarshalJSON(strings.NewReader(schema)))))
	own, ours := compiler.MustCompile("s"), mustCompile(t, schema)
	values := strings.Fields(`0 -0 0.0e5 1 -1 1.0 10e-1 0.1E+1 100 1e2 1e002 0.01 1e-2 1e999 10e998 1e-999 "1" "" "#1e0;" true "true" false null
		[] [[]] [1] [1.0] [[1],2] [[1,2]] {} {"a":1,"b":2} {"b":2.0,"a":1} {"a":{"b":2}} ["a",1]`)
	for _, a := range values {
		for _, b := range values {
			data := "[" + a + "," + b + "]"
			want := own.Validate(assert.Must(jsonschema.UnmarshalJSON(strings.NewReader(data))))
			if _, got := ours.Validate([]byte(data), false); (got == nil) != (want == nil) {
				t.Errorf("%s: got %v, want %v", data, got, want)
			}
		}
	}
}

// signedVectors is a list whose items all have the same hash in the validator, which ignores signs.
func signedVectors(n int) string {
	var vectors []string
	for _, signs := range rand.New(rand.NewPCG(1, 1)).Perm(1 << 10)[:n] {
		numbers := strings.NewReplacer("0", "1e999,", "1", "-1e999,").Replace(fmt.Sprintf("%010b", signs))
		vectors = append(vectors, "["+strings.TrimSuffix(numbers, ",")+"]")
	}
	return "[" + strings.Join(vectors, ",") + "]"
}

func TestCostlyComparisonsAreLinearOrCharged(t *testing.T) {
	unique, data := mustCompile(t, `{"uniqueItems":true}`), []byte(signedVectors(800))
	var refusal *op.Refusal
	// Comparing pairs allocates millions of times.
	if allocations := testing.AllocsPerRun(1, func() { _, refusal = unique.Validate(data, false) }); refusal != nil || allocations > 200_000 {
		t.Errorf("got %v after %v allocations", refusal, allocations)
	}
	for schema, data := range map[string]string{`{"multipleOf":3}`: "1e999", `{"enum":[1e999]}`: "1"} {
		flat, _ := mustCompile(t, schema).Validate([]byte(data), false)
		if weighed, _ := mustCompile(t, schema).Validate([]byte(data), true); weighed < 10*flat {
			t.Errorf("%s on %s: %d steps with its numbers weighed, and %d without", schema, data, weighed, flat)
		}
	}
	enum := `{"$schema":"http://json-schema.org/draft-04/schema#","enum":` + signedVectors(350) + "}"
	assert.ErrorContains(t, Check(op.Model{Type: "t", Schema: []byte(enum)}), "too costly to compile")
}
