// Package query answers questions about the ledger from its indexes. Each function reads one state.View.
package query

import (
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// Limits of one answer. A page that reaches the last two is short, and its Next goes on from there.
const (
	defaultLimit = 100
	maxPageBytes = 4 << 20
	maxExamined  = 100_000
)

// Record is an event, and the asset as the event left it.
type Record = row.Record

// Page asks for part of a list.
type Page struct {
	After string             // the Next of the page before, or "" for the first
	Limit int                // 0 is 100
	Keep  func(*Record) bool // nil keeps all
}

// List is a page of records.
type List struct {
	Items []Record
	Next  string // "" at the end
}

// pager fills a List.
type pager struct {
	Page
	List
	last            string // the cursor of the last record examined
	bytes, examined int
}

func newPager(p Page) *pager {
	if p.Limit <= 0 {
		p.Limit = defaultLimit
	}
	return &pager{Page: p}
}

// offer takes the next record, if it matches and is kept, and reports whether there is room for more.
func (p *pager) offer(r Record, cursor string, matches bool) bool {
	wanted := matches && (p.Keep == nil || p.Keep(&r))
	if p.examined == maxExamined || wanted && (len(p.Items) == p.Limit || p.bytes >= maxPageBytes) {
		p.Next = p.last
		return false
	}
	if wanted {
		p.Items, p.bytes = append(p.Items, r), p.bytes+len(r.Event)+len(r.State)
	}
	p.last = cursor
	p.examined++
	return true
}
