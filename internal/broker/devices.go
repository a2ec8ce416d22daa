package broker

// This file keeps the locations of the devices that geo.locate finds behind a session. A session with one device moves
// with it. A session with several, such as a bridge, has only the location that it gave for itself, and that is all
// that the mesh is told. The devices of a stored session are stored as
//
//	'd' client-id(bytes) device-name  ->  locate.Device

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/waybill-broker/waybill/internal/broker/locate"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// storedDevice is a device that has been read from the store, and waits for resumeDevices.
type storedDevice struct {
	clientID string
	locate.Device
}

func deviceKey(clientID, name string) []byte {
	return append(record.AppendBytes(store.Devices.Key(), clientID), name...)
}

// devices is nil if none has reported a position through the session.
func (s *clientSession) devices() *locate.Devices {
	if s.geo == nil {
		return nil
	}
	return s.geo.devices
}

func (b *Broker) ensureDevices(s *clientSession) *locate.Devices {
	g := s.ensureGeo()
	if g.devices == nil {
		g.devices = locate.NewDevices(&b.geo.deviceUsage)
	}
	return g.devices
}

// moveDevice records where a device is, or with nil that it is lost.
func (b *Broker) moveDevice(tx *store.Tx, s *clientSession, name, topic string, to *geo.Place) {
	devices := b.ensureDevices(s)
	before := devices.Len()
	device, moved := devices.Put(locate.Device{Name: name, Topic: topic, Place: to, Located: b.now})
	if s.saved && (moved || b.geo.LocationTTL > 0) && (device.Stored || !tx.DiskLow()) {
		device.Stored = true
		tx.Set(deviceKey(s.who.ID, name), device.Append(nil))
	}
	for devices.OverLimit() {
		b.forgetDevice(tx, s, devices.Oldest())
		b.note("forgot the location of a device", &mqtt.Action{Client: s.who, Cause: mqtt.CauseLimit,
			Detail: "too many devices report through this node or this client; set geo.location_ttl, or spread them over more"}, 1)
	}
	switch {
	case devices.Len() == 1:
		b.setLocation(tx, s, to)
	case before == 1 && b.isStale(s.geo.ownLocated):
		b.setLocation(tx, s, nil)
	case before == 1:
		b.setLocation(tx, s, s.geo.ownPlace)
	}
}

func (b *Broker) forgetDevice(tx *store.Tx, s *clientSession, device *locate.Device) {
	s.geo.devices.Remove(device)
	if device.Stored {
		tx.Delete(deviceKey(s.who.ID, device.Name))
	}
}

// forgetStaleDevices runs before a session's devices are used. It keeps the last two without their places: a bridge
// whose devices have been silent is still a bridge.
func (b *Broker) forgetStaleDevices(tx *store.Tx, s *clientSession) {
	devices := s.devices()
	for devices.Len() > 2 && b.isStale(devices.Oldest().Located) {
		b.forgetDevice(tx, s, devices.Oldest())
	}
	for device := range devices.All() {
		if !b.isStale(device.Located) {
			return
		}
		device.Place = nil
	}
}

func (b *Broker) forgetDevices(tx *store.Tx, s *clientSession) {
	for devices := s.devices(); devices.Len() > 0; {
		b.forgetDevice(tx, s, devices.Oldest())
	}
}

func (b *Broker) restoreDevice(key, value []byte) (more bool, err error) {
	r := record.NewReader(key[1:])
	id, name := r.Text(), string(r.Rest())
	device, err := locate.DecodeDevice(name, value)
	if err != nil {
		return false, store.Damaged(fmt.Sprintf("the location of the device %q of %q", name, id), err)
	}
	b.geo.storedDevices = append(b.geo.storedDevices, storedDevice{id, device})
	return true, nil
}

// resumeDevices gives the stored devices to their sessions, except those that the rules of this start name otherwise.
func (b *Broker) resumeDevices(tx *store.Tx) {
	slices.SortFunc(b.geo.storedDevices, func(d, e storedDevice) int { return cmp.Compare(d.Located, e.Located) })
	for _, d := range b.geo.storedDevices {
		if s := b.sessions[d.clientID]; s != nil && b.geo.Rules.Subject(d.Topic).Device == d.Name {
			b.ensureDevices(s).Put(d.Device)
		} else {
			tx.Delete(deviceKey(d.clientID, d.Name))
		}
	}
	b.geo.storedDevices = nil
}
