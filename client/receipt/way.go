package receipt

// One receipt for an asset's whole way through several networks.

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Crossing is an asset's proven passage from one network to another.
type Crossing struct {
	From   string  `json:"from"`
	To     string  `json:"to"`
	Export *Proven `json:"export"` // signed by the validators of From
	Import *Proven `json:"import"` // signed by those of To
}

var errBrokenWay = errors.New("the crossings in the receipt do not lead to its asset: it was altered")

// VerifyWay is Verify for a receipt that may have a Way. It needs the genesis file of each network on that way, and
// lists the crossings in what it returns. The trusted point is one of the receipt's own network.
func VerifyWay(r *Receipt, networks []op.Genesis, trust Trust) (*Proven, error) {
	proven, err := verifyAmong(r, networks, trust)
	if err != nil || len(r.Way) == 0 {
		return proven, err
	}
	if len(r.Way)%2 != 0 {
		return nil, errBrokenWay
	}
	for legs := range slices.Chunk(r.Way, 2) {
		c := Crossing{From: legs[0].Network, To: legs[1].Network}
		if c.Export, err = verifyAmong(&legs[0], networks, Trust{}); err == nil {
			c.Import, err = verifyAmong(&legs[1], networks, Trust{})
		}
		if err != nil {
			return nil, fmt.Errorf("crossing %d, which needs the genesis files of both its networks: %w", len(proven.Way)+1, err)
		}
		if len(legs[0].Way)+len(legs[1].Way) > 0 || !c.isNumber(len(proven.Way)+1) || !continues(proven.Way, c.From, c.Export) {
			return nil, errBrokenWay
		}
		proven.Way = append(proven.Way, c)
	}
	if !continues(proven.Way, r.Network, proven) {
		return nil, errBrokenWay
	}
	return proven, nil
}

func verifyAmong(r *Receipt, networks []op.Genesis, trust Trust) (*Proven, error) {
	i := slices.IndexFunc(networks, func(g op.Genesis) bool { return g.Network == r.Network })
	if i < 0 && len(networks) != 1 {
		return nil, fmt.Errorf("it needs the genesis file of the network %s", canon.Quote(r.Network))
	}
	return Verify(r, networks[max(0, i)], trust) // That names both networks if they differ.
}

// isNumber reports whether the import and the export name each other, and the crossing is the asset's nth.
func (c *Crossing) isNumber(n int) bool {
	out, in := c.Export.Event, c.Import.Event
	var arrival op.Arrival
	if out == nil || in == nil || in.Op != op.Import || json.Unmarshal(in.Body, &arrival) != nil {
		return false
	}
	namesExport := arrival.Network == c.From && arrival.Asset == out.Asset && arrival.Version == out.Version
	return namesExport && exportsTo(out, c.To) && arrival.Crossings == uint64(n)
}

// exportsTo reports whether an event exports its asset to a network, by itself or in a container.
func exportsTo(e *op.Event, network string) bool {
	if e.Op == op.Carried {
		var cause op.Cause
		return json.Unmarshal(e.Body, &cause) == nil && cause.Op == op.Export && cause.Network == network
	}
	var body struct {
		Network   string `json:"network"`
		ToNetwork string `json:"to_network"` // in a signed op
	}
	return e.Op == op.Export && json.Unmarshal(e.Body, &body) == nil && cmp.Or(body.ToNetwork, body.Network) == network
}

// continues reports whether what is proven in a network is of the asset that the way has brought there.
func continues(way []Crossing, network string, p *Proven) bool {
	if len(way) == 0 {
		return true
	}
	last := way[len(way)-1]
	switch arrived := last.Import.Event; {
	case last.To != network || arrived.Asset != p.Asset:
		return false
	case p.State != nil:
		return p.State.Origin != nil && p.State.Origin.Arrived == arrived.Version
	default:
		return p.Event != nil && p.Event.Version >= arrived.Version
	}
}
