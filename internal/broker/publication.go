package broker

// This file has the state that publish.go passes through its steps.

import (
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/geopolicy"
	"github.com/waybill-broker/waybill/internal/broker/index"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// publisher is whom a message comes from.
type publisher struct {
	who        *auth.Principal
	session    *session.Session // nil if it has none
	attachment *Attachment      // nil if it has no session, and for a will
	checksText bool             // see SessionSpec
	source     geopolicy.Source // FromStore for a will
}

// publication is the state of one message on its way. The broker reuses it, so that its buffers and its last match
// serve the next message. Large structs are filled in place on this path: copying one right after it was written
// stalls the processor, which cost a fifth of the broker's speed.
type publication struct {
	broker    *Broker
	worker    *worker
	tx        *Txn
	message   *mqtt.Message
	publisher // zero for an injected message

	onceID   string           // set by parse
	matches  index.Matches    // set by match
	route    mqtt.Route       // completed by the forwarders; Stored and Full also by the other steps
	delivery session.Delivery // given to each recipient in turn
	action   mqtt.Action      // the audit record
	result   Result           // set by record

	// The last topic that the ACL allowed, and to whom.
	allowedTopic string
	allowedWho   *auth.Principal
}

// worker has the publications of one Txn.Slot. There is more than one only while a handler injects messages.
type worker struct {
	publications []*publication
	active       int

	_ [64]byte // It must not share a cache line with the next.
}

func (b *Broker) beginPublication(tx *Txn, kind mqtt.ActionKind, m *mqtt.Message) *publication {
	w := b.workers[tx.Slot]
	if w.active == len(w.publications) {
		w.publications = append(w.publications, &publication{broker: b, tx: tx, worker: w})
	}
	p := w.publications[w.active]
	w.active++
	p.message, p.publisher, p.onceID = m, publisher{}, ""
	p.action.Reset(kind, m)
	p.route.Reset(kind == mqtt.Will)
	return p
}

func (p *publication) end() {
	p.worker.active--
	p.message, p.action.Message = nil, nil // They point into the publisher's buffer.
	p.delivery.Reset(nil, 0)
}
