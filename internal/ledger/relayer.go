package ledger

// The relayer fetches a linked network's proofs and commits them here. It keeps no position of its own: the link in the
// ledger's state says what comes next. So it resumes after a crash, and any number of nodes can relay at once.

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/link"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

const (
	// relayWait is how long the other side may hold a request while it has nothing new, and relayTimeout ends the request.
	relayWait, relayTimeout = 5 * time.Second, 35 * time.Second
	// renewAfter is the age at which the light client's header is replaced, although no packet needs that.
	renewAfter = op.TrustingPeriod / 14
	// After a try that commits nothing the relayer pauses. The pause doubles while tries fail.
	firstRelayPause, lastRelayPause = 100 * time.Millisecond, 5 * time.Second
	// lostRaceDelay is how long a relayer that has lost a race lets the winner go first, so that blocks hold each proof once.
	lostRaceDelay = 500 * time.Millisecond
)

type relayer struct {
	ledger     *Ledger
	network    string
	httpClient *http.Client
	clients    []*client.Client
	stop       context.CancelFunc

	// The most that was proven of the other network: how many of this one's packets it has, and its time.
	received uint64
	time     op.Time
	lostRace bool // another relayer was first with this one's last proofs

	mu      sync.Mutex
	problem string
	relayed uint64
	refused map[op.Code]uint64
}

func (r *relayer) run(ctx context.Context) {
	defer r.httpClient.CloseIdleConnections()
	for turn, pause := 0, firstRelayPause; ctx.Err() == nil; {
		head := r.ledger.state.Head()
		if link.Check(head.Link(r.network), r.network, op.TimeOf(time.Now())) != nil {
			r.setProblem(nil)
			select {
			case <-ctx.Done():
			case <-head.Replaced:
			}
			continue
		}
		c := r.clients[turn%len(r.clients)]
		committed, err := r.relayOnce(ctx, c)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			pause, err = min(2*pause, lastRelayPause), fmt.Errorf("through %s: %w", c.URL, err)
		} else {
			pause = firstRelayPause
		}
		r.setProblem(err)
		if committed {
			continue
		}
		turn++ // A node that has nothing new may be behind, or be hiding it.
		sleep(ctx, pause)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func (r *relayer) setProblem(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.problem
	r.problem = ""
	if err != nil {
		r.problem = fmt.Sprintf("%.500v", err)
	}
	switch {
	case before == "" && err != nil:
		r.ledger.opt.Log.Warn("cannot relay a linked network's proofs", "network", r.network, "error", r.problem)
	case before != "" && err == nil:
		r.ledger.opt.Log.Info("a linked network's proofs are being relayed again", "network", r.network)
	}
}

// count notes what became of a proof. That another relayer was first is no error.
func (r *relayer) count(refusal *op.Refusal) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if refusal == nil {
		r.relayed++
		return nil
	}
	r.refused[refusal.Code]++
	if refusal.Code == op.ReplayedProof {
		return nil
	}
	return refusal
}

// relayOnce fetches what is new, and reports whether the ledger took any of it.
func (r *relayer) relayOnce(ctx context.Context, c *client.Client) (committed bool, _ error) {
	if r.ledger.engine.CatchingUp() {
		return false, nil
	}
	request, err := state.Read(r.ledger.state, func(v state.View) (client.ProofRequest, error) { return r.request(v), nil })
	if err != nil {
		return false, err
	}
	fetchCtx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	proofs, err := c.LinkProofs(fetchCtx, request)
	if err != nil {
		return false, err
	}
	if r.lostRace {
		sleep(ctx, lostRaceDelay)
	}
	ops, err := state.Read(r.ledger.state, func(v state.View) ([]Prepared, error) { return r.prepare(v, proofs) })
	if len(ops) == 0 || ctx.Err() != nil {
		return false, err
	}
	outcomes, commitErr := r.ledger.Do(ctx, ops...)
	if commitErr != nil {
		return false, commitErr
	}
	for _, outcome := range outcomes {
		committed = committed || outcome.Code == ""
		err = cmp.Or(err, r.count(op.RefusalOf(outcome.Err())))
	}
	r.lostRace = !committed
	if committed {
		return true, nil // If the block had no room for all, the rest was refused, and is fetched again.
	}
	return false, err
}

// request asks for a header from the time at which one would next be of use: to renew the link, or to show that an export
// has not arrived by its deadline.
func (r *relayer) request(v state.View) client.ProofRequest {
	l, now := v.Link(r.network), time.Now()
	request := client.ProofRequest{Network: v.Directory.Network, Genesis: v.Genesis, Height: l.Height, After: l.Received, Wait: relayWait}
	if needsRenewal(l, now) {
		request.Since = op.TimeOf(now.Add(-renewAfter / 2))
		return request
	}
	overdue, next := query.Overdue(v, l, max(r.received, l.Acknowledged), max(r.time, l.Time))
	request.Since = next
	if len(overdue) > 0 {
		request.Wait = 0
	}
	return request
}

func needsRenewal(l *op.Link, now time.Time) bool { return now.Sub(l.Time.Std()) > renewAfter }

// prepare verifies proofs as the ledger will, so that what is false or of no use costs no block. It returns the ops for
// those before the first that fails, and that failure.
//
// If only a proof's packets fail, as all do on a link with the wrong genesis file, the rest of that proof is still used.
// It can show that this network's exports have expired, and they must end before the link can be replaced.
func (r *relayer) prepare(v state.View, proofs []receipt.LinkProof) (ops []Prepared, failure error) {
	l, now := *v.Link(r.network), time.Now()
	for i := 0; i < len(proofs) && failure == nil; i++ {
		proof := &proofs[i]
		proof.Overdue = nil
		update, refusal := link.Verify(l, v.Genesis, proof, op.TimeOf(now))
		if refusal != nil {
			failure = r.count(refusal)
		}
		if refusal != nil && refusal.Code == op.BadProof && len(proof.Packets) > 0 {
			proof.First, proof.Packets, proof.PacketPath = 0, nil, receipt.Path{}
			update, refusal = link.Verify(l, v.Genesis, proof, op.TimeOf(now))
		}
		if refusal != nil {
			break
		}
		r.received, r.time = max(r.received, update.Received), max(r.time, update.Time)
		isLast := i == len(proofs)-1 || failure != nil
		if proof.Commitment != nil && isLast {
			proof.Overdue, _ = query.Overdue(v, &l, update.Received, update.Time)
		}
		isLater := update.Link.Height > l.Height
		useful := len(update.Packets)+len(proof.Overdue) > 0 || update.Link.State == op.LinkFrozen ||
			isLater && (update.Link.NextValidators != l.NextValidators || needsRenewal(&l, now))
		if !useful {
			continue
		}
		body, err := json.Marshal(proof)
		if err != nil {
			return ops, err
		}
		p, refusal := r.ledger.Prepare(Request{Op: machine.Relay, Subject: r.network, Body: body, Admin: true})
		if refusal != nil {
			return ops, r.count(refusal)
		}
		ops, l = append(ops, p), update.Link
		if l.State == op.LinkFrozen {
			break
		}
		for _, packet := range update.Packets {
			l.Received, l.ReceivedChain = l.Received+1, link.Chain(l.ReceivedChain, packet)
		}
	}
	return ops, failure
}
