package client

// This file links networks, and fetches the proofs that pass between them.

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
)

func linkPath(network string) string { return "/v1/links/" + url.PathEscape(network) }

// Link casts the vote of the node's member to exchange assets with another network, or to resume doing so. With a zero
// trust, that network's validators are followed from its genesis file. It takes an admin. Some node needs SetVia too.
func (c *Client) Link(ctx context.Context, genesis op.Genesis, trust receipt.Trust) error {
	proposal, err := receipt.ProposeLink(genesis, trust)
	if err != nil {
		return err
	}
	return c.Vote(ctx, op.Vote{Link: proposal})
}

// Unlink casts the vote of the node's member to take nothing more from a network. It takes an admin.
func (c *Client) Unlink(ctx context.Context, network string) error {
	return c.Vote(ctx, op.Vote{Unlink: network})
}

// SetVia has this node relay a network's proofs while that is linked. Without URLs it stops relaying. It takes an admin.
func (c *Client) SetVia(ctx context.Context, network string, via op.Via) error {
	body, err := json.Marshal(via)
	if err == nil {
		_, err = c.do(ctx, http.MethodPut, c.address(linkPath(network)+"/via", nil), body)
	}
	return err
}

// ProofRequest says what a network has of the node's network already.
type ProofRequest struct {
	Network string  // that asks
	Genesis op.Hash // its own
	Height  int64   // of the last header that it has
	After   uint64  // the last packet that it has
	// Since, unless it is zero, asks for a header of this time or later. An idle network makes a block for that.
	Since op.Time
	// Wait is how long the node may wait for something new before it answers with what it has.
	Wait time.Duration
}

// LinkProofs fetches what the node's network has for another, in the order in which that must take it. It is not
// checked. The user needs the right to read $link/NETWORK.
func (c *Client) LinkProofs(ctx context.Context, r ProofRequest) ([]receipt.LinkProof, error) {
	query := params{}.with("genesis", r.Genesis.String()).withNumber("height", uint64(r.Height)).withNumber("after", r.After).
		with("wait", r.Wait.String())
	if r.Since != 0 {
		query = query.with("since", r.Since.String())
	}
	page, err := get[struct{ Items []receipt.LinkProof }](ctx, c, linkPath(r.Network)+"/proofs", url.Values(query))
	if err != nil {
		return nil, err
	}
	return page.Items, nil
}

// Relay commits a proof from a linked network. Nodes do that by themselves. A program may use it to hand in two headers
// that conflict, which freezes the link. It takes an admin.
func (c *Client) Relay(ctx context.Context, network string, proof receipt.LinkProof) error {
	return change(ctx, c, http.MethodPost, linkPath(network)+"/proofs", proof)
}

// WayReceipt is EventReceipt, or StateReceipt for version 0, with proofs of each crossing that brought the asset here.
// The node fetches those from the other networks. Pass it to receipt.VerifyWay.
func (c *Client) WayReceipt(ctx context.Context, id string, version uint64) (*receipt.Receipt, error) {
	return c.receipt(ctx, id, params{}.withNumber("version", version).with("way", "true"))
}

// ExportReceipt is WayReceipt for the event that exported an asset to a network, which is the one that asks.
// The user needs only the right to read $link/NETWORK.
func (c *Client) ExportReceipt(ctx context.Context, network, id string, version uint64) (*receipt.Receipt, error) {
	a, err := c.do(ctx, http.MethodGet, c.address(linkPath(network)+"/receipt", url.Values(atVersion(version).with("asset", id))), nil)
	if err != nil {
		return nil, err
	}
	return receipt.Parse(a.body)
}
