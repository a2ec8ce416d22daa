package trail

// This file keeps people out of the signed blocks, so that one can be forgotten without changing them.
//
// Each user has a random secret in a table beside the trail. A block holds a token in place of the user's name, of the
// ids and addresses of the user's clients, and of each topic level or word of a detail that is such a name or id.
//
//	token    0xff, then as bytes: commitment (20 bytes) [ IV (8 bytes), ciphertext ]
//
// The commitment is a hash of the secret and the name, and alone stands for the name. Any other text is encrypted with
// AES-CTR under the secret, with a MAC of the text as its IV, so that equal texts have equal tokens. The byte 0xff, which
// UTF-8 never has, stands for itself as a token without content. A token whose secret is gone shows as a pseudonym.

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"maps"
	"slices"
	"sync"

	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/record"
)

const (
	tokenMark      = 0xff
	commitmentSize = 20
	ivSize         = 8
	// SecretSize is the length of a person's secret.
	SecretSize = 16

	// MaxPeople bounds the table. A further name is recorded as it is, and cannot be forgotten.
	MaxPeople = 1 << 20
	// maxPeopleForRefusedLogins is the size from which a refused login or call adds no name, so that guessing cannot fill the table.
	maxPeopleForRefusedLogins = 1 << 16
	// maxRecentClients bounds the client ids that are recognised in topics and details.
	maxRecentClients = 1 << 18

	// Forgotten starts the pseudonym of a person who has been forgotten.
	Forgotten = "forgotten-"
)

// Commitment is what the signed trail holds of a person.
type Commitment [commitmentSize]byte

// Person is a row of the table.
type Person struct {
	Name   string `json:"name"`
	Secret []byte `json:"secret"`

	// Segment is for the table's owner, who records in it how recently the person was named.
	Segment uint64 `json:"-"`

	commitment Commitment
	block      uint64 // the last that named the person, as People.blocks counts them
}

// Commitment names the person's row.
func (p *Person) Commitment() Commitment { return p.commitment }

// crypt encrypts or decrypts a text.
func (p *Person) crypt(iv, text []byte) []byte {
	key := canon.Digest("waybill/person-key/1", p.Secret)
	block, _ := aes.NewCipher(key[:]) // The size of the key is right.
	var counter [aes.BlockSize]byte
	copy(counter[:], iv)
	out := make([]byte, len(text))
	cipher.NewCTR(block, counter[:]).XORKeyStream(out, text)
	return out
}

func (p *Person) appendName(b []byte) []byte {
	return record.AppendBytes(append(b, tokenMark), p.commitment[:])
}

func (p *Person) tokenFor(text []byte) []byte {
	mac := canon.Digest("waybill/person-iv/1", p.Secret, text)
	return record.AppendBytes([]byte{tokenMark}, slices.Concat(p.commitment[:], mac[:ivSize], p.crypt(mac[:ivSize], text)))
}

// People is the table in memory. Any goroutine may call All. The other methods are for the one that packs blocks.
type People struct {
	mu           sync.RWMutex // guards byCommitment
	byCommitment map[Commitment]*Person

	byName  map[string]*Person
	clients map[string]recentClient // by id
	blocks  uint64
	named   []*Person // by the block that is being packed

	missing func(Commitment) // if set, it is told of each token whose person is not in the table
}

type recentClient struct {
	owner *Person
	token []byte
}

func newPeople() *People {
	return &People{byCommitment: map[Commitment]*Person{}, byName: map[string]*Person{}, clients: map[string]recentClient{}}
}

// Add puts a person in the table.
func (ps *People) Add(p *Person) {
	sum := canon.Digest("waybill/person/1", p.Secret, []byte(p.Name))
	p.commitment = Commitment(sum[:commitmentSize])
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.byCommitment[p.commitment], ps.byName[p.Name] = p, p
}

// Remove takes the people for whom gone is true out of the table, and returns them.
func (ps *People) Remove(gone func(*Person) bool) (removed []*Person) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for commitment, p := range ps.byCommitment {
		if gone(p) {
			removed = append(removed, p)
			delete(ps.byCommitment, commitment)
			delete(ps.byName, p.Name)
		}
	}
	if len(removed) > 0 {
		maps.DeleteFunc(ps.clients, func(_ string, c recentClient) bool { return ps.byCommitment[c.owner.commitment] == nil })
	}
	return removed
}

// All lists the people in no order.
func (ps *People) All() []*Person {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	return slices.Collect(maps.Values(ps.byCommitment))
}

func (ps *People) find(commitment Commitment) *Person {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	return ps.byCommitment[commitment]
}

// findOrAdd returns the person with a name, who is added if the table has fewer than limit. It may return nil.
func (ps *People) findOrAdd(name []byte, limit int) *Person {
	p := ps.byName[string(name)]
	if p == nil && len(name) > 0 && len(ps.byName) < limit {
		p = &Person{Name: string(name), Secret: make([]byte, SecretSize)}
		_, _ = rand.Read(p.Secret) // It never fails.
		ps.Add(p)
	}
	if p != nil {
		ps.markNamed(p)
	}
	return p
}

func (ps *People) markNamed(p *Person) {
	if p.block != ps.blocks {
		p.block, ps.named = ps.blocks, append(ps.named, p)
	}
}

// tokenize rewrites the clients and the shapes with tokens, and returns the people whom they name.
func (ps *People) tokenize(t *tables) []*Person {
	ps.blocks, ps.named = ps.blocks+1, nil
	if len(ps.clients) > maxRecentClients {
		clear(ps.clients)
	}
	refusedClients := map[uint64]bool{}
	if len(ps.byName) >= maxPeopleForRefusedLogins {
		eachShape(t.shapes, func(s *encodedShape) {
			if s.flags&flagRefused != 0 && len(s.listener) > 0 {
				refusedClients[s.client] = true
			}
		})
	}
	owners, clients := []*Person{nil}, make([]byte, 0, len(t.clients))
	var field []byte
	readAll(t.clients, func(r *record.Reader) {
		id, user, limit := r.Bytes(), r.Bytes(), MaxPeople
		if refusedClients[uint64(len(owners))] {
			limit = maxPeopleForRefusedLogins
		}
		p := ps.findOrAdd(user, limit)
		owners = append(owners, p)
		field = ps.appendClientID(field[:0], p, id)
		clients = record.AppendBytes(clients, field)
		field = ps.appendParts(field[:0], user)
		clients = record.AppendBytes(clients, field)
	})
	shapes := make([]byte, 0, len(t.shapes))
	eachShape(t.shapes, func(s *encodedShape) {
		ps.addInboxOwner(s)
		shapes = record.AppendBytes(append(shapes, s.head...), s.cause)
		field = ps.appendDetail(field[:0], s)
		shapes = record.AppendBytes(shapes, field)
		field = ps.appendTopic(field[:0], s.topic)
		shapes = record.AppendBytes(record.AppendBytes(record.AppendBytes(shapes, field), s.origin), s.listener)
		if owner := owners[s.client]; owner != nil && len(s.address) > 0 {
			shapes = record.AppendBytes(shapes, owner.tokenFor(s.address))
		} else {
			shapes = record.AppendBytes(shapes, s.address)
		}
	})
	t.clients, t.shapes = clients, shapes
	return ps.named
}

// peopleLimit is the size of the table from which a record adds no name.
func peopleLimit(s *encodedShape) int {
	if s.flags&flagRefused != 0 {
		return maxPeopleForRefusedLogins
	}
	return MaxPeople
}

// addInboxOwner adds a user who may never have logged in, and whose inbox a topic names.
func (ps *People) addInboxOwner(s *encodedShape) {
	if inbox, found := bytes.CutPrefix(s.topic, []byte("$inbox/")); found {
		if _, user, _ := bytes.Cut(inbox, []byte("/")); !bytes.ContainsAny(user, "/+#*") {
			ps.findOrAdd(user, peopleLimit(s))
		}
	}
}

func (ps *People) appendClientID(b []byte, owner *Person, id []byte) []byte {
	if owner == nil || len(id) == 0 || owner.Name == string(id) {
		return ps.appendParts(b, id)
	}
	c := ps.clients[string(id)]
	if c.owner != owner {
		c = recentClient{owner, owner.tokenFor(id)}
		ps.clients[string(id)] = c
	}
	return append(b, c.token...)
}

// appendToken appends the token of a name or a client id, if the word is one.
func (ps *People) appendToken(b, word []byte) (_ []byte, found bool) {
	if len(word) == 0 || len(ps.byName) == 0 {
		return b, false
	}
	if p := ps.findOrAdd(word, 0); p != nil {
		return p.appendName(b), true
	}
	c, found := ps.clients[string(word)]
	if found {
		ps.markNamed(c.owner)
	}
	return append(b, c.token...), found
}

func (ps *People) appendTopic(b, topic []byte) []byte {
	if len(ps.byName) == 0 {
		return appendPlain(b, topic)
	}
	return ps.appendParts(b, topic, "/")
}

// appendParts appends the token of a text, or else splits it at the first set of separators and tries each part.
func (ps *People) appendParts(b, text []byte, separators ...string) []byte {
	b, found := ps.appendToken(b, text)
	switch {
	case found:
		return b
	case len(separators) == 0:
		return appendPlain(b, text)
	}
	for {
		end := bytes.IndexAny(text, separators[0])
		if end < 0 {
			return ps.appendParts(b, text, separators[1:]...)
		}
		b, text = append(ps.appendParts(b, text[:end], separators[1:]...), text[end]), text[end+1:]
	}
}

func appendPlain(b, text []byte) []byte {
	if bytes.IndexByte(text, tokenMark) < 0 {
		return append(b, text...)
	}
	return append(b, bytes.ReplaceAll(text, []byte{tokenMark}, []byte{tokenMark, 0})...)
}

// eachToken passes the parts of a text to plain and token in turn, and reports whether it was well formed.
func eachToken(text []byte, plain func([]byte), token func(owner Commitment, encrypted []byte)) bool {
	for {
		before, rest, found := bytes.Cut(text, []byte{tokenMark})
		plain(before)
		if !found {
			return true
		}
		r := record.NewReader(rest)
		switch content := r.Bytes(); {
		case r.Err() == nil && len(content) == 0:
			plain([]byte{tokenMark})
		case len(content) == commitmentSize || len(content) > commitmentSize+ivSize:
			token(Commitment(content), content[commitmentSize:])
		default:
			return false
		}
		text = r.Rest()
	}
}

// detokenize replaces the tokens in a text.
func (ps *People) detokenize(text []byte) (revealed string, ok bool) {
	if bytes.IndexByte(text, tokenMark) < 0 {
		return string(text), true
	}
	var out []byte
	ok = eachToken(text, func(plain []byte) { out = append(out, plain...) }, func(owner Commitment, encrypted []byte) {
		p := ps.find(owner)
		if p == nil && ps.missing != nil {
			ps.missing(owner)
		}
		switch {
		case p != nil && len(encrypted) == 0:
			out = append(out, p.Name...)
		case p != nil:
			out = append(out, p.crypt(encrypted[:ivSize], encrypted[ivSize:])...)
		case len(encrypted) == 0:
			out = hex.AppendEncode(append(out, Forgotten...), owner[:6])
		default: // Two clients of one person stay apart, so that the progress of a delivery finds its recipient.
			out = hex.AppendEncode(append(hex.AppendEncode(append(out, Forgotten...), owner[:6]), '-'), encrypted[:4])
		}
	})
	return string(out), ok
}

// NamesInClear reports whether a block has a client whose user is this name, and not a token.
func (c *Codec) NamesInClear(body []byte, user string) (found bool) {
	t, _ := c.unpack(body) // A block that cannot be read has no clients.
	readAll(t.clients, func(r *record.Reader) {
		_, name := r.Bytes(), r.Bytes()
		found = found || string(name) == user
	})
	return found
}
