package geopolicy

// This file takes a session's location and devices from one node to another. Between nodes, their times are dates.

import (
	"github.com/waybill-broker/waybill/internal/broker/locate"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
)

// Export adds a session's location and devices to its moving state.
func (p *Policy) Export(s *session.Session, moving *state.Moving) {
	moving.Header.Place, moving.Header.Located = s.Place, p.runner.ExportDeadline(s.Located)
	for device := range p.devicesOf(s).All() {
		exported := *device
		exported.Located = p.runner.ExportDeadline(device.Located)
		moving.Devices = append(moving.Devices, state.Named{Name: device.Name, Value: exported.Append(nil)})
	}
}

// Import gives them to a new, durable session, except those that have gone stale and the devices that this node's rules
// name otherwise. Under geo.location_ttl, the session's own location counts as given now.
func (p *Policy) Import(tx *txn.Txn, s *session.Session, moving *state.Moving) {
	for _, stored := range moving.Devices {
		device, err := locate.DecodeDevice(stored.Name, stored.Value)
		if err != nil || p.Rules.Subject(device.Topic).Device != device.Name {
			continue
		}
		device.Located = min(p.runner.ImportDeadline(device.Located), tx.Now)
		devices := p.ensureDevices(s)
		devices.Put(device)
		tx.Batch.Set(deviceKey(s.Client.ID, device.Name), device.Append(nil))
		for devices.OverLimit() {
			forgetOldestDevice(tx.Batch, s, devices)
		}
	}
	if header := &moving.Header; header.Place != nil && !p.isStale(p.runner.ImportDeadline(header.Located), tx.Now) {
		p.Move(tx, s, header.Place)
	}
}
