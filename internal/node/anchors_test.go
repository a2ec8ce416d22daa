package node

import (
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node/config"
)

func TestOnlyALoneNodeAnchorsHourlyAndOnlyByDefault(t *testing.T) {
	byDefault := config.Default("").Audit.AnchorInterval
	lone, two := &op.Directory{Nodes: make([]op.Node, 1)}, &op.Directory{Nodes: make([]op.Node, 2)}
	assert.Equal(t, anchorInterval(byDefault, lone), time.Hour)
	assert.Equal(t, anchorInterval(byDefault, two), time.Minute)
	assert.Equal(t, anchorInterval(time.Minute, lone), time.Minute)
}
