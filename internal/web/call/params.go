package call

// This file parses the query parameters that several routes share.

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/geo"
)

// The number of items in one page of a list.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// Page is the part of a list that a caller asks for.
type Page struct {
	Limit int
	After string // the Next of the page before, or "" for the first
}

// PageParams parses the parameters limit and after.
func PageParams(r *http.Request) (Page, error) {
	query := r.URL.Query()
	page := Page{Limit: DefaultLimit, After: query.Get("after")}
	if text := query.Get("limit"); text != "" {
		var err error
		page.Limit, err = strconv.Atoi(text)
		if err != nil || page.Limit < 1 || page.Limit > MaxLimit {
			return Page{}, Refuse("invalid", "limit is %q: it must be from 1 to %d; follow next for more", text, MaxLimit)
		}
	}
	return page, nil
}

// TimeParam parses a parameter such as since or until, in RFC 3339 or as a date in UTC. It returns the
// zero time if the parameter was not given.
func TimeParam(r *http.Request, name string) (time.Time, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return time.Time{}, nil
	}
	// The + of a zone that was not escaped arrives as a space.
	if t, err := time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+")); err == nil {
		return t, nil
	}
	if t, err := time.Parse(time.DateOnly, text); err == nil {
		return t, nil
	}
	return time.Time{}, Refuse("invalid", "%s is %q: write a time as 2026-01-05T08:00:00Z", name, text)
}

// WithinParam parses the parameter within. If that was not given it returns nil, the fence that contains every place.
func WithinParam(r *http.Request, atlas *geo.Atlas) (*geo.Fence, error) {
	if !r.URL.Query().Has("within") {
		return nil, nil
	}
	fence, err := atlas.Fence(r.URL.Query().Get("within"))
	if err != nil {
		return nil, Refuse("invalid", "within: %v", err)
	}
	if fence.Moves() {
		return nil, Refuse("invalid", "within: a request has no location to be near; write circle:LAT,LON,METRES")
	}
	return fence, nil
}
