package test

// This file writes a new fixture. Nothing in one may depend on the date: no session, message, offer or record expires.

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/test/harness"
)

var fixtureName = flag.String("fixture", "", "write "+fixtures+"/`NAME` with this checkout")

const (
	fixtureConfig = `# The keys in this directory are published test keys. Never use them for a real node.
audit: {max_age: 0s}
`
	fixtureModel = `{"type":"order","initial":"new",
		"schema":{"type":"object","required":["colour"],"properties":{"colour":{"enum":["red","blue"]}}},
		"transitions":[{"from":"new","to":"painted"},{"from":"painted","to":"checked","confirm_by":"m1/inspector"}]}`
)

// fixture is one that is being written: n1 is the only validator, and n2 a follower that goes away.
type fixture struct {
	manifest
	t      *testing.T
	dir    string
	n1, n2 *harness.Node
	pub    *harness.Client
}

func TestWriteFixture(t *testing.T) {
	if *fixtureName == "" {
		t.Skip("it runs only with -fixture NAME")
	}
	f := &fixture{manifest: manifest{Signed: map[string]json.RawMessage{}, Answers: map[string]json.RawMessage{}}}
	f.begin(t, filepath.Join(fixtures, *fixtureName), fixtureConfig+warehouse)
	f.n1.Start("--member", "m1", "--node", "n1")
	f.save(genesisFile, []byte(f.n1.Run("network", "show", "--genesis").Expect(t, 0).Stdout))
	f.assets()
	f.n1.Stop() // What came so far moves into tables, and the rest stays in write-ahead logs.
	f.pub = harness.Dial(t, f.n1.Start().MQTT, harness.Login{ID: "scanner"})
	f.follower()
	f.sessions()
	f.retained()
	f.record()
	f.n1.Run("backup", filepath.Join(f.dir, backupFile)).Expect(t, 0)
	f.n1.Stop()
	f.finish(assert.Must(json.MarshalIndent(f.manifest, "", "\t")))
	writeFeatures(t, filepath.Join(f.dir, featuresDir))
	checkFixture(t, f.dir)
}

// begin makes the fixture's directory, and those of its two nodes side by side.
func (f *fixture) begin(t *testing.T, dir, config string) {
	f.t, f.dir, f.n1, f.n2 = t, dir, harness.New(t), harness.New(t)
	assert.NoError(t, os.Mkdir(dir, 0o755)) // An old one is never replaced.
	nodes := t.TempDir()
	f.n1.Dir, f.n2.Dir = filepath.Join(nodes, "n1"), filepath.Join(nodes, "n2")
	for _, n := range []*harness.Node{f.n1, f.n2} {
		assert.NoError(t, os.Mkdir(n.Dir, 0o700))
		n.WriteFile("waybill.yaml", config)
	}
}

// finish saves the stopped nodes and the manifest.
func (f *fixture) finish(manifest []byte) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	assert.NoError(f.t, errors.Join(archive.AddFS(os.DirFS(filepath.Dir(f.n1.Dir))), archive.Close()))
	f.save(nodesFile, packed.Bytes())
	f.save(manifestFile, append(manifest, '\n'))
}

func (f *fixture) save(name string, content []byte) {
	assert.NoError(f.t, os.WriteFile(filepath.Join(f.dir, name), content, 0o644))
}

// subscribe leaves a session that never expires.
func (f *fixture) subscribe(n *harness.Node, id string, filters ...string) {
	c := harness.Dial(f.t, n.MQTT, harness.Login{ID: id, Persistent: true})
	for _, filter := range filters {
		c.Subscribe(filter, 2)
	}
	leaveForEver(f.t, c)
}

// leaveForEver disconnects a client, whose session then never expires.
func leaveForEver(t *testing.T, c *harness.Client) {
	assert.NoError(t, c.Paho.Disconnect(&paho.Disconnect{Properties: &paho.DisconnectProperties{SessionExpiryInterval: new(^uint32(0))}}))
}

func (f *fixture) send(letters ...letter) []letter {
	for _, l := range letters {
		l.send(f.t, f.pub)
	}
	return letters
}

// later has the test send messages, after it has opened the fixture.
func (f *fixture) later(letters ...letter) []letter {
	f.Publish = append(f.Publish, letters...)
	return letters
}

func (f *fixture) assets() {
	t, n := f.t, f.n1
	n.Run("model", "put", n.WriteFile("order.json", fixtureModel)).Expect(t, 0)
	n.Run("actor", "register", "painter", "--service", "painting").Expect(t, 0)
	commitOp(t, n, "shop", op.Create, "order-1", `{"type":"order","data":{"colour":"red","price":12.50},"location":"map:hall,5,5","op_id":"first"}`)
	commitOp(t, n, "shop", op.Offer, "order-1", `{"to":"service:m1/painting"}`)
	commitOp(t, n, "painter", op.Accept, "order-1", `{"message":"Größe: 大"}`)
	commitOp(t, n, "painter", op.Update, "order-1", `{"state":"painted","data":{"colour":"blue"}}`)
	commitOp(t, n, "shop", op.Create, "order-2", `{"type":"order","data":{"colour":"red"}}`)
	commitOp(t, n, "shop", op.Offer, "order-2", `{"to":"service:m1/painting"}`)
	commitOp(t, n, "shop", op.Create, "crate", `{"location":"52.52,13.405"}`)
	commitOp(t, n, "shop", op.Close, "crate", `{}`)
	f.Ops = []trialOp{
		{"shop", op.Op{Op: op.Create, Asset: "order-3", Body: op.Body{Type: "order", Data: []byte(`{"colour":"green"}`)}}, op.ModelViolation},
		{"shop", op.Op{Op: op.Close, Asset: "order-1"}, op.NotHolder},
		{"shop", op.Op{Op: op.Update, Asset: "crate", Body: op.Body{State: "open"}}, op.Closed},
		{"painter", op.Op{Op: op.Accept, Asset: "order-2"}, ""},
	}
}

// follower leaves n2 with a session and the start of a feed, and n1 with an outbox for it.
func (f *fixture) follower() {
	const feed, replay = "$feed/n1/scale", "$from/1/$feed/n1/scale/"
	t, key := f.t, memberKeyOf(f.n1)
	changeFollower(t, f.n1, "add", initNode(t, f.n2, "m1", "n2", "--follower", "--member-key", key), key)
	harness.MustRun(t, "network", "join", "--dir", f.n2.Dir, "--genesis", filepath.Join(f.dir, genesisFile))
	f.subscribe(f.n2.Start(), "yard", "truck/#")
	awaitOnlyPeer(t, f.n1, "the interest", func(p mesh.PeerStatus) bool { return p.Interests > 0 })
	trucks := f.send(letter{Topic: "truck/1", Payload: "crossed", QoS: 1})
	records := f.send(letter{Topic: feed, Payload: "12 kg", QoS: 1})
	harness.Dial(t, f.n2.MQTT, harness.Login{}).Subscribe(replay+"#", 1).Expect(replay+"1", "12 kg")
	awaitOnlyPeer(t, f.n1, "an empty outbox", func(p mesh.PeerStatus) bool { return p.Backlog == 0 })

	f.removeFollowersAddress()

	trucks = slices.Concat(trucks,
		f.send(letter{Topic: "truck/2", Payload: "waited", QoS: 1}, letter{Topic: "truck/3", Payload: "waited too", QoS: 2}),
		f.later(letter{Topic: "truck/4", Payload: "sent after the upgrade", QoS: 2}))
	records = slices.Concat(records, f.send(letter{Topic: feed, Payload: "15 kg", QoS: 1}))
	for i := range records {
		records[i].Topic = fmt.Sprint(replay, i+1)
	}
	f.Readers = append(f.Readers,
		reader{Node: "n1", Filter: replay + "#", Gets: records},
		reader{Node: "n2", Session: "yard", Gets: fromN1(trucks)},
		reader{Node: "n2", Filter: replay + "#", Gets: fromN1(records)})
}

// removeFollowersAddress also stops n2.
func (f *fixture) removeFollowersAddress() {
	key := memberKeyOf(f.n1)
	assert.Must(ledger.Init(f.n2.Dir, op.Card{Member: "m1", Node: "n2", Follower: true}, assert.Must(ledger.ReadKey(key))))
	changeFollower(f.t, f.n1, "rekey", filepath.Join(f.n2.Dir, ledger.CardFile), key)
	awaitAgreement(f.t, f.n1, f.n2)
	f.n2.Stop()
}

func fromN1(letters []letter) (crossed []letter) {
	for _, l := range letters {
		l.Properties = paho.UserProperties{{Key: "origin", Value: "m1/n1"}}
		crossed = append(crossed, l)
	}
	return crossed
}

func (f *fixture) sessions() {
	f.subscribe(f.n1, "archive", "dock/+")
	f.subscribe(f.n1, "worker", "$share/line/job")
	queued := slices.Concat(f.send(
		letter{Topic: "dock/1", Payload: "open", QoS: 1, ContentType: "text/plain", Properties: paho.UserProperties{{Key: "shift", Value: "früh"}}},
		letter{Topic: "dock/2", Payload: "\x00shut\r\n", QoS: 2},
		letter{Topic: "dock/3", QoS: 1},
	), f.later(letter{Topic: "dock/4", Payload: "new", QoS: 2}))
	jobs := slices.Concat(f.send(letter{Topic: "job", Payload: "old", QoS: 1}), f.later(letter{Topic: "job", Payload: "new", QoS: 1}))
	f.Readers = append(f.Readers, reader{Node: "n1", Session: "archive", Gets: queued}, reader{Node: "n1", Session: "worker", Gets: jobs})

	const car, screen = "$geo/at/52.52,13.405/$geo/in/near:2000/road", "$geo/in/POLYGON((13.3 52.4,13.5 52.4,13.5 52.6,13.3 52.6))/road"
	for session, filter := range map[string]string{"car": car, "screen": screen} {
		f.subscribe(f.n1, session, filter)
		f.Readers = append(f.Readers, reader{Node: "n1", Session: session, Gets: []letter{
			{Topic: filter, Payload: "ice", QoS: 1}, {Topic: filter, Payload: "fog", QoS: 1},
		}})
	}
	f.send(letter{Topic: "$geo/at/52.521,13.41/road", Payload: "ice", QoS: 1})
	f.later(letter{Topic: "$geo/at/48.857,2.352/road", Payload: "too far", QoS: 1}, letter{Topic: "$geo/at/52.521,13.41/road", Payload: "fog", QoS: 1})
}

func (f *fixture) retained() {
	kept := f.send(letter{Topic: "door/1", Payload: "locked", QoS: 2, Retain: true, ContentType: "text/plain"})
	f.send(letter{Topic: "door/2", Payload: "deleted", QoS: 1, Retain: true}, letter{Topic: "door/2", QoS: 1, Retain: true},
		letter{Topic: "$geo/in/zone:dock/hazard", Payload: "oil", QoS: 1, Retain: true})
	const inside, outside = "$geo/at/map:hall,5,5/hazard", "$geo/at/map:hall,50,5/hazard"
	f.Readers = append(f.Readers,
		reader{Node: "n1", Filter: "door/+", Gets: kept},
		reader{Node: "n2", Filter: "door/+", Gets: fromN1(kept)},
		reader{Node: "n1", Filter: inside, Gets: []letter{{Topic: inside, Payload: "oil", QoS: 1, Retain: true}}},
		reader{Node: "n1", Filter: outside})
}

// record saves the signed files, and notes what n1 answers.
func (f *fixture) record() {
	t := f.t
	for file, command := range map[string][]string{
		"event-receipt.json":   {"asset", "receipt", "order-1", "--version", "3"},
		"state-receipt.json":   {"asset", "receipt", "order-1"},
		"absence-receipt.json": {"asset", "receipt", "order-9"},
		"trail.signed":         {"audit", "export", "--format", "signed"},
	} {
		f.save(file, []byte(f.n1.Run(command...).Expect(t, 0).Stdout))
		f.Signed[file] = verified(t, f.dir, file)
	}
	for _, path := range []string{
		"/v1/assets", "/v1/assets?data.colour=blue", "/v1/assets?holder=m1/painter", "/v1/assets?within=zone:dock",
		"/v1/assets/order-1?version=2", "/v1/assets/order-1/events", "/v1/events", "/v1/network",
		"/v1/audit/records?action=publish,subscribe&limit=1000", "/v1/audit/records?action=admin&limit=1",
	} {
		var answer json.RawMessage
		f.n1.Get(path, &answer)
		f.Answers[path] = answer
	}
}
