package client

// This file submits ops that must all take effect, or none.

import (
	"context"
	"encoding/json"
	"net/url"

	"github.com/waybill-broker/waybill/client/op"
)

// BatchOp is one op of an atomic batch.
type BatchOp struct {
	// Op is an op for which the node vouches.
	Op op.Op
	// Signed, if it is set, is an op from op.Signer.Sign, and takes the place of Op. One batch may hold those of several actors.
	Signed string
}

// MarshalJSON writes an item of POST /v1/ops.
func (b BatchOp) MarshalJSON() ([]byte, error) {
	if b.Signed != "" {
		return json.Marshal(b.Signed)
	}
	return json.Marshal(b.Op)
}

// SubmitAtomic is SubmitAll for ops that must all take effect, or none. If one is refused, its result says why, and
// the others have the code op.Aborted. It needs a network that runs rules 2.
func (c *Client) SubmitAtomic(ctx context.Context, ops ...BatchOp) ([]op.Result, error) {
	return submitBatch(ctx, c, append([]BatchOp{}, ops...), url.Values{"atomic": {"true"}})
}
