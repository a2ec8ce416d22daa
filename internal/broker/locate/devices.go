package locate

// This file remembers where each device behind one session last was.

import (
	"container/list"
	"encoding/binary"
	"iter"
	"strings"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
)

const (
	// MaxSessionBytes bounds the memory of one session's devices. It has room for about 100,000.
	MaxSessionBytes = 32 << 20
	// MaxNodeBytes bounds the memory of all sessions' devices.
	MaxNodeBytes = 256 << 20
	// deviceOverhead is about the memory of a device, its place and its entries in the map and the list.
	deviceOverhead = 256
)

// Device is the last position that a device reported. It is stored as
//
//	version(1 byte, 1)  located(uvarint)  topic(bytes)  place(bytes)
type Device struct {
	Name    string     // see Subject.Device
	Topic   string     // of its first report, from which the rules of a later start name it again
	Place   *geo.Place // nil if it is lost
	Located mqtt.Millis
	Stored  bool // it has a record in the store
}

const deviceFormat = 1

// Append appends the stored form.
func (d *Device) Append(b []byte) []byte {
	b = binary.AppendUvarint(append(b, deviceFormat), uint64(d.Located))
	return record.AppendBytes(record.AppendBytes(b, d.Topic), d.Place.Append(nil))
}

// DecodeDevice reads what Append wrote for the device of that name, and keeps none of b.
func DecodeDevice(name string, b []byte) (Device, error) {
	r := record.NewReader(b)
	if r.Byte() != deviceFormat {
		r.Fail()
	}
	d := Device{Name: name, Located: mqtt.Millis(r.Uvarint()), Topic: r.Text(), Stored: true}
	place, err := geo.DecodePlace(r.Bytes())
	if err != nil {
		return Device{}, err
	}
	d.Place = place
	return d, r.End()
}

func (d *Device) size() int { return deviceOverhead + len(d.Name) + len(d.Topic) }

// Usage counts the memory of the devices of all sessions.
type Usage struct{ bytes int }

// Devices are those of one session, in the order of their last reports. A nil *Devices has none.
type Devices struct {
	byName map[string]*list.Element
	order  list.List // of *Device, the oldest first
	bytes  int
	usage  *Usage
}

// NewDevices makes an empty set, whose memory is counted in usage.
func NewDevices(usage *Usage) *Devices {
	return &Devices{byName: map[string]*list.Element{}, usage: usage}
}

// Len counts the devices.
func (ds *Devices) Len() int {
	if ds == nil {
		return 0
	}
	return ds.order.Len()
}

func deviceIn(e *list.Element) *Device {
	if e == nil {
		return nil
	}
	d, _ := e.Value.(*Device)
	return d
}

// Oldest is the device that has been silent for longest, or nil.
func (ds *Devices) Oldest() *Device {
	if ds == nil {
		return nil
	}
	return deviceIn(ds.order.Front())
}

// All yields the devices, the oldest first.
func (ds *Devices) All() iter.Seq[*Device] {
	return func(yield func(*Device) bool) {
		if ds == nil {
			return
		}
		for e := ds.order.Front(); e != nil && yield(deviceIn(e)); {
			e = e.Next()
		}
	}
}

// Find returns the device that a topic names, or nil. It also looks one level up, for a subtopic that a vendor has added.
func (ds *Devices) Find(subject Subject) *Device {
	if ds == nil || subject.Device == "" {
		return nil
	}
	if e := ds.byName[subject.Device]; e != nil {
		return deviceIn(e)
	}
	parent, _ := cutLastLevel(subject.Device)
	return deviceIn(ds.byName[parent])
}

// Origin is where a message that holds no position is sent from, given the location of its session.
func (ds *Devices) Origin(subject Subject, session *geo.Place) *geo.Place {
	if ds.Len() == 0 || subject.Device == "" {
		return session
	}
	switch device, several := ds.Find(subject), ds.Len() > 1; {
	case device != nil && several:
		return device.Place
	case device != nil: // The session follows its only device, and may have been moved since.
		return session
	case subject.ambiguous && (several || strings.HasPrefix(ds.Oldest().Name, subject.sharedPrefix)):
		return session
	}
	return nil
}

// Put records a report, and makes its device the youngest. It returns the device, and whether its place is news.
func (ds *Devices) Put(report Device) (device *Device, moved bool) {
	if e := ds.byName[report.Name]; e != nil {
		ds.order.MoveToBack(e)
		device = deviceIn(e)
		moved = !device.Place.Equal(report.Place)
		device.Place, device.Located = report.Place, report.Located
		return device, moved
	}
	device = new(report)
	device.Name, device.Topic = strings.Clone(report.Name), strings.Clone(report.Topic)
	ds.byName[device.Name] = ds.order.PushBack(device)
	ds.count(device.size())
	return device, true
}

// Remove forgets one of the devices.
func (ds *Devices) Remove(device *Device) {
	ds.order.Remove(ds.byName[device.Name])
	delete(ds.byName, device.Name)
	ds.count(-device.size())
}

func (ds *Devices) count(bytes int) {
	ds.bytes += bytes
	ds.usage.bytes += bytes
}

// OverLimit reports whether the oldest device has to go. A session makes room only among its own devices, and always
// keeps two, so that it is not taken for one that carries a single device.
func (ds *Devices) OverLimit() bool {
	return ds.Len() > 2 && (ds.bytes > MaxSessionBytes || ds.usage.bytes > MaxNodeBytes)
}
