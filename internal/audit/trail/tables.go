package trail

// This file puts a block's tables together, and takes them apart.

import (
	"crypto/rand"

	"github.com/waybill-broker/waybill/internal/record"
)

const seedSize = 32

// tables are the parts of a block, as they are encoded. A block of the first version has no seed.
type tables struct {
	node, clients, shapes, audiences, rows, sizes, evidence, seed []byte
	digests                                                       []byte
}

// pack replaces the names in a builder's tables with tokens, and returns their Body, Root and People.
func (c *Codec) pack(t tables) Finished {
	t.seed = make([]byte, seedSize)
	_, _ = rand.Read(t.seed) // It never fails.
	people := c.People.tokenize(&t)
	parts := [...][]byte{t.node, t.clients, t.shapes, t.audiences, t.rows, t.sizes, t.evidence, t.seed}
	size := 64
	for _, part := range parts {
		size += len(part)
	}
	plain := make([]byte, 0, size)
	for _, part := range parts {
		plain = record.AppendBytes(plain, part)
	}
	packed := c.encoder.EncodeAll(plain, nil)
	body := record.AppendBytes(append(make([]byte, 0, 16+len(packed)+len(t.digests)), version), packed)
	leaves, _ := t.leaves(nil) // A builder's tables are well formed.
	return Finished{Body: append(body, t.digests...), Root: rootOf(t.node, groupHashes(leaves)), People: people}
}

// unpack splits a body of any version. The tables point into it.
func (c *Codec) unpack(body []byte) (t tables, err error) {
	outer := record.NewReader(body)
	found, packed := outer.Byte(), outer.Bytes()
	if found < firstVersion || found > version || outer.Err() != nil {
		return t, ErrMalformed
	}
	plain, err := c.decoder.DecodeAll(packed, nil)
	if err != nil {
		return t, ErrMalformed
	}
	r := record.NewReader(plain)
	t = tables{node: r.Bytes(), clients: r.Bytes(), shapes: r.Bytes(), audiences: r.Bytes(), rows: r.Bytes(), sizes: r.Bytes(), digests: outer.Rest()}
	if found > firstVersion {
		t.evidence, t.seed = r.Bytes(), r.Bytes()
	}
	if r.End() != nil || found > firstVersion && len(t.seed) != seedSize {
		return t, ErrMalformed
	}
	return t, nil
}

// readAll calls readOne until a table ends, and reports whether it was well formed.
func readAll(table []byte, readOne func(*record.Reader)) bool {
	r := record.NewReader(table)
	for r.Len() > 0 {
		readOne(&r)
	}
	return r.Err() == nil
}

// encodedShape is a shape whose fields point into its table.
type encodedShape struct {
	head                                            []byte // all that comes before the texts
	flags                                           byte
	client, run                                     uint64
	cause, detail, topic, origin, listener, address []byte
	whole                                           []byte
}

// eachShape visits the shapes of a table, and reports whether it was well formed.
func eachShape(table []byte, visit func(*encodedShape)) bool {
	var s encodedShape
	return readAll(table, func(r *record.Reader) {
		rest := table[len(table)-r.Len():]
		_, s.flags, _ = r.Byte(), r.Byte(), r.Byte()
		s.client, _, s.run = r.Uvarint(), r.Uvarint(), r.Uint64()
		s.head = rest[:len(rest)-r.Len()]
		s.cause, s.detail, s.topic, s.origin, s.listener, s.address = r.Bytes(), r.Bytes(), r.Bytes(), r.Bytes(), r.Bytes(), r.Bytes()
		s.whole = rest[:len(rest)-r.Len()]
		visit(&s)
	})
}
