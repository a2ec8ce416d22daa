//go:build interop

package test

// This file drives Firefox by WebDriver BiDi.

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// bidiMessage is an answer or an event, with the fields that the tests read.
type bidiMessage struct {
	Type, Message string
	Params        struct{ Type, Text string }
	Result        struct {
		Contexts []struct{ Context string }
		Result   struct{ Value string }
	}
}

// openFirefox starts a headless Firefox that is driven on a port, and opens an address. A script error fails the test.
func openFirefox(t *testing.T, port int, address string) *page {
	profile := t.TempDir()
	// Without names, Firefox cannot reach its makers' servers.
	assert.NoError(t, os.WriteFile(filepath.Join(profile, "user.js"), []byte(`user_pref("network.dns.disabled", true);`), 0o600))
	firefox := harness.Program(t, "firefox-esr", "--headless", "--profile", profile, "--remote-debugging-port", fmt.Sprint(port), "about:blank")
	firefox.Env = append(os.Environ(), "HOME="+profile)
	startLogged(t, firefox, "WebDriver BiDi listening")
	conn, _, err := websocket.Dial(t.Context(), "ws://"+harness.Loopback(port)+"/session", nil) //nolint:bodyclose // Dial does.
	assert.NoError(t, err)
	conn.SetReadLimit(-1)
	t.Cleanup(func() { _ = conn.CloseNow() })

	id := 0
	command := func(method, params string) bidiMessage {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		defer cancel()
		id++
		assert.NoError(t, conn.Write(ctx, websocket.MessageText, fmt.Appendf(nil, `{"id": %d, "method": %q, "params": %s}`, id, method, params)))
		for {
			var message bidiMessage
			assert.NoError(t, wsjson.Read(ctx, conn, &message))
			if message.Type != "event" {
				return message
			}
			if message.Params.Type == "javascript" {
				t.Error("a script failed:", message.Params.Text)
			}
		}
	}
	assert.Equal(t, command("session.new", `{"capabilities": {"alwaysMatch": {"acceptInsecureCerts": true}}}`).Message, "")
	assert.Equal(t, command("session.subscribe", `{"events": ["log.entryAdded"]}`).Message, "")
	tab := command("browsingContext.getTree", `{}`).Result.Contexts[0].Context
	assert.Equal(t, command("browsingContext.navigate", fmt.Sprintf(`{"context": %q, "url": %q, "wait": "complete"}`, tab, address)).Message, "")
	return &page{t, func(script string) string {
		params := fmt.Sprintf(`{"target": {"context": %q}, "awaitPromise": false, "expression": %s}`, tab, assert.Must(json.Marshal(script)))
		return command("script.evaluate", params).Result.Result.Value
	}}
}
