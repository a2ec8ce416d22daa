// Package webhook posts the messages of a durable session to a URL: one at a time, in order, and each until the
// receiver has acknowledged it.
package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/outbound"
)

const (
	defaultTimeout = 30 * time.Second
	// ackInterval is how long acknowledgements are gathered for the broker while a backlog is posted.
	ackInterval = 25 * time.Millisecond
	// stopGrace lets a request finish when the webhook stops, so that it is not repeated.
	stopGrace = 2 * time.Second
	// subscriptionOptions are QoS 1 and Retain Handling 2: a webhook reports what happens, and not the values from before.
	subscriptionOptions mqtt.SubscriptionOptions = 1 | 2<<4
)

// Options describe a webhook.
type Options struct {
	Filters []string
	URL     *url.URL
	TLS     *tls.Config
	Header  http.Header
	Secrets [][]byte      // each signs every request
	DropOn  []int         // the statuses after which a message is given up
	Timeout time.Duration // 0 is the default
	Backoff outbound.Backoff
}

// Spec returns the parts of a connector that make it this webhook.
func (opt Options) Spec() outbound.Spec {
	spec := outbound.Spec{Address: opt.URL.Scheme + "://" + opt.URL.Host}
	for _, filter := range opt.Filters {
		spec.Subscriptions = append(spec.Subscriptions, broker.SubscriptionSpec{Filter: filter, Options: subscriptionOptions})
	}
	spec.Run = func(ctx context.Context, connector *outbound.Connector) {
		w := &webhook{Options: opt, connector: connector, address: spec.Address, sink: &sink{connector: connector, changed: make(chan struct{}, 1)}}
		w.transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: opt.TLS, DisableCompression: true,
			IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxAnswerBytes,
		}
		defer w.transport.CloseIdleConnections()
		w.run(ctx)
	}
	return spec
}

type webhook struct {
	Options
	connector  *outbound.Connector
	address    string
	transport  *http.Transport // which, unlike a Client, follows no redirect
	sink       *sink
	attachment *broker.Attachment
	failing    bool

	answered []answer // which the broker has yet to be told
	lastAck  time.Time
}

type answer struct {
	delivery broker.DeliveryID
	accepted bool
}

// run attaches anew before each retry. The stored messages then come from the queue again, so that a retry follows
// what has happened to the session meanwhile, such as a purge or a change of its rights.
func (w *webhook) run(ctx context.Context) {
	requests, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, abort) })()
	defer w.connector.Broker.Update(func(tx *broker.Txn) { w.detach(tx, mqtt.CauseShutdown) })
	for first := true; ; first = false {
		var err error
		w.connector.Broker.Update(func(tx *broker.Txn) {
			w.detach(tx, mqtt.CauseConnectionLost)
			w.attachment, err = w.connector.Attach(tx, w.sink, windowMessages)
		})
		if err == nil {
			if first {
				w.connector.SetState(w.address, true, "")
			}
			err = w.postAll(ctx, requests)
			w.acknowledge()
		}
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			continue
		}
		w.failing = true
		w.connector.SetState(w.address, false, outbound.DescribeError(err))
		delay := w.Backoff.Next()
		if refused := new(statusError); errors.As(err, &refused) {
			delay = max(delay, refused.retryAfter)
		}
		if !outbound.Sleep(ctx, delay) {
			return
		}
	}
}

func (w *webhook) detach(tx *broker.Txn, cause mqtt.Cause) {
	if w.attachment != nil {
		w.attachment.Detach(tx, cause)
	}
	w.sink.rewind()
}

// postAll posts messages until one fails, the attachment is closed or ctx ends. It returns nil if an admin has kicked
// the session or ended it, which is no failure.
func (w *webhook) postAll(ctx, requests context.Context) error {
	for ctx.Err() == nil {
		m, closed := w.sink.first()
		switch {
		case closed != nil && closed.Cause == mqtt.CauseAdmin:
			return nil
		case closed != nil:
			return closed
		case m != nil:
			if err := w.deliver(requests, m); err != nil {
				return err
			}
		default:
			w.acknowledge()
			select {
			case <-w.sink.changed:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// deliver posts the sink's first message, and removes it unless it must be posted again.
func (w *webhook) deliver(ctx context.Context, m *message) error {
	if err := w.connector.Broker.Wait(ctx, broker.Result{Commit: m.commit}); err != nil {
		return err
	}
	err := w.post(ctx, m)
	refused, answered := errors.AsType[*statusError](err)
	switch {
	case err == nil:
		w.connector.Sent.Add(1)
	case answered && slices.Contains(w.DropOn, refused.status):
		w.connector.CountDrop(m.topic, fmt.Sprint("the receiver answered ", refused.status, ", which is in drop_on"))
	default:
		return err
	}
	w.sink.removeFirst()
	if m.delivery != 0 {
		w.answered = append(w.answered, answer{m.delivery, err == nil})
	}
	if time.Since(w.lastAck) >= ackInterval {
		w.acknowledge()
	}
	if w.failing {
		w.failing = false
		w.Backoff.Reset()
		w.connector.SetState(w.address, true, "")
	}
	return nil
}

// acknowledge tells the broker of the answers, and has it deliver more.
func (w *webhook) acknowledge() {
	w.connector.Broker.Update(func(tx *broker.Txn) {
		for _, a := range w.answered {
			w.attachment.Ack(tx, a.delivery, a.accepted)
		}
		w.attachment.Resume(tx)
	})
	w.answered, w.lastAck = w.answered[:0], time.Now()
}
