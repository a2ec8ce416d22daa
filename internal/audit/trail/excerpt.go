package trail

// This file proves one row of a block without the others. Each row has a salted leaf, and the entry's seal holds the root.
//
//	leaf     salt (16 bytes), time, first id, records (uvarints), shape, its client (bytes),
//	         the SHA-256 of the audience and its recipients' clients, then for each record with evidence: its offset in the
//	         row (uvarint) and its digest
//	group    SHA-256 of the SHA-256 of up to 128 leaves
//	root     a digest of the node's name and all groups
//
// The salts are the output of ChaCha8 for the block's seed. A leaf leaves out sizes and short digests, which prove nothing.

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
)

const (
	leafSaltSize = 16
	groupBytes   = 128 * sha256.Size
	minRowBytes  = 5
)

// Hash is a SHA-256.
type Hash = [sha256.Size]byte

// ErrNoRoot is the error for a block that the first release wrote, whose rows cannot be proven alone.
var ErrNoRoot = errors.New("the record is from a release that could not prove one message")

// Excerpt is one row of a block, with what leads from it to the block's root.
type Excerpt struct {
	Node     string   `json:"node"`
	Leaf     []byte   `json:"leaf"`
	Audience []byte   `json:"audience"`       // as bytes, then the client of each recipient
	Group    []byte   `json:"group"`          // the hashes of the leaves in its group
	Groups   []byte   `json:"groups"`         // the hashes of all groups
	People   []Person `json:"people"`         // whom it names, unless they are forgotten
	Salt     []byte   `json:"salt,omitempty"` // of the message's evidence
}

// leafRow is a row, as leaves passes it on. It is valid only during the visit.
type leafRow struct {
	index           int
	first           mqtt.MessageID
	offset, records uint64
	leaf, audience  []byte
}

type leafShape struct {
	encoded []byte
	client  uint64
	run     uint64
}

type leafAudience struct {
	encoded []byte
	hash    Hash
}

// leaves returns the hashes of the rows' leaves, and reports whether the tables were well formed. visit may be nil.
func (t *tables) leaves(visit func(leafRow)) (hashes []byte, ok bool) {
	clients := [][]byte{{0, 0}}
	ok = readAll(t.clients, func(r *record.Reader) {
		rest := t.clients[len(t.clients)-r.Len():]
		_, _ = r.Bytes(), r.Bytes()
		clients = append(clients, rest[:len(rest)-r.Len()])
	})
	var shapes []leafShape
	ok = ok && eachShape(t.shapes, func(s *encodedShape) { shapes = append(shapes, leafShape{s.whole, s.client, s.run}) })
	audiences, audiencesOK := t.leafAudiences(clients)
	evidence, evidenceOK := readEvidence(t.evidence)
	if !ok || !audiencesOK || !evidenceOK {
		return nil, false
	}
	salts := rand.NewChaCha8([seedSize]byte(t.seed))
	hashes = make([]byte, 0, min(len(t.rows)/minRowBytes, MaxRecords)*sha256.Size)
	var row leafRow
	var time int64
	ok = readAll(t.rows, func(r *record.Reader) {
		shape, audience := pick(r, shapes), pick(r, audiences)
		time += readSigned(r)
		row.first = mqtt.MessageID{Run: shape.run, N: row.first.N + uint64(readSigned(r))}
		row.offset, row.records = row.offset+row.records, r.Uvarint()
		if shape.client >= uint64(len(clients)) || row.records == 0 || row.records > MaxRecords-row.offset {
			r.Fail()
			return
		}
		leaf := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(row.leaf[:0], salts.Uint64()), salts.Uint64())
		leaf = binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(leaf, uint64(time)), row.first.N), row.records)
		leaf = append(record.AppendBytes(record.AppendBytes(leaf, shape.encoded), clients[shape.client]), audience.hash[:]...)
		for i := uint64(0); i < row.records && len(evidence) > 0; i++ {
			if e, found := evidence[row.offset+i]; found {
				leaf = append(binary.AppendUvarint(leaf, i), e.digest...)
			}
		}
		row.leaf, row.audience = leaf, audience.encoded
		if visit != nil {
			visit(row)
		}
		sum := sha256.Sum256(leaf)
		hashes, row.index = append(hashes, sum[:]...), row.index+1
	})
	return hashes, ok
}

func (t *tables) leafAudiences(clients [][]byte) (audiences []leafAudience, ok bool) {
	var named []byte
	size := 0
	ok = readAll(t.audiences, func(r *record.Reader) {
		rest := t.audiences[len(t.audiences)-r.Len():]
		named = named[:0]
		for n := r.Uvarint(); n > 0 && r.Err() == nil; n-- {
			client := *pick(r, clients)
			named, size = append(named, client...), size+len(client)
			_, _, _, _ = r.Byte(), r.Byte(), r.Bytes(), r.Bytes()
			if size > maxNamedBytes {
				r.Fail()
			}
		}
		for n := r.Uvarint(); n > 0 && r.Err() == nil; n-- {
			_, _ = r.Bytes(), r.Bytes()
		}
		encoded := append(record.AppendBytes(nil, rest[:len(rest)-r.Len()]), named...)
		audiences = append(audiences, leafAudience{encoded, sha256.Sum256(encoded)})
	})
	return audiences, ok
}

func groupHashes(leaves []byte) (groups []byte) {
	for group := range slices.Chunk(leaves, groupBytes) {
		sum := sha256.Sum256(group)
		groups = append(groups, sum[:]...)
	}
	return groups
}

func rootOf(node, groups []byte) Hash { return canon.Digest("waybill/rows/1", node, groups) }

// Root works out the root of a block.
func (c *Codec) Root(body []byte) (Hash, error) {
	t, leaves, err := c.leavesOf(body, nil)
	return rootOf(t.node, groupHashes(leaves)), err
}

func (c *Codec) leavesOf(body []byte, visit func(leafRow)) (tables, []byte, error) {
	t, err := c.unpack(body)
	if err != nil {
		return t, nil, err
	}
	if t.seed == nil {
		return t, nil, ErrNoRoot
	}
	leaves, ok := t.leaves(visit)
	if !ok {
		return t, nil, ErrMalformed
	}
	return t, leaves, nil
}

// Excerpts returns up to limit rows of a block that have a record of a message.
func (c *Codec) Excerpts(body []byte, id mqtt.MessageID, limit int) ([]Excerpt, error) {
	var rows []leafRow
	t, leaves, err := c.leavesOf(body, func(row leafRow) {
		if row.first.Run == id.Run && id.N-row.first.N < row.records && len(rows) < limit {
			row.leaf = bytes.Clone(row.leaf)
			rows = append(rows, row)
		}
	})
	if err != nil {
		return nil, err
	}
	evidence, _ := readEvidence(t.evidence) // leavesOf has checked it.
	groups := groupHashes(leaves)
	var excerpts []Excerpt
	for _, row := range rows {
		start := row.index * sha256.Size / groupBytes * groupBytes
		e := Excerpt{
			Node: string(t.node), Leaf: row.leaf, Audience: row.audience, Groups: groups, People: []Person{},
			Group: leaves[start:min(start+groupBytes, len(leaves))], Salt: evidence[row.offset+id.N-row.first.N].salt,
		}
		seen := map[Commitment]bool{}
		_, err := e.read(id, &People{missing: func(commitment Commitment) {
			if p := c.People.find(commitment); p != nil && !seen[commitment] {
				e.People, seen[commitment] = append(e.People, Person{Name: p.Name, Secret: p.Secret}), true
			}
		}})
		if err != nil {
			return nil, err
		}
		excerpts = append(excerpts, e)
	}
	return excerpts, nil
}

// Open returns the excerpt's record of a message, and the root that it leads to. The record has no Seq and no Size, and
// a Digest only if that is evidence.
func (e *Excerpt) Open(id mqtt.MessageID) (Record, Hash, error) {
	if !containsHash(e.Group, sha256.Sum256(e.Leaf)) || !containsHash(e.Groups, sha256.Sum256(e.Group)) {
		return Record{}, Hash{}, ErrMalformed
	}
	people, unused := newPeople(), map[Commitment]bool{}
	for _, p := range e.People {
		people.Add(&p)
		unused[p.commitment] = true
	}
	_, _ = e.read(id, &People{missing: func(commitment Commitment) { delete(unused, commitment) }}) // The next read reports any error.
	r, err := e.read(id, people)
	if err == nil && len(unused) > 0 {
		err = errors.New("it names someone whom the record does not")
	}
	return r, rootOf([]byte(e.Node), e.Groups), err
}

func containsHash(hashes []byte, wanted Hash) bool {
	return slices.ContainsFunc(slices.Collect(slices.Chunk(hashes, sha256.Size)), func(hash []byte) bool { return bytes.Equal(hash, wanted[:]) })
}

func (e *Excerpt) read(id mqtt.MessageID, people *People) (Record, error) {
	leaf, audience := record.NewReader(e.Leaf), record.NewReader(e.Audience)
	leaf.Take(leafSaltSize)
	time, first, records := mqtt.Millis(leaf.Uvarint()), leaf.Uvarint(), leaf.Uvarint()
	shape, client, audienceHash := record.NewReader(leaf.Bytes()), record.NewReader(leaf.Bytes()), leaf.Take(sha256.Size)
	recipients := record.NewReader(audience.Bytes())

	// An excerpt has no table of clients. It lists each in its turn, so the indexes are passed over.
	clients := &client
	d := decoder{node: e.Node, people: people}
	d.client = func(r *record.Reader) *mqtt.Client {
		r.Uvarint()
		return &mqtt.Client{ID: d.text(clients), User: d.text(clients)}
	}
	d.readShape(&shape)
	clients = &audience
	d.readAudience(&recipients)

	r := d.shapes[0].like
	r.Time, r.ID, r.Message, r.Recipients, r.Hops = time.Time(), id, id.String(), d.audiences[0].Recipients, d.audiences[0].Hops
	for leaf.Len() > 0 {
		if offset, digest := leaf.Uvarint(), leaf.Take(sha256.Size); offset == id.N-first {
			r.Digest = hex.EncodeToString(digest)
		}
	}
	sum := sha256.Sum256(e.Audience)
	if errors.Join(leaf.End(), shape.End(), client.End(), audience.End(), recipients.End()) != nil || !bytes.Equal(audienceHash, sum[:]) ||
		id.IsZero() || d.shapes[0].run != id.Run || id.N-first >= records {
		return Record{}, ErrMalformed
	}
	return r, nil
}
