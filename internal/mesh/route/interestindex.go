package route

import (
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt/match"
)

// interestIndex finds whether a message matches any of the ordinary interests that a member is offered.
type interestIndex struct {
	filters match.Tree[indexedFilter]
	matched []*indexedFilter // scratch
	found   []*offer         // scratch
}

type indexedFilter struct {
	unfenced int
	fenced   *geo.Index[*offer] // nil if it would be empty
}

func (x *interestIndex) add(o *offer) {
	filter := x.filters.Ensure(o.fact.filter)
	if o.fact.fence == nil {
		filter.unfenced++
		return
	}
	if filter.fenced == nil {
		filter.fenced = new(geo.Index[*offer])
	}
	o.indexed = filter.fenced.Add(o.fact.fence, o)
}

func (x *interestIndex) remove(o *offer) {
	filter := x.filters.Get(o.fact.filter)
	if o.indexed == nil {
		filter.unfenced--
	} else {
		filter.fenced.Remove(o.indexed)
		if filter.fenced.Len() == 0 {
			filter.fenced = nil
		}
	}
	if filter.unfenced == 0 && filter.fenced == nil {
		x.filters.Delete(o.fact.filter)
	}
}

func (x *interestIndex) matches(name string, publisher *geo.Place) bool {
	x.matched = x.filters.Match(name, x.matched[:0])
	for _, filter := range x.matched {
		if filter.unfenced > 0 {
			return true
		}
		x.found = filter.fenced.Search(publisher, x.found[:0])
		if len(x.found) > 0 {
			return true
		}
	}
	return false
}
