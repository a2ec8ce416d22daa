package geopolicy

// This file keeps the locations of the devices that geo.locate finds behind a session. A session with one device moves
// with it. A session with several, such as a bridge, has only the location that it gave for itself, and that is all
// that the mesh is told. The devices of a stored session are stored as
//
//	'd' client-id(bytes) device-name  ->  locate.Device

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/waybill-broker/waybill/internal/broker/locate"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// storedDevice is a device that has been read from the store, and waits for Start.
type storedDevice struct {
	clientID string
	locate.Device
}

func deviceKey(clientID, name string) []byte {
	return append(record.AppendBytes(store.Devices.Key(), clientID), name...)
}

// devicesOf is nil if no device has reported a position through the session.
func (p *Policy) devicesOf(s *session.Session) *locate.Devices {
	if t := p.tracked[s]; t != nil {
		return t.devices
	}
	return nil
}

func (p *Policy) ensureDevices(s *session.Session) *locate.Devices {
	t := p.track(s)
	if t.devices == nil {
		t.devices = locate.NewDevices(&p.deviceUsage)
	}
	return t.devices
}

// Devices yields the name and the place of each located device behind a session that has several.
func (p *Policy) Devices(s *session.Session, now mqtt.Millis) iter.Seq2[string, *geo.Place] {
	return func(yield func(string, *geo.Place) bool) {
		devices := p.devicesOf(s)
		if devices.Len() < 2 {
			return
		}
		for device := range devices.All() {
			if device.Place != nil && !p.isStale(device.Located, now) && !yield(device.Name, device.Place) {
				return
			}
		}
	}
}

// moveDevice records where a device is, or with nil that it is lost.
func (p *Policy) moveDevice(tx *txn.Txn, s *session.Session, name, topic string, to *geo.Place) {
	devices, t := p.ensureDevices(s), p.track(s)
	before := devices.Len()
	device, moved := devices.Put(locate.Device{Name: name, Topic: topic, Place: to, Located: tx.Now})
	if s.Saved() && (moved || p.LocationTTL > 0) && (device.Stored || !p.store.DiskLow()) {
		device.Stored = true
		tx.Batch.Set(deviceKey(s.Client.ID, name), device.Append(nil))
	}
	for devices.OverLimit() {
		forgetOldestDevice(tx.Batch, s, devices)
		tx.Report.Warn("forgot the location of a device", &mqtt.Action{Client: s.Client, Cause: mqtt.CauseLimit,
			Detail: "too many devices report through this node or this client; set geo.location_ttl, or spread them over more"})
	}
	switch {
	case devices.Len() == 1:
		p.setLocation(tx, s, to)
	case before == 1 && p.isStale(t.ownLocated, tx.Now):
		p.setLocation(tx, s, nil)
	case before == 1:
		p.setLocation(tx, s, t.ownPlace)
	}
}

func forgetOldestDevice(batch *store.Batch, s *session.Session, devices *locate.Devices) {
	device := devices.Oldest()
	devices.Remove(device)
	if device.Stored {
		batch.Delete(deviceKey(s.Client.ID, device.Name))
	}
}

// hasStaleDevices reports whether forgetStaleDevices would change anything.
func (p *Policy) hasStaleDevices(s *session.Session, now mqtt.Millis) bool {
	devices := p.devicesOf(s)
	for device := range devices.All() {
		if !p.isStale(device.Located, now) {
			break
		}
		if device.Place != nil || devices.Len() > 2 {
			return true
		}
	}
	return false
}

// forgetStaleDevices runs before a session's devices are used. It keeps the last two without their places: a bridge
// whose devices have been silent is still a bridge.
func (p *Policy) forgetStaleDevices(tx *txn.Txn, s *session.Session) {
	if !p.hasStaleDevices(s, tx.Now) {
		return // A shared transaction gets no further.
	}
	devices := p.devicesOf(s)
	for devices.Len() > 2 && p.isStale(devices.Oldest().Located, tx.Now) {
		forgetOldestDevice(tx.Batch, s, devices)
	}
	for device := range devices.All() {
		if !p.isStale(device.Located, tx.Now) {
			return
		}
		device.Place = nil
	}
}

func (p *Policy) forgetDevices(tx *txn.Txn, s *session.Session) {
	for devices := p.devicesOf(s); devices.Len() > 0; {
		forgetOldestDevice(tx.Batch, s, devices)
	}
}

// Load reads the stored devices, before anything else uses the Policy.
func (p *Policy) Load() error {
	return p.store.ScanPrefix(store.Devices.Key(), func(key, value []byte) (more bool, err error) {
		r := record.NewReader(key[1:])
		clientID, name := r.Text(), string(r.Rest())
		device, err := locate.DecodeDevice(name, value)
		if err != nil {
			return false, store.Damaged(fmt.Sprintf("the location of the device %q of %q", name, clientID), err)
		}
		p.storedDevices = append(p.storedDevices, storedDevice{clientID, device})
		return true, nil
	})
}

// startDevices gives the stored devices to their sessions, except those that the rules of this start name otherwise.
func (p *Policy) startDevices(tx *txn.Txn, sessions *session.Set) {
	slices.SortFunc(p.storedDevices, func(d, e storedDevice) int { return cmp.Compare(d.Located, e.Located) })
	for _, d := range p.storedDevices {
		s := sessions.Get(d.clientID)
		if s != nil && p.Rules.Subject(d.Topic).Device == d.Name {
			p.ensureDevices(s).Put(d.Device)
		} else {
			tx.Batch.Delete(deviceKey(d.clientID, d.Name))
		}
	}
	p.storedDevices = nil
}
