package broker_test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/broker/locate"
	"github.com/waybill-broker/waybill/internal/geo"
)

// Two towns, and a fence around each.
const (
	inBerlin, inParis   = "$geo/at/52.52,13.405/", "$geo/at/48.857,2.352/"
	forBerlin, forParis = "$geo/in/circle:52.52,13.405,9000/", "$geo/in/circle:48.857,2.352,9000/"
)

func fenceOf(t *testing.T, text string) *geo.Fence {
	t.Helper()
	f, err := new(geo.Atlas).Fence(text)
	assert.Equal(t, err, nil)
	return f
}

func (p *peer) goTo(location string) *peer {
	p.t.Helper()
	p.publish(broker.LocationTopic, location, 1)
	return p
}

func userProperties(pairs ...string) *packets.Properties {
	props := new(packets.Properties)
	for pair := range slices.Chunk(pairs, 2) {
		props.User = append(props.User, packets.User{Key: pair[0], Value: pair[1]})
	}
	return props
}

func locatedAt(location string) func(*packets.Connect) {
	return func(c *packets.Connect) { c.Properties.User = userProperties("location", location).User }
}

func TestASubscriptionsFenceLimitsPublishers(t *testing.T) {
	r := newRig(t)
	polygon := "$geo/in/" + url.PathEscape("POLYGON((13 52, 14 52, 14 53, 13 53))") + "/"
	sub, pub := r.connect("sub").subscribe(polygon+"road/+", 0), r.connect("pub")
	pub.publish("road/1", "from nowhere", 1)
	pub.publish(inParis+"road/1", "from afar", 1)
	pub.publish(inBerlin+"road/1", "from inside", 1)
	pub.publish("road/2", "still inside", 1)
	pub.goTo("").publish("road/2", "from nowhere again", 1)
	sub.hear(polygon+"road/1", "from inside")
	sub.hear(polygon+"road/2", "still inside")
	sub.expectNothing()
}

func TestAMessagesFenceLimitsSubscribers(t *testing.T) {
	r := newRig(t)
	inside := r.connect("inside").subscribe(inBerlin+"road", 0)
	outside, lost := r.connect("outside", locatedAt("48.857,2.352")).subscribe("road", 0), r.connect("lost").subscribe("road", 0)
	pub := r.connect("pub")
	pub.publish("$geo/in/near:9000/road", "near nobody", 1)
	pub.publish("$ttl/60/"+forBerlin+"$once/1/road", "in town", 1)
	pub.publish("$geo/in/near:9000/"+inParis+"road", "near me", 1)
	inside.hear(inBerlin+"road", "in town")
	outside.hear("road", "near me")
	for _, p := range []*peer{inside, outside, lost} {
		p.expectNothing()
	}
	r.awaitLog("reach nobody", "has no location")
}

func TestUserPropertiesSayTheSameAndAreNotPassedOn(t *testing.T) {
	r := newRig(t)
	sub, pub := r.connect("sub"), r.connect("pub")
	assert.Equal(t, sub.trySubscribe(packets.SubOptions{Topic: "road"}, userProperties("fence", "near:500", "location", "1,2")), 0)
	sub.subscribe("$geo/#", 0)
	pub.goTo("1,2").publish("road", "far", 1, userProperty("location", "1,3"))
	pub.publish("road", "elsewhere", 1, userProperty("location", "1,2"), userProperty("fence", "circle:5,5,1"))
	pub.publish("road", "close", 1, userProperty("location", "1,2.001"), userProperty("colour", "red"), userProperty("fence", "near:200"))
	assert.Equal(t, fmt.Sprint(sub.hear("road", "close").Properties.User), "[{colour red}]")
	sub.expectNothing()
}

func TestBadGeoIsRefusedAndChangesNothing(t *testing.T) {
	r := newRig(t)
	all, pub := r.connect("all").subscribe(inBerlin+"road", 0), r.connect("pub").goTo("52.52,13.405")
	for prefix, cause := range map[string]string{
		"$geo/at/120,50/":                     "swapped",
		"$geo/in/zone:moon/":                  "unknown zone",
		inParis + "$geo/in/near:-1/":          "negative",
		"$geo/in/POLYGON((0 0,2 2,2 0,0 2))/": "crosses itself",
		"$geo/in//":                           "FENCE",
		forBerlin + forParis:                  "twice",
	} {
		pub.send(pub.message(prefix+"road", "x", 1))
		if ack := expect[*packets.Puback](pub); ack.ReasonCode < 0x80 || !strings.Contains(ack.Properties.ReasonString, cause) {
			t.Errorf("%s: got %v", prefix, ack)
		}
		assert.Equal(t, pub.trySubscribe(packets.SubOptions{Topic: prefix + "road"}, nil), packets.SubackTopicFilterinvalid)
	}
	assert.Equal(t, pub.tryPublish(broker.LocationTopic, "NaN,1", 1), packets.PubackPayloadFormatInvalid)
	assert.Equal(t, pub.tryPublish("road", "x", 1, userProperty("fence", "near:9000"), userProperty("fence", "near:1")), packets.PubackTopicNameInvalid)
	assert.Equal(t, r.tryConnect("lost", locatedAt("here")).connack.ReasonCode, packets.ConnackImplementationSpecificError)
	assert.Equal(t, r.tryConnect("late", withWill("$geo/in/zone:moon/road", "x", 0)).connack.ReasonCode, packets.ConnackTopicNameInvalid)
	pub.publish("$geo/in/near:10/road", "from where it was", 1)
	all.hear(inBerlin+"road", "from where it was")
}

func TestAWillIsSentFromTheLastLocation(t *testing.T) {
	r := newRig(t)
	there, elsewhere := r.connect("there").subscribe(inParis+"gone", 0), r.connect("elsewhere").subscribe(inBerlin+"gone", 0)
	r.connect("car", locatedAt("52.52,13.405"), withWill("$geo/in/near:100/gone", "car", 0)).goTo("48.857,2.352").drop()
	there.hear(inParis+"gone", "car")
	elsewhere.expectNothing()
}

func TestSharedWorkGoesToAMemberWhoPasses(t *testing.T) {
	r := newRig(t)
	berlin := r.connect("berlin", persistent).subscribe("$share/g/"+inBerlin+"job", 1)
	paris, pub := r.connect("paris").subscribe("$share/g/"+inParis+"$geo/in/near:9000/job", 1), r.connect("pub")
	for range 3 {
		pub.publish(inParis+forParis+"job", "paris", 1)
		paris.take(inParis+"$geo/in/near:9000/job", "paris")
		pub.publish(inBerlin+"job", "berlin", 1)
		berlin.take(inBerlin+"job", "berlin")
	}
	pub.publish(inBerlin+forParis+"job", "nobody's", 1)
	berlin.disconnect()
	pub.publish(inBerlin+forBerlin+"job", "checked when it was queued", 1)
	berlin = r.connect("berlin", persistent, locatedAt("0,0"))
	berlin.take(inBerlin+"job", "checked when it was queued")
	berlin.expectNothing()
	paris.expectNothing()
}

func TestRulesFenceDevicesThatSendNoFence(t *testing.T) {
	town := fenceOf(t, "circle:52.52,13.405,9000")
	r := newRig(t, func(r *rig) {
		r.options.Geo.Rules = locate.Rules{
			Sources: []locate.Source{{Topic: "owntracks/+/+", Format: locate.OwnTracks{}}},
			Fences: []locate.FenceRule{
				{Topic: "owntracks/#", Users: []string{"guest"}, Subscribe: town},
				{Topic: "alarm", Publish: fenceOf(t, "near:9000")},
			},
		}
	})
	const wide = "$geo/in/circle:50,8,2000000/"
	guests := map[string]*peer{
		"":   r.connect("a", asUser("guest")).subscribe("+/ann/phone", 0),
		wide: r.connect("b", asUser("guest")).subscribe(wide+"owntracks/#", 0),
	}
	friend, phone := r.connect("friend").subscribe("owntracks/#", 0), r.connect("phone")
	far := r.connect("far").subscribe(inParis+"alarm", 0)
	const away, broken, home = `{"_type":"location","lat":48.857,"lon":2.352}`, `{"_type":"location","lat":99}`, `{"_type":"location","lat":52.52,"lon":13.4}`
	for _, payload := range []string{away, home, broken, home} {
		phone.publish("owntracks/ann/phone", payload, 1)
		friend.hear("owntracks/ann/phone", payload)
	}
	for prefix, guest := range guests {
		guest.hear(prefix+"owntracks/ann/phone", home)
		guest.hear(prefix+"owntracks/ann/phone", home)
		guest.expectNothing()
	}
	r.awaitLog("cleared a location", "lacks")
	friend.subscribe(inBerlin+"alarm", 0)
	phone.publish(wide+"alarm", "help", 1)
	friend.hear(inBerlin+"alarm", "help")
	far.expectNothing()
}

// walker is a client, and what a broker without an index would know of it.
type walker struct {
	*peer
	place  *geo.Place
	filter string
	fence  *geo.Fence
}

func TestDeliveriesAgreeWithAScan(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(6, 1))
	spot := func() string { return fmt.Sprintf("%.4f,%.4f", random.Float64()/10, random.Float64()/10) }
	fence := func(chance int) (prefix string, f *geo.Fence) {
		if random.IntN(100) >= chance {
			return "", nil
		}
		text := fmt.Sprint([]string{"near:", "circle:" + spot() + ","}[random.IntN(2)], 500+random.IntN(6000))
		return "$geo/in/" + text + "/", fenceOf(t, text)
	}
	subscribe := func(w *walker) {
		w.filter, w.fence = fence(30)
		w.filter += []string{"road", "+"}[random.IntN(10)/9]
		w.subscribe(w.filter, 0)
	}
	walkers := make([]*walker, 130)
	for i := range walkers {
		walkers[i] = &walker{peer: r.connect(fmt.Sprint(i))}
		subscribe(walkers[i])
	}
	pub, heard := r.connect("pub"), 0
	for round := range 50 {
		for range 20 {
			w, to := walkers[random.IntN(len(walkers))], []string{spot(), ""}[random.IntN(10)/9]
			if w.goTo(to); random.IntN(4) == 0 {
				w.unsubscribe(w.filter)
				subscribe(w)
			}
			w.place, _ = new(geo.Atlas).Place(to)
		}
		prefix, reach := fence(70)
		at := spot()
		from, _ := new(geo.Atlas).Place(at)
		pub.publish("$geo/at/"+at+"/"+prefix+"road", fmt.Sprint(round), 1)
		for _, w := range walkers {
			if geo.Passes(from, reach.Around(from), w.place, w.fence.Around(w.place)) {
				w.hear(strings.Replace(w.filter, "+", "road", 1), fmt.Sprint(round))
				heard++
			}
		}
	}
	for _, w := range walkers {
		w.expectNothing()
	}
	if heard < 1000 || heard > 5000 {
		t.Errorf("%d deliveries say little about the fences", heard)
	}
}
