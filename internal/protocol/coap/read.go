package coap

// This file answers GET, and hands out large bodies in blocks (RFC 7959, section 2.4).

import (
	"encoding/binary"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

// download is a body that a client is sent. It is kept between blocks, so that they are all of one message.
type download struct {
	resource  string // the request's topic, or "" for a discovery
	body      []byte
	format    *uint32
	etag      []byte // made for the first block
	lastBlock time.Time
	ended     chan struct{} // of a notification; closed when it is no longer kept
}

// blockSize is the size of block that a request asks for.
func (r *request) blockSize() int {
	if r.Block2 == nil {
		return wire.MaxBlockSize
	}
	return r.Block2.Size
}

// block returns the response with one block of the body. A body that fits in the first goes without the option.
func (d *download) block(number, size int) *wire.Message {
	response, block := &wire.Message{Code: codes.Content, ContentFormat: d.format, Payload: d.body}, wire.Block{Number: number, Size: size}
	start := block.Offset()
	switch {
	case number == 0 && len(d.body) <= size:
		return response
	case start >= len(d.body):
		return failure(codes.BadOption, "the body has only %d bytes", len(d.body))
	case d.etag == nil:
		d.etag = binary.BigEndian.AppendUint64(nil, xxhash.Sum64(d.body))
	}
	d.lastBlock, block.More = time.Now(), start+size < len(d.body)
	response.Payload, response.Block2, response.ETag = d.body[start:min(start+size, len(d.body))], &block, d.etag
	if number == 0 {
		response.Size2 = new(uint32(len(d.body)))
	}
	return response
}

// checkAccept refuses a body whose format is not the one that a client has asked for, if it has.
func (d *download) checkAccept(accept *uint32) (problem *wire.Message) {
	if isOtherFormat(accept, d.format) {
		return failure(codes.NotAcceptable, "the content is %s", contentTypeOf(*d.format))
	}
	return nil
}

func hasMoreBlocks(response *wire.Message) bool {
	return response.Block2 != nil && response.Block2.More
}

func (p *peer) read(r *request) reply {
	response, then := p.continueDownload(r)
	if response == nil {
		response = p.beginDownload(r)
	}
	response.Token = r.Token
	if !r.verified && response.Code == codes.Content && len(response.Encode()) > r.allowance() {
		return p.challenge(r, "the answer is large")
	}
	return reply{response: response, memory: keepUntilNextRead, then: then}
}

// continueDownload returns nil unless the request is for a further block of a body that has been kept. The last
// block of a notification comes with then, which lets the next notification go once that block is sent.
func (p *peer) continueDownload(r *request) (response *wire.Message, then func()) {
	c := r.client
	if c == nil || r.Block2 == nil || r.Block2.Number == 0 {
		return nil, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, d := range []*download{c.notified, c.read} {
		if d == nil || d.resource != r.topic {
			continue
		}
		response = d.block(r.Block2.Number, r.Block2.Size)
		switch {
		case hasMoreBlocks(response) || !r.verified: // An unverified address may be challenged, and then asks again.
		case d == c.read:
			c.read = nil
		default:
			then = func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				if c.notified == d {
					c.endNotified()
				}
			}
		}
		return response, then
	}
	return nil, nil
}

// endNotified lets the next notification go. It needs the peer's lock.
func (c *client) endNotified() {
	if c.notified != nil {
		close(c.notified.ended)
		c.notified = nil
	}
}

// beginDownload reads the resource, for whichever block is asked. The ETag tells a client if it has changed meanwhile.
func (p *peer) beginDownload(r *request) *wire.Message {
	read := p.server.readRetained
	if r.discovery {
		read = p.server.discover
	}
	d, problem := read(r)
	if problem != nil {
		return problem
	}
	if problem := d.checkAccept(r.Accept); problem != nil {
		return problem
	}
	number := 0
	if r.Block2 != nil {
		number = r.Block2.Number
	}
	response := d.block(number, r.blockSize())
	if r.client != nil && hasMoreBlocks(response) {
		p.mu.Lock()
		defer p.mu.Unlock()
		r.client.read = d
	}
	return response
}

func (s *Server) readRetained(r *request) (d *download, problem *wire.Message) {
	m, refusal := s.Broker.ReadRetained(r.reader, r.topic)
	s.Broker.Throttle()
	switch {
	case refusal != nil:
		return nil, refused(refusal)
	case m == nil:
		return nil, failure(codes.NotFound, "no retained message; publish with ?retain=true")
	}
	return &download{resource: r.topic, body: m.Payload, format: formatOf(m.Props.ContentType())}, nil
}
