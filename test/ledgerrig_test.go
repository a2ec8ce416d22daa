package test

// This file holds what the ledger's tests share.

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// startValidators runs a testnet, and waits until each of its nodes has a quorum.
func startValidators(t *testing.T, count int) []*harness.Node {
	t.Helper()
	dir := t.TempDir()
	harness.MustRun(t, "testnet", "--dir", dir, "--nodes", strconv.Itoa(count), "--base-port", strconv.Itoa(harness.Ports(t)))
	nodes := make([]*harness.Node, count)
	for i := range nodes {
		nodes[i] = harness.Open(t, filepath.Join(dir, fmt.Sprint("n", i+1))).Start()
	}
	for _, n := range nodes {
		awaitLedger(t, n, "a quorum", func(s op.LedgerStatus) bool { return s.Quorum && !s.CatchingUp })
	}
	return nodes
}

// actingAs is a client that keeps no connection, since none would survive a restart.
func actingAs(n *harness.Node, user string) *client.Client {
	return &client.Client{URL: n.URL, User: user, HTTP: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
}

func patient(t *testing.T) context.Context {
	ctx, stop := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(stop)
	return ctx
}

// commitOp submits an op that must take effect.
func commitOp(t *testing.T, n *harness.Node, user string, name op.Name, asset, body string) *op.Event {
	t.Helper()
	event, err := actingAs(n, user).Submit(patient(t), op.Op{Op: name, Asset: asset, Body: fromJSON[op.Body](t, []byte(body))})
	assert.NoError(t, err)
	return event
}

func ledgerOf(n *harness.Node) op.LedgerStatus {
	var status client.Status
	n.Get("/v1/status", &status)
	return status.Ledger
}

func awaitLedger(t *testing.T, n *harness.Node, what string, done func(op.LedgerStatus) bool) {
	t.Helper()
	assert.Eventually(t, what+" in "+n.Dir, func() bool { return done(ledgerOf(n)) })
}

// awaitAgreement waits until all have the same events and hash, and no op waits.
func awaitAgreement(t *testing.T, nodes ...*harness.Node) (agreed op.LedgerStatus) {
	t.Helper()
	assert.Eventually(t, "the same hash on every node", func() bool {
		agreed = ledgerOf(nodes[0])
		for _, n := range nodes {
			if s := ledgerOf(n); s.Seq != agreed.Seq || s.AppHash != agreed.AppHash || s.Waiting > 0 {
				return false
			}
		}
		return true
	})
	return agreed
}

func fromJSON[T any](t *testing.T, data []byte) (v T) {
	t.Helper()
	if err := json.Unmarshal(data, &v); err != nil {
		t.Fatalf("%s: %v", data, err)
	}
	return v
}

// expectVersion checks that the next message is an event or a state of an asset at a version.
func expectVersion(t *testing.T, c *harness.Client, topic, asset string, version uint64) *paho.Publish {
	t.Helper()
	m := c.Next()
	if got := fromJSON[op.Asset](t, m.Payload); m.Topic != topic || got.Asset != asset || got.Version != version {
		t.Fatalf("got %s on %s, want version %d of %s on %s", m.Payload, m.Topic, version, asset, topic)
	}
	return m
}

// expectResult checks that the next message is a result with this code, which is "" for success.
func expectResult(t *testing.T, c *harness.Client, code op.Code) op.Result {
	t.Helper()
	m := c.Next()
	result := fromJSON[op.Result](t, m.Payload)
	if result.Code != code || result.OK != (code == "") {
		t.Fatalf("got %s on %s, want the code %q", m.Payload, m.Topic, code)
	}
	return result
}

// expectSilence shows that nothing is queued for a client, by sending it a message that must come next.
func expectSilence(c *harness.Client) {
	topic := "silence/" + c.Paho.ClientID()
	c.Subscribe(topic, 1).Publish(topic, "", 1)
	c.Expect(topic, "")
}
