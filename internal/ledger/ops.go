package ledger

// This file checks ops, and writes them to the journal.

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/submit"
	"github.com/waybill-broker/waybill/internal/store"
)

// Ticket is an op's place in this node's order. Tickets rise for ever, across restarts and networks.
type Ticket = submit.Ticket

// ParseTicket reads what Ticket.Append wrote. Anything else gives the zero ticket, which is before all others.
func ParseTicket(b []byte) Ticket { return submit.ParseTicket(b) }

// Request is an op as a client sent it.
type Request struct {
	Op      op.Name
	Subject string // the asset; the user of machine.Register and machine.Revoke; the type of machine.PutModel
	Body    []byte // JSON, or a compact JWS; Op and Subject must then agree with it or be empty
	User    string // who is logged in; "" is anonymous
	Admin   bool
	Reply   []byte // stays on this node; if it is not empty, the op's Outcome is kept for Results
}

// Prepared is an op that is fit to be submitted. Its fields are what the access rules need.
type Prepared struct {
	Op             op.Name
	Subject, OpID  string
	Actor          op.Actor
	Assets         []string       // that it packs or unpacks
	Addressees     []op.Addressee // all that it names, if it is signed
	Private, Files op.PrivateSet  // that it writes or erases, without their content

	// Stage, if it is set, adds to the batch in which the op enters the journal, under the store's lock.
	Stage func(*store.Batch, Ticket)

	item             submit.Item
	countsAgainstCap bool // of a member's daily bytes
	rules            int  // if it is a vote on the rules, the version
}

// Prepare checks all of an op that needs no stored state, and resolves its location. It does no I/O.
// With a refusal, OpID is still set if it could be read.
func (l *Ledger) Prepare(r Request) (Prepared, *op.Refusal) {
	entry := machine.Entry{Admin: r.Admin, Op: r.Op, Subject: r.Subject, User: cmp.Or(r.User, "anonymous"), Body: r.Body}
	signed := parse.IsJWS(r.Body)
	switch {
	case signed:
		entry.Op, entry.Subject = "", ""
	case r.Op == "":
		return Prepared{}, op.Refuse(op.Invalid, "an op that names no op and asset must be a compact JWS")
	case !r.Op.OnAsset() && len(r.Subject) > op.MaxLabelBytes:
		return Prepared{}, op.Refuse(op.Invalid, "%s is over %d bytes long", canon.Quote(r.Subject), op.MaxLabelBytes)
	}
	member := l.opt.Identity.Card.Member
	q, refusal := machine.RulesOf(l.state.Head().Rules).Read(entry, member)
	p := Prepared{Op: q.Op.Op, Subject: q.Asset, OpID: q.OpID, Actor: q.Actor, Assets: q.Assets, Private: q.Private, Files: q.Files}
	if signed {
		p.Addressees = append(slices.Clip(q.To), op.Addressee(q.Actor), q.ConfirmBy, q.As)
	}
	if refusal != nil {
		if _, newest := machine.RulesOf(op.Rules).Read(entry, member); newest == nil {
			return p, op.Refuse(refusal.Code, "%s; rules %d take this op, once the members have run waybill network upgrade", refusal.Detail, op.Rules)
		}
		return p, refusal
	}
	if p.Op == machine.CastVote {
		if p.rules, refusal = l.rulesVotedFor(r); refusal != nil {
			return p, refusal
		}
	}
	if cmp.Or(r.Op, p.Op) != p.Op || cmp.Or(r.Subject, p.Subject) != p.Subject {
		return p, op.Refuse(op.Invalid, "the JWS is signed for %s of %s: send it as that", p.Op, canon.Quote(p.Subject))
	}
	if refusal := q.CheckOrder(l.state.Head().Directory); refusal != nil {
		return p, refusal
	}
	if signed && q.Actor != op.Actor(member+"/"+entry.User) {
		entry.User, entry.Admin = "", false // The ledger need not know who carried it.
	}
	if q.HasPlace() {
		if entry.Location, refusal = l.locate(q.Location); refusal != nil {
			return p, refusal
		}
	}
	p.countsAgainstCap = q.Capped()
	p.item = submit.Item{Reply: r.Reply, Entry: entry.Append(make([]byte, 0, 64+len(r.Subject)+len(r.Body)))}
	if p.OpID != "" {
		p.item.RetryKey = row.RetryKey(p.Actor, p.OpID)
	}
	return p, nil
}

func (l *Ledger) locate(location []byte) (*op.Location, *op.Refusal) {
	if l.opt.Locate == nil {
		return nil, op.Refuse(op.Invalid, "location: this node resolves no locations")
	}
	place, err := l.opt.Locate(location)
	if err != nil {
		return nil, op.Refuse(op.Invalid, "location: %v", err)
	}
	if !place.Valid() {
		return nil, op.Refuse(op.Invalid, "location: it is not on the globe")
	}
	return &place, nil
}

// Submit stages an op in the journal, without I/O. Once batch is synced the op will be submitted, in order, until the
// ledger has taken it. A refusal stages nothing.
func (l *Ledger) Submit(batch *store.Batch, p Prepared) (Ticket, *op.Refusal) {
	member, dailyBytes := l.opt.Identity.Card.Member, l.opt.Identity.Genesis.DailyBytes
	if p.countsAgainstCap && l.state.Head().UsedBy(member, op.TimeOf(time.Now())) >= dailyBytes {
		return Ticket{}, machine.OverCap(member, dailyBytes)
	}
	ticket, refusal := l.journal.Add(batch, p.item)
	if refusal == nil && p.Stage != nil {
		p.Stage(batch, ticket)
	}
	return ticket, refusal
}

// JournalIsFilling reports whether the journal is over half full, so that publishers should be slowed.
func (l *Ledger) JournalIsFilling() bool { return l.journal.OverHalfFull() }

// Do submits ops in order and waits for their outcomes. If ctx ends first it returns ctx's error with the outcomes
// so far. The others have Waiting set: they are on disk, and will be committed. A vote on the rules must come alone.
func (l *Ledger) Do(ctx context.Context, ops ...Prepared) ([]Outcome, error) {
	if len(ops) == 1 && ops[0].rules != 0 {
		return l.voteForRules(ctx, ops[0])
	}
	w := &waiter{outcomes: make([]Outcome, len(ops)), pending: map[Ticket]int{}, done: make(chan struct{})}
	l.opt.Journal.Throttle()
	err := l.opt.Journal.UpdateSync(context.WithoutCancel(ctx), func(batch *store.Batch) {
		for i, p := range ops {
			ticket, refusal := l.Submit(batch, p)
			w.outcomes[i] = Outcome{Ticket: ticket, OpID: p.OpID, Waiting: refusal == nil}
			if refusal != nil {
				w.outcomes[i].Code, w.outcomes[i].Detail = refusal.Code, refusal.Detail
			} else {
				w.pending[ticket] = i
			}
		}
		l.results.addWaiter(w)
	})
	if err != nil {
		l.results.removeWaiter(w)
		return nil, err
	}
	select {
	case <-w.done:
		return w.outcomes, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-l.ctx.Done():
		err = context.Canceled
	}
	if l.results.removeWaiter(w) == 0 {
		err = nil
	}
	return w.outcomes, err
}

// Anchor commits the head of this node's audit log. If ctx ends first, the anchor is still committed later.
func (l *Ledger) Anchor(ctx context.Context, anchor op.Anchor) error {
	body, err := json.Marshal(anchor)
	if err != nil {
		return err
	}
	return l.do(ctx, machine.AnchorLog, body)
}

// do commits an op that the node itself makes.
func (l *Ledger) do(ctx context.Context, name op.Name, body []byte) error {
	p, refusal := l.Prepare(Request{Op: name, Body: body, Admin: true})
	if refusal != nil {
		return refusal
	}
	outcomes, err := l.Do(ctx, p)
	if err != nil {
		return err
	}
	return outcomes[0].Err()
}
