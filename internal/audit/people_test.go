package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/evidence"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func (r *rig) dump() string {
	text, err := json.Marshal(r.records(query.Filter{Actions: trail.Actions()}))
	assert.NoError(r.t, err)
	return string(text)
}

func TestAForgottenPersonLeavesAPseudonymAndATrailThatVerifies(t *testing.T) {
	r, ledger := newRig(t), newLedger()
	dora, bob := &mqtt.Client{ID: "phone-7", User: "Dora Ek"}, &mqtt.Client{ID: "desk", User: "bob"}
	r.see(mqtt.Action{Kind: trail.KindAdmin, Client: bob, Detail: "PUT /v1/users/Dora Ek: a new password"})
	r.flush()
	r.see(mqtt.Action{Kind: mqtt.Connect, Client: dora, Conn: &mqtt.ConnInfo{Remote: netip.MustParseAddrPort("192.0.2.9:5")}})
	id := r.publish(bob, "drivers/Dora Ek/jobs", mqtt.Recipient{Client: dora, Outcome: mqtt.Sent, QoS: 1})
	r.flush()
	r.progress(id, mqtt.Recipient{Client: dora, Outcome: mqtt.Acknowledged, QoS: 1})
	r.publish(nil, "$reply/phone-7")
	assert.NoError(t, r.anchor(t.Context(), ledger))
	traces := []string{"Dora", "phone-7", "192.0.2.9"}
	for _, text := range traces {
		assert.Contains(t, r.reopened().dump(), text)
	}

	found, err := r.Forget(t.Context(), "Dora Ek")
	assert.NoError(t, err)
	assert.Equal(t, found, Found{Erased: true})
	export := r.export(ledger)
	for _, text := range traces {
		assert.NotContains(t, r.dump()+r.reopened().dump()+string(export), text)
	}
	sent := r.records(query.Filter{Topic: "drivers/+/jobs", User: "bob"})[0]
	assert.Equal(t, sent.Topic, "drivers/"+sent.Recipients[0].User+"/jobs")
	assert.Equal(t, strings.HasPrefix(sent.Recipients[0].User, trail.Forgotten), true)
	assert.Equal(t, sent.Recipients[0].Outcome, trail.Acknowledged)
	_, err = verify(export)
	assert.NoError(t, err)
}

func TestAUserWhoNeverLoggedInIsForgottenInDetails(t *testing.T) {
	for _, c := range []struct {
		user   string
		action mqtt.Action
	}{
		{"Dora", mqtt.Action{Kind: trail.KindAdmin, Detail: `dynsec createClient user "Dora" role "driver"`}},
		{"Dora", mqtt.Action{Kind: trail.KindAdmin, Detail: `dynsec modifyGroup group "g" user "eve" user "Dora"`, Refused: true}},
		{`Dora "D/E" Ek`, mqtt.Action{Kind: trail.KindAdmin, Detail: `dynsec createClient user "Dora \"D/E\" Ek"`}},
		{"Dora", mqtt.Action{Kind: trail.KindAdmin, Detail: "PUT /v1/users/Dora", Refused: true}},
		{"Dora/Ek", mqtt.Action{Kind: trail.KindAdmin, Detail: `PUT /v1/users/Dora/Ek: password, client id "phone 7"`}},
		{"Dora", mqtt.Action{Kind: trail.KindAdmin, Detail: `PUT /v1/users/Dora: roles ["a" "b"], client id ""`}},
		{"Dora Ek", mqtt.Action{Kind: trail.KindAdmin, Detail: `POST /v1/bans: user "Dora Ek" until 2030-01-05T08:00:00Z`}},
		{"Dora Ek", mqtt.Action{Kind: mqtt.Disconnect, Detail: "an admin has banned the user Dora Ek until 2030-01-05T08:00:00Z"}},
	} {
		t.Run(c.action.Detail, func(t *testing.T) {
			r, ledger := newRig(t), newLedger()
			c.action.Client, c.action.Conn = &mqtt.Client{User: "root"}, &mqtt.ConnInfo{Listener: "http"}
			r.see(c.action)
			assert.Equal(t, r.records(query.Filter{Actions: trail.Actions(), User: "root"})[0].Detail, c.action.Detail)
			assert.NoError(t, r.anchor(t.Context(), ledger))

			found, err := r.Forget(t.Context(), c.user)
			assert.NoError(t, err)
			assert.Equal(t, found, Found{Erased: true})
			left := r.dump() + r.reopened().dump()
			assert.NotContains(t, left, "Dora")
			assert.NotContains(t, left, "phone")
			_, err = verify(r.export(ledger))
			assert.NoError(t, err)
		})
	}
}

func TestPeopleAreTrimmedWithTheirRecords(t *testing.T) {
	r := newRig(t, func(o *Options) { o.MaxAge = time.Hour })
	r.publish(&mqtt.Client{ID: "a", User: "gone"}, "t")
	r.flush()
	r = r.reopened() // A start begins a segment.
	r.publish(&mqtt.Client{ID: "b", User: "stays"}, "t")
	r.flush()
	r.clock.Add(2 * time.Hour.Milliseconds())
	r.publish(&mqtt.Client{ID: "b", User: "stays"}, "t")
	r.flush()
	assert.NoError(t, r.opt.Store.Sync(t.Context()))
	people := r.reopened().codec.People.All()
	assert.Equal(t, len(people), 1)
	assert.Equal(t, people[0].Name, "stays")
}

func proveAnchor(file []byte) (proof evidence.Proof, err error) {
	proof.Network = "net"
	return proof, json.Unmarshal(file, &proof.Anchor)
}

// messageReceipt records a message among others, and returns its receipt.
func messageReceipt(t testing.TB, topic string) []byte {
	r, from, to := newRig(t), &mqtt.Client{ID: "gate", User: "ann"}, &mqtt.Client{ID: "erp"}
	r.SetEvidence([]string{"notes/#"})
	for i := range 200 {
		r.publish(&mqtt.Client{ID: "other", User: "bystander"}, fmt.Sprint("unrelated/", i))
	}
	r.publish(from, topic, mqtt.Recipient{Client: to, Outcome: mqtt.Sent, QoS: 1})
	id := r.publish(from, topic, mqtt.Recipient{Client: to, Outcome: mqtt.Sent, QoS: 1})
	r.flush()
	r.progress(id, mqtt.Recipient{Client: to, Outcome: mqtt.Acknowledged, QoS: 1})
	same := r.records(query.Filter{Digest: r.Digest([]byte(topic))})
	assert.Equal(t, len(same), 2)
	assert.Equal(t, same[0].Digest != same[1].Digest, topic == "notes/17")
	_, err := r.Receipt(t.Context(), newLedger(), mqtt.MessageID{Run: id.Run, N: id.N + 1})
	assert.Equal(t, err, ErrNoRecord)
	receipt, err := r.Receipt(t.Context(), newLedger(), id)
	assert.NoError(t, err)
	for _, excerpt := range receipt.Records {
		assert.NotContains(t, fmt.Sprintf("%s%s%v", excerpt.Leaf, excerpt.Audience, excerpt.People), "unrelated")
	}
	file, err := json.Marshal(receipt)
	assert.NoError(t, err)
	return file
}

func verifyMessage(file, payload []byte) (*evidence.MessageReport, error) {
	receipt, err := evidence.ParseMessageReceipt(file)
	if err != nil {
		return nil, err
	}
	receipt.Payload = payload
	return receipt.Verify(proveAnchor)
}

func TestAReceiptProvesOneMessageAndTheEvidenceOfItsPayload(t *testing.T) {
	file := messageReceipt(t, "notes/17")
	assert.NotContains(t, string(file), "bystander")
	report, err := verifyMessage(file, []byte("notes/17"))
	assert.NoError(t, err)
	assert.Equal(t, report.PayloadProven, true)
	assert.Equal(t, report.Records[0].User+" "+report.Records[0].Client+" "+report.Records[0].Topic, "ann gate notes/17")
	assert.Equal(t, report.Records[1].Recipients[0].Outcome, trail.Acknowledged)
	_, err = verifyMessage(file, []byte("notes/18"))
	assert.Equal(t, err, evidence.ErrOtherPayload)
	_, err = verifyMessage(bytes.Replace(file, []byte(`"ann"`), []byte(`"bob"`), 1), nil)
	assert.Equal(t, errors.Is(err, evidence.ErrAltered), true)

	receipt, err := evidence.ParseMessageReceipt(file)
	assert.NoError(t, err)
	first := receipt.Records[0]
	for _, field := range [][]byte{first.Leaf, first.Audience, first.Group[:64], first.Groups, first.People[0].Secret, receipt.Log, receipt.Seals[:100]} {
		for i := range field {
			field[i] ^= 1
			if _, err := receipt.Verify(proveAnchor); err == nil {
				t.Fatalf("it verifies with byte %d of %x changed", i, field)
			}
			field[i] ^= 1
		}
	}

	plain := messageReceipt(t, "plain")
	_, err = verifyMessage(plain, nil)
	assert.NoError(t, err)
	_, err = verifyMessage(plain, []byte("plain"))
	assert.Equal(t, err, evidence.ErrNoEvidence)
}

func FuzzMessageReceipt(f *testing.F) {
	f.Add(messageReceipt(f, "notes/17"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if report, err := verifyMessage(file, nil); err == nil && report.Records[0].Action == "" {
			t.Fatal("a record without an action passes")
		}
	})
}
