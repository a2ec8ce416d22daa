package main

import (
	"github.com/waybill-broker/waybill/bench/audit"
	"github.com/waybill-broker/waybill/bench/broker"
	"github.com/waybill-broker/waybill/bench/costs"
	"github.com/waybill-broker/waybill/bench/fence"
	"github.com/waybill-broker/waybill/bench/ledger"
	"github.com/waybill-broker/waybill/bench/mesh"
	"github.com/waybill-broker/waybill/bench/ngsi"
	"github.com/waybill-broker/waybill/bench/outbound"
	"github.com/waybill-broker/waybill/bench/replica"
	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/bench/scale"
	"github.com/waybill-broker/waybill/bench/soak"
	"github.com/waybill-broker/waybill/bench/users"
	"github.com/waybill-broker/waybill/bench/wan"
)

// suites lists every suite, in the order of the output.
func suites() []rig.Suite {
	return []rig.Suite{
		broker.Suite(),
		costs.Suite(),
		scale.Suite(),
		users.Suite(),
		fence.Suite(),
		ledger.Suite(),
		mesh.Suite(),
		replica.Suite(),
		outbound.Suite(),
		audit.Suite(),
		ngsi.Suite(),
		soak.Suite(),
		wan.Suite(),
	}
}
