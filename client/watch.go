package client

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/waybill-broker/waybill/client/op"
)

// networkHeader names the network in the answer that opens an event stream. A seq means nothing in another.
const networkHeader = "Waybill-Network"

const (
	// maxEventBytes is far above the largest event.
	maxEventBytes = 4 << 20
	// pingEvery is how often a quiet connection is tested, and how long a dial or a ping may take.
	pingEvery = 15 * time.Second
)

// WatchOptions say which events to follow.
type WatchOptions struct {
	After uint64  // the seq of the last event already seen; 0 starts at the oldest that the node has
	Asset string  // only this asset's
	Type  string  // only those of assets of this type
	Op    op.Name // only those with this op
	// OnRetry, if set, is told why the connection was lost or could not be made, before each new try.
	OnRetry func(error)
}

// Watch yields events in order, those already committed and then new ones. It reconnects and resumes for as long as
// ctx lasts, so none is missed or repeated, however slowly they are taken. Its last value is an error: a refusal,
// such as op.Pruned if the node no longer has the next event, or that of ctx.
func (c *Client) Watch(ctx context.Context, w WatchOptions) iter.Seq2[op.Event, error] {
	return func(yield func(op.Event, error) bool) {
		s := stream{Client: c, watch: w, yield: yield}
		for {
			err := s.connect(ctx)
			if err == nil {
				return
			}
			if ctx.Err() == nil && mayPass(err) {
				if w.OnRetry != nil {
					w.OnRetry(err)
				}
				if s.retry.pause(ctx) {
					continue
				}
			}
			yield(op.Event{}, cmp.Or(ctx.Err(), err))
			return
		}
	}
}

// stream is one Watch, across its connections.
type stream struct {
	*Client
	watch   WatchOptions
	yield   func(op.Event, error) bool
	network string
	retry   backoff
}

// connect returns nil when the caller has had enough.
func (s *stream) connect(ctx context.Context) error {
	conn, err := s.dial(ctx)
	if err != nil {
		return err
	}
	var pinger sync.WaitGroup
	defer pinger.Wait()
	defer conn.CloseNow()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	pinger.Go(func() { keepAlive(ctx, conn) })
	conn.SetReadLimit(maxEventBytes)
	for {
		_, frame, err := conn.Read(ctx)
		if err != nil {
			return err
		}
		event, err := decode[op.Event](frame)
		if err != nil {
			return err
		}
		if s.watch.After, s.retry = event.Seq, 0; !s.yield(*event, nil) {
			return nil
		}
	}
}

func (s *stream) dial(ctx context.Context) (*websocket.Conn, error) {
	ctx, stop := context.WithTimeout(ctx, pingEvery)
	defer stop()
	query := params{}.withNumber("after", s.watch.After).with("asset", s.watch.Asset).with("type", s.watch.Type).with("op", string(s.watch.Op))
	options := &websocket.DialOptions{HTTPClient: s.HTTP, HTTPHeader: s.header()}
	conn, response, err := websocket.Dial(ctx, s.address("/v1/events", url.Values(query)), options) //nolint:bodyclose // Dial closes it.
	if err != nil {
		if response != nil && response.StatusCode >= http.StatusBadRequest {
			err = failure(response)
		}
		return nil, err
	}
	network := response.Header.Get(networkHeader)
	if s.network = cmp.Or(s.network, network); s.network != network {
		_ = conn.CloseNow() // It has carried nothing.
		return nil, op.Refuse(op.Invalid, "the node has left %s for %s, whose events are numbered afresh: watch again", s.network, network)
	}
	return conn, nil
}

// keepAlive closes a connection that has stopped answering, which makes its reader reconnect.
func keepAlive(ctx context.Context, conn *websocket.Conn) {
	defer conn.CloseNow()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pingEvery):
		}
		pinging, stop := context.WithTimeout(ctx, pingEvery)
		err := conn.Ping(pinging)
		if stop(); err != nil {
			return
		}
	}
}
