package broker

import "github.com/waybill-broker/waybill/internal/mqtt"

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
