package api

// The OpenAPI document is merged from the files in openapi/. Each part of the node describes its routes in a file of
// its own there, which may hold paths, tags and components.

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"

	"github.com/goccy/go-yaml"

	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/web/call"
)

//go:embed openapi/*.yaml
var openAPIParts embed.FS

// namedJSON is a JSON object whose values are left encoded.
type namedJSON map[string]json.RawMessage

type openAPIDocument struct {
	OpenAPI    string               `json:"openapi"`
	Info       namedJSON            `json:"info"`
	Security   []json.RawMessage    `json:"security"`
	Tags       []json.RawMessage    `json:"tags"`
	Paths      map[string]namedJSON `json:"paths"`
	Components map[string]namedJSON `json:"components"`
}

// OpenAPIRoute serves the document, for this version of the binary.
func OpenAPIRoute(version string) call.Route {
	return call.Route{Pattern: "GET /openapi.json", Access: call.Public, Handle: func(w http.ResponseWriter, _ *http.Request, _ *call.Caller) error {
		document, err := mergeOpenAPI(version)
		if err != nil {
			return err
		}
		return call.JSON(w, http.StatusOK, document)
	}}
}

func mergeOpenAPI(version string) (*openAPIDocument, error) {
	merged := &openAPIDocument{
		OpenAPI: "3.1.0", Info: namedJSON{"version": canon.AppendString(nil, version)},
		Paths: map[string]namedJSON{}, Components: map[string]namedJSON{},
	}
	names, err := fs.Glob(openAPIParts, "openapi/*")
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if err := merged.add(name); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return merged, nil
}

func (d *openAPIDocument) add(name string) error {
	text, err := openAPIParts.ReadFile(name)
	if err != nil {
		return err
	}
	if text, err = yaml.YAMLToJSON(text); err != nil {
		return err
	}
	var part openAPIDocument
	if err := json.Unmarshal(text, &part); err != nil {
		return err
	}
	maps.Copy(d.Info, part.Info)
	d.Security, d.Tags = append(d.Security, part.Security...), append(d.Tags, part.Tags...)
	return errors.Join(mergeSections(d.Paths, part.Paths), mergeSections(d.Components, part.Components))
}

func mergeSections(merged, part map[string]namedJSON) error {
	for section, entries := range part {
		if merged[section] == nil {
			merged[section] = namedJSON{}
		}
		for name, entry := range entries {
			if merged[section][name] != nil {
				return fmt.Errorf("%s %s is described twice", section, name)
			}
			merged[section][name] = entry
		}
	}
	return nil
}
