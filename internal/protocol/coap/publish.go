package coap

// This file takes the messages that clients publish, whole or in blocks (RFC 7959, section 2.5).

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

// maxUploads and maxPeerUploads are how many bodies one client, and all those of one peer, may be sending in blocks at a time.
const (
	maxUploads     = 4
	maxPeerUploads = 32
)

// uploadKey tells apart a client's bodies (RFC 9175, section 3.3).
type uploadKey struct{ topic, requestTag string }

// upload is the blocks of a body that have come so far. Their bytes count against uploadBytes.
type upload struct {
	body      []byte
	format    *uint32
	lastBlock time.Time
}

func (p *peer) publish(r *request) reply {
	s := p.server
	if problem := s.checkPublish(r); problem != nil {
		return reply{response: problem}
	}
	m := &mqtt.Message{Topic: r.topic, Payload: r.Payload, QoS: r.qos, Retain: r.retain}
	if block := r.Block1; block != nil && (block.Number > 0 || block.More) {
		var interim *wire.Message
		if m.Payload, interim = p.addBlock(r); interim != nil {
			return reply{response: interim}
		}
	}
	if r.ContentFormat != nil {
		m.Props = m.Props.WithContentType(contentTypeOf(*r.ContentFormat))
	}

	var result broker.Result
	if r.client == nil {
		m.From = &mqtt.Client{ID: r.clientID, User: r.reader.Principal.User}
		result = s.Broker.Publish(r.reader.Principal, m)
	} else {
		s.Broker.Update(func(tx *broker.Txn) {
			result = *r.client.attachment.Publish(tx, m)
			result.Full = slices.Clone(result.Full)
		})
		s.Broker.Throttle()
	}
	if result.Refusal != nil {
		return reply{response: refused(result.Refusal)}
	}
	return reply{response: &wire.Message{Code: codes.Changed, Block1: r.Block1}, after: result}
}

// checkPublish refuses a body as soon as it is known to be too large.
func (s *Server) checkPublish(r *request) (problem *wire.Message) {
	size, room := len(r.Payload), max(0, s.MaxMessageSize-len(r.topic))
	if r.Block1 != nil {
		size += r.Block1.Offset()
	}
	if size > room || r.Size1 != nil && int64(*r.Size1) > int64(room) {
		problem = failure(codes.RequestEntityTooLarge, "over limits.max_packet_size of %d bytes", s.MaxMessageSize)
		problem.Size1 = new(uint32(room))
		return problem
	}
	// The broker keeps $once ids for each client id. Without one, devices would take each other's messages for repeats.
	if r.clientID == "" && strings.HasPrefix(r.topic, "$") {
		if parsed, _ := prefix.ParseTopic(r.topic, nil); parsed.OnceID != "" {
			return failure(codes.BadRequest, "$once needs ?clientid=, with the device's own id")
		}
	}
	return nil
}

// addBlock returns the whole body after its last block, and otherwise the response to this one.
func (p *peer) addBlock(r *request) (body []byte, interim *wire.Message) {
	c, block, key := r.client, r.Block1, uploadKey{r.topic, string(r.RequestTag)}
	if len(r.Payload) > block.Size || block.More && len(r.Payload) < block.Size {
		return nil, failure(codes.BadRequest, "the block has %d bytes, and its option says %d", len(r.Payload), block.Size)
	}
	missing := failure(codes.RequestEntityIncomplete, "earlier blocks are missing; start again from block 0")
	p.mu.Lock()
	defer p.mu.Unlock()
	if c == nil || c.closed != nil {
		return nil, missing
	}
	if block.Number == 0 {
		c.dropUpload(key)
		if len(c.uploads) >= maxUploads || p.countUploads() >= maxPeerUploads {
			return nil, unavailable("this client or address has too many unfinished bodies; finish one first")
		}
		c.uploads[key] = &upload{format: r.ContentFormat}
	}
	u := c.uploads[key]
	if u == nil || len(u.body) != block.Offset() {
		return nil, missing
	}
	if isOtherFormat(u.format, r.ContentFormat) { // RFC 7959, section 2.3
		c.dropUpload(key)
		return nil, failure(codes.RequestEntityIncomplete, "the blocks differ in Content-Format; start again from block 0")
	}
	r.ContentFormat = cmp.Or(u.format, r.ContentFormat) // Some clients give it only with the first block.
	if !p.server.uploads.take(len(r.Payload)) {
		c.dropUpload(key)
		return nil, unavailable("too many bodies are being received; try again shortly")
	}
	u.body, u.lastBlock = append(u.body, r.Payload...), time.Now()
	if block.More {
		return nil, &wire.Message{Code: codes.Continue, Block1: block}
	}
	c.dropUpload(key)
	return u.body, nil
}

// countUploads needs the lock.
func (p *peer) countUploads() (count int) {
	for _, c := range p.clients {
		count += len(c.uploads)
	}
	return count
}

// dropUpload needs the peer's lock.
func (c *client) dropUpload(key uploadKey) {
	if u := c.uploads[key]; u != nil {
		c.peer.server.uploads.give(len(u.body))
		delete(c.uploads, key)
	}
}

// expireTransfers drops the bodies that the client has stopped sending or fetching. It needs the peer's lock.
func (c *client) expireTransfers(now time.Time) {
	oldest := now.Add(-c.peer.server.Timing.Transfer)
	for key, u := range c.uploads {
		if u.lastBlock.Before(oldest) {
			c.dropUpload(key)
		}
	}
	if c.read != nil && c.read.lastBlock.Before(oldest) {
		c.read = nil
	}
	if c.notified != nil && c.notified.lastBlock.Before(oldest) {
		c.endNotified()
	}
}
