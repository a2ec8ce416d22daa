package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
)

// Asset is an asset as this node has it now.
func (c *Client) Asset(ctx context.Context, id string) (*op.Asset, error) {
	return c.asset(ctx, id, nil)
}

// AssetVersion is an asset as it was at a version.
func (c *Client) AssetVersion(ctx context.Context, id string, version uint64) (*op.Asset, error) {
	return c.asset(ctx, id, atVersion(version))
}

// AssetAt is an asset as it was at a time.
func (c *Client) AssetAt(ctx context.Context, id string, t time.Time) (*op.Asset, error) {
	return c.asset(ctx, id, params{}.with("at", op.TimeOf(t).String()))
}

func atVersion(version uint64) params {
	return params{}.with("version", strconv.FormatUint(version, 10))
}

func (c *Client) asset(ctx context.Context, id string, query params) (*op.Asset, error) {
	if err := op.CheckID(id); err != nil {
		return nil, err
	}
	return get[op.Asset](ctx, c, assetPath(id), url.Values(query))
}

// AssetFilter picks assets. Each field that is set must match.
type AssetFilter struct {
	Type      string
	State     string
	Holder    op.Actor // an actor or a service; or a member, with all its actors and services
	OfferedTo op.Addressee
	Within    string            // a fence, such as circle:52.52,13.405,500
	Hash      string            // of one of the asset's events
	Data      map[string]string // by field, or by a path with dots
	Parent    string            // the asset that they are packed in directly
	Closed    *bool
}

// Assets yields the assets that match and that the user may read, by id. It ends after the first error.
func (c *Client) Assets(ctx context.Context, f AssetFilter) iter.Seq2[op.Asset, error] {
	query := params{}.with("type", f.Type).with("state", f.State).with("holder", string(f.Holder)).
		with("offered_to", string(f.OfferedTo)).with("within", f.Within).with("hash", f.Hash).with("parent", f.Parent)
	if f.Closed != nil {
		query = query.with("closed", strconv.FormatBool(*f.Closed))
	}
	for field, value := range f.Data {
		query["data."+field] = []string{value}
	}
	return list[op.Asset](ctx, c, "/v1/assets", query)
}

// History yields an asset's events, oldest first, between two times that may each be zero.
// It ends after the first error.
func (c *Client) History(ctx context.Context, id string, since, until time.Time) iter.Seq2[op.Event, error] {
	return c.history(ctx, id, EventFilter{Since: since, Until: until})
}

func (c *Client) history(ctx context.Context, id string, f EventFilter) iter.Seq2[op.Event, error] {
	if err := op.CheckID(id); err != nil {
		return func(yield func(op.Event, error) bool) { yield(op.Event{}, err) }
	}
	return list[op.Event](ctx, c, assetPath(id)+"/events", f.params())
}

// EventFilter picks events. Each field that is set must match.
type EventFilter struct {
	Asset        string // which must exist
	Type         string // of the asset
	Op           op.Name
	Since, Until time.Time
}

func (f EventFilter) params() params {
	return params{}.with("type", f.Type).with("op", string(f.Op)).withTime("since", f.Since).withTime("until", f.Until)
}

// Events yields the events so far that match and that the user may read, oldest first. It ends after the first error.
func (c *Client) Events(ctx context.Context, f EventFilter) iter.Seq2[op.Event, error] {
	if f.Asset != "" {
		return c.history(ctx, f.Asset, f)
	}
	return list[op.Event](ctx, c, "/v1/events", f.params())
}

// EventReceipt fetches the proof of the event that gave an asset this version. It is not checked: pass it to
// receipt.Verify.
func (c *Client) EventReceipt(ctx context.Context, id string, version uint64) (*receipt.Receipt, error) {
	return c.receipt(ctx, id, atVersion(version))
}

// StateReceipt fetches the proof of an asset's present state, or that there is no such asset. It is not checked: pass
// it to receipt.Verify.
func (c *Client) StateReceipt(ctx context.Context, id string) (*receipt.Receipt, error) {
	return c.receipt(ctx, id, nil)
}

func (c *Client) receipt(ctx context.Context, id string, query params) (*receipt.Receipt, error) {
	if err := op.CheckID(id); err != nil {
		return nil, err
	}
	a, err := c.do(ctx, http.MethodGet, c.address(assetPath(id)+"/receipt", url.Values(query)), nil)
	if err != nil {
		return nil, err
	}
	return receipt.Parse(a.body)
}
