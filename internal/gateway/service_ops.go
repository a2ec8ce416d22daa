package gateway

// This file holds the service's methods that submit ops and report their outcomes.

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
	"github.com/waybill-broker/waybill/internal/private"
	"github.com/waybill-broker/waybill/internal/store"
)

// Request is an op as a caller sent it.
type Request struct {
	Op      op.Name
	Subject string // the asset, or the user or type that an op on the directory concerns
	Body    []byte // JSON, or a compact JWS; Op and Subject must then agree with it or be empty
	// AssignOpID gives an unsigned op a random op_id if it has none, so that Outcome can find it later.
	AssignOpID bool

	returnAddress []byte          // where the relay sends the outcome of an op that came by MQTT
	upload        *private.Upload // the file that the op attaches
}

// AuthorizedOp is an op that is well formed and that its caller may submit. Only Prepare makes one.
type AuthorizedOp struct {
	prepared ledger.Prepared
	who      *auth.Principal
}

// OpID returns the op's op_id, or "" if it has none.
func (a AuthorizedOp) OpID() string { return a.prepared.OpID }

// Actor returns who acts: the signer of a signed op, and otherwise the caller.
func (a AuthorizedOp) Actor() op.Actor { return a.prepared.Actor }

// Prepare parses an op and checks that the caller may submit it. It does no I/O. With a refusal, the result cannot be
// submitted, and holds only the op_id that the caller gave, if that could be read.
func (s *Service) Prepare(who *auth.Principal, r Request) (AuthorizedOp, *op.Refusal) {
	var assignedID string
	if r.AssignOpID {
		assignedID = rand.Text()
		r.Body = parse.WithOpID(r.Body, assignedID)
	}
	prepared, refusal := s.prepareConcealed(who, r)
	if refusal == nil {
		refusal = authorizeOp(who, prepared.Op, prepared.Subject)
	}
	for i := 0; refusal == nil && i < len(prepared.Assets); i++ {
		refusal = authorizeOp(who, prepared.Op, prepared.Assets[i])
	}
	switch {
	case refusal == nil:
		return AuthorizedOp{prepared, who}, nil
	case prepared.OpID == assignedID:
		return AuthorizedOp{}, refusal
	default:
		return AuthorizedOp{prepared: ledger.Prepared{OpID: prepared.OpID}}, refusal
	}
}

// Submit writes ops to the journal in order, and waits for their outcomes until ctx ends. An op that has not been
// committed by then has Waiting set in its outcome: it is on disk, and will be committed later.
func (s *Service) Submit(ctx context.Context, ops ...AuthorizedOp) ([]ledger.Outcome, error) {
	return s.submitWith(ctx, s.ledger.Do, ops)
}

// SubmitAtomic is Submit for ops on assets that must all take effect, or none.
func (s *Service) SubmitAtomic(ctx context.Context, ops ...AuthorizedOp) ([]ledger.Outcome, error) {
	return s.submitWith(ctx, s.ledger.DoAtomic, ops)
}

func (s *Service) submitWith(ctx context.Context, do func(context.Context, ...ledger.Prepared) ([]ledger.Outcome, error), ops []AuthorizedOp) ([]ledger.Outcome, error) {
	if len(ops) == 0 {
		return nil, nil
	}
	prepared := make([]ledger.Prepared, len(ops))
	for i, authorized := range ops {
		prepared[i] = authorized.prepared
	}
	outcomes, err := do(ctx, prepared...)
	if outcomes == nil {
		return nil, err
	}
	v := s.newViewer(ops[0].who)
	defer v.close()
	for i := range outcomes {
		s.checkRetry(v.ctx, &outcomes[i])
		outcomes[i].Event = v.show(outcomes[i].Event)
	}
	return outcomes, nil // The ops are committed, even if a value could not be read.
}

// stage is Submit for a caller that has a batch open and must not wait. The op is in the journal once batch is synced.
func (s *Service) stage(batch *store.Batch, authorized AuthorizedOp) *op.Refusal {
	_, refusal := s.ledger.Submit(batch, authorized.prepared)
	return refusal
}

// Outcome finds an actor's op by its op_id, and waits for its outcome as Submit does.
func (s *Service) Outcome(ctx context.Context, who *auth.Principal, actor op.Actor, opID string) (ledger.Outcome, error) {
	outcome, err := s.awaitOutcome(ctx, who, op.Actor(s.toAlias(string(actor))), opID)
	v := s.newViewer(who)
	defer v.close()
	outcome.Event = v.show(outcome.Event)
	return outcome, cmp.Or(err, v.err)
}

func (s *Service) awaitOutcome(ctx context.Context, who *auth.Principal, actor op.Actor, opID string) (ledger.Outcome, error) {
	for {
		changed := s.ledger.Changed()
		outcome, found, err := s.ledger.Outcome(actor, opID)
		switch {
		case err != nil:
			return ledger.Outcome{}, err
		case !found:
			return ledger.Outcome{}, op.Refuse(op.NotFound,
				"%s has sent no op %s in the last 24 hours that this node knows of", canon.Quote(actor), canon.Quote(opID))
		case !outcome.Waiting && actor == s.ActorOf(who):
			return outcome, nil
		case !outcome.Waiting:
			return redactOutcome(who, outcome)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return outcome, nil
		}
	}
}

// redactOutcome limits another actor's outcome to what the caller could have learned anyway, by reading the asset's
// events or by carrying the signed op itself.
func redactOutcome(who *auth.Principal, outcome ledger.Outcome) (ledger.Outcome, error) {
	var event op.Event
	hasEvent := json.Unmarshal(outcome.Event, &event) == nil
	switch {
	case !hasEvent:
		outcome.Detail = "ask as that actor, or submit the op again, for the reason"
	case !who.CanWrite(opTopic(event.Asset, event.Op)) && !who.CanRead(eventsTopic(event.Asset)):
		return ledger.Outcome{}, op.Refuse(op.Forbidden, "that op is another actor's, on an asset whose events you may not read")
	}
	return outcome, nil
}
