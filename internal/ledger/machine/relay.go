package machine

// The op that brings a linked network's proof, and what its packets do here.

import (
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/asset"
	"github.com/waybill-broker/waybill/internal/ledger/machine/link"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// The ops of links. They are a node's own, or an admin's.
const (
	Relay op.Name = "relay" // a receipt.LinkProof, from the network that is its subject
	Pulse op.Name = "pulse" // does nothing, so that an idle network signs a header with the present time
)

// maxAcknowledged is how many packets that have arrived one proof deletes.
const maxAcknowledged = 4096

func relayRule() *opRule {
	return &opRule{
		adminOnly: true, maxBodyBytes: link.MaxProofBytes,
		fields: []string{"headers", "commitment", "received", "received_path", "first", "packets", "packet_path", "overdue"},
		run: func(r *run, _ *op.Node, q *Request, body []byte) (uint64, *op.Refusal) {
			if refusal := r.CheckLink(q.Asset); refusal != nil {
				return 0, refusal
			}
			proof, refusal := decode[receipt.LinkProof](q, body)
			if refusal != nil {
				return 0, op.Refuse(op.BadProof, "it is not a proof: %s", refusal.Detail)
			}
			return 0, r.relay(q.Asset, &proof)
		},
	}
}

func (r *run) pulse(*op.Node, string, struct{}) *op.Refusal { return nil }

// relay takes as much of a proof as the block has room for. The relayer brings the rest again.
func (r *run) relay(network string, proof *receipt.LinkProof) *op.Refusal {
	for _, header := range proof.Headers {
		r.work += (1 + len(header.Validators)) * 2 * r.rules.costs.signedOp
	}
	before := *r.State.Link(network)
	update, refusal := link.Verify(before, r.State.Genesis, proof, r.State.Time)
	if refusal != nil {
		return refusal
	}
	l := r.editLink(network) // Nothing below calls editLink, so l stays the state's.
	if *l = update.Link; l.State == op.LinkFrozen {
		return nil
	}
	for i := 0; i < len(update.Packets) && (i == 0 || !r.full()); i++ {
		l.Received, l.ReceivedChain = l.Received+1, link.Chain(l.ReceivedChain, update.Packets[i])
		r.receive(l, link.ParsePacket(update.Packets[i]))
	}
	if l.Received != before.Received {
		r.w.Set(row.ReceivedKey(l.Genesis), row.ReceivedValue(l.Received))
	}
	for i := 0; i < len(proof.Overdue) && (i == 0 || !r.full()); i++ {
		r.endIfOverdue(l, proof.Overdue[i], &update)
	}
	for end := min(update.Received, l.Sent, l.Acknowledged+maxAcknowledged); l.Acknowledged < end; {
		l.Acknowledged++
		r.w.Delete(row.OutboxKey(l.Genesis, l.Acknowledged))
		r.work += r.rules.costs.op
	}
	if *l == before {
		return op.Refuse(op.ReplayedProof, "the ledger has all that this proof of %s holds", network)
	}
	return nil
}

// receive applies one packet. It cannot refuse, or one bad packet would block all those behind it.
func (r *run) receive(l *op.Link, p link.Packet) {
	r.work += r.rules.costs.op
	switch p.Kind {
	case link.Part:
		if l.Parts < link.MaxParts {
			r.w.Set(row.PartKey(l.Genesis, l.Parts), append([]byte{}, p.Body...))
			l.Parts++
		}
	case link.Export:
		if code := r.importOffer(l, p, append(r.takeParts(l), p.Body...)); code != "" {
			r.send(l, link.AnswerTo(p.Asset, p.Seq, op.ExportResult{Code: code}))
		}
	case link.Answer:
		if result, ok := link.ParseAnswer(l.Network, p.Body); ok {
			r.endExport(l, p, result)
		}
	}
}

func (r *run) takeParts(l *op.Link) (body []byte) {
	for i := range l.Parts {
		body = append(body, r.w.Get(row.PartKey(l.Genesis, i))...)
		r.w.Delete(row.PartKey(l.Genesis, i))
	}
	l.Parts, r.work = 0, r.work+len(body)
	return body
}

func (r *run) ledgerStep() asset.Step {
	r.opStart = r.work
	return asset.Step{Actor: op.SignedByLedger, Now: r.State.Time, Seq: r.State.Commitment.Seq + 1, World: r}
}

// importOffer offers an exported asset here, or changes nothing and says why.
func (r *run) importOffer(l *op.Link, export link.Packet, body []byte) op.Code {
	if export.Deadline <= r.State.Time {
		return op.Expired // The source may have freed it already, on proof that it had not arrived.
	}
	offer, ok := link.ParseOffer(body)
	if !ok || offer.Items[0].ID != export.Asset {
		return op.Invalid
	}
	step := r.ledgerStep()
	assets, code := step.Import(r.genesis.Network, l.Network, export, offer)
	if code != "" {
		return code
	}
	for _, a := range assets {
		before := r.assets[a.Asset] // The import has loaded it, if it exists.
		if before.asset == nil {
			before.creator, _, _ = offer.To[0].Parts()
		}
		event := op.Event{Op: op.Import, Actor: step.Actor, SignedBy: op.SignedByLedger, Body: row.ArrivalJSON(a, offer.Message)}
		r.recordPrivate(&step, before.asset, a, &event)
		r.emit(event, before, a)
	}
	r.emitContents(&step, op.Cause{})
	l.Incoming++
	return ""
}

// endExport does nothing if the export that a packet names has ended, as when an answer follows a proof of absence.
func (r *run) endExport(l *op.Link, p link.Packet, result op.ExportResult) {
	before := r.load(p.Asset)
	if !asset.IsLockedBy(before.asset, l.Network, p.Seq) {
		return
	}
	name, step := op.ExportFailed, r.ledgerStep()
	if result.Code == "" {
		name = op.Moved
	}
	after := step.EndExport(before.asset, name == op.Moved)
	r.emit(op.Event{Op: name, Actor: step.Actor, SignedBy: op.SignedByLedger, Body: row.ExportResultJSON(result)}, before, after)
	r.emitContents(&step, op.Cause{Asset: p.Asset, Op: name, Seq: step.Seq})
	l.Outgoing--
}

// endIfOverdue frees the export in packet n, if the other network had not received that when its clock reached the
// deadline. It can then only refuse it.
func (r *run) endIfOverdue(l *op.Link, n uint64, proven *link.Update) {
	value := r.w.Get(row.OutboxKey(l.Genesis, n))
	r.work += len(value) + r.rules.costs.op
	if p := link.ParsePacket(row.OutboxPacket(value)); p.Kind == link.Export && n > proven.Received && p.Deadline <= proven.Time {
		r.endExport(l, p, op.ExportResult{Network: l.Network, Code: op.Expired})
	}
}
