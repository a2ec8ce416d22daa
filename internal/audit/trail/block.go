package trail

// This file decodes a block into its records.

import (
	"encoding/hex"
	"errors"
	"slices"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
)

// ErrMalformed is the error for a block that cannot be read.
var ErrMalformed = errors.New("a block of the audit trail is malformed, or from a newer Waybill")

// Block is an unpacked block. It does not change.
type Block struct {
	First, Last uint64 // the numbers of its records
	Runs        []Run
	sizes       []uint64
	digests     []byte
	evidence    map[uint64]evidence // by the record's offset
}

// Run is consecutive records that are alike.
type Run struct {
	Seq, Len uint64
	Time     mqtt.Millis
	ID       mqtt.MessageID // of the first; zero if they have no message
	Like     *Record        // what they share, but for the time and the audience
	Audience *Audience
	payload  int // the index of the first one's size and digest, or -1
}

// Audience is who a message was meant for, as it stood when it was recorded.
type Audience struct {
	Recipients []Recipient
	Hops       []Hop
}

// Record returns the record at offset i of a run. The caller may change its Recipients.
func (b *Block) Record(run *Run, i uint64) Record {
	r := *run.Like
	r.Seq, r.Time, r.Hops = run.Seq+i, run.Time.Time(), run.Audience.Hops
	if !run.ID.IsZero() {
		r.ID = mqtt.MessageID{Run: run.ID.Run, N: run.ID.N + i}
		r.Message, r.Recipients = r.ID.String(), slices.Clone(run.Audience.Recipients)
	}
	if run.payload >= 0 {
		at := run.payload + int(i)
		r.Size, r.ShortDigest = b.sizes[at], hex.EncodeToString(b.digests[at*digestSize:][:digestSize])
		r.Digest = r.ShortDigest
		if e, found := b.evidence[r.Seq-b.First]; found {
			r.Digest = hex.EncodeToString(e.digest)
		}
	}
	return r
}

// decoder holds the tables of the block that it reads.
type decoder struct {
	node      string
	people    *People // nil for a block without tokens
	client    func(*record.Reader) *mqtt.Client
	clients   []mqtt.Client
	shapes    []decodedShape
	audiences []Audience
}

type decodedShape struct {
	like    Record
	run     uint64
	payload bool
}

// Decode unpacks a block that holds the records from first to last. The block points into body.
func (c *Codec) Decode(body []byte, first, last uint64) (*Block, error) {
	t, err := c.unpack(body)
	if err != nil || last-first >= MaxRecords {
		return nil, ErrMalformed
	}
	d := decoder{node: string(t.node), clients: make([]mqtt.Client, 1)}
	d.client = func(r *record.Reader) *mqtt.Client { return pick(r, d.clients) }
	if t.seed != nil {
		d.people = c.People
	}
	b := &Block{First: first, Last: first - 1, digests: t.digests}
	payloads := 0
	readRow := func(r *record.Reader) { payloads = d.readRow(r, b, payloads) }
	readSize := func(r *record.Reader) {
		if b.sizes = append(b.sizes, r.Uvarint()); len(b.sizes) > payloads {
			r.Fail()
		}
	}
	ok := readAll(t.clients, d.readClient) && readAll(t.shapes, d.readShape) && readAll(t.audiences, d.readAudience) &&
		readAll(t.rows, readRow) && readAll(t.sizes, readSize)
	if ok {
		b.evidence, ok = readEvidence(t.evidence)
	}
	if !ok || b.Last != last || len(b.sizes) != payloads || len(b.digests) != payloads*digestSize {
		return nil, ErrMalformed
	}
	return b, nil
}

// text reads a text that may hold tokens.
func (d *decoder) text(r *record.Reader) string {
	if d.people == nil {
		return r.Text()
	}
	text, ok := d.people.detokenize(r.Bytes())
	if !ok {
		r.Fail()
	}
	return text
}

// pick reads an index into a table.
func pick[T any](r *record.Reader, table []T) *T {
	if index := r.Uvarint(); index < uint64(len(table)) {
		return &table[index]
	}
	r.Fail()
	return new(T)
}

func (d *decoder) readClient(r *record.Reader) {
	d.clients = append(d.clients, mqtt.Client{ID: d.text(r), User: d.text(r)})
}

func (d *decoder) readShape(r *record.Reader) {
	action, flags, qos := actionOf(mqtt.ActionKind(r.Byte())), r.Byte(), r.Byte()
	client, count, run := d.client(r), r.Uvarint(), r.Uint64()
	like := Record{
		Node: d.node, Action: action, Outcome: Done, Client: client.ID, User: client.User, QoS: qos, Count: count,
		Retain: flags&flagRetain != 0, Reason: mqtt.Cause(r.Text()), Detail: d.text(r), Topic: d.text(r), Origin: r.Text(),
		Listener: r.Text(), Address: d.text(r),
	}
	if flags&flagRefused != 0 {
		like.Outcome = Refused
	}
	if d.shapes = append(d.shapes, decodedShape{like, run, flags&flagPayload != 0}); action == "" || flags >= flagsEnd || len(d.shapes) > MaxRecords {
		r.Fail()
	}
}

func (d *decoder) readAudience(r *record.Reader) {
	outcomes := [...]Outcome{mqtt.Queued: Queued, mqtt.Sent: Sent, mqtt.Acknowledged: Acknowledged, mqtt.Dropped: Dropped}
	a := Audience{Recipients: []Recipient{}}
	for n := r.Uvarint(); n > 0 && r.Err() == nil; n-- {
		client, outcome := d.client(r), *pick(r, outcomes[:])
		if outcome == "" {
			r.Fail()
		}
		a.Recipients = append(a.Recipients, Recipient{
			Node: d.node, Client: client.ID, User: client.User, Outcome: outcome, Sent: outcome == Sent || outcome == Acknowledged,
			QoS: r.Byte(), Group: r.Text(), Reason: mqtt.Cause(r.Text()),
		})
	}
	for n := r.Uvarint(); n > 0 && r.Err() == nil; n-- {
		hop := Hop{Node: r.Text(), Outcome: Forwarded, Reason: mqtt.Cause(r.Text())}
		if hop.Reason != "" {
			hop.Outcome = Withheld
		}
		a.Hops = append(a.Hops, hop)
	}
	if d.audiences = append(d.audiences, a); len(d.audiences) > MaxRecords {
		r.Fail()
	}
}

// readRow adds a run to b, and returns the number of payloads up to its end.
func (d *decoder) readRow(r *record.Reader, b *Block, payloads int) int {
	var before Run
	if len(b.Runs) > 0 {
		before = b.Runs[len(b.Runs)-1]
	}
	s := pick(r, d.shapes)
	run := Run{Seq: b.Last + 1, Like: &s.like, Audience: pick(r, d.audiences), payload: -1}
	run.Time = before.Time + mqtt.Millis(readSigned(r))
	run.ID = mqtt.MessageID{Run: s.run, N: before.ID.N + uint64(readSigned(r))}
	if run.Len = r.Uvarint(); run.Len == 0 || run.Len > MaxRecords-(run.Seq-b.First) {
		r.Fail()
		return payloads
	}
	if s.payload {
		run.payload, payloads = payloads, payloads+int(run.Len)
	}
	b.Runs, b.Last = append(b.Runs, run), b.Last+run.Len
	return payloads
}

func readSigned(r *record.Reader) int64 {
	zigzag := r.Uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}
