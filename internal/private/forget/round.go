package forget

// This file runs one round on one node. Purging a large store can outlast a request over the mesh, so a sibling answers
// that it is still at work, and is asked again.

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"time"

	"github.com/waybill-broker/waybill/internal/store"
)

const maxWaitingRounds = 64

var errBusy = errors.New("too many users are being forgotten at once")

type request struct {
	ID   string `json:"id"`
	User string `json:"user"`
	Last bool   `json:"last"` // the round that purges
}

type response struct {
	Done   bool   `json:"done"`
	Result Result `json:"result"`
}

type round struct {
	request
	done   chan struct{} // closed once result and err are set
	result Result
	err    error
}

func (f *Forgetter) runRounds(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-f.rounds:
			r.result, r.err = f.erase(ctx, r.request)
			r.User = ""
			close(r.done)
		}
	}
}

func (f *Forgetter) erase(ctx context.Context, r request) (result Result, err error) {
	result = Result{Node: f.opt.Node, Erased: map[string]int{}, Last: r.Last}
	for _, erase := range f.opt.Erasers {
		err = errors.Join(err, erase(ctx, r.User, &result))
	}
	if err != nil || !r.Last {
		return result, errors.Join(err, f.opt.Store.Sync(ctx))
	}
	f.opt.Store.Update((*store.Batch).MarkAllForPurge)
	return result, errors.Join(f.opt.Store.Purge(ctx), f.opt.Purge(ctx))
}

func (f *Forgetter) begin(r request) (*round, error) {
	next := &round{request: r, done: make(chan struct{})}
	select {
	case f.rounds <- next:
		return next, nil
	default:
		return nil, errBusy
	}
}

func (f *Forgetter) runOn(ctx context.Context, node string, r request) (Result, error) {
	if node != f.opt.Node {
		return f.runOnSibling(ctx, node, r)
	}
	own, err := f.begin(r)
	if err != nil {
		return Result{}, err
	}
	select {
	case <-ctx.Done():
		return Result{}, ctx.Err()
	case <-own.done:
		return own.result, own.err
	}
}

func (f *Forgetter) runOnSibling(ctx context.Context, node string, r request) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, siblingTimeout)
	defer cancel()
	r.ID = rand.Text()
	encoded, err := json.Marshal(r)
	var answer response
	for err == nil && !answer.Done {
		var text []byte
		call, cancel := context.WithTimeout(ctx, 2*answerTimeout)
		text, err = f.opt.Siblings.Call(call, node, Service, encoded)
		cancel()
		if err == nil {
			err = json.Unmarshal(text, &answer)
		}
	}
	if answer.Result.Erased == nil {
		answer.Result.Erased = map[string]int{}
	}
	answer.Result.Node = node
	return answer.Result, err
}

// Serve takes a sibling's request.
func (f *Forgetter) Serve(ctx context.Context, encoded []byte) ([]byte, error) {
	var r request
	if err := json.Unmarshal(encoded, &r); err != nil || r.User == "" {
		return nil, errors.New("the erasure request names no user")
	}
	served, err := f.roundFor(r)
	if err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(answerTimeout):
		return json.Marshal(response{})
	case <-served.done:
	}
	if served.err != nil {
		return nil, served.err
	}
	return json.Marshal(response{Done: true, Result: served.result})
}

// roundFor returns the round that a request began, and otherwise begins one. It drops the finished rounds. A sibling
// either waits for such a round in Serve already, or asks again and so has it run again.
func (f *Forgetter) roundFor(r request) (*round, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	served := f.served[r.ID]
	for id, other := range f.served {
		select {
		case <-other.done:
			delete(f.served, id)
		default:
		}
	}
	if served != nil {
		return served, nil
	}
	served, err := f.begin(r)
	if err == nil {
		f.served[r.ID] = served
	}
	return served, err
}
