package test

// This file takes assets between networks of real processes.

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// linkable is a running network, with its genesis file.
type linkable struct {
	nodes   []*harness.Node
	genesis op.Genesis
	file    string
}

func asLinkable(t *testing.T, nodes ...*harness.Node) linkable {
	var text string
	nodes[0].Get("/v1/network/genesis", &text)
	return linkable{nodes, assert.Must(op.ParseGenesis([]byte(text))), nodes[0].WriteFile("own-genesis.json", text)}
}

// link has each node vote, and relay through a node of the other network.
func (n linkable) link(t *testing.T, other linkable) {
	t.Helper()
	for i, node := range n.nodes {
		node.Run("network", "link", other.file, "--via", other.nodes[i%len(other.nodes)].URL).Expect(t, 0)
	}
}

func awaitAsset(t *testing.T, n *harness.Node, id, what string, done func(*op.Asset) bool) (a *op.Asset) {
	t.Helper()
	assert.Eventually(t, id+" "+what, func() bool {
		a = &op.Asset{}
		return n.Do(http.MethodGet, "/v1/assets/"+id, "", a) == http.StatusOK && done(a)
	})
	return a
}

func hasMoved(a *op.Asset) bool { return a.MovedTo != "" }

// takePalletThereAndBack calls between while the pallet is on offer in the second network.
func takePalletThereAndBack(t *testing.T, from, to linkable, between func()) {
	from.link(t, to)
	to.link(t, from)
	home, away, abroad := from.nodes[0], to.nodes[0], "pallet@"+from.genesis.Network
	commitOp(t, home, "", op.Create, "pallet", `{"type":"pallet","data":{"sscc":"0061414"}}`)
	commitOp(t, home, "", op.Create, "carton", `{}`)
	commitOp(t, home, "", op.Pack, "pallet", `{"assets":["carton"]}`)
	inbox := harness.Dial(t, away.MQTT, harness.Login{User: "docker"}).Subscribe("$inbox/m1/docker", 1)
	home.Run("asset", "export", "pallet", "--network", to.genesis.Network, "--to", "m1/docker", "--expires", "1h").Expect(t, 0, "export")
	assert.Equal(t, fromJSON[op.Event](t, inbox.Next().Payload).Asset, abroad)
	var problem string
	assert.Equal(t, home.Do(http.MethodPost, "/v1/assets/carton/update", `{"state":"x"}`, &problem), http.StatusConflict)
	assert.Contains(t, problem, `"exported"`)
	home.Run("status").Expect(t, 0, to.genesis.Network+": active", "1 outgoing and 0 incoming")
	home.Run("asset", "get", "carton").Expect(t, 0, "exported to", to.genesis.Network+", until")
	away.Run("asset", "get", abroad).Expect(t, 0, "came from", from.genesis.Network+", where it was pallet")
	between()

	commitOp(t, away, "docker", op.Accept, abroad, `{}`)
	assert.Equal(t, awaitAsset(t, home, "carton", "has moved", hasMoved).MovedTo, to.genesis.Network)
	home.Run("asset", "get", "carton").Expect(t, 0, "moved to")
	commitOp(t, away, "docker", op.Update, abroad, `{"state":"inspected"}`)
	commitOp(t, away, "docker", op.Export, abroad, `{"network":"`+from.genesis.Network+`","to":"m1"}`)
	awaitAsset(t, home, "pallet", "is offered at home", (*op.Asset).Arriving)
	commitOp(t, home, "", op.Accept, "pallet", `{}`)
	awaitAsset(t, away, abroad, "has moved", hasMoved)
	home.Run("asset", "history", "pallet").Expect(t, 0, "create", "export", "moved", "import", "accept")

	for _, id := range []string{"carton", "pallet"} {
		path := home.WriteFile("receipt.json", home.Run("asset", "receipt", id).Expect(t, 0).Stdout)
		harness.Run(t, "verify", path, "--genesis", to.file, "--genesis", from.file).Expect(t, 0, id+" left "+from.genesis.Network, "left "+to.genesis.Network)
		harness.Run(t, "verify", path, "--genesis", from.file).Expect(t, 1, to.genesis.Network)
	}
}

func TestAPalletGoesToAnotherNetworkAndComesBack(t *testing.T) {
	t.Parallel()
	from, to := asLinkable(t, startValidators(t, 1)...), asLinkable(t, startValidators(t, 1)...)
	home := from.nodes[0]
	takePalletThereAndBack(t, from, to, func() {
		home.Kill()
		home.Start()
	})

	networks := []op.Genesis{from.genesis, to.genesis}
	way := func(id string, version uint64) *receipt.Receipt {
		return assert.Must(actingAs(home, "").WayReceipt(patient(t), id, version))
	}
	assert.Equal(t, len(assert.Must(receipt.VerifyWay(way("pallet", 6), networks, receipt.Trust{})).Way), 2)
	assert.Equal(t, len(way("pallet", 2).Way), 0)
	carton := way("carton", 0)
	for name, alter := range map[string]func(r *receipt.Receipt){
		"without its first crossing": func(r *receipt.Receipt) { r.Way = r.Way[2:] },
		"without its last crossing":  func(r *receipt.Receipt) { r.Way = r.Way[:2] },
		"with half a crossing":       func(r *receipt.Receipt) { r.Way = r.Way[:3] },
		"of another asset":           func(r *receipt.Receipt) { r.Way = carton.Way },
		"with another's export":      func(r *receipt.Receipt) { r.Way[0] = carton.Way[0] },
		"with an altered header":     func(r *receipt.Receipt) { r.Way[2].Block.Height++ },
	} {
		r := way("pallet", 0)
		alter(r)
		if _, err := receipt.VerifyWay(r, networks, receipt.Trust{}); err == nil {
			t.Errorf("a way %s verified", name)
		}
	}

	document := fetchAPIDocument(t, home.URL)
	for _, path := range []string{
		"/v1/status", "/v1/assets/pallet", "/v1/assets/pallet/events", "/v1/links/" + to.genesis.Network + "/proofs?wait=0&genesis=" + to.genesis.Hash().String(),
	} {
		var answer string
		home.Get(path, &answer)
		document.check(t, http.MethodGet, path, http.StatusOK, answer)
	}

	to.nodes[0].Kill()
	home.Run("asset", "receipt", "pallet").Expect(t, 0, "leaves out the asset's transfers")
	home.Run("network", "unlink", to.genesis.Network).Expect(t, 0, "Unlinked")
	home.Run("asset", "export", "pallet", "--network", to.genesis.Network, "--to", "m1").Expect(t, 1, "not linked")
}

func TestARelayerReadsOnlyItsOwnProofsAndBelievesNone(t *testing.T) {
	t.Parallel()
	from, guarded := asLinkable(t, harness.Start(t)), harness.New(t)
	source := from.nodes[0]
	guarded.WriteFile("waybill.yaml", "auth: {password_file: passwords, acl_file: acl, admins: [ada]}")
	guarded.WriteFile("acl", "user ada\ntopic $asset/#\nuser relay\ntopic read $link/"+from.genesis.Network+"\n")
	setPassword(t, guarded, "ada", "ada's")
	setPassword(t, guarded, "relay", "p@ss:word")
	guarded.User, guarded.Password = "ada", "ada's"
	to := asLinkable(t, guarded.Start())
	guarded.Run("asset", "create", "secret").Expect(t, 0)
	relay := &client.Client{URL: guarded.URL, User: "relay", Password: "p@ss:word"}
	_, err := relay.Asset(patient(t), "secret")
	assert.Equal(t, client.Code(err), op.Forbidden)
	_, err = relay.LinkProofs(patient(t), client.ProofRequest{Network: "another", Genesis: from.genesis.Hash()})
	assert.Equal(t, client.Code(err), op.Forbidden)
	_, err = relay.ExportReceipt(patient(t), from.genesis.Network, "secret", 1)
	assert.Equal(t, client.Code(err), op.NotFound)

	// This node claims that the other network's clock is far past every deadline.
	request := client.ProofRequest{Network: from.genesis.Network, Genesis: from.genesis.Hash()}
	forged := assert.Must(relay.LinkProofs(patient(t), request))
	forged[0].Headers[0].Time = time.Now().Add(time.Hour)
	liar := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string][]receipt.LinkProof{"items": forged})
	}))
	defer liar.Close()
	source.Run("network", "link", to.file, "--via", liar.URL).Expect(t, 0, "Linked")
	commitOp(t, source, "", op.Create, "pallet", `{}`)
	commitOp(t, source, "", op.Export, "pallet", `{"network":"`+to.genesis.Network+`","to":"local","expires":"300ms"}`)
	awaitLedger(t, source, "a refused proof", func(s op.LedgerStatus) bool { return strings.Contains(s.Links[0].Problem, "bad_proof") })
	var metrics string
	source.Get("/metrics", &metrics)
	assert.Contains(t, metrics, `waybill_link_proofs_refused_total{code="bad_proof"`)
	assert.Equal(t, client.Code(actingAs(source, "").Relay(patient(t), to.genesis.Network, forged[0])), op.BadProof)
	assert.Equal(t, ledgerOf(source).Links[0].Outgoing, 1)

	// The other network has not linked this one and is idle. It makes a block to prove that the export never arrived.
	honest := strings.Replace(guarded.URL, "//", "//relay@", 1)
	source.Run("network", "link", to.file, "--via", honest, "--via-password-file", source.WriteFile("secret", "p@ss:word\r\n")).Expect(t, 0, "is linked")
	awaitAsset(t, source, "pallet", "is free", func(a *op.Asset) bool { return a.Export == nil && !a.Closed })
	assert.DeepEqual(t, ledgerOf(source).Links[0].Via, []string{guarded.URL})
}

func TestExportsEndByThemselvesOnALinkWithTheWrongGenesisFile(t *testing.T) {
	t.Parallel()
	plant, port := asLinkable(t, harness.Start(t)), asLinkable(t, harness.Start(t))
	mistaken, other, altered := plant.nodes[0], port.nodes[0], port
	altered.genesis.Time++
	altered.file = mistaken.WriteFile("altered-genesis.json", string(altered.genesis.File()))
	plant.link(t, altered)
	port.link(t, plant)
	commitOp(t, other, "", op.Create, "crate", `{}`)
	commitOp(t, other, "", op.Export, "crate", `{"network":"`+plant.genesis.Network+`","to":"local"}`)
	awaitLedger(t, mistaken, "a refused proof", func(s op.LedgerStatus) bool { return strings.Contains(s.Links[0].Problem, "wrong genesis file") })

	// The other network is idle, and each of its proofs holds the crate's packet.
	commitOp(t, mistaken, "", op.Create, "pallet", `{}`)
	commitOp(t, mistaken, "", op.Export, "pallet", `{"network":"`+port.genesis.Network+`","to":"local","expires":"300ms"}`)
	awaitAsset(t, mistaken, "pallet", "is free", func(a *op.Asset) bool { return a.Export == nil && !a.Closed })
	awaitLedger(t, mistaken, "the problem, still", func(s op.LedgerStatus) bool { return strings.Contains(s.Links[0].Problem, "wrong genesis file") })

	mistaken.Run("network", "unlink", port.genesis.Network).Expect(t, 0, "Unlinked")
	plant.link(t, port)
	awaitAsset(t, mistaken, "crate@"+port.genesis.Network, "is on offer", func(a *op.Asset) bool { return a.Offer != nil })
}

func TestRestoreWarnsOfLinks(t *testing.T) {
	t.Parallel()
	n, other := harness.Start(t), asLinkable(t, harness.Start(t))
	before, after := filepath.Join(t.TempDir(), "before"), filepath.Join(t.TempDir(), "after")
	n.Run("backup", before).Expect(t, 0)
	n.Run("network", "link", other.file).Expect(t, 0, "Linked")
	n.Run("backup", after).Expect(t, 0)
	n.Stop()
	warning := []string{"linked to " + other.genesis.Network, "live in both networks"}
	restore(t, before, t.TempDir(), n.Dir).Expect(t, 1, warning...) // Only the old directory knows of the link.

	keys := loseAllButTheKey(t, n)
	restore(t, after, t.TempDir(), keys).Expect(t, 1, warning...)
	restore(t, after, t.TempDir(), keys, "--accept-history-loss").Expect(t, 0, warning...)
	assert.NotContains(t, restore(t, before, t.TempDir(), keys, "--accept-history-loss").Expect(t, 0).Stderr, "linked")
}
