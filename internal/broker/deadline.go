package broker

// The broker keeps and stores every time in node time, which does not jump with the system clock (see package clock).
// In a message that it gives to another part or takes from one, Expires is a date, because other nodes read it.

import "github.com/waybill-broker/waybill/internal/mqtt"

// exportExpiry changes m.Expires from node time to a date, and returns what it was.
func (b *Broker) exportExpiry(m *mqtt.Message) (deadline mqtt.Millis) {
	deadline = m.Expires
	if deadline != 0 {
		m.Expires = max(1, mqtt.MillisOf(b.nodeClock.ExportDeadline(deadline.Time())))
	}
	return deadline
}

// importExpiry changes m.Expires from a date to node time, and returns what it was.
func (b *Broker) importExpiry(m *mqtt.Message) (date mqtt.Millis) {
	date = m.Expires
	if date != 0 {
		m.Expires = max(1, mqtt.MillisOf(b.nodeClock.ImportDeadline(date.Time())))
	}
	return date
}
