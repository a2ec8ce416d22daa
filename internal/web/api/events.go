package api

// This file serves events, as pages and as a stream over a WebSocket.

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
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

// pingInterval is how often an idle stream is pinged, which also keeps proxies from closing it.
const pingInterval = 30 * time.Second

// eventQuery is the events that a request asks for.
type eventQuery struct {
	filter query.EventFilter
	page   gateway.Page
	after  uint64 // page.After as a seq
}

func parseEventQuery(r *http.Request, asset string) (eventQuery, error) {
	page, pageErr := pageParams(r)
	since, sinceErr := timeBoundParam(r, "since")
	until, untilErr := timeBoundParam(r, "until")
	if err := cmp.Or(pageErr, sinceErr, untilErr); err != nil {
		return eventQuery{}, err
	}
	after, err := strconv.ParseUint(cmp.Or(page.After, "0"), 10, 63)
	if err != nil {
		return eventQuery{}, op.Refuse(op.Invalid, "after is %s: it must be the seq of an event, or 0", canon.Quote(page.After))
	}
	name := op.Name(r.URL.Query().Get("op"))
	if name != "" && !slices.Contains(op.EventNames(), name) {
		return eventQuery{}, op.Refuse(op.Invalid, "op is %s: it must be one of %v", canon.Quote(name), op.EventNames())
	}
	filter := query.EventFilter{Asset: asset, Type: r.URL.Query().Get("type"), Op: name, Span: query.Span{Since: since, Until: until}}
	return eventQuery{filter: filter, page: page, after: after}, nil
}

func (h *handlers) getHistory(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	q, err := parseEventQuery(r, r.PathValue("id"))
	afterVersion, versionErr := countParam(r, "after_version")
	if err := cmp.Or(err, versionErr); err != nil {
		return err
	}
	q.filter.AfterVersion = afterVersion
	return h.eventList().serve(w, r, q.page, func(page gateway.Page) (query.List, error) {
		return h.service.History(caller.Principal, q.filter, page)
	})
}

func (h *handlers) getEvents(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	q, err := parseEventQuery(r, r.URL.Query().Get("asset"))
	if err != nil {
		return err
	}
	if strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return h.streamEvents(w, r, caller, q)
	}
	return h.eventList().serve(w, r, q.page, func(page gateway.Page) (query.List, error) {
		return h.service.ListEvents(caller.Principal, q.filter, page)
	})
}

func (h *handlers) streamEvents(w http.ResponseWriter, r *http.Request, caller *call.Caller, q eventQuery) error {
	if q.page.After != "" || q.filter.Since != 0 {
		// A start among the pruned events is refused while the answer can still have a status.
		if _, err := h.service.ListEvents(caller.Principal, q.filter, gateway.Page{After: q.page.After, Limit: 1}); err != nil {
			return err
		}
	}
	stream, err := h.service.Follow(caller.Principal, q.filter, q.after)
	if err != nil {
		return err
	}
	w.Header().Set("Waybill-Network", h.service.NetworkID())
	// The server has already checked the Origin header against auth.allowed_origins.
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil // Accept has written the response.
	}
	defer conn.CloseNow()
	ctx := conn.CloseRead(r.Context())
	for err == nil {
		err = sendNext(ctx, conn, stream)
	}
	_ = conn.Close(websocket.StatusTryAgainLater, "connect again, with after set to the last seq you have")
	return nil
}

// sendNext sends the stream's next events, or a ping if none arrives within pingInterval.
func sendNext(ctx context.Context, conn *websocket.Conn, stream *gateway.EventStream) error {
	untilPing, cancel := context.WithTimeout(ctx, pingInterval)
	defer cancel()
	events, err := stream.Next(untilPing)
	if errors.Is(err, context.DeadlineExceeded) {
		return withWriteTimeout(ctx, conn.Ping)
	}
	if err != nil {
		return err
	}
	for _, record := range events {
		send := func(ctx context.Context) error { return conn.Write(ctx, websocket.MessageText, record.Event) }
		if err := withWriteTimeout(ctx, send); err != nil {
			return err
		}
	}
	return nil
}

// withWriteTimeout disconnects a consumer that has stopped reading frames or answering pings.
func withWriteTimeout(ctx context.Context, write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, call.WriteTimeout)
	defer cancel()
	return write(ctx)
}
