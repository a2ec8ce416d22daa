// Package mosqdb reads the mosquitto.db of Mosquitto 1.6 and 2.0, which are its versions 5 and 6, and loads it into a
// broker's store.
//
// The file is a header and a series of chunks, each with a type and a length. Numbers are big-endian, except that those
// of 64 bits are in the byte order of the machine that wrote them, which is taken to be this one's.
package mosqdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

const (
	magic      = "\x00\xb5\x00mosquitto db"
	headerSize = len(magic) + 8 // an unused number, and the version
)

// The types of chunk.
const (
	chunkConfig = iota + 1
	chunkMessage
	chunkQueued
	chunkRetained
	chunkSubscription
	chunkSession
)

// Database is the content of a file.
type Database struct {
	retained []*mqtt.Message
	sessions []*session
}

type session struct {
	client        mqtt.Client
	port          uint16 // of its listener; 0 if that is not known
	expires       int64  // Unix seconds; 0 is never
	interval      uint32
	subscriptions []subscription
	outgoing      []queued
	incoming      []queued // QoS 2 messages that wait for the client's PUBREL, and have not been published
	unreleased    int      // QoS 2 deliveries that the client has received, and that wait for a PUBREL or its answer
}

type subscription struct {
	filter     string
	options    mqtt.SubscriptionOptions
	identifier uint32
}

type queued struct {
	message        *mqtt.Message
	packetID       uint16
	qos            byte
	retain         bool
	subscriptionID uint32
}

type parser struct {
	Database
	version  uint32
	messages map[uint64]*mqtt.Message
	byClient map[string]*session
}

// Parse reads a whole file, and keeps parts of data. An error gives the offset of the damage.
func Parse(data []byte) (*Database, error) {
	if len(data) < headerSize || !bytes.HasPrefix(data, []byte(magic)) {
		return nil, errors.New("at offset 0: this is not the header of a Mosquitto database")
	}
	p := &parser{version: binary.BigEndian.Uint32(data[headerSize-4:]), messages: map[uint64]*mqtt.Message{}, byClient: map[string]*session{}}
	if p.version != 5 && p.version != 6 {
		return nil, fmt.Errorf("at offset %d: the version is %d, and only 5 and 6 are read; Mosquitto 2.0 converts an older file", headerSize-4, p.version)
	}
	for file := (fields{rest: data[headerSize:]}); len(file.rest) > 0; {
		offset, kind := len(data)-len(file.rest), file.uint32()
		chunk := &fields{rest: file.bytes(file.uint32())}
		if file.short {
			return nil, fmt.Errorf("at offset %d: the file ends inside a chunk", offset)
		}
		err := p.readChunk(kind, chunk)
		if chunk.short {
			err = errors.New("a chunk is shorter than what it says it holds")
		}
		if err != nil {
			return nil, fmt.Errorf("at offset %d: %w", offset, err)
		}
	}
	return &p.Database, nil
}

func (p *parser) readChunk(kind uint32, f *fields) error {
	switch kind {
	case chunkConfig:
		return nil
	case chunkMessage:
		return p.readMessage(f)
	case chunkQueued:
		return p.readQueued(f)
	case chunkRetained:
		m := p.messages[f.uint64()]
		if m == nil {
			return errors.New("a retained message is not in the file")
		}
		p.retained = append(p.retained, m)
		return nil
	case chunkSubscription:
		return p.readSubscription(f)
	case chunkSession:
		return p.readSession(f)
	default:
		return fmt.Errorf("there is no chunk of type %d", kind)
	}
}

func (p *parser) readMessage(f *fields) error {
	id, expires, payloadSize := f.uint64(), f.uint64(), f.uint32()
	_, clientSize, userSize, topicSize, _ := f.uint16(), f.uint16(), f.uint16(), f.uint16(), f.uint16() // with a packet id and a port
	m := &mqtt.Message{QoS: f.byte(), Retain: f.byte() != 0, Expires: mqtt.Millis(expires) * 1000}
	f.bytes(uint32(clientSize) + uint32(userSize))
	m.Topic, m.Payload = f.text(topicSize), f.bytes(payloadSize)
	if m.QoS > 2 {
		return fmt.Errorf("a message has QoS %d", m.QoS)
	}
	// Mosquitto stores a refused QoS 2 message without a topic, until its PUBREL.
	if err := topic.CheckNameSyntax(m.Topic); err != nil && m.Topic != "" {
		return fmt.Errorf("a message's topic: %w", err)
	}
	if len(f.rest) > 0 {
		var publish packet.Publish // Its properties are encoded as in a PUBLISH.
		frame := packet.Frame{First: byte(packet.TypePublish) << 4, Body: slices.Concat([]byte("\x00\x01t"), f.rest)}
		if err := publish.Decode(frame, packet.V5); err != nil {
			return fmt.Errorf("a message's properties: %w", err)
		}
		m.Props = publish.Props.Carried
	}
	p.messages[id] = m
	return nil
}

func (p *parser) readQueued(f *fields) error {
	const (
		directionOut           = 1
		stateResendPubrel      = 6
		stateWaitForPubrel     = 7
		stateWaitForPubcomp    = 9
		subscriptionIDProperty = 0x0b
	)
	q := queued{message: p.messages[f.uint64()], packetID: f.uint16()}
	clientSize := f.uint16()
	q.qos = f.byte()
	state := f.byte()
	q.retain = f.byte()>>4 != 0
	direction := f.byte()
	s := p.byClient[f.text(clientSize)]
	if q.message == nil || q.qos > 2 {
		return errors.New("a queued message is not in the file, or has no valid QoS")
	}
	if len(f.rest) > 2 && f.rest[1] == subscriptionIDProperty { // It follows the length of the properties.
		id, _ := binary.Uvarint(f.rest[2:min(len(f.rest), 6)])
		q.subscriptionID = uint32(id)
	}
	switch {
	case s == nil: // Mosquitto too skips what belongs to no stored session.
	case direction != directionOut && state == stateWaitForPubrel:
		s.incoming = append(s.incoming, q)
	case direction == directionOut && (state == stateResendPubrel || state == stateWaitForPubcomp):
		s.unreleased++
	case direction == directionOut:
		s.outgoing = append(s.outgoing, q)
	}
	return nil
}

func (p *parser) readSubscription(f *fields) error {
	const (
		noLocalAndRetainAsPublished = 4 | 8
		maxIdentifier               = 1<<28 - 1
	)
	identifier, clientSize, filterSize, qos, options := f.uint32(), f.uint16(), f.uint16(), f.byte(), f.byte()
	f.bytes(2)
	s, filter := p.byClient[f.text(clientSize)], f.text(filterSize)
	if qos > 2 || identifier > maxIdentifier {
		return errors.New("a subscription's QoS or identifier is out of range")
	}
	if s != nil {
		s.subscriptions = append(s.subscriptions, subscription{filter, mqtt.SubscriptionOptions(qos | options&noLocalAndRetainAsPublished), identifier})
	}
	return nil
}

func (p *parser) readSession(f *fields) error {
	s := &session{expires: int64(f.uint64()), interval: f.uint32()}
	_, clientSize := f.uint16(), f.uint16() // with the last packet id
	var userSize uint16
	if p.version == 6 {
		s.port, userSize = f.uint16(), f.uint16()
		f.bytes(4)
	}
	s.client = mqtt.Client{ID: f.text(clientSize), User: f.text(userSize)}
	if !isText(s.client.User) { // Mosquitto 2.0.11 can write stray bytes for an anonymous session.
		s.client.User = ""
	}
	if s.client.ID == "" || p.byClient[s.client.ID] != nil {
		return errors.New("a session has no client id, or that of another")
	}
	p.byClient[s.client.ID], p.sessions = s, append(p.sessions, s)
	return nil
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }

// fields reads one value after another. Past the end it returns zeros, and sets short.
type fields struct {
	rest  []byte
	short bool
}

func (f *fields) bytes(size uint32) []byte {
	if uint64(size) > uint64(len(f.rest)) {
		f.rest, f.short = nil, true
		return make([]byte, min(size, 8))
	}
	taken := f.rest[:size:size]
	f.rest = f.rest[size:]
	return taken
}

func (f *fields) text(size uint16) string { return string(f.bytes(uint32(size))) }
func (f *fields) byte() byte              { return f.bytes(1)[0] }
func (f *fields) uint16() uint16          { return binary.BigEndian.Uint16(f.bytes(2)) }
func (f *fields) uint32() uint32          { return binary.BigEndian.Uint32(f.bytes(4)) }
func (f *fields) uint64() uint64          { return binary.NativeEndian.Uint64(f.bytes(8)) }
