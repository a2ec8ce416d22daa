package test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"golang.org/x/sync/errgroup"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// custody is an asset as the manual describes it, written without the ledger's code.
type custody struct {
	version uint64
	holder  op.Actor
	offered [2]op.Actor // both empty if there is no offer
}

type custodyCall struct {
	actor op.Actor
	op    op.Op
}

type custodyAnswer struct {
	code    op.Code
	version uint64
}

// reasons lists every reason for which a call is to be refused. Which of several is given is the ledger's choice.
func (c custody) reasons(call custodyCall) (codes []op.Code) {
	note := func(code op.Code, applies bool) {
		if applies {
			codes = append(codes, code)
		}
	}
	open, accepting := c.offered[0] != "", call.op.Op == op.Accept
	note(op.VersionConflict, call.op.IfVersion != nil && *call.op.IfVersion != c.version)
	note(op.NotHolder, !accepting && call.actor != c.holder)
	note(op.OfferOpen, call.op.Op == op.Offer && open)
	note(op.NoOffer, accepting && !open)
	note(op.NotAddressee, accepting && open && call.actor != c.offered[0] && call.actor != c.offered[1])
	return codes
}

func (c custody) step(call custodyCall, answer custodyAnswer) (bool, custody) {
	if codes := c.reasons(call); len(codes) > 0 {
		return slices.Contains(codes, answer.code), c
	}
	switch c.version++; call.op.Op {
	case op.Offer:
		c.offered = [2]op.Actor{op.Actor(call.op.To[0]), op.Actor(call.op.To[1])}
	case op.Accept:
		c.holder, c.offered = call.actor, [2]op.Actor{}
	}
	return answer == custodyAnswer{version: c.version}, c
}

func custodyModel(creator op.Actor) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return custody{version: 1, holder: creator} },
		Step: func(state, call, answer any) (bool, any) {
			return state.(custody).step(call.(custodyCall), answer.(custodyAnswer))
		},
	}
}

// settle submits an op until it has the result. Its op_id makes that safe.
func settle(ctx context.Context, c *client.Client, o op.Op) (*op.Event, error) {
	for {
		event, err := c.Submit(ctx, o)
		if !errors.As(err, new(*client.UnsettledError)) || ctx.Err() != nil {
			return event, err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// contenders fight over one asset, two on each node.
type contenders struct {
	actors    []op.Actor
	start     time.Time
	version   atomic.Uint64 // the highest that any has seen
	handovers atomic.Int64
	stopped   atomic.Bool

	mu      sync.Mutex
	history []porcupine.Operation
}

func (r *contenders) contend(ctx context.Context, id int, c *client.Client) error {
	random := rand.New(rand.NewPCG(7, uint64(id)))
	other := func() op.Addressee { return op.Addressee(r.actors[(id+1+random.IntN(len(r.actors)-1))%len(r.actors)]) }
	for i, holds := 0, id == 0; !r.stopped.Load(); i++ {
		o := op.Op{Op: op.Accept, Asset: "pallet", Body: op.Body{OpID: fmt.Sprint(i)}}
		switch dice := random.IntN(10); {
		case dice == 0 || holds && dice < 3:
			o.Op, o.IfVersion = op.Update, new(r.version.Load())
		case dice == 1 || holds:
			o.Op, o.To = op.Offer, op.Addressees{other(), other()}
		}
		call := time.Since(r.start)
		event, err := settle(ctx, c, o)
		answer := custodyAnswer{code: client.Code(err)}
		if err != nil && answer.code == "" {
			return err
		}
		if err == nil {
			answer.version, holds = event.Version, o.Op != op.Offer
			if r.version.Store(event.Version); o.Op == op.Accept {
				r.handovers.Add(1)
			}
		}
		r.mu.Lock()
		r.history = append(r.history, porcupine.Operation{
			ClientId: id, Input: custodyCall{r.actors[id], o}, Output: answer, Call: int64(call), Return: int64(time.Since(r.start)),
		})
		r.mu.Unlock()
	}
	return nil
}

func TestCustodyIsLinearizableWhileValidatorsCrash(t *testing.T) {
	t.Parallel()
	nodes := startValidators(t, 4)
	commitOp(t, nodes[0], "u0", op.Create, "pallet", `{}`)
	r := &contenders{start: time.Now()}
	for id := range 2 * len(nodes) {
		r.actors = append(r.actors, op.Actor(fmt.Sprintf("m%d/u%d", id%len(nodes)+1, id)))
	}
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	var group errgroup.Group
	for id := range r.actors {
		c := actingAs(nodes[id%len(nodes)], fmt.Sprint("u", id))
		group.Go(func() error { return r.contend(ctx, id, c) })
	}
	handOver := func() {
		want := r.handovers.Load() + 3
		assert.Eventually(t, "the pallet to change hands", func() bool { return r.handovers.Load() >= want })
	}
	for _, victims := range [][]int{{0}, {1, 3}, {0, 1, 2, 3}} {
		handOver()
		for _, i := range victims {
			nodes[i].Kill()
		}
		for _, i := range victims {
			nodes[i].Start()
		}
	}
	handOver()
	r.stopped.Store(true)
	defer time.AfterFunc(harness.Patience, giveUp).Stop()
	assert.NoError(t, group.Wait())

	model := custodyModel(r.actors[0])
	if !porcupine.CheckOperations(model, r.history) {
		t.Fatalf("this history is not linearizable: %+v", r.history)
	}
	var effects uint64
	for i := range r.history {
		if r.history[i].Output.(custodyAnswer).code == "" {
			effects++
		}
	}
	assert.DeepEqual(t, awaitAgreement(t, nodes...).Seq, 1+effects)
	t.Logf("%d ops, of which %d took effect", len(r.history), effects)

	won := slices.IndexFunc(r.history, func(o porcupine.Operation) bool { return o.Output.(custodyAnswer).code == "" })
	if porcupine.CheckOperations(model, append(r.history, r.history[won])) {
		t.Fatal("the model also allows an op that took effect twice")
	}
}
