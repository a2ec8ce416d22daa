package webhook

// This file holds the few messages that have left the session's queue on disk, and have yet to be posted.

import (
	"bytes"
	"slices"
	"sync"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/outbound"
)

const (
	// windowMessages and windowBytes bound what is taken from the queue ahead of the requests.
	windowMessages = 512
	windowBytes    = 1 << 20
	// maxQoS0Bytes bounds the QoS 0 messages that wait. The broker does not store those.
	maxQoS0Bytes = 16 << 20
	// messageOverhead is about the memory of a message beside its text and its payload.
	messageOverhead = 128
)

// message is a delivery that waits to be posted.
type message struct {
	id          mqtt.MessageID
	delivery    broker.DeliveryID // 0 at QoS 0
	commit      uint64
	topic       string
	contentType string
	payload     []byte
}

func (m *message) size() int {
	return messageOverhead + len(m.topic) + len(m.contentType) + len(m.payload)
}

// sink is the broker.Sink of a webhook, through all of its attachments.
type sink struct {
	connector *outbound.Connector
	changed   chan struct{} // holds a value after a message has come or the attachment has been closed

	mu          sync.Mutex
	messages    []*message
	qos0Bytes   int // of the messages at QoS 0
	storedBytes int // of the others
	closed      *mqtt.Refusal
}

func (s *sink) Ready() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.storedBytes < windowBytes && s.qos0Bytes < 2*maxQoS0Bytes // Only a replay at QoS 0 gets that far.
}

func (s *sink) Deliver(d *broker.Delivery) mqtt.Cause {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.Droppable && s.qos0Bytes >= maxQoS0Bytes {
		s.connector.CountDrop(d.Message.Topic, "too many QoS 0 messages wait; publish at QoS 1 to have them stored")
		return mqtt.CauseQueueFull
	}
	m := &message{
		id: d.Message.ID, delivery: d.ID, commit: d.Commit,
		topic: d.Message.Topic, contentType: d.Message.Props.ContentType(), payload: bytes.Clone(d.Message.Payload),
	}
	s.messages = append(s.messages, m)
	s.count(m, 1)
	s.signal()
	return ""
}

func (s *sink) Close(why *mqtt.Refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = why
	s.signal()
}

// count adds a message's size to its total, or with a sign of -1 takes it off.
func (s *sink) count(m *message, sign int) {
	if m.delivery == 0 {
		s.qos0Bytes += sign * m.size()
	} else {
		s.storedBytes += sign * m.size()
	}
}

func (s *sink) signal() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// first returns the oldest message or nil, and why the attachment was closed or nil.
func (s *sink) first() (m *message, closed *mqtt.Refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.messages) > 0 {
		m = s.messages[0]
	}
	return m, s.closed
}

func (s *sink) removeFirst() {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.messages[0]
	s.count(m, -1)
	s.messages[0], s.messages = nil, s.messages[1:]
}

// rewind prepares for a new attachment, which delivers the stored messages again.
func (s *sink) rewind() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.messages = slices.DeleteFunc(s.messages, func(m *message) bool { return m.delivery != 0 })
	s.storedBytes, s.closed = 0, nil
}
