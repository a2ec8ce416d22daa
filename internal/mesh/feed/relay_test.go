package feed

import (
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/siglog"
)

func TestOnlyAFewEpochsOfOneFeedAreConsidered(t *testing.T) {
	const name = "$feed/n2/a"
	producer, terms := Producer{Node: "n2"}, policy.Rules{}.Terms("", "")
	fs := &Feeds{feeds: map[string]*feed{}, usage: map[string]*usage{}, directory: map[string]Producer{"n2": producer}}
	p := &Peer{Producer: producer, Terms: func() *policy.Terms { return terms }}
	for epoch := range uint64(1000) {
		fs.updateSource(p, siglog.ID{Name: name, Epoch: epoch}, announcement{head: 1, readable: true})
	}
	assert.Equal(t, len(fs.feeds[name].offers), maxOfferedEpochs)
}
