package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func TestCompletion(t *testing.T) {
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/network" {
			_, _ = io.WriteString(w, `{"members":[{"name":"acme"}],"actors":[{"actor":"acme/ada","services":["painting"]}]}`)
		} else if after := r.URL.Query().Get("after"); after > "oq" && after < "or" {
			_, _ = io.WriteString(w, `{"items":[{"asset":"or"},{"asset":"or$(date)"},{"asset":"order-1"},{"asset":"pallet"}]}`)
		}
	}))
	defer node.Close()
	const files, noFiles, directories = ":0", ":4", ":16"
	for line, want := range map[string][]string{
		"model check ":                  {files},
		"model check m.yaml ":           {noFiles},
		"verify --genesis ":             {files},
		"network create a.json b.json ": {files},
		"serve --dir ":                  {directories},
		"audit plans --format ":         {"turtle", "jsonld", "nquads", noFiles},
		"probe --protocol ":             {"3.1.1", "5", noFiles},
		"probe --side ":                 {"publisher", "subscriber", "both", noFiles},
		"probe --link ":                 {"none", "factory-wifi", "cellular", "satellite", noFiles},
		"asset get --url URL or":        {"or", "order-1", noFiles},
		"asset create --url URL or":     {noFiles},
		"asset get --url ftp://x or":    {noFiles},
		"asset offer --url URL x --to ": {"acme", "acme/ada", "service:acme/painting", noFiles},
		"network expel --url URL ":      {"acme", noFiles},
	} {
		_, output := runLine(t, "", strings.Split("__completeNoDesc "+strings.Replace(line, "URL", node.URL, 1), " ")...)
		if got, _, _ := strings.Cut(output, "Completion ended"); !slices.Equal(strings.Fields(got), want) {
			t.Errorf("%q completes to %q, not %q", line, got, want)
		}
	}
	if _, output := runLine(t, "", "__complete", "serve", "--set", "lim"); !strings.Contains(output, "\nlimits.session_queue=\n") {
		t.Errorf("--set completes to %s", output)
	}
}
