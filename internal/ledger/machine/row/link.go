package row

// The rows of links, and the JSON of what an asset shows of its crossings. A row names the other network by the hash of
// its genesis file, because two networks may have one name.

import "github.com/waybill-broker/waybill/client/op"

// OutboxPrefix is where the packets for a network are.
func OutboxPrefix(network op.Hash) Key { return Outbox.Key().Bytes(network[:]) }

// OutboxKey is where the nth packet for a network is.
func OutboxKey(network op.Hash, n uint64) Key { return OutboxPrefix(network).Number(n) }

// OutboxValue is a packet behind the hash chain that ends with it.
func OutboxValue(chain op.Hash, packet []byte) []byte { return append(chain[:], packet...) }

// OutboxPacket is the packet in an OutboxValue.
func OutboxPacket(value []byte) []byte { return value[min(len(value), len(op.Hash{})):] }

// ReceivedKey is where the packets that were taken from a network are counted.
func ReceivedKey(network op.Hash) Key { return Received.Key().Bytes(network[:]) }

// ReceivedValue is that count. There is no row while it is 0.
func ReceivedValue(n uint64) []byte {
	if n == 0 {
		return nil
	}
	return Key{}.Number(n)
}

// PartKey is where the ith piece of a network's next offer waits.
func PartKey(network op.Hash, i uint64) Key { return Parts.Key().Bytes(network[:]).Number(i) }

func (o object) crossing(a *op.Asset) object {
	if e := a.Export; e != nil {
		o = o.name("export").open().text("network", e.Network)
		if len(e.To) > 0 {
			o = o.addressees("to", e.To)
		}
		o = o.time("expires", e.Expires).number("seq", e.Seq).close()
	}
	if a.Origin != nil {
		o = o.name("origin").open().origin(a.Origin).close()
	}
	return o.optional("moved_to", a.MovedTo)
}

func (o object) origin(from *op.Origin) object {
	o = o.text("network", from.Network).text("asset", from.Asset).number("version", from.Version).number("seq", from.Seq).
		text("holder", string(from.Holder)).number("arrived", from.Arrived).number("crossings", from.Crossings)
	if len(from.Route) > 0 {
		o = append(o.name("route"), '[')
		for _, stop := range from.Route {
			o = append(o.open().text("network", stop.Network).text("asset", stop.Asset).close(), ',')
		}
		o[len(o)-1] = ']'
	}
	if from.Offered {
		o = o.flag("offered", true)
	}
	return o
}

// ArrivalJSON is the body of the event that imports an asset: an op.Arrival, and the export's message if it has one.
func ArrivalJSON(a *op.Asset, message []byte) []byte {
	o := make(object, 0, 320+len(message)).open().origin(a.Origin)
	if a.Offer != nil {
		o = o.addressees("to", a.Offer.To).time("expires", a.Offer.Expires)
		if len(message) > 0 {
			o = o.raw("message", message)
		}
	}
	return o.close()
}

// ExportResultJSON is the body of the event that ends an export.
func ExportResultJSON(r op.ExportResult) []byte {
	return object(nil).open().text("network", r.Network).optional("asset", r.Asset).optional("holder", string(r.Holder)).
		optional("code", string(r.Code)).close()
}
