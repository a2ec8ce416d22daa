package test

// A pallet passes from a supplier through a haulier and a warehouse to a carmaker, each with a node of its own.

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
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

// palletModel has m1 as the supplier, m2 as the haulier, m3 as the warehouse and m4 as the carmaker.
const palletModel = `type: pallet
initial: packed
transitions:
  - {from: in_transit, to: checked, by: m3, fields: [/weight]}
  - {from: checked, to: stored, holder: m3}
custody:
  - {from: m1, to: m2, state: packed, sets: in_transit}
  - {from: m2, to: m3, state: checked}
  - {from: m3, to: m4, state: stored, sets: delivered}
write_once: [/sscc, /note/hash]
close_in: [delivered]
`

// supplyChain is four members' nodes, which have the model of a pallet.
type supplyChain struct {
	*testing.T
	supplier, haulier, warehouse, carmaker *harness.Node
	nodes                                  []*harness.Node
}

func startSupplyChain(t *testing.T) supplyChain {
	nodes := startValidators(t, 4)
	nodes[0].Run("model", "put", nodes[0].WriteFile("pallet.yaml", palletModel)).Expect(t, 0)
	return supplyChain{T: t, supplier: nodes[0], haulier: nodes[1], warehouse: nodes[2], carmaker: nodes[3], nodes: nodes}
}

// refuses submits an op that the ledger must refuse with this code.
func (s supplyChain) refuses(code op.Code, n *harness.Node, user string, name op.Name, asset, body string) {
	s.Helper()
	_, err := actingAs(n, user).Submit(patient(s.T), op.Op{Op: name, Asset: asset, Body: fromJSON[op.Body](s.T, []byte(body))})
	assert.Equal(s.T, client.Code(err), code)
}

// lists checks that every node gives these ids for a query.
func (s supplyChain) lists(query string, want ...string) {
	s.Helper()
	awaitAgreement(s.T, s.nodes...)
	for _, n := range s.nodes {
		var page struct{ Items []op.Asset }
		n.Get("/v1/assets?"+query, &page)
		var ids []string
		for _, a := range page.Items {
			ids = append(ids, a.Asset)
		}
		assert.DeepEqual(s.T, ids, want)
	}
}

func resultCodes(results []op.Result) (codes []op.Code) {
	for _, r := range results {
		codes = append(codes, r.Code)
	}
	return codes
}

func TestAPalletsWayThroughFourCompanies(t *testing.T) {
	t.Parallel()
	s := startSupplyChain(t)
	s.packPallet()
	s.palletCannotSkipAnyone()
	s.warehouseChangesOnlyTheWeight()
	s.handOverWithSignatures()
	s.deliver()
}

func (s supplyChain) packPallet() {
	const ops = `[{"op":"create","asset":"p1","type":"pallet","as":"m1","data":{"sscc":"0034","note":{"number":7,"hash":"ab"}}},
		{"op":"create","asset":"c1","type":"carton","as":"m1"}, {"op":"create","asset":"c2","type":"carton","as":"m1"},
		{"op":"pack","asset":"p1","assets":["c1",%q]}]`
	s.supplier.Run("asset", "batch", "--atomic", fmt.Sprintf(ops, "c9")).Expect(s.T, 1, "op 1: aborted", "op 4: not_found")
	s.supplier.Run("asset", "batch", "--atomic", fmt.Sprintf(ops, "c/9")).Expect(s.T, 1, "op 1: aborted", "op 4: invalid")
	s.lists("")
	s.supplier.Run("asset", "batch", "--atomic", fmt.Sprintf(ops, "c2")).Expect(s.T, 0, "op 4: p1 is at version 2")
	s.lists("parent=p1", "c1", "c2")
}

func (s supplyChain) palletCannotSkipAnyone() {
	s.refuses(op.ModelViolation, s.supplier, "ann", op.Offer, "p1", `{"to":"m4"}`)
	s.refuses(op.ModelViolation, s.supplier, "ann", op.Close, "p1", `{}`)
	assert.Equal(s.T, s.supplier.Do(http.MethodPost, "/v1/assets/c1/offer", `{"to":"m4"}`, nil), http.StatusConflict)
	commitOp(s.T, s.supplier, "ann", op.Offer, "p1", `{"to":"m2"}`)

	erp := harness.Dial(s.T, s.carmaker.MQTT, harness.Login{ID: "erp"}).Subscribe("$asset/c1/events", 1)
	driver := harness.Dial(s.T, s.haulier.MQTT, harness.Login{ID: "cab", User: "day"}).Subscribe("$reply/cab", 1)
	driver.Publish("$asset/p1/accept", `{"as":"m2"}`, 1)
	accepted := expectResult(s.T, driver, "").Event
	assert.Equal(s.T, accepted.State, "in_transit")
	carried := fromJSON[op.Event](s.T, erp.Next().Payload)
	assert.Equal(s.T, fmt.Sprint(carried.Op, " ", carried.Type, " ", carried.PreviousHolder, ">", carried.Holder), "carried carton m1>m2")
	assert.Equal(s.T, fromJSON[op.Cause](s.T, carried.Body), op.Cause{Asset: "p1", Op: op.Accept, Seq: accepted.Seq})

	// The night shift needs no admin, and the cartons go where the pallet goes.
	commitOp(s.T, s.haulier, "night", op.Update, "p1", `{"location":"52.52,13.405"}`)
	s.lists("holder=m2&within=circle:52.52,13.405,100", "c1", "c2", "p1")
	s.lists("holder=m1")
}

func (s supplyChain) warehouseChangesOnlyTheWeight() {
	s.refuses(op.ModelViolation, s.warehouse, "wim", op.Update, "p1", `{"state":"checked","data":{"note":{"hash":null}}}`)
	s.refuses(op.ModelViolation, s.warehouse, "wim", op.Update, "p1", `{"state":"checked","data":{"note":{"number":8}}}`)
	s.refuses(op.ModelViolation, s.haulier, "night", op.Update, "p1", `{"data":{"note":{"hash":"cd"}}}`)
	commitOp(s.T, s.warehouse, "wim", op.Update, "p1", `{"state":"checked","data":{"weight":412}}`)
	s.refuses(op.NotHolder, s.warehouse, "wim", op.Update, "p1", `{"state":"stored"}`)
}

// handOverWithSignatures commits the driver's offer and the dock's acceptance as one, each under its own key.
func (s supplyChain) handOverWithSignatures() {
	ctx, api := patient(s.T), actingAs(s.warehouse, "gate")
	sign := func(n *harness.Node, actor op.Actor, seed byte, o op.Op) client.BatchOp {
		key := op.PublicKeyOf(assert.Key(seed))
		assert.NoError(s.T, actingAs(n, "").Register(ctx, "signer", op.Registration{Key: &key}))
		signer := assert.Must(api.Signer(ctx, actor, assert.Key(seed)))
		return client.BatchOp{Signed: assert.Must(signer.Sign(o, time.Now().Add(time.Hour)))}
	}
	offer := sign(s.haulier, "m2/signer", 2, op.Op{Op: op.Offer, Asset: "p1", Body: op.Body{OpID: "o", To: op.Addressees{"m3"}}})
	accept := sign(s.warehouse, "m3/signer", 3, op.Op{Op: op.Accept, Asset: "p1", Body: op.Body{OpID: "a", As: "m3"}})
	tooSoon := client.BatchOp{Op: op.Op{Op: op.Close, Asset: "p1", Body: op.Body{OpID: "c"}}}
	assert.DeepEqual(s.T, resultCodes(assert.Must(api.SubmitAtomic(ctx, offer, accept, tooSoon))), []op.Code{op.Aborted, op.Aborted, op.ModelViolation})
	assert.Equal(s.T, assert.Must(api.Result(ctx, "c")).Code, op.ModelViolation)
	results := assert.Must(api.SubmitAtomic(ctx, offer, accept))
	assert.DeepEqual(s.T, resultCodes(results), []op.Code{"", ""})

	genesis := assert.Must(api.Genesis(ctx))
	proof := assert.Must(api.EventReceipt(ctx, "p1", results[1].Event.Version))
	assert.Equal(s.T, assert.Must(receipt.Verify(proof, genesis, receipt.Trust{})).Event.Signature, accept.Signed)
	file := s.warehouse.WriteFile("receipt.json", string(assert.Must(json.Marshal(proof))))
	harness.Run(s.T, "verify", file, "--genesis", filepath.Join(s.warehouse.Dir, "genesis.json")).
		Expect(s.T, 0, "m3/signer, with the key "+op.PublicKeyOf(assert.Key(3)).String())

	carton := assert.Must(receipt.Verify(assert.Must(api.StateReceipt(ctx, "c2")), genesis, receipt.Trust{})).State
	assert.Equal(s.T, fmt.Sprint(carton.Holder, " ", carton.Parent), "m3 p1")
}

func (s supplyChain) deliver() {
	commitOp(s.T, s.warehouse, "wim", op.Update, "p1", `{"state":"stored"}`)
	commitOp(s.T, s.warehouse, "wim", op.Offer, "p1", `{"to":"m4"}`)
	s.carmaker.Run("asset", "accept", "p1", "--as", "m4").Expect(s.T, 0)
	line := harness.Dial(s.T, s.carmaker.MQTT, harness.Login{ID: "line", User: "line"}).Subscribe("$reply/line", 1)
	line.Publish("$asset/p1/unpack", `{"assets":["c1"]}`, 1)
	expectResult(s.T, line, "")
	s.lists("parent=p1", "c2")
	commitOp(s.T, s.carmaker, "line", op.Close, "p1", `{}`)
	s.lists("holder=m4&closed=false", "c1", "c2")
	s.lists("closed=true", "p1")

	var served string
	s.carmaker.Do(http.MethodGet, "/v1/events?op=accept&format=csv", "", &served)
	assert.Equal(s.T, s.supplier.Run("asset", "history", "--op", "accept", "--csv").Expect(s.T, 0).Stdout, served)
	var handovers []string
	for _, row := range assert.Must(csv.NewReader(strings.NewReader(served)).ReadAll()) {
		handovers = append(handovers, strings.Join(row[6:9], " "))
	}
	assert.DeepEqual(s.T, handovers, []string{"state holder previous_holder", "in_transit m2 m1", "checked m3 m2", "delivered m4 m3"})
}

func TestSlipsInModelsAndOpsAreWarnedOf(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	warnings := func(args ...string) string { return n.Run(args...).Expect(t, 0).Stderr }
	sound := n.WriteFile("sound.yaml", "type: pallet\ninitial: a\ntransitions: [{from: a, to: b, by: local, fields: []}]")
	assert.Equal(t, warnings("model", "put", sound), "")
	assert.Equal(t, warnings("asset", "create", "p", "--type", "pallet", "--as", "local"), "")

	slips := n.WriteFile("slips.yaml", "type: Pallet\ninitial: a\ntransitions: [{from: a, to: b, by: locla}]")
	assert.Contains(t, harness.Run(t, "model", "check", slips).Expect(t, 0).Stderr, "by without fields")
	for _, command := range []string{"check", "put"} {
		n.Run("model", command, slips).Expect(t, 0, "by without fields", `no member "locla"`, `letter case from "pallet"`)
	}
	assert.Contains(t, warnings("asset", "create", "q", "--type", "PALLET"), "letter case")
	assert.Contains(t, warnings("asset", "offer", "q", "--to", "locla/ann"), `no member "locla"`)
}

func TestACSVExportHoldsEveryPage(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	for _, prefix := range []string{"=", "c"} {
		var ops []op.Op
		for i := range 600 {
			ops = append(ops, op.Op{Op: op.Create, Asset: fmt.Sprint(prefix, i)})
		}
		assert.Must(actingAs(n, "").SubmitAll(patient(t), ops))
	}
	var served string
	n.Do(http.MethodGet, "/v1/assets?format=csv", "", &served)
	assert.DeepEqual(t, []int{strings.Count(served, "\n"), strings.Count(served, "\n'=")}, []int{1201, 600})
	assert.Equal(t, n.Run("asset", "list", "--csv", "--closed=false").Expect(t, 0).Stdout, served)
	n.Do(http.MethodGet, "/v1/assets?format=csv&limit=2", "", &served)
	assert.Equal(t, strings.Count(served, "\n"), 3)
	for _, query := range []string{"assets?format=xls", "assets?closed=maybe", "assets?parent=a%2Fb", "events?op=acept"} {
		assert.Equal(t, n.Do(http.MethodGet, "/v1/"+query, "", nil), http.StatusBadRequest)
	}
}
