package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// orderModel has the slips of a file that was pasted into a Windows editor.
const orderModel = "\ufefftype:\u00a0'order '\r\nschema: {required: [colour]}\r\ninitial: new\r\ntransitions:\r\n" +
	"\t- {from: new, to: painted, by: \"service:local/paint\", confirm_by: local/inspector}\r\n"

func TestAnOrdersWayByCommandLine(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	as := func(user string, status int, says string, args ...string) string {
		t.Helper()
		n.User = user
		return n.Run(args...).Expect(t, status, says).Stdout
	}
	model, key := n.WriteFile("order.yaml", orderModel), filepath.Join(n.Dir, "paint1.key")
	harness.Run(t, "model", "check", n.WriteFile("bad.yaml", strings.Replace(orderModel, "from: new", "from: nwe", 1))).Expect(t, 1, "unreachable", "nwe")
	harness.Run(t, "model", "check", n.WriteFile("two.yaml", orderModel+"\n---\n"+orderModel)).Expect(t, 1, "a second document")
	harness.Run(t, "model", "check", n.WriteFile("noted.json", "// orders\n{}")).Expect(t, 1, "starts with a comment")
	harness.Run(t, "model", "check", model).Expect(t, 0, "local/inspector")
	as("", 0, "order", "model", "put", model)
	as("", 0, "new, painted", "model", "list")
	public := strings.TrimSpace(harness.MustRun(t, "actor", "keygen", key))
	harness.Run(t, "actor", "keygen", key).Expect(t, 1)
	as("", 0, "Registered local/paint1", "actor", "register", "local/paint1", "--key", key, "--service", "paint")
	as("", 0, public, "actor", "list", "--service", "local/paint")

	as("shop", 1, `"code":"model_violation"`, "asset", "create", "o1", "--type", "order", "--json")
	as("shop", 1, "--data must be JSON", "asset", "create", "o1", "--data", "red")
	as("shop", 2, "unknown flag", "asset", "create", "o1", "--lease", "1s")
	as("shop", 0, "version 1", "asset", "create", "o1", `{"type":"order"}`, "--data", "@"+n.WriteFile("data.json", "\ufeff{\"colour\":\"red\"}\r\n"))
	as("shop", 0, "version 2", "asset", "offer", "o1", "--to", "service:local/paint,local/cy", "--lease", "1h", "--if-version", "1")
	as("", 0, "o1", "asset", "list", "--offered-to", "service:local/paint", "--data", "colour=red")
	as("paint1", 1, "", "asset", "accept", "o1") // It has a key, so the node's word is not enough.
	as("", 0, `"signed_by":"actor"`, "asset", "accept", "o1", "--sign-with", key, "--json")
	as("", 0, "version 4", "asset", "update", "o1", "--state", "painted", "--message", "\x1b[2Jdone", "--sign-with", key)
	as("", 0, "local/inspector to confirm", "asset", "get", "o1")
	as("inspector", 0, "version 5", "asset", "confirm", "o1")
	assert.Equal(t, fromJSON[op.Asset](t, []byte(as("", 0, "", "asset", "get", "o1", "--version", "4", "--json"))).State, "new")
	assert.NotContains(t, as("", 0, "done", "asset", "history", "o1", "--since", "24h"), "\x1b")
	assert.Equal(t, strings.Count(as("", 0, "confirm by local/inspector", "asset", "watch", "o1", "--after", "2", "--limit", "3"), "\n"), 3)
	as("", 0, "Revoked", "actor", "revoke", "paint1")
	as("", 1, "", "asset", "close", "o1", "--sign-with", key, "--as", "local/paint1")

	genesis := filepath.Join(n.Dir, "genesis.json")
	state, absence := n.WriteFile("state.json", as("", 0, "", "asset", "receipt", "o1")), n.WriteFile("absence.json", as("", 0, "", "asset", "receipt", "o2"))
	n.Stop()
	as("", 1, "waybill serve", "asset", "close", "o1")
	harness.Run(t, "verify", state, "--genesis", genesis).Expect(t, 0, `state "painted"`, "local/local")
	harness.Run(t, "verify", absence, "--genesis", genesis).Expect(t, 0, "no asset o2")
	harness.Run(t, "verify", state, "--genesis", genesis, "--trust", "1:"+strings.Repeat("0", 64)).Expect(t, 1, "trusted point")
	harness.Run(t, n.Serve("--member", "other")...).Expect(t, 1, "leave out --member")
}

func TestTestnetAndInitWriteWhatTheyPromise(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	harness.Run(t, "testnet", "--dir", dir, "--nodes", "2", "--members", "3").Expect(t, 2, "--members")
	harness.Run(t, "testnet", "--dir", dir, "--nodes", "3", "--members", "2").Expect(t, 0, "127.0.0.1:21030", "http://127.0.0.1:21031")
	harness.Run(t, "testnet", "--dir", dir, "--nodes", "3").Expect(t, 1, "already holds")
	genesis, err := op.ParseGenesis(contentOf(t, dir, "genesis.json"))
	assert.NoError(t, err)
	third := genesis.Cards[2]
	assert.DeepEqual(t, []string{third.Member, third.Node, third.Mesh, third.Consensus}, []string{"m1", "n3", "127.0.0.1:21032", "127.0.0.1:21033"})
	harness.MustRun(t, "config", "check", "--dir", filepath.Join(dir, "n3"))

	hub := []string{"init", "--dir", filepath.Join(dir, "hub"), "--member", "acme", "--node", "hub", "--advertise"}
	for _, host := range []string{"0.0.0.0", "http://hub.example", "hub.example:65535"} {
		harness.Run(t, append(hub, host)...).Expect(t, 1, "--advertise")
	}
	harness.Run(t, append(hub, "hub.example")...).Expect(t, 0, "hub.example:7883", "hub.example:7884", "keep it offline")
	config, card := contentOf(t, dir, "hub", "waybill.yaml"), fromJSON[op.Card](t, contentOf(t, dir, "hub", "card.json"))
	assert.Contains(t, string(config), `consensus: "0.0.0.0:7884"`)
	harness.MustRun(t, "config", "check", "--dir", filepath.Join(dir, "hub"))
	harness.Run(t, append(hub, "[2001:db8::1]:9000")...).Expect(t, 0, "[2001:db8::1]:9001", "was left as it is", `mesh: "0.0.0.0:9000"`)
	assert.DeepEqual(t, contentOf(t, dir, "hub", "waybill.yaml"), config)
	assert.DeepEqual(t, fromJSON[op.Card](t, contentOf(t, dir, "hub", "card.json")).Key, card.Key)

	assert.NoError(t, os.Remove(filepath.Join(dir, "hub", "member.key")))
	harness.Run(t, append(hub, "hub.example")...).Expect(t, 1, "--member-key")
}
