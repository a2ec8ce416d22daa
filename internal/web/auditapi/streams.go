package auditapi

// The answers that have no bound on their length.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/waybill-broker/waybill/internal/audit/prov"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// streamInterval is how often a stream looks for new records.
const streamInterval = 200 * time.Millisecond

func (a *API) export(w http.ResponseWriter, r *http.Request) error {
	if r.URL.Query().Get("format") == "signed" {
		return a.exportSigned(w, r)
	}
	f, err := filterOf(r, "format")
	if err != nil {
		return err
	}
	if err := a.setGapsHeader(w, r, f); err != nil {
		return err
	}
	return a.sendRDF(w, r, func(rdf *prov.Writer) error {
		for record, err := range query.Records(r.Context(), a.Recorder, f) {
			if err == nil {
				err = rdf.Trace(record)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *API) exportSigned(w http.ResponseWriter, r *http.Request) error {
	if len(r.URL.Query()) > 1 {
		return call.Refuse("invalid", "a signed export is the whole trail: leave out the filters, or choose another format")
	}
	err := call.Stream(w, a.Log, "application/octet-stream", func(out io.Writer) error { return a.Recorder.Export(r.Context(), a.Ledger, out) })
	if errors.Is(err, context.DeadlineExceeded) {
		return call.Refuse("unavailable", "the ledger has not signed the last anchor yet: try again once it has a quorum")
	}
	return err
}

func (a *API) plans(w http.ResponseWriter, r *http.Request) error {
	return a.sendRDF(w, r, func(*prov.Writer) error { return nil })
}

func (a *API) sendRDF(w http.ResponseWriter, r *http.Request, traces func(*prov.Writer) error) error {
	format := cmp.Or(prov.Format(r.URL.Query().Get("format")), prov.Turtle)
	if format.MediaType() == "" {
		return call.Refuse("invalid", "format is %q: it must be turtle, jsonld or nquads; or signed, for an export", format)
	}
	return call.Stream(w, a.Log, format.MediaType(), func(out io.Writer) error {
		rdf := prov.NewWriter(out, format, a.NetworkID)
		rdf.Plans()
		if err := traces(rdf); err != nil {
			return err
		}
		return rdf.Close()
	})
}

// stream sends each record as it was written: as a line of JSON or, on a WebSocket, as a frame.
func (a *API) stream(w http.ResponseWriter, r *http.Request) error {
	f, err := filterOf(r)
	if err != nil {
		return err
	}
	if !r.URL.Query().Has("after") && f.Since.IsZero() {
		f.After = a.Recorder.Head().Records
	}
	if err := a.setGapsHeader(w, r, f); err != nil {
		return err
	}
	if r.Header.Get("Upgrade") == "" {
		return call.Stream(w, a.Log, "application/x-ndjson", func(out io.Writer) error {
			return a.follow(r.Context(), f, func(line []byte) error {
				_, err := out.Write(append(line, '\n'))
				return err
			}, func() error {
				_, err := out.Write(nil)
				return errors.Join(err, http.NewResponseController(w).Flush())
			})
		})
	}
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}) // The server has checked Origin.
	if err != nil {
		return nil //nolint:nilerr // Accept has answered.
	}
	defer func() { _ = conn.CloseNow() }()
	ctx := conn.CloseRead(r.Context())
	_ = a.follow(ctx, f, func(line []byte) error { // Its end is the caller's cue to come back with after.
		ctx, cancel := context.WithTimeout(ctx, call.WriteTimeout)
		defer cancel()
		return conn.Write(ctx, websocket.MessageText, line)
	}, ctx.Err)
	return nil
}

func (a *API) follow(ctx context.Context, f query.Filter, emit func([]byte) error, caughtUp func() error) error {
	ticker := time.NewTicker(streamInterval)
	defer ticker.Stop()
	for {
		seen := a.Recorder.Head().Records
		for record, err := range query.AsWritten(ctx, a.Recorder, f) {
			if err != nil {
				return err
			}
			line, err := json.Marshal(record)
			if err == nil {
				err = emit(line)
			}
			if err != nil {
				return err
			}
			seen = max(seen, record.Seq)
		}
		f.After = max(f.After, seen)
		if err := caughtUp(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if err := a.Recorder.Flush(ctx); err != nil {
			return err
		}
	}
}
