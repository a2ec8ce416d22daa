package transport

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"127.0.0.1":                     "mqtt://127.0.0.1:1883",
		" MQTTS://localhost ":           "mqtts://localhost:8883",
		"mqtt://me:secret@[::1]:1":      "mqtt://[::1]:1",
		"ws://localhost":                "ws://localhost:80/mqtt",
		"wss://localhost/a?key=secret":  "wss://localhost:443/a",
		"http://localhost":              "use mqtt, mqtts, ws, wss, coap or coaps",
		"coaps://localhost":             "coaps://localhost:5684",
		"mqtt://localhost:70000":        "from 1 to 65535",
		"mqtt://me:secret@localhost:x/": "must be a URL",
		"":                              "must be a URL",
	} {
		target, _, err := Parse(text)
		got := target.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
