package coap

import (
	"fmt"
	"strings"
	"testing"

	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

// numbered returns a text in which every block differs.
func numbered(name string, size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, "%s%d ", name, i)
	}
	return text.String()[:size]
}

func TestRequestsAndTheirRefusals(t *testing.T) {
	d := newRig(t).dial()
	for _, step := range []struct {
		code            codes.Code
		target, payload string
		want            codes.Code
		wantText        string
	}{
		{codes.GET, "ps/a/b", "", codes.NotFound, "retain=true"},
		{codes.POST, "ps/a/b?qos=1&retain=true", "one", codes.Changed, ""},
		{codes.PUT, "ps/a/b?qos=&retain=", "not retained", codes.Changed, ""},
		{codes.GET, "ps/a/b", "", codes.Content, "one"},
		{codes.PUT, "ps/a/b?retain", "", codes.Changed, ""},
		{codes.GET, "ps/a/b", "", codes.NotFound, ""},
		{codes.PUT, "ps/$ttl/0/a?r=1", "expired", codes.Changed, ""},
		{codes.GET, "ps/a", "", codes.NotFound, ""},
		{codes.PUT, "ps/$once/7/a?retain", "x", codes.BadRequest, "clientid"},
		{codes.PUT, "ps/$once/7/a?retain&clientid=d", "first", codes.Changed, ""},
		{codes.PUT, "ps/$once/7/a?retain&clientid=d", "repeat", codes.Changed, ""},
		{codes.GET, "ps/a", "", codes.Content, "first"},
		{codes.PUT, "ps/a?qos=3", "x", codes.BadRequest, "0, 1 or 2"},
		{codes.PUT, "ps/a?retain=maybe", "x", codes.BadRequest, "true or false"},
		{codes.PUT, "ps/a?retian=1", "x", codes.BadRequest, `"retian"`},
		{codes.PUT, "ps/a?clientid=\n", "x", codes.BadRequest, "control characters"},
		{codes.PUT, "ps/a/#", "x", codes.BadRequest, ""},
		{codes.GET, "ps/a/+", "", codes.BadRequest, "one topic"},
		{codes.PUT, "other", "x", codes.NotFound, "/ps/TOPIC"},
		{codes.DELETE, "ps/a", "", codes.MethodNotAllowed, "GET, PUT or POST"},
		{codes.PUT, "ps/staff/a?retain&username=ann&password=wrong", "x", codes.Unauthorized, "password is wrong"},
		{codes.PUT, "ps/staff/a?retain&username=ann&password=secret", "private", codes.Changed, ""},
		{codes.GET, "ps/staff/a?u=ann&p=secret", "", codes.Content, "private"},
		// The address has logged in, and still a request without the password is anonymous.
		{codes.GET, "ps/staff/a", "", codes.Forbidden, "no read access"},
		{codes.PUT, "ps/staff/a", "x", codes.Forbidden, "no write access"},
		{codes.GET, "ps/staff/a?u=ann", "", codes.Unauthorized, ""},
	} {
		assert.Contains(t, d.expect(step.want, step.code, step.target, step.payload), step.wantText)
	}
}

func TestContentFormatTravelsWithTheMessage(t *testing.T) {
	d := newRig(t).dial()
	for _, format := range []uint32{0, 50, 65000} {
		put := d.request(codes.PUT, "ps/a?retain", "{}")
		put.ContentFormat = &format
		assert.Equal(t, d.do(put).Code, codes.Changed)
		assert.Equal(t, *d.do(d.request(codes.GET, "ps/a", "")).ContentFormat, format)
	}
	get := d.request(codes.GET, "ps/a", "")
	get.Accept = new(uint32(60))
	assert.Equal(t, d.do(get).Code, codes.NotAcceptable)
}

func TestTheAcknowledgementWaitsForTheDiskAndARetransmissionPublishesNothing(t *testing.T) {
	r := newRig(t)
	d, gate := r.dial(), make(chan struct{})
	r.diskGate.Store(&gate)
	put := d.request(codes.PUT, "ps/a?retain", "x")
	d.write(put.Encode())
	assert.Eventually(t, "the message is staged", func() bool { return r.published() == 1 })
	d.write(put.Encode())
	d.expect(codes.NotFound, codes.GET, "ps/other", "") // It is answered first, and no empty acknowledgement has come.
	close(gate)
	first := d.next()
	assert.Equal(t, first.Code, codes.Changed)
	assert.DeepEqual(t, d.exchange(put), first)
	assert.Equal(t, r.published(), 1)

	// A device that has restarted uses the id for another message.
	put.Payload = []byte("y")
	assert.Equal(t, d.exchange(put).Code, codes.Changed)
	assert.Equal(t, r.published(), 2)
}

func TestNonConfirmableRequests(t *testing.T) {
	r := newRig(t)
	d := r.dial()
	put := d.request(codes.PUT, "ps/a", "x")
	put.Type = wire.NonConfirmable
	response := d.exchange(put)
	assert.Equal(t, response.Type, wire.NonConfirmable)
	assert.Equal(t, response.Code, codes.Changed)
	d.write(put.Encode())

	for _, target := range []string{"ps/a", "ps/staff/a"} {
		quiet := d.request(codes.PUT, target, "x")
		quiet.Type, quiet.NoResponse = wire.NonConfirmable, new(uint32(wire.NoSuccess))
		d.write(quiet.Encode())
	}
	assert.Equal(t, d.next().Code, codes.Forbidden)
	assert.Equal(t, r.published(), 3)
}

func TestBlocksBothWays(t *testing.T) {
	r := newRig(t)
	d, body := r.dial(), numbered("a", 2500)
	sendBlock := func(number int) *wire.Message {
		m := d.request(codes.PUT, "ps/big?retain", body[number*1024:min(len(body), (number+1)*1024)])
		m.Block1 = &wire.Block{Number: number, Size: 1024, More: number < 2}
		response := d.do(m)
		assert.DeepEqual(t, d.exchange(m), response) // Each block is retransmitted.
		return response
	}
	assert.Equal(t, sendBlock(0).Code, codes.Continue)
	assert.Equal(t, sendBlock(2).Code, codes.RequestEntityIncomplete)
	assert.Equal(t, sendBlock(1).Code, codes.Continue)
	assert.Equal(t, r.published(), 0)
	assert.Equal(t, sendBlock(2).Code, codes.Changed)
	assert.Equal(t, r.published(), 1)

	get := d.request(codes.GET, "ps/big", "")
	get.Block2 = &wire.Block{Size: 256}
	first := d.do(get)
	assert.Equal(t, *first.Size2, 2500)
	r.publish("big", numbered("b", 2500), 1, true)
	assert.Equal(t, d.fetchRest("ps/big", first), body)

	for _, m := range []*wire.Message{{Size1: new(uint32(1 << 30)), Block1: &wire.Block{Size: 16, More: true}}, {Block1: &wire.Block{Number: 64, Size: 1024}}} {
		large := d.request(codes.PUT, "ps/big", body[:16])
		large.Size1, large.Block1 = m.Size1, m.Block1
		response := d.do(large)
		assert.Equal(t, response.Code, codes.RequestEntityTooLarge)
		assert.Equal(t, *response.Size1, uint32(64<<10-len("big")))
	}
	for i := range maxUploads + 1 {
		m := d.request(codes.PUT, fmt.Sprint("ps/", i), body[:16])
		m.Block1 = &wire.Block{Size: 16, More: true}
		assert.Equal(t, d.do(m).Code == codes.Continue, i < maxUploads)
	}
}

func TestTheBlocksOfABodyHaveOneFormat(t *testing.T) {
	d := newRig(t).dial()
	send := func(number int, format *uint32) codes.Code {
		m := d.request(codes.PUT, "ps/a?retain", numbered("a", 16))
		m.Block1, m.ContentFormat = &wire.Block{Number: number, Size: 16, More: number == 0}, format
		return d.do(m).Code
	}
	json, cbor := new(uint32(50)), new(uint32(60))
	assert.DeepEqual(t, []codes.Code{send(0, json), send(1, cbor)}, []codes.Code{codes.Continue, codes.RequestEntityIncomplete})
	assert.DeepEqual(t, []codes.Code{send(0, json), send(1, nil)}, []codes.Code{codes.Continue, codes.Changed})
	assert.DeepEqual(t, d.do(d.request(codes.GET, "ps/a", "")).ContentFormat, json)
}

func TestUnfinishedUploadsCrowdOutNothingElse(t *testing.T) {
	r := newRig(t)
	gateway, other := r.dial(), r.dial()
	begin := func(d *device, clientID int) codes.Code {
		m := d.request(codes.PUT, fmt.Sprint("ps/a?clientid=", clientID), numbered("a", 16))
		m.Block1 = &wire.Block{Size: 16, More: true}
		return d.do(m).Code
	}
	for i := range maxPeerUploads {
		assert.Equal(t, begin(gateway, i), codes.Continue)
	}
	assert.Equal(t, begin(gateway, maxPeerUploads), codes.ServiceUnavailable)
	assert.Equal(t, begin(other, -1), codes.Continue)

	rest := uploadBytes - int(r.uploads.used.Load())
	r.uploads.take(rest)
	defer r.uploads.give(rest)
	assert.Equal(t, begin(other, -2), codes.ServiceUnavailable)
	other.expect(codes.Changed, codes.PUT, "ps/a", "x")
}

func TestOptionsThatCannotBeHonoured(t *testing.T) {
	r := newRig(t)
	d := r.dial()
	const ifMatch, path = "\x10", "\xa2ps\x01a"
	d.write([]byte("\x40\x03\x01\x01" + ifMatch + path))
	assert.Equal(t, d.next().Code, codes.BadOption)
	d.write([]byte("\x50\x03\x01\x02" + ifMatch + path)) // It is not confirmable.
	assert.DeepEqual(t, d.next().Encode(), wire.Empty(wire.Reset, 0x102))

	m := d.request(codes.PUT, "ps/a", "x")
	m.Block1 = &wire.Block{Size: 2 * wire.MaxBlockSize}
	assert.Equal(t, d.do(m).Code, codes.BadRequest)
	d.expect(codes.BadOption, codes.PUT, "ps/a/"+strings.Repeat("b", 256), "x")
	assert.Equal(t, r.published(), 0)
}

func TestFencesHoldForReadsAndDiscovery(t *testing.T) {
	r := newRig(t)
	d := r.dial()
	d.expect(codes.Changed, codes.PUT, "ps/$geo/in/circle:50,8,1000/yard/gate?retain", "open")
	r.publish("yard/a b", "1", 0, true)
	r.publish("hall", "1", 0, true)
	r.publish("staff/pay", "1", 0, true)

	d.expect(codes.NotFound, codes.GET, "ps/yard/gate", "")
	d.expect(codes.NotFound, codes.GET, "ps/$geo/at/51,8/yard/gate", "")
	assert.Equal(t, d.expect(codes.Content, codes.GET, "ps/$geo/at/50,8/yard/gate", ""), "open")
	discover := func(query string) string { return d.expect(codes.Content, codes.GET, ".well-known/core?"+query, "") }
	assert.Equal(t, discover(""), `</ps>;rt="core.ps",</ps/hall>;obs,</ps/yard/a%20b>;obs`)
	assert.Equal(t, discover("rt=core.ps"), `</ps>;rt="core.ps"`)
	assert.Equal(t, discover("href=/ps/st*"), "")
	assert.Equal(t, discover("href=/ps/st*&u=ann&p=secret"), "</ps/staff/pay>;obs")

	d.expect(codes.Changed, codes.PUT, "ps/$geo/location", "50,8")
	assert.Equal(t, d.expect(codes.Content, codes.GET, "ps/yard/gate", ""), "open")
	assert.Equal(t, discover("href=/ps/yard/*"), "</ps/yard/a%20b>;obs,</ps/yard/gate>;obs")
}
