package locate

import (
	"fmt"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
)

func TestWhichTopicsBelongToADevice(t *testing.T) {
	here := assert.Must(geo.At(1, 2))
	for _, c := range []struct {
		source         Source
		report, device string
		same, other    []string // topics that a client with only this device sends from its place, and from none
	}{
		{Source{Topic: "owntracks/+/+", Format: OwnTracks{}}, "owntracks/a/b", "owntracks/a/b",
			[]string{"owntracks/a/b/event", "owntracks/c/d/cmd", "owntracks/a", "news"}, []string{"owntracks/a/c", "owntracks/c/b/event"}},
		{Source{Topic: "site/owntracks/#", Format: OwnTracks{}}, "site/owntracks/a/b", "site/owntracks/a/b",
			[]string{"site/owntracks/a/b/event", "site/owntracks/a/b/battery"}, []string{"site/owntracks/a/c/event"}},
		{Source{Topic: "uagv/v2/+/+/state", Format: VDA5050{}}, "uagv/v2/m/1/state", "uagv/v2/m/1",
			[]string{"uagv/v2/m/1/connection", "uagv/v2/m/2/order"}, []string{"uagv/v2/m/2/connection"}},
		{Source{Topic: "uagv/v2/+/+/+", Format: VDA5050{}}, "uagv/v2/m/1/visualization", "uagv/v2/m/1",
			[]string{"uagv/v2/m/1/state", "uagv/v2/m/1/battery"}, []string{"uagv/v2/n/1/state"}},
		{Source{Topic: "uagv/#", Format: VDA5050{}}, "uagv/v2/m/1/state", "uagv/v2/m/1", []string{"uagv/v2/m/1/factsheet"}, []string{"uagv/v2/m/2/state"}},
		{Source{Topic: "robots/+", Format: VDA5050{}}, "robots/1", "robots/1", []string{"robots/1/alarm"}, []string{"robots/2"}},
		{Source{Topic: "lorry/+/gps", Format: Degrees{}}, "lorry/1/gps", "lorry/1", []string{"lorry/1/door/rear", "lorry"}, []string{"lorry/2/door"}},
		{Source{Topic: "lorry/#", Format: Degrees{}}, "lorry/1/gps", "lorry/1", []string{"lorry/1/door"}, []string{"lorry/2/door"}},
		{Source{Topic: "lorry/1/gps", Format: Degrees{}}, "lorry/1/gps", "lorry/1", []string{"lorry/1/door", "lorry/2/door"}, nil},
		{Source{Topic: "lorry/+/+", Format: Degrees{}}, "lorry/1/gps", "lorry/1/gps", []string{"lorry/1/door"}, []string{"lorry/2/door"}},
		{Source{Topic: "+/gps", Format: Degrees{}}, "car/gps", "car", []string{"car/door", "alarm"}, nil},
		{Source{Topic: "fleet/#", Format: Degrees{}, Device: "fleet/+/+"}, "fleet/eu/1/gps", "fleet/eu/1", []string{"fleet/eu/1/door"}, []string{"fleet/eu/2/door"}},
	} {
		t.Run(c.source.Topic, func(t *testing.T) {
			rules, devices := Rules{Sources: []Source{c.source}}, NewDevices(new(Usage))
			assert.Equal(t, rules.Subject(c.report).Device, c.device)
			devices.Put(Device{Name: c.device, Place: here})
			for want, names := range map[*geo.Place][]string{here: c.same, nil: c.other} {
				for _, name := range names {
					if got := devices.Origin(rules.Subject(name), here); got != want {
						t.Errorf("%s is sent from %v, want %v", name, got, want)
					}
				}
			}
		})
	}
}

func TestAFullNodeLeavesEachSessionTwoDevices(t *testing.T) {
	usage := &Usage{bytes: MaxNodeBytes}
	devices := NewDevices(usage)
	for i := range 3 {
		devices.Put(Device{Name: fmt.Sprint(i)})
		assert.Equal(t, devices.OverLimit(), i == 2)
	}
	for devices.Len() > 0 {
		devices.Remove(devices.Oldest())
	}
	assert.Equal(t, usage.bytes, MaxNodeBytes)
}

func FuzzDecodeDevice(f *testing.F) {
	golden := Device{Name: "a", Topic: "a/b", Place: assert.Must(geo.At(1e-9, 2e-9)), Located: 7, Stored: true}
	assert.Equal(f, string(golden.Append(nil)), "\x01\x07\x03a/b\x04\x01\x00\x02\x04")
	assert.DeepEqual(f, assert.Must(DecodeDevice("a", golden.Append(nil))), golden)
	f.Add(golden.Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		if device, err := DecodeDevice("a", b); err == nil {
			assert.DeepEqual(t, assert.Must(DecodeDevice("a", device.Append(nil))), device)
		}
	})
}
