package call

import (
	"net/http"
	"strconv"
	"strings"
	"time"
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

// List is one page of items. Next is null at the end.
type List[T any] struct {
	Items []T     `json:"items"`
	Next  *string `json:"next"`
}

// NewList makes a page. next is "" at the end.
func NewList[T any](items []T, next string) List[T] {
	list := List[T]{Items: items}
	if items == nil {
		list.Items = []T{}
	}
	if next != "" {
		list.Next = &next
	}
	return list
}

// PageOf reads the parameters limit and after.
func PageOf(r *http.Request) (Page, error) {
	query := r.URL.Query()
	page := Page{Limit: DefaultLimit, After: query.Get("after")}
	if text := query.Get("limit"); text != "" {
		var err error
		if page.Limit, err = strconv.Atoi(text); err != nil || page.Limit < 1 || page.Limit > MaxLimit {
			return Page{}, Refuse("invalid", "limit is %q: it must be from 1 to %d; follow next for more", text, MaxLimit)
		}
	}
	return page, nil
}

// Time reads a parameter such as since or until, in RFC 3339 or as a date in UTC. It is zero if it was not given.
func Time(r *http.Request, name string) (time.Time, error) {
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
