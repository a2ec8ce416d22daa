package trail

// This file is on the path of every message. A record like the one before it costs a comparison and a digest.

import (
	"encoding/binary"
	"slices"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
)

// shape is all of a record but its time, message number, payload and audience.
type shape struct {
	client *mqtt.Client
	run    uint64
	count  int
	kind   mqtt.ActionKind
	flags  byte
	qos    byte

	topic, origin, detail string
	cause                 mqtt.Cause
}

// plainShape is a shape whose other fields are empty, as those of most messages are. It is quicker to look up.
type plainShape struct {
	client               *mqtt.Client
	run, kindFlagsAndQoS uint64
	topic                string
}

// audience is the recipients and peers of a record, as ranges of the builder's copies.
type audience struct {
	recipients, recipientsEnd, hops, hopsEnd, index int
}

// audienceKey picks the one earlier audience that a new one is compared with.
type audienceKey struct {
	first, last *mqtt.Client
	size        int
	outcome     mqtt.Outcome
}

type row struct {
	shape, audience int
	time            mqtt.Millis
	n, records      uint64
}

// Builder gathers one block.
type Builder struct {
	key     *DigestKey
	records int

	open, written row // the row that is growing, and the one before
	lastShape     shape
	lastAudience  audience
	lastIDs       mqtt.MessageID // the ids, divided by idsPerTerm, whose term was added last

	clientIndex     map[*mqtt.Client]int
	shapeIndex      map[shape]int
	plainShapeIndex map[plainShape]int
	audienceIndex   map[audienceKey]audience
	shapeCount      int
	audienceCount   int
	recipients      []mqtt.Recipient
	hops            []mqtt.Hop

	// The most recipients in one audience, and the most bytes that one added to the tables.
	largestAudience, largestBytes int

	clients, shapes, audiences, rows, sizes, digests, evidence []byte

	idRanges         map[mqtt.MessageID]struct{}
	terms            []Term
	earliest, latest mqtt.Millis
}

// NewBuilder starts an empty block.
func NewBuilder(key *DigestKey) *Builder {
	return &Builder{
		key: key, clientIndex: map[*mqtt.Client]int{}, shapeIndex: map[shape]int{}, plainShapeIndex: map[plainShape]int{},
		audienceIndex: map[audienceKey]audience{}, idRanges: map[mqtt.MessageID]struct{}{},
	}
}

// Len is the number of records so far.
func (b *Builder) Len() int { return b.records }

// Full reports whether the block should take no more.
//
// A block has room for several audiences as large as its largest. If one alone could fill it, every message to that
// audience would start a new block, and name and index all its clients again.
func (b *Builder) Full() bool {
	if b.records >= MaxRecords {
		return true
	}
	size := b.tableBytes()
	if size < targetBytes {
		return false
	}
	return size >= min(audiencesPerBlock*b.largestBytes, maxTableBytes) || len(b.recipients) >= audiencesPerBlock*b.largestAudience
}

func (b *Builder) tableBytes() int { return len(b.clients) + len(b.shapes) + len(b.audiences) }

// Add records an action. It keeps only the action's strings and clients.
func (b *Builder) Add(a *mqtt.Action) {
	id, flags, origin := describe(a)
	if flags&flagPayload != 0 {
		b.sizes = binary.AppendUvarint(b.sizes, uint64(len(a.Message.Payload)))
		b.digests = b.key.appendDigest(b.digests, a.Message.Payload)
	}
	if a.Message != nil {
		b.addMessageID(id)
	}
	shape := b.open.shape
	if a.Conn != nil || !b.lastShape.describes(a, id, flags, origin) {
		b.lastShape = shapeOf(a, id, flags, origin)
		shape = b.findShape(a.Conn)
	}
	b.addRow(shape, b.audienceOf(a.Recipients, a.Hops), a.Time, id.N, 1)
}

// describe returns what a record takes from the action's message.
func describe(a *mqtt.Action) (id mqtt.MessageID, flags byte, origin string) {
	if a.Refused {
		flags = flagRefused
	}
	m := a.Message
	switch {
	case m == nil:
		return id, flags, ""
	case a.Kind == mqtt.Progress:
		return m.ID, flags, ""
	case m.Retain:
		flags |= flagRetain
	}
	return m.ID, flags | flagPayload, m.Origin
}

func shapeOf(a *mqtt.Action, id mqtt.MessageID, flags byte, origin string) shape {
	return shape{a.Client, id.Run, a.Discarded, a.Kind, flags, a.QoS, a.Topic, origin, a.Detail, a.Cause}
}

// describes reports whether the shape is shapeOf the action.
func (s *shape) describes(a *mqtt.Action, id mqtt.MessageID, flags byte, origin string) bool {
	return s.kind == a.Kind && s.client == a.Client && s.run == id.Run && s.flags == flags && s.qos == a.QoS &&
		s.count == a.Discarded && s.topic == a.Topic && s.origin == origin && s.cause == a.Cause && s.detail == a.Detail
}

func (b *Builder) addMessageID(id mqtt.MessageID) {
	id.N /= idsPerTerm
	if id != b.lastIDs {
		b.lastIDs, b.idRanges[id] = id, struct{}{}
	}
}

// audienceOf returns the index of an audience, which is mostly that of the record before.
func (b *Builder) audienceOf(recipients []mqtt.Recipient, hops []mqtt.Hop) int {
	if b.records == 0 || !b.sameAudience(&b.lastAudience, recipients, hops) {
		b.lastAudience = b.findAudience(recipients, hops)
	}
	return b.lastAudience.index
}

// addRow adds records whose message numbers start at n.
func (b *Builder) addRow(shape, audience int, time mqtt.Millis, n, records uint64) {
	open := &b.open
	if shape == open.shape && audience == open.audience && time == open.time && n == open.n+open.records && b.records > 0 {
		open.records += records
	} else {
		b.closeRow()
		open.shape, open.audience, open.time, open.n, open.records = shape, audience, time, n, records
	}
	b.records += int(records)
}

func (b *Builder) closeRow() {
	r := &b.open
	if r.records == 0 {
		return
	}
	if len(b.rows) == 0 {
		b.earliest, b.latest = r.time, r.time
	}
	b.earliest, b.latest = min(b.earliest, r.time), max(b.latest, r.time)
	out := binary.AppendUvarint(binary.AppendUvarint(b.rows, uint64(r.shape)), uint64(r.audience))
	out = binary.AppendVarint(binary.AppendVarint(out, int64(r.time-b.written.time)), int64(r.n-b.written.n))
	b.rows, b.written.time, b.written.n = binary.AppendUvarint(out, r.records), r.time, r.n
}

// findShape returns the index of lastShape. A shape with a connection is not looked up: its port will not repeat.
func (b *Builder) findShape(conn *mqtt.ConnInfo) int {
	s := &b.lastShape
	var listener, address string
	switch {
	case conn == nil && s.count == 0 && len(s.origin)+len(s.detail)+len(s.cause) == 0:
		key := plainShape{s.client, s.run, uint64(s.kind)<<16 | uint64(s.flags)<<8 | uint64(s.qos), s.topic}
		if index, ok := b.plainShapeIndex[key]; ok {
			return index
		}
		b.plainShapeIndex[key] = b.shapeCount
	case conn == nil:
		if index, ok := b.shapeIndex[*s]; ok {
			return index
		}
		b.shapeIndex[*s] = b.shapeCount
	default:
		listener = conn.Listener
		if conn.Remote.IsValid() {
			address = conn.Remote.String()
		}
	}
	out := append(b.shapes, byte(s.kind), s.flags, s.qos)
	out = binary.AppendUvarint(binary.AppendUvarint(out, b.findClient(s.client)), uint64(s.count))
	out = binary.BigEndian.AppendUint64(out, s.run)
	for _, text := range [...]string{string(s.cause), s.detail, s.topic, s.origin, listener, address} {
		out = record.AppendBytes(out, text)
	}
	b.shapes = out
	b.addShapeTerms(s)
	if conn != nil {
		s.kind = 0 // The next record cannot have this shape.
	}
	b.shapeCount++
	return b.shapeCount - 1
}

func (b *Builder) addShapeTerms(s *shape) {
	b.addTerm(ActionTerm(actionOf(s.kind)))
	if s.flags&flagRefused != 0 {
		b.addTerm(RefusedTerm())
	}
	ended := s.topic
	if s.client != nil {
		ended = s.client.ID
		b.addTerm(ClientTerm(s.client.ID))
		b.addTerm(UserTerm(s.client.User))
	}
	if s.kind == mqtt.SessionEnd {
		b.addTerm(EndTerm(ended))
	}
}

// addTerm adds a term, unless it is one of the last few. Finish removes the other repeats.
func (b *Builder) addTerm(t Term) {
	if !slices.Contains(b.terms[max(0, len(b.terms)-8):], t) {
		b.terms = append(b.terms, t)
	}
}

func (b *Builder) findClient(c *mqtt.Client) uint64 {
	if c == nil {
		return 0
	}
	index, ok := b.clientIndex[c]
	if !ok {
		index = len(b.clientIndex) + 1
		b.clientIndex[c] = index
		b.clients = record.AppendBytes(record.AppendBytes(b.clients, c.ID), c.User)
		b.terms = append(b.terms, RecipientTerm(c.ID))
	}
	return uint64(index)
}

func (b *Builder) sameAudience(known *audience, recipients []mqtt.Recipient, hops []mqtt.Hop) bool {
	return sameRecipients(b.recipients[known.recipients:known.recipientsEnd], recipients) &&
		slices.Equal(b.hops[known.hops:known.hopsEnd], hops)
}

// sameRecipients is slices.Equal, but makes no call for a recipient that has neither a group nor a cause.
func sameRecipients(kept, given []mqtt.Recipient) bool {
	if len(kept) != len(given) {
		return false
	}
	for i := range kept {
		x, y := &kept[i], &given[i]
		if x.Client != y.Client || x.Outcome != y.Outcome || x.QoS != y.QoS {
			return false
		}
		if len(x.Group)+len(x.Cause)+len(y.Group)+len(y.Cause) > 0 && *x != *y {
			return false
		}
	}
	return true
}

func (b *Builder) findAudience(recipients []mqtt.Recipient, hops []mqtt.Hop) audience {
	key := audienceKey{size: len(recipients) + len(hops)<<24}
	if n := len(recipients); n > 0 {
		key.first, key.last, key.outcome = recipients[0].Client, recipients[n-1].Client, recipients[0].Outcome
	}
	if known, ok := b.audienceIndex[key]; ok && b.sameAudience(&known, recipients, hops) {
		return known
	}
	added := audience{recipients: len(b.recipients), hops: len(b.hops), index: b.audienceCount}
	b.recipients, b.hops = append(b.recipients, recipients...), append(b.hops, hops...)
	added.recipientsEnd, added.hopsEnd = len(b.recipients), len(b.hops)
	b.audienceIndex[key] = added
	b.audienceCount++

	sizeBefore := b.tableBytes()
	out := binary.AppendUvarint(b.audiences, uint64(len(recipients)))
	for i := range recipients {
		r := &recipients[i]
		out = append(binary.AppendUvarint(out, b.findClient(r.Client)), byte(r.Outcome), r.QoS)
		out = record.AppendBytes(record.AppendBytes(out, r.Group), r.Cause)
		if r.Group != "" {
			b.addTerm(GroupTerm())
		}
	}
	out = binary.AppendUvarint(out, uint64(len(hops)))
	for _, hop := range hops {
		out = record.AppendBytes(record.AppendBytes(out, hop.Node), hop.Cause)
	}
	b.audiences = out
	b.largestAudience, b.largestBytes = max(b.largestAudience, len(recipients)), max(b.largestBytes, b.tableBytes()-sizeBefore)
	return added
}

// Finished is a block that is ready to be signed, and what an index needs to know about it.
type Finished struct {
	Body             []byte
	Records          uint64
	Earliest, Latest mqtt.Millis
	Terms            []Term    // in order
	Root             Hash      // of its rows
	People           []*Person // whom it names
}

// Finish packs the block, as written by the node of that name, and empties the builder.
func (b *Builder) Finish(codec *Codec, node string) Finished {
	b.closeRow()
	done := codec.pack(tables{
		node: []byte(node), clients: b.clients, shapes: b.shapes, audiences: b.audiences, rows: b.rows, sizes: b.sizes,
		evidence: b.evidence, digests: b.digests,
	})
	for ids := range b.idRanges {
		b.terms = append(b.terms, MessageTerm(mqtt.MessageID{Run: ids.Run, N: ids.N * idsPerTerm}))
	}
	slices.Sort(b.terms)
	done.Records, done.Earliest, done.Latest, done.Terms = uint64(b.records), b.earliest, b.latest, slices.Compact(b.terms)
	b.reset()
	return done
}

func (b *Builder) reset() {
	clear(b.clientIndex)
	clear(b.shapeIndex)
	clear(b.plainShapeIndex)
	clear(b.audienceIndex)
	clear(b.idRanges)
	clear(b.recipients)
	*b = Builder{
		key: b.key, clientIndex: b.clientIndex, shapeIndex: b.shapeIndex, plainShapeIndex: b.plainShapeIndex,
		audienceIndex: b.audienceIndex, idRanges: b.idRanges,
		recipients: b.recipients[:0], hops: b.hops[:0], clients: b.clients[:0], shapes: b.shapes[:0],
		audiences: b.audiences[:0], rows: b.rows[:0], sizes: b.sizes[:0], digests: b.digests[:0],
	}
}
