package roaming

// This file asks the siblings for a client's session while its CONNECT waits.

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

const (
	claimService = "sessions/claim/1"

	// ownerTimeout is how long a CONNECT waits for a linked sibling that has its session, and otherTimeout for any other.
	ownerTimeout = 10 * time.Second
	otherTimeout = 2 * time.Second
	// relinkTimeout is how long after a link has ended, or this node has started, a CONNECT waits for that link.
	relinkTimeout = 3 * time.Second
	// failoverTimeout takes its place for a sibling with replicas, one of which is about to take over.
	failoverTimeout = 8 * time.Second
	// repeatClaimAfter is how long a CONNECT waits for a session that a sibling has promised, before it asks again. The
	// promise is made before it is on disk, so a crash or a failover of the sibling can undo it.
	repeatClaimAfter = time.Second
	// claimPollInterval is how often a waiting CONNECT looks at the links and the time.
	claimPollInterval = 25 * time.Millisecond
	// maxClaimBytes is what the claims of one call may take.
	maxClaimBytes = mesh.MaxRequest - 1024
)

// claimAnswer is a sibling's answer to a claim.
type claimAnswer struct {
	Refused bool   `json:"refused,omitempty"` // it has another user's persistent session
	Later   uint64 `json:"later,omitempty"`   // it knows this higher epoch
	// Releases says that a Handover or Released is in its outbox, or soon will be.
	Releases     bool `json:"releases,omitempty"`
	HasRemainder bool `json:"has_remainder,omitempty"`
	Recorded     bool `json:"recorded,omitempty"` // its directory names the claimant now
}

// pendingClaim is a CONNECT that waits.
type pendingClaim struct {
	presence
	who      *auth.Principal
	began    time.Time
	calling  map[string]bool // a call has yet to return; by sibling, as the next three are
	askedAt  map[string]time.Time
	answers  map[string]claimAnswer
	released map[string]bool
	recorded bool
	changed  chan struct{}
	done     chan struct{}
}

func (c *pendingClaim) notify() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *pendingClaim) restart(epoch uint64) {
	c.Epoch, c.calling, c.askedAt, c.answers = epoch, map[string]bool{}, map[string]time.Time{}, map[string]claimAnswer{}
}

// shouldAsk reports whether the claim is to be sent to a linked sibling now.
func (c *pendingClaim) shouldAsk(node string) bool {
	answer, answered := c.answers[node]
	overdue := answer.Releases && !c.released[node] && time.Since(c.askedAt[node]) > repeatClaimAfter
	return !c.calling[node] && (!answered || overdue)
}

// Claim brings a client's session here if a sibling has it. The caller does not hold the lock, and calls done once it has
// opened the session or failed to.
func (r *Roaming) Claim(ctx context.Context, spec *broker.SessionSpec) (done func(), refusal *mqtt.Refusal) {
	c := &pendingClaim{
		presence: presence{address: address{ID: spec.ClientID, User: spec.Principal.User}, Persistent: spec.Expiry > 0, CleanStart: spec.CleanStart},
		who:      spec.Principal, released: map[string]bool{}, changed: make(chan struct{}, 1), done: make(chan struct{}),
	}
	for registered := false; !registered; {
		var earlier *pendingClaim
		r.store.Locked(func() {
			earlier = r.claims[c.key()]
			registered = earlier == nil
			if registered {
				r.claims[c.key()] = c
			}
		})
		if earlier != nil {
			<-earlier.done
		}
	}
	c.began = time.Now()
	poll := time.NewTicker(claimPollInterval)
	defer poll.Stop()
	for {
		var settled bool
		r.broker.Update(func(tx *broker.Txn) {
			// No session is moved for a client that this node will turn away.
			settled = c.Epoch == 0 && !r.broker.Admits(tx, spec)
			if !settled {
				settled, refusal = r.advanceClaim(tx, c)
			}
		})
		if settled || ctx.Err() != nil {
			return func() { r.endClaim(c) }, refusal
		}
		select {
		case <-c.changed:
		case <-poll.C:
		case <-ctx.Done():
		}
	}
}

func (r *Roaming) endClaim(c *pendingClaim) {
	r.broker.Update(func(tx *broker.Txn) {
		delete(r.claims, c.key())
		if res := r.live[c.key()]; c.recorded && (res == nil || res.Epoch < c.Epoch) {
			r.broadcast(tx.Batch, &parcel{Presence: &presence{address: c.address, Left: true}}, nil)
		}
	})
	close(c.done)
}

// advanceClaim asks the siblings that have not been asked, and reports whether there is nothing more to wait for.
func (r *Roaming) advanceClaim(tx *broker.Txn, c *pendingClaim) (settled bool, refusal *mqtt.Refusal) {
	r.refreshPeers(tx.Batch)
	key, waited := c.key(), time.Since(c.began)
	if c.Epoch == 0 {
		c.restart(r.newEpoch(r.knownEpoch(key)))
	}
	var releases, hasRemainder bool
	for _, answer := range c.answers {
		if answer.Refused {
			return true, refuseOtherUser()
		}
		if answer.Later != 0 && waited < otherTimeout { // A sibling's clock is ahead of ours.
			c.restart(r.newEpoch(max(answer.Later, c.Epoch)))
			break
		}
		releases, hasRemainder = releases || answer.Releases, hasRemainder || answer.HasRemainder
	}
	owner := r.owners[key]
	settled = true
	for _, s := range r.siblings {
		if s.linked && c.shouldAsk(s.name) {
			c.calling[s.name], c.askedAt[s.name] = true, time.Now()
			r.callClaim(s, c)
		}
		settled = settled && !r.waitsFor(c, s, owner)
	}
	// The session may be on its way from one sibling to another, which will pass it on.
	inTransit := (hasRemainder || len(r.remainders[key]) > 0) && r.live[key] == nil && !c.CleanStart
	if !settled || inTransit && waited < otherTimeout {
		return false, nil
	}
	if owner == nil {
		return true, nil
	}
	_, answered := c.answers[owner.Node]
	if answered && !releases && owner.Epoch < c.Epoch {
		r.setOwner(tx.Batch, key, nil) // The session has ended, and the news is on its way.
	}
	if !answered && owner.excludes(c.User) {
		return true, refuseOtherUser()
	}
	return true, nil
}

func (r *Roaming) waitsFor(c *pendingClaim, s *sibling, owner *presence) bool {
	answer, answered := c.answers[s.name]
	isOwner, waited := owner != nil && owner.Node == s.name, time.Since(c.began)
	switch {
	case c.released[s.name] || answered && !answer.Releases:
		return false
	case !s.linked:
		mayHaveIt, timeout := isOwner || answered || time.Since(r.started) < relinkTimeout, relinkTimeout
		if r.peer(s.name).HasOtherAddresses {
			timeout = failoverTimeout
		}
		return mayHaveIt && !c.CleanStart && time.Since(s.lastHeard) < timeout && waited < ownerTimeout
	case (isOwner || answered) && !c.CleanStart:
		return waited < ownerTimeout
	}
	return waited < otherTimeout
}

func refuseOtherUser() *mqtt.Refusal {
	return mqtt.Refuse(reason.NotAuthorized, mqtt.CauseForbidden,
		"this client id has another user's persistent session on another node; use another id, or have an admin end that session")
}

func (r *Roaming) noteReleased(from string, to *address) {
	if c := r.claims[to.key()]; c != nil && to.Epoch >= c.Epoch {
		c.released[from] = true
		c.notify()
	}
}

// claimCaller sends one sibling the claims, with one call under way. So a storm of connections takes few calls.
type claimCaller struct {
	waiting []*pendingClaim
	calling bool
}

func (r *Roaming) callClaim(s *sibling, c *pendingClaim) {
	s.caller.waiting = append(s.caller.waiting, c)
	if !s.caller.calling {
		s.caller.calling = r.spawn(func() { r.runClaimCalls(s) })
	}
}

func (r *Roaming) runClaimCalls(s *sibling) {
	for {
		var claims []*pendingClaim
		var epochs []uint64
		var request []json.RawMessage
		r.store.Locked(func() {
			for size := 0; len(s.caller.waiting) > 0; s.caller.waiting = s.caller.waiting[1:] {
				c := s.caller.waiting[0]
				encoded := encodeJSON(&c.presence)
				size += len(encoded) + 1
				if size > maxClaimBytes && len(claims) > 0 {
					break
				}
				if r.claims[c.key()] == c {
					claims, epochs, request = append(claims, c), append(epochs, c.Epoch), append(request, encoded)
				}
			}
			s.caller.calling = len(claims) > 0
		})
		if len(claims) == 0 {
			return
		}
		answers, err := r.callWithClaims(s.name, request)
		r.store.Locked(func() {
			for i, c := range claims {
				c.recorded = c.recorded || err == nil && answers[i].Recorded
				if c.Epoch != epochs[i] {
					continue
				}
				delete(c.calling, s.name)
				if err == nil { // Otherwise it asks again at its next poll.
					c.answers[s.name] = answers[i]
					c.notify()
				}
			}
		})
	}
}

func (r *Roaming) callWithClaims(node string, request []json.RawMessage) (answers []claimAnswer, err error) {
	ctx, cancel := context.WithTimeout(r.ctx, ownerTimeout)
	defer cancel()
	response, err := r.mesh.Call(ctx, node, claimService, encodeJSON(request))
	if err == nil {
		err = json.Unmarshal(response, &answers)
	}
	if err == nil && len(answers) != len(request) {
		err = errors.New("the answers do not match the claims")
	}
	return answers, err
}

// answerClaims serves claimService. The request is a JSON list of presences, and the response one of claimAnswers.
func (r *Roaming) answerClaims(_ context.Context, from mesh.Node, request []byte) ([]byte, error) {
	if from.Member != r.opt.Member || !r.opt.Enabled {
		return nil, errors.New("sessions move only between nodes of one member that have mesh.sessions: member")
	}
	var claims []presence
	if err := json.Unmarshal(request, &claims); err != nil {
		return nil, err
	}
	answers := make([]claimAnswer, len(claims))
	r.broker.Update(func(tx *broker.Txn) {
		r.refreshPeers(tx.Batch)
		for i, claim := range claims {
			claim.Node = from.Name
			answers[i] = r.learn(tx, &claim, true)
		}
	})
	return encodeJSON(answers), nil
}
