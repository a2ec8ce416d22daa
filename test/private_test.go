package test

// Private values and files, on the way of a pallet and under bad input.

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/test/harness"
)

func privateBody(name, secret string, readers ...string) string {
	return string(assert.Must(json.Marshal(op.Body{Private: op.PrivateSet{name: {Value: []byte(`"` + secret + `"`), Readers: readers}}})))
}

func valueOf(t *testing.T, n *harness.Node, id, name string) op.Private {
	return assert.Must(actingAs(n, "erp").Asset(patient(t), id)).Private[name]
}

func awaitValue(t *testing.T, n *harness.Node, id, name, secret string) {
	t.Helper()
	assert.Eventually(t, name+" on "+n.Dir, func() bool {
		a, err := actingAs(n, "erp").Asset(patient(t), id)
		return err == nil && string(a.Private[name].Value) == `"`+secret+`"`
	})
}

func fileOf(t *testing.T, n *harness.Node, id, name string) (string, error) {
	file, err := actingAs(n, "erp").File(patient(t), id, name, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	return string(content), err
}

func verifies(t *testing.T, n *harness.Node, receipt string, status int, args []string, texts ...string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "receipt.json")
	assert.NoError(t, os.WriteFile(path, []byte(receipt), 0o600))
	harness.Run(t, append([]string{"verify", path, "--genesis", filepath.Join(n.Dir, "genesis.json")}, args...)...).Expect(t, status, texts...)
}

func TestThePriceAndTheDeliveryNoteReachOnlyTheirReadersAndCanBeErased(t *testing.T) {
	t.Parallel()
	s := startSupplyChain(t)
	firstPrice, price, signedFee, refused, mark := rand.Text(), rand.Text(), rand.Text(), rand.Text(), rand.Text()
	note := strings.Repeat("a line of the delivery note\n", 30_000) + mark
	notePath := filepath.Join(t.TempDir(), "note.txt")
	assert.NoError(t, os.WriteFile(notePath, []byte(note), 0o600))

	// The carmaker's ERP gets the first price over MQTT. Its node is away for the second, and for the note.
	awaitAgreement(t, s.nodes...)
	erp := harness.Dial(t, s.carmaker.MQTT, harness.Login{ID: "erp", Persistent: true}).Subscribe("$asset/+/private/#", 1)
	packer := harness.Dial(t, s.supplier.MQTT, harness.Login{ID: "packer", User: "ann", Persistent: true}).Subscribe("$reply/packer", 1)
	packer.Publish("$asset/p1/create", `{"type":"pallet",`+privateBody("price", firstPrice, "m4")[1:], 1)
	assert.DeepEqual(t, expectResult(t, packer, "").Event.Private["price"].Readers, []string{"m1", "m4"})
	assert.Equal(t, string(fromJSON[op.Private](t, erp.Next().Payload).Value), `"`+firstPrice+`"`)
	awaitValue(t, s.carmaker, "p1", "price", firstPrice)
	s.carmaker.Stop()
	s.supplier.User = "ann"
	s.supplier.Run("asset", "update", "p1", "--private", `price="`+price+`"`, "--readers", "m3,m4").Expect(t, 0)
	s.supplier.Run("asset", "attach", "p1", "note", notePath, "--readers", "m3,m4").Expect(t, 0)
	s.supplier.User = ""
	s.refuses(op.NotHolder, s.warehouse, "wim", op.Update, "p1", privateBody("price", refused))

	// An actor of the warehouse signs, and the supplier's node carries the op. The haulier's may not.
	key := op.PublicKeyOf(assert.Key(3))
	assert.NoError(t, actingAs(s.warehouse, "").Register(patient(t), "signer", op.Registration{Key: &key}))
	signer := assert.Must(actingAs(s.supplier, "").Signer(patient(t), "m3/signer", assert.Key(3)))
	fee := op.Op{Op: op.Create, Asset: "invoice", Body: fromJSON[op.Body](t, []byte(privateBody("fee", signedFee, "m1")))}
	_, err := actingAs(s.haulier, "").SubmitAs(patient(t), signer, fee)
	assert.Equal(t, client.Code(err), op.Forbidden)
	assert.Must(actingAs(s.supplier, "").SubmitAs(patient(t), signer, fee))
	assert.Must(actingAs(s.warehouse, "").AttachAs(patient(t), signer, client.Attachment{Asset: "invoice", Name: "scan", Content: strings.NewReader(mark)}))
	awaitValue(t, s.warehouse, "invoice", "fee", signedFee)

	// The carmaker comes back while the supplier is away, and fetches from the warehouse.
	assert.Equal(t, assert.Must(fileOf(t, s.warehouse, "p1", "note")), note)
	awaitValue(t, s.warehouse, "p1", "price", price)
	s.supplier.Stop()
	awaitValue(t, s.carmaker.Start(), "p1", "price", price)
	assert.Equal(t, s.carmaker.Run("asset", "file", "p1", "note").Expect(t, 0).Stdout, note)
	assert.Equal(t, string(assert.Must(actingAs(s.carmaker, "").AssetVersion(patient(t), "p1", 1)).Private["price"].Value), `"`+firstPrice+`"`)
	present := harness.Dial(t, s.carmaker.MQTT, harness.Login{}).Subscribe("$asset/p1/private/price", 1).Next()
	assert.Equal(t, string(fromJSON[op.Private](t, present.Payload).Value), `"`+price+`"`)

	// A receipt shows one value, or the note, to a third party.
	disclosing := s.carmaker.Run("asset", "receipt", "p1", "--disclose", "price").Expect(t, 0).Stdout
	verifies(t, s.haulier, disclosing, 0, nil, `price is "`+price+`"`)
	verifies(t, s.haulier, strings.Replace(disclosing, price, firstPrice, 1), 1, nil, "does not match")
	ofNote := s.carmaker.Run("asset", "receipt", "p1", "--version", "3", "--disclose", "note").Expect(t, 0).Stdout
	verifies(t, s.haulier, ofNote, 0, []string{"--payload", notePath}, "the file note is")
	verifies(t, s.haulier, ofNote, 1, []string{"--payload", filepath.Join(s.haulier.Dir, "card.json")}, "is not the file")

	s.supplier.Start()
	awaitAgreement(t, s.nodes...)
	seen := valueOf(t, s.haulier, "p1", "price")
	assert.Equal(t, seen.Value == nil && seen.Digest == valueOf(t, s.carmaker, "p1", "price").Digest, true)
	_, err = fileOf(t, s.haulier, "p1", "note")
	assert.Equal(t, client.Code(err), op.Forbidden)
	s.haulier.Run("asset", "receipt", "p1", "--disclose", "price").Expect(t, 1, "forbidden")
	secrets := []string{firstPrice, price, signedFee, refused, mark}
	expectNoTrace(t, s.haulier, secrets...)
	s.haulier.Start()

	// Only the writer erases, and the carmaker's node does so when it is back.
	s.carmaker.Kill()
	assert.DeepEqual(t, storesHolding(t, s.carmaker, price), []string{"broker"})
	s.refuses(op.Forbidden, s.warehouse, "wim", op.Erase, "p1", `{"private":["price"]}`)
	s.supplier.Run("asset", "erase", "p1", "--private", "price", "--files", "note").Expect(t, 0)
	commitOp(t, s.warehouse, "wim", op.Erase, "invoice", `{"private":["fee"],"files":["scan"]}`)
	s.carmaker.Start()
	awaitAgreement(t, s.nodes...)
	old := assert.Must(actingAs(s.carmaker, "").AssetVersion(patient(t), "p1", 1)).Private["price"]
	assert.Equal(t, old.Erased && old.Value == nil, true)
	_, err = fileOf(t, s.carmaker, "p1", "note")
	assert.Equal(t, client.Code(err), op.Erased)
	verifies(t, s.haulier, s.carmaker.Run("asset", "receipt", "p1", "--version", "1").Expect(t, 0).Stdout, 0, nil, "verified")
	verifies(t, s.haulier, disclosing, 0, nil, "verified")
	s.supplier.Run("audit", "verify").Expect(t, 0, "verified")
	for _, n := range s.nodes {
		awaitPurge(t, n, secrets...)
	}
	for _, n := range s.nodes {
		expectNoTrace(t, n, secrets...)
	}
}

func TestBadPrivateInputGetsAStableCodeAndChangesNothing(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	n.Set("auth.acl_file=" + n.WriteFile("acl", "topic readwrite $asset/#\nuser clerk\ntopic readwrite $asset/#\ntopic deny $asset/+/private/price\n")).Start()
	secret, zeros := rand.Text(), strings.Repeat("0", 63)
	expect := func(method, path, body string, status int, texts ...string) (answer string) {
		t.Helper()
		assert.Equal(t, n.Do(method, path, body, &answer), status)
		assert.Contains(t, answer, texts...)
		return answer
	}
	create := `{"op_id":"1","private":{"price":{"value":120},"terms":{"value":{"days": 30}}}}`
	first := expect(http.MethodPost, "/v1/assets/a/create", create, 200, `"value":120`, `"value":{"days":30}`)
	assert.Equal(t, expect(http.MethodPost, "/v1/assets/a/create", create, 200), first)
	expect(http.MethodPost, "/v1/assets/a/create", strings.Replace(create, "120", "121", 1), 409, "op_id_conflict")
	first = expect(http.MethodPut, "/v1/assets/a/files/price?op_id=2", "one", 200)
	assert.Equal(t, expect(http.MethodPut, "/v1/assets/a/files/price?op_id=2", "one", 200), first)
	expect(http.MethodPut, "/v1/assets/a/files/price?op_id=2", "two", 409, "op_id_conflict")

	for body, code := range map[string]string{
		privateBody("x", secret, "nobody"):                                       "unknown_reader",
		`{"private":{"x":{"value":"` + secret + `","digest":"` + zeros + `1"}}}`: "digest_mismatch",
		`{"private":{"x":{"digest":"` + zeros + `1"}}}`:                          "invalid",
		`{"private":{"x":"` + secret + `"}}`:                                     "invalid",
		`{"files":{"x":{"digest":"` + zeros + `1"}}}`:                            "invalid",
	} {
		assert.NotContains(t, expect(http.MethodPost, "/v1/assets/a/update", body, 400, `"code":"`+code+`"`), secret)
	}
	expect(http.MethodPut, "/v1/assets/a/files/x?readers=nobody", secret, 400, "unknown_reader")
	expect(http.MethodPut, "/v1/assets/b/files/x", secret, 404, "not_found")
	huge := assert.Must(os.Create(filepath.Join(t.TempDir(), "huge")))
	assert.NoError(t, huge.Truncate(op.MaxFileBytes+1))
	assert.NoError(t, huge.Close())
	n.Run("asset", "attach", "a", huge.Name()).Expect(t, 1, "too_large")

	// A signed op that holds the value itself, and one whose value was changed on the way.
	encode := base64.RawURLEncoding.EncodeToString
	signer := op.Signer{Actor: "local/signer", Key: assert.Key(1), Network: ledgerOf(n).Network}
	update := op.Op{Op: op.Update, Asset: "a", Body: op.Body{OpID: "3", Private: op.PrivateSet{"x": {Value: []byte("1")}}}}
	jws, _, _ := strings.Cut(assert.Must(signer.Sign(update, time.Now().Add(time.Hour))), op.SecretsMark)
	expect(http.MethodPost, "/v1/assets/a/update", jws, 400, "needs its value")
	expect(http.MethodPost, "/v1/assets/a/update", jws+"~"+encode([]byte(`{"private":{"x":{"salt":"`+zeros+`1","value":2}}}`)), 400, "digest_mismatch")
	parts := strings.Split(jws, ".")
	parts[1] = encode(fmt.Appendf(nil, `{"op":"update","asset":"a","op_id":"4","network":"n","exp":1,%s`, privateBody("x", secret)[1:]))
	expect(http.MethodPost, "/v1/assets/a/update", strings.Join(parts, "."), 400, "sign the digest")

	// The ACL decides who on a reader's node sees a value or a file.
	n.User = "clerk"
	assert.NotContains(t, expect(http.MethodGet, "/v1/assets/a", "", 200, `"version":2`, `"days":30`), `"value":120`)
	assert.NotContains(t, expect(http.MethodGet, "/v1/events", "", 200, `"days":30`), `"value":120`)
	expect(http.MethodGet, "/v1/assets/a/files/price", "", 403)
	expect(http.MethodGet, "/v1/assets/a/receipt?disclose=price", "", 403)
	assert.Equal(t, harness.Dial(t, n.MQTT, harness.Login{User: "clerk"}).Subscribe("$asset/a/private/+", 0).Next().Topic, "$asset/a/private/terms")
	awaitPurge(t, n, secret)
}

func TestANodeThatIsAddedOrRestoredFetchesWhatItLacksWithinItsLimit(t *testing.T) {
	t.Parallel()
	first := harness.Start(t, "--member", "m1", "--node", "n1")
	g, n := &growth{t: t, first: first, genesis: filepath.Join(first.Dir, "genesis.json")}, harness.New(t).Set("limits.private=1MiB")
	g.run(first, "Admitted m2", "network", "admit", initNode(t, n, "m2", "n2"))
	attach := func(name string, content []byte) {
		assert.Must(actingAs(first, "ann").Attach(patient(t), client.Attachment{Asset: "a", Name: name, Content: bytes.NewReader(content), Readers: []string{"m2"}}))
	}
	commitOp(t, first, "ann", op.Create, "a", privateBody("price", "before", "m2"))
	attach("empty", nil)
	attach("note", []byte("the note"))
	awaitLedger(t, first, "a trust value", func(s op.LedgerStatus) bool { return strings.HasPrefix(s.Trust, fmt.Sprint(s.Height, ":")) })
	harness.MustRun(t, "network", "join", "--dir", n.Dir, "--genesis", g.genesis, "--seed", meshOf(first), "--trust", ledgerOf(first).Trust)
	g.awaitValidator(n.Start())
	awaitValue(t, n, "a", "price", "before")
	assert.Equal(t, assert.Must(fileOf(t, n, "a", "empty"))+assert.Must(fileOf(t, n, "a", "note")), "the note")

	// A damaged copy is never served, and is fetched again.
	for _, path := range filesHolding(t, n, "the note") {
		assert.NoError(t, os.WriteFile(path, []byte("the nose"), 0o600))
	}
	_, err := fileOf(t, n, "a", "note")
	assert.ErrorContains(t, err, "damaged")
	assert.Eventually(t, "a sound copy", func() bool { content, _ := fileOf(t, n, "a", "note"); return content == "the note" })

	// A backup has what only this member may read, and the rest comes from the writer.
	commitOp(t, n, "bob", op.Create, "b", privateBody("cost", "ours"))
	assert.Must(actingAs(n, "bob").Attach(patient(t), client.Attachment{Asset: "b", Name: "own", Content: strings.NewReader("only here")}))
	backup := takeBackup(t, n)
	commitOp(t, first, "ann", op.Update, "a", privateBody("price", "after", "m2"))
	attach("large", make([]byte, 1<<20))
	awaitAgreement(t, first, n)
	n.Stop()
	restore(t, backup, n.Dir, n.Dir).Expect(t, 0)
	awaitValue(t, n.Start(), "b", "cost", "ours")
	assert.Equal(t, assert.Must(fileOf(t, n, "b", "own")), "only here")
	awaitValue(t, n, "a", "price", "after")

	assert.Eventually(t, "the limit in the status", func() bool {
		var status node.Status
		n.Get("/v1/status", &status)
		return status.Private.Missing == 1 && strings.Contains(status.Private.Problem, "limits.private")
	})
	assert.Equal(t, n.Do(http.MethodGet, "/v1/assets/a/files/large?wait=0s", "", nil), http.StatusServiceUnavailable)
	commitOp(t, first, "ann", op.Erase, "a", `{"files":["large"]}`)
	assert.Eventually(t, "nothing to be missing", func() bool {
		var status node.Status
		n.Get("/v1/status", &status)
		return status.Private.Missing == 0
	})
}

func TestOneMessageAndItsPayloadAreProvenOffline(t *testing.T) {
	t.Parallel()
	n := harness.New(t).Set(`audit.evidence=["notes/#"]`).Start()
	gate := harness.Dial(t, n.MQTT, harness.Login{ID: "gate", User: "ann"})
	payload, other := n.WriteFile("payload", "12 pallets"), n.WriteFile("other", "13 pallets")
	receiptOf := func(topic string, more ...string) harness.Result {
		gate.Publish(topic, "12 pallets", 1)
		var page struct{ Items []struct{ Message string } }
		n.Get("/v1/audit/records?action=publish&topic="+topic, &page)
		return n.Run(append([]string{"audit", "receipt", page.Items[0].Message}, more...)...)
	}
	proof := receiptOf("notes/17").Expect(t, 0).Stdout
	verifies(t, n, proof, 0, []string{"--payload", payload}, `on notes/17 from client "gate" of user "ann"`, "proven: 10 bytes")
	verifies(t, n, proof, 1, []string{"--payload", other}, "did not carry that payload")
	verifies(t, n, receiptOf("notes/18", "--payload", payload).Expect(t, 0).Stdout, 0, nil, "proven: 10 bytes")
	verifies(t, n, receiptOf("plain").Expect(t, 0).Stdout, 0, nil, "cannot be proven")
	n.Run("audit", "receipt", strings.Repeat("1", 32)).Expect(t, 1, "no record")
}
