package route

import (
	"bytes"
	"encoding/hex"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

var update = flag.Bool("update", false, "rewrite testdata/records.txt")

// everyRecord has each kind of fact, and a removal.
func everyRecord(t fataler) (records [][]byte) {
	n := newNetwork(t, Config{Mode: Subscriptions, Area: circle(48, 11, 50), Listeners: []Listener{{"mqtt", "a:1883"}}}, Config{Area: circle(0, 0, 1)})
	a, car := n.node("a"), &mqtt.Client{ID: "car"}
	a.Moved(car, at(52.5, 13.4))
	a.Subscribed(&mqtt.Interest{Client: car, Filter: "road/+", Group: "$share/g/road/+", Fence: near(1)})
	a.GroupOnline("$share/g/road/+", true)
	n.node("b").Moved(car, at(10, 10))
	n.settle()
	changes := a.Snapshot(a.peers["b"])
	for _, c := range append(changes, Change{fact: changes[1].fact, Gone: true}) {
		records = append(records, c.Append(nil))
	}
	return records
}

func TestGoldenBytes(t *testing.T) {
	const path = "testdata/records.txt"
	var got strings.Builder
	for _, b := range everyRecord(t) {
		got.WriteString(hex.EncodeToString(b) + "\n")
	}
	if *update {
		if err := os.WriteFile(path, []byte(got.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if want := assert.Must(os.ReadFile(path)); got.String() != strings.ReplaceAll(string(want), "\r", "") {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}

func TestBadRecordsAreRefused(t *testing.T) {
	interest := func(filter string) []byte {
		return Change{fact: &fact{id: id{byte(KindInterest)}, filter: filter}}.Append(nil)
	}
	bad := [][]byte{
		interest("$SYS/#"), interest("a/#/b"), interest(""), append(interest("a"), 0), append([]byte{4}, interest("a")[1:]...),
		Change{fact: &fact{id: id{9}}}.Append(nil),
		Change{fact: &fact{id: id{byte(KindNode)}, mode: 3}}.Append(nil),
		Change{fact: &fact{id: cellID(KindCell, at(0, 0).Cell(20))}}.Append(nil),
	}
	for _, good := range everyRecord(t) {
		for cut := range good {
			bad = append(bad, good[:cut])
		}
	}
	for _, b := range bad {
		if _, err := Decode(b); err == nil {
			t.Errorf("%x was accepted", b)
		}
	}
}

func FuzzDecode(f *testing.F) {
	records := everyRecord(f)
	for _, b := range records {
		f.Add(b, records[4])
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		r := New(Config{Area: circle(0, 0, 1), Announce: func(*Peer, Change) {}})
		p := r.AddPeer("b", "")
		r.Sync(p, nil)
		r.Subscribed(&mqtt.Interest{Client: &mqtt.Client{}, Filter: "t", Fence: circle(48, 11, 1)})
		for _, b := range [][]byte{first, second, first} {
			c, err := Decode(b)
			if err != nil {
				continue
			}
			if again := assert.Must(Decode(c.Append(nil))); !bytes.Equal(again.Append(nil), c.Append(nil)) {
				t.Fatalf("%x changes when it is written again", b)
			}
			if err := r.Apply(p, c); err != nil {
				t.Skip(err)
			}
			r.Choose(&mqtt.Message{Topic: "road/1", Place: at(52.5, 13.4), Fence: circle(52, 13, 99)}, nil, nil)
		}
		r.RemovePeer(p)
		if p.bytes != 0 || r.interests.Len() != 0 {
			t.Fatalf("the peer left %d bytes and %d interests behind, want none", p.bytes, r.interests.Len())
		}
	})
}
