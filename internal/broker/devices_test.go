package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/broker/locate"
)

const (
	ann, bob            = "owntracks/ann/phone", "owntracks/bob/phone"
	fixParis, fixBerlin = `{"_type":"location","lat":48.857,"lon":2.352}`, `{"_type":"location","lat":52.52,"lon":13.405}`
)

func withOwnTracks(r *rig) {
	r.options.Geo.Rules.Sources = []locate.Source{{Topic: "owntracks/+/+", Format: locate.OwnTracks{}}}
}

// expectOrigin publishes a message with no position, and checks which town's fence hears it: forParis, forBerlin or "".
func (r *rig) expectOrigin(from *peer, name, town string) {
	r.t.Helper()
	listener := r.connect("listener").subscribe(forParis+name, 0).subscribe(forBerlin+name, 0)
	from.publish(name, "event", 1)
	if town != "" {
		listener.hear(town+name, "event")
	}
	listener.expectNothing()
	listener.disconnect()
}

func TestAMessageIsSentFromTheDeviceThatItsTopicNames(t *testing.T) {
	r := newRig(t, withOwnTracks)
	bridge := r.connect("bridge")
	bridge.publish(ann, fixParis, 1)
	r.expectOrigin(bridge, bob+"/event", "")
	bridge.publish(bob, fixBerlin, 1)
	bridge.publish(ann, fixParis, 1)
	r.expectOrigin(bridge, bob+"/event", forBerlin)
	r.expectOrigin(bridge, ann+"/event", forParis)
	r.expectOrigin(bridge, "weather", "")

	bridge.publish(inBerlin+ann+"/info", "a prefix moves the device and the client", 1)
	r.expectOrigin(bridge, ann+"/event", forBerlin)
	r.expectOrigin(bridge, "weather", forBerlin)
	r.expectOrigin(bridge, "owntracks/eve/phone/event", "")
	bridge.publish(ann, `{"_type":"location","lat":99}`, 1)
	r.expectOrigin(bridge, ann+"/event", "")
	r.expectOrigin(bridge, bob+"/event", forBerlin)
	r.expectOrigin(r.connect("stranger"), bob+"/event", "")
}

func TestAClientWithOneDeviceMovesWithIt(t *testing.T) {
	r := newRig(t, withOwnTracks)
	phone := r.connect("phone").subscribe("news", 0)
	phone.publish(ann, fixParis, 1)
	for _, name := range []string{ann + "/event", "weather", bob + "/cmd"} {
		r.expectOrigin(phone, name, forParis)
	}
	r.connect("pub").publish(forParis+"news", "x", 1)
	phone.hear("news", "x")
	r.expectOrigin(phone.goTo("52.52,13.405"), ann+"/event", forBerlin)
}

func TestABridgeKeepsItsOwnLocation(t *testing.T) {
	tr := new(trail)
	r := newRig(t, withOwnTracks, func(r *rig) { r.hooks.LocationWatchers = []broker.LocationWatcher{tr} })
	bridge := r.connect("bridge", locatedAt("1,1"))
	for range 3 {
		bridge.publish(ann, fixParis, 1)
		bridge.publish(bob, fixBerlin, 1)
	}
	var shown []string
	for _, s := range r.Places().Clients {
		shown = append(shown, fmt.Sprint(s.Client, " ", s.Device, " ", s.Place))
	}
	assert.DeepEqual(t, shown, []string{"bridge  1,1", "bridge " + ann + " 48.857,2.352", "bridge " + bob + " 52.52,13.405"})
	tr.mu.Lock()
	defer tr.mu.Unlock()
	assert.DeepEqual(t, tr.lines, []string{"bridge from unknown to 1,1", "bridge from 1,1 to 48.857,2.352", "bridge from 48.857,2.352 to 1,1"})
}

func TestAWillIsSentFromItsDevice(t *testing.T) {
	r := newRig(t, withOwnTracks)
	listener := r.connect("listener").subscribe(forParis+"+/+/+/status", 0).subscribe(forBerlin+"+/+/+/status", 0)
	bridge := r.connect("bridge", withWill(bob+"/status", "gone", 0))
	bridge.publish(bob, fixBerlin, 1)
	bridge.publish(ann, fixParis, 1)
	bridge.drop()
	listener.hear(forBerlin+bob+"/status", "gone")
	listener.expectNothing()
}

func TestDevicesLastAsLongAsTheirSession(t *testing.T) {
	r := newRig(t, withOwnTracks)
	r.connect("bridge", persistent).publish(ann, fixParis, 1)
	r.cutPower()
	bridge := r.connect("bridge", persistent)
	r.expectOrigin(bridge, bob+"/event", "")
	bridge.publish(bob, fixBerlin, 1)
	r.cutPower()
	bridge = r.connect("bridge", persistent)
	r.expectOrigin(bridge, ann+"/event", forParis)
	r.expectOrigin(bridge, bob+"/event", forBerlin)

	r.connect("bridge").disconnect()
	r.connect("bridge", persistent)
	r.cutPower()
	r.expectOrigin(r.connect("bridge", persistent), ann+"/event", "")
}

func TestDevicesFollowTheRulesOfEachStart(t *testing.T) {
	r := newRig(t, withOwnTracks)
	r.connect("phone", persistent).publish(ann, fixParis, 1)
	r.options.Geo.Rules.Sources = slices.Clone(r.options.Geo.Rules.Sources) // The running broker still reads the old ones.
	r.options.Geo.Rules.Sources[0].Device = "owntracks/+"
	r.cutPower()
	phone := r.connect("phone", persistent)
	phone.publish(ann, fixBerlin, 1)
	r.expectOrigin(phone, "weather", forBerlin)
}

func TestEachDeviceGoesStaleByItself(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		bridge := r.connect("bridge")
		bridge.publish("owntracks/eve/phone", fixParis, 1)
		bridge.publish(ann, fixParis, 1)
		time.Sleep(40 * time.Second)
		bridge.publish(bob, fixBerlin, 1)
		time.Sleep(20 * time.Second)
		assert.Equal(t, len(r.Places().Clients), 1)
		r.expectOrigin(bridge, "owntracks/eve/phone/event", "")
		r.expectOrigin(bridge, ann+"/event", "")
		r.expectOrigin(bridge, bob+"/event", forBerlin)
	}, withOwnTracks, func(r *rig) { r.options.Geo.LocationTTL = time.Minute })
}

func TestTheLongestSilentDeviceMakesRoom(t *testing.T) {
	r := newRig(t, withOwnTracks)
	bridge, long := r.connect("bridge"), strings.Repeat("x", 60_000)
	bridge.publish(ann, fixParis, 1)
	for i := range locate.MaxSessionBytes/(2*len(long)) + 1 {
		bridge.publish(bob, fixBerlin, 1)
		bridge.publish(fmt.Sprint("owntracks/", long, "/", i), fixParis, 1)
	}
	r.expectOrigin(bridge, ann+"/event", "")
	r.expectOrigin(bridge, bob+"/event", forBerlin)
	r.awaitLog("forgot the location of a device")
}
