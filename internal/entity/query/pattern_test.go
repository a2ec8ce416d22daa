package query

import (
	"slices"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

func TestTheItemsOfAnArrayAndThePatternsOfAnExpressionShareOneBound(t *testing.T) {
	matchesAfter := func(kilobytes, patterns int) bool {
		var x Expression
		for range patterns {
			x.Conditions = append(x.Conditions, Condition{Attr: "a", Test: Like, Pattern: assert.Must(Compile("needle|z{990}"))})
		}
		assert.NoError(t, x.BoundPatterns())
		items := append(slices.Repeat([]value.Value{value.OfString(strings.Repeat("x", 1000))}, kilobytes), value.OfString("needle"))
		return x.Matches(&model.Entity{Attrs: []model.Attr{{Name: "a", Value: value.OfItems(items...)}}})
	}
	assert.Equal(t, matchesAfter(6, 1), true)
	assert.Equal(t, matchesAfter(10, 1), false)
	assert.Equal(t, matchesAfter(6, 2), false)
}
