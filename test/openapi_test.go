package test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/node/config"
)

type apiReference struct {
	Ref string `json:"$ref"`
}

type apiOperation struct {
	OperationID string
	Summary     string
	Responses   map[string]apiReference
}

// apiDocument is /openapi.json.
type apiDocument struct {
	text     []byte
	paths    map[string]map[string]apiOperation
	compiler *jsonschema.Compiler
}

func fetchAPIDocument(t *testing.T, address string) *apiDocument {
	response, err := http.Get(address + "/openapi.json")
	assert.NoError(t, err)
	defer response.Body.Close()
	d := &apiDocument{compiler: jsonschema.NewCompiler()}
	d.text, err = io.ReadAll(response.Body)
	assert.NoError(t, err)
	d.paths = fromJSON[struct {
		Paths map[string]map[string]apiOperation
	}](t, d.text).Paths
	whole, err := jsonschema.UnmarshalJSON(bytes.NewReader(d.text))
	assert.NoError(t, err)
	assert.NoError(t, d.compiler.AddResource("urn:openapi", whole))
	return d
}

// check holds an answer against what the document says of its route and status.
func (d *apiDocument) check(t *testing.T, method, path string, status int, answer string) {
	t.Helper()
	method = strings.ToLower(method)
	path, _, _ = strings.Cut(path, "?")
	for _, template := range slices.Sorted(maps.Keys(d.paths)) {
		operation, ok := d.paths[template][method]
		if !ok || !regexp.MustCompile("^"+regexp.MustCompile(`\{\w+\}`).ReplaceAllString(template, "[^/]+")+"$").MatchString(path) {
			continue
		}
		key, mediaType := strconv.Itoa(status), "application~1json"
		if status >= http.StatusBadRequest {
			key, mediaType = "default", "application~1problem+json"
		}
		place := cmp.Or(operation.Responses[key].Ref, "#/paths/"+url.PathEscape(strings.ReplaceAll(template, "/", "~1"))+"/"+method+"/responses/"+key)
		schema, err := d.compiler.Compile("urn:openapi" + place + "/content/" + mediaType + "/schema")
		assert.NoError(t, err)
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(answer))
		assert.NoError(t, err)
		if err := schema.Validate(value); err != nil {
			t.Fatalf("%s %s gave %s: %v", method, path, answer, err)
		}
		return
	}
	t.Fatalf("the document lacks %s %s", method, path)
}

func TestOpenAPIDescribesEveryRoute(t *testing.T) {
	t.Parallel()
	var sets []string
	for _, listener := range []string{"mqtt", "http", "mesh", "consensus"} {
		sets = append(sets, "listen."+listener+"=127.0.0.1:0")
	}
	cfg, err := config.Load(t.TempDir(), sets)
	assert.NoError(t, err)
	n, err := node.Start(node.Options{Config: cfg})
	assert.NoError(t, err)
	defer func() { assert.NoError(t, n.Stop()) }()
	d := fetchAPIDocument(t, "http://"+n.Address(config.HTTP))

	described, ids := map[string]bool{}, map[string]bool{"": true}
	for path, operations := range d.paths {
		for method, operation := range operations {
			if ids[operation.OperationID] || operation.Summary == "" || len(operation.Responses) == 0 {
				t.Errorf("%s %s needs an operationId of its own, a summary and responses", method, path)
			}
			described[strings.ToUpper(method)+" "+path], ids[operation.OperationID] = true, true
		}
	}
	for _, pattern := range n.Routes() {
		route := strings.NewReplacer("...}", "}", "{$}", "").Replace(pattern)
		if !described[route] {
			t.Errorf("%s is served, but no file in internal/web/api/openapi describes it", route)
		}
		delete(described, route)
	}
	for route := range described {
		t.Errorf("%s is described, but not served", route)
	}

	components := fromJSON[struct {
		Components map[string]map[string]json.RawMessage
	}](t, d.text).Components
	for _, ref := range regexp.MustCompile(`"\$ref":"#/components/(\w+)/([^"]*)"`).FindAllStringSubmatch(string(d.text), -1) {
		if components[ref[1]][ref[2]] == nil {
			t.Errorf("%s leads nowhere", ref[0])
		}
	}
	for name := range components["schemas"] {
		if _, err := d.compiler.Compile("urn:openapi#/components/schemas/" + name); err != nil {
			t.Error(err)
		}
	}
}
