package api

// This file reads events: as pages, and as a WebSocket that follows the ledger's log by cursor.

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const (
	// streamBatch is how many events a stream holds in memory.
	streamBatch = 128
	// streamPatience is how long a consumer may take no frame, or answer no ping, before it is cut off.
	streamPatience = time.Minute
	// streamPing is how often a quiet stream is tested, which also keeps proxies from closing it.
	streamPing = 30 * time.Second
)

// eventQuery is the events that a caller asks for and may read.
type eventQuery struct {
	filter query.EventFilter
	page   query.Page
	after  uint64
}

func eventQueryOf(r *http.Request, caller *call.Caller, asset string) (eventQuery, error) {
	page, pageErr := call.PageOf(r)
	since, sinceErr := ledgerTime(r, "since")
	until, untilErr := ledgerTime(r, "until")
	after, err := strconv.ParseUint(cmp.Or(page.After, "0"), 10, 63)
	if err != nil {
		err = op.Refuse(op.Invalid, "after is %s: it must be the seq of an event, or 0", canon.Quote(page.After))
	}
	if asset != "" {
		if err := op.CheckID(asset); err != nil {
			return eventQuery{}, err
		}
		err = cmp.Or(err, mayRead(caller, gateway.EventsTopic(asset)))
	}
	keep := func(record *query.Record) bool { return caller.CanRead(gateway.EventsTopic(record.Asset)) }
	return eventQuery{
		filter: query.EventFilter{Asset: asset, Type: r.URL.Query().Get("type"), Span: query.Span{Since: since, Until: until}},
		page:   query.Page{After: page.After, Limit: page.Limit, Keep: keep},
		after:  after,
	}, cmp.Or(pageErr, sinceErr, untilErr, err)
}

// ledgerTime is 0, which is no bound, only if the parameter was not given.
func ledgerTime(r *http.Request, name string) (op.Time, error) {
	t, err := call.Time(r, name)
	if t.IsZero() {
		return 0, err
	}
	return max(1, op.TimeOf(t)), nil
}

func eventOf(record query.Record) []byte { return record.Event }

func (l *Ledger) getHistory(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	q, err := eventQueryOf(r, caller, r.PathValue("id"))
	if err != nil {
		return err
	}
	if _, err := l.Ledger.Asset(q.filter.Asset); err != nil {
		return err
	}
	return l.writeEvents(w, q)
}

func (l *Ledger) getEvents(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	q, err := eventQueryOf(r, caller, r.URL.Query().Get("asset"))
	if err != nil {
		return err
	}
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return l.writeEvents(w, q)
	}
	w.Header().Set("Waybill-Network", l.Ledger.Identity().Genesis.Network)
	// The server has checked Origin, against auth.allowed_origins.
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil // Accept has answered.
	}
	defer conn.CloseNow()
	if err := l.stream(conn.CloseRead(r.Context()), conn, q); err != nil {
		_ = conn.Close(websocket.StatusTryAgainLater, "connect again, with after set to the last seq you have")
	}
	return nil
}

func (l *Ledger) writeEvents(w http.ResponseWriter, q eventQuery) error {
	list, err := l.Ledger.ListEvents(q.filter, q.page)
	if err != nil {
		return err
	}
	return writeList(w, list, eventOf)
}

// stream sends events until the consumer goes or fails. It reads only when the consumer has taken what was read.
func (l *Ledger) stream(ctx context.Context, conn *websocket.Conn, q eventQuery) error {
	ping := time.NewTicker(streamPing)
	defer ping.Stop()
	for q.page.Limit = streamBatch; ctx.Err() == nil; {
		changed, end := l.Ledger.Changed(), l.Ledger.Seq()
		q.page.After = strconv.FormatUint(q.after, 10)
		list, err := l.Ledger.ListEvents(q.filter, q.page)
		if err != nil {
			return err
		}
		for _, record := range list.Items {
			err := patiently(ctx, func(ctx context.Context) error { return conn.Write(ctx, websocket.MessageText, record.Event) })
			if q.after = record.Seq; err != nil {
				return err
			}
		}
		if list.Next != "" {
			if q.after, err = strconv.ParseUint(list.Next, 10, 64); err != nil {
				return err
			}
			continue
		}
		q.after = max(q.after, end)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-ping.C:
			if err := patiently(ctx, conn.Ping); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func patiently(ctx context.Context, do func(context.Context) error) error {
	ctx, stop := context.WithTimeout(ctx, streamPatience)
	defer stop()
	return do(ctx)
}
