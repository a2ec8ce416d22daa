package gateway

// This file holds the service's methods that list and follow events.

import (
	"context"
	"strconv"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/ledger/query"
)

// streamBatch is how many events an EventStream reads at a time.
const streamBatch = 128

// authorizeFilter refuses a filter that names an asset whose events the caller may not read.
func authorizeFilter(who *auth.Principal, filter query.EventFilter) error {
	if filter.Asset == "" {
		return nil
	}
	return authorizeRead(who, filter.Asset, eventsTopic)
}

// ListEvents returns the events that match a filter and that the caller may read, in order.
func (s *Service) ListEvents(who *auth.Principal, filter query.EventFilter, page Page) (query.List, error) {
	if err := authorizeFilter(who, filter); err != nil {
		return query.List{}, err
	}
	return s.listEvents(who, filter, page)
}

// History is ListEvents for the asset that the filter names, which must exist.
func (s *Service) History(who *auth.Principal, filter query.EventFilter, page Page) (query.List, error) {
	if err := authorizeRead(who, filter.Asset, eventsTopic); err != nil {
		return query.List{}, err
	}
	if _, err := s.ledger.Asset(filter.Asset); err != nil {
		return query.List{}, err
	}
	return s.listEvents(who, filter, page)
}

func (s *Service) listEvents(who *auth.Principal, filter query.EventFilter, page Page) (query.List, error) {
	return s.newViewer(who).events(s.ledger.ListEvents(filter, page.readableOnly(who, eventsTopic)))
}

// EventStream follows the ledger's log for one caller. It reads only when Next is called, so a slow consumer delays
// only itself. It holds no resources, and is not safe for concurrent use.
type EventStream struct {
	service *Service
	who     *auth.Principal
	filter  query.EventFilter
	after   uint64 // every event up to this seq has been returned or skipped
}

// Follow returns a stream of the events after a seq that match a filter. The caller's rights are checked for each event.
// A stream after 0 starts at the oldest event that the node has. Any other ends with op.Pruned rather than skip one.
func (s *Service) Follow(who *auth.Principal, filter query.EventFilter, after uint64) (*EventStream, error) {
	if err := authorizeFilter(who, filter); err != nil {
		return nil, err
	}
	if after == 0 {
		after = s.ledger.PrunedTo()
	}
	return &EventStream{service: s, who: who, filter: filter, after: after}, nil
}

// Next waits for at least one more event. If ctx ends first, it returns ctx's error, and the stream can still be used.
func (e *EventStream) Next(ctx context.Context) ([]query.Record, error) {
	for ctx.Err() == nil {
		changed := e.service.ledger.Changed()
		events, more, err := e.readPage()
		if err != nil || len(events) > 0 {
			return events, err
		}
		if more {
			continue
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return nil, ctx.Err()
}

// readPage advances the stream by one page, which may be empty even though more of the log remains to be read.
func (e *EventStream) readPage() (events []query.Record, more bool, err error) {
	end := e.service.ledger.Seq()
	page := Page{After: strconv.FormatUint(e.after, 10), Limit: streamBatch}
	list, err := e.service.listEvents(e.who, e.filter, page)
	if err != nil {
		return nil, false, err
	}
	if list.Next != "" {
		e.after, err = strconv.ParseUint(list.Next, 10, 64)
		return list.Items, true, err
	}
	e.after = max(e.after, end)
	if len(list.Items) > 0 {
		// A block may have been committed since end was read.
		e.after = max(e.after, list.Items[len(list.Items)-1].Seq)
	}
	return list.Items, false, nil
}
