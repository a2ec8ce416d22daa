package client

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

// signedFor is how long an op that SubmitAs has signed stays valid.
const signedFor = time.Hour

// firstWait is short, so that we learn early that an op is on disk.
const firstWait = "500ms"

// UnsettledError is an op whose result did not arrive, and which may or may not take effect.
// Submitting the same op with this OpID within 24 hours is safe: it takes effect once, and returns the first result.
type UnsettledError struct {
	OpID string
	// Journalled is set if the node said that it has the op on disk. It then commits once there is a quorum.
	Journalled bool
	Err        error
}

// Error says what is known of the op.
func (e *UnsettledError) Error() string {
	if e.Journalled {
		return fmt.Sprintf("op %s is on the node's disk and will commit when the network has a quorum: %v", e.OpID, e.Err)
	}
	return fmt.Sprintf("op %s has no result, and is safe to send again with that op_id: %v", e.OpID, e.Err)
}

// Unwrap is why no result arrived.
func (e *UnsettledError) Unwrap() error { return e.Err }

// Submit sends an op for which the node vouches, and waits for its event for as long as ctx lasts.
// An op without an OpID is given one. An error that is not an *op.Refusal is an *UnsettledError.
func (c *Client) Submit(ctx context.Context, o op.Op) (*op.Event, error) {
	o = withOpID(o)
	body, err := json.Marshal(o.Body)
	if err != nil {
		return nil, op.Refuse(op.Invalid, "%v", err)
	}
	return c.submit(ctx, o, body)
}

// Signer returns what signs ops as an actor in this node's network.
func (c *Client) Signer(ctx context.Context, actor op.Actor, key ed25519.PrivateKey) (op.Signer, error) {
	status, err := c.Status(ctx)
	if err != nil {
		return op.Signer{}, err
	}
	return op.Signer{Actor: actor, Key: key, Network: status.Ledger.Network}, nil
}

// SubmitAs is Submit for an actor that has a registered key. Any node of the network takes the op.
func (c *Client) SubmitAs(ctx context.Context, signer op.Signer, o op.Op) (*op.Event, error) {
	o = withOpID(o)
	token, err := signer.Sign(o, time.Now().Add(signedFor))
	if err != nil {
		return nil, op.Refuse(op.Invalid, "%v", err)
	}
	return c.submit(ctx, o, []byte(token))
}

// SubmitAll sends up to 1000 ops, which take effect in order, and returns a result for each. One that is refused
// does not stop the others. One that has not committed when the node stops waiting has the code op.Waiting: ask
// Result for it. After an error that is no refusal, any of them may yet take effect, so give each an OpID if you will
// send them again.
func (c *Client) SubmitAll(ctx context.Context, ops []op.Op) ([]op.Result, error) {
	return submitBatch(ctx, c, ops, nil)
}

func submitBatch[T op.Op | BatchOp](ctx context.Context, c *Client, ops []T, query url.Values) ([]op.Result, error) {
	body, err := json.Marshal(ops)
	if err != nil {
		return nil, op.Refuse(op.Invalid, "%v", err)
	}
	a, err := c.do(ctx, http.MethodPost, c.address("/v1/ops", query), body)
	if err != nil {
		return nil, err
	}
	results, err := decode[[]op.Result](a.body)
	if err != nil {
		return nil, err
	}
	return *results, nil
}

// Result waits, for as long as ctx lasts, for the result of an op that this user sent within op.RetryTime. If the node
// knows of no such op, the error has the code op.NotFound. What the ledger made of the op is in the result.
func (c *Client) Result(ctx context.Context, opID string) (*op.Result, error) {
	// A path loses a level that is only dots.
	return c.await(ctx, "/v1/ops/"+strings.ReplaceAll(url.PathEscape(opID), ".", "%2E"))
}

func withOpID(o op.Op) op.Op {
	if o.OpID == "" {
		o.OpID = rand.Text()
	}
	return o
}

func assetPath(id string) string { return "/v1/assets/" + url.PathEscape(id) }

func (c *Client) submit(ctx context.Context, o op.Op, body []byte) (*op.Event, error) {
	if err := op.CheckID(o.Asset); err != nil {
		return nil, err
	}
	return c.commit(ctx, http.MethodPost, assetPath(o.Asset)+"/"+url.PathEscape(string(o.Op)), o.OpID, body)
}

// commit sends any op and waits for its result. The event of an op on the directory is empty.
func (c *Client) commit(ctx context.Context, method, path, opID string, body []byte) (*op.Event, error) {
	a, err := c.do(ctx, method, c.address(path, url.Values{"wait": {firstWait}}), body)
	return c.settle(ctx, opID, a, err)
}

// settle turns the node's answer to an op into its event, and waits for that if it has not committed yet.
func (c *Client) settle(ctx context.Context, opID string, a answer, err error) (*op.Event, error) {
	switch {
	case Code(err) != "":
		return nil, err
	case err != nil:
		return nil, &UnsettledError{OpID: opID, Err: err}
	case a.status != http.StatusAccepted:
		event, err := decode[op.Event](a.body)
		if err != nil {
			return nil, &UnsettledError{OpID: opID, Err: err}
		}
		return event, nil
	}
	result, err := c.await(ctx, a.location)
	if Code(err) != "" {
		err = fmt.Errorf("cannot ask for its result: %s", err.Error()) // The op itself was not refused.
	}
	if err != nil {
		return nil, &UnsettledError{OpID: opID, Journalled: true, Err: err}
	}
	return result.Event, result.Err()
}

// await asks for an op's result until it has one, through restarts of the node.
func (c *Client) await(ctx context.Context, location string) (*op.Result, error) {
	for retry := backoff(0); ; {
		a, err := c.do(ctx, http.MethodGet, c.address(location, nil), nil)
		switch {
		case err == nil && a.status == http.StatusOK:
			return decode[op.Result](a.body)
		case err != nil && !mayPass(err):
			return nil, err
		case !retry.pause(ctx):
			return nil, ctx.Err()
		}
	}
}
