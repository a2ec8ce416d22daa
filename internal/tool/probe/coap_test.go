package probe

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/protocol/coap"
	"github.com/waybill-broker/waybill/internal/tool/probe/link"
)

// anyPasswordButWrong logs in whoever does not give the password "wrong".
type anyPasswordButWrong struct{}

func (anyPasswordButWrong) Login(_ context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	if string(login.Password) == "wrong" {
		return mqtt.Grant{}, mqtt.Refuse(reason.BadUserNameOrPassword, mqtt.CauseUnauthenticated, "the password is wrong")
	}
	return mqtt.Grant{User: login.User}, nil
}

func (anyPasswordButWrong) SessionPrincipal(_ string, grant mqtt.Grant, _ mqtt.ConnInfo) *auth.Principal {
	return &auth.Principal{User: grant.User}
}

func newCoAPSite(t *testing.T) Options {
	server := coap.NewServer(coap.Options{
		Broker: newSite(t).Broker, Auth: anyPasswordButWrong{}, MaxMessageSize: 1 << 20, ConnectTimeout: time.Hour,
		Admit: func(mqtt.ConnInfo) (func(), *mqtt.Refusal) { return func() {}, nil },
	})
	t.Cleanup(server.Close)
	socket := assert.Must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	server.ServeUDP(socket, mqtt.ConnInfo{})
	return quick("coap://" + socket.LocalAddr().String())
}

func TestThePapersExampleOverCoAP(t *testing.T) {
	t.Parallel()
	o := newCoAPSite(t)
	report := assert.Must(Run(t.Context(), o))
	assert.Equal(t, len(report.Results), 2)
	// The request is a header of 4, a token of 4, a path of 13 and a payload of 11. No-Response adds 3, and the
	// acknowledgement is a header and a token.
	for qos, row := range report.Results {
		assert.DeepEqual(t, []float64{row.MQTTBytes, row.Packets, row.withHeaders()}, [][]float64{{35, 1, 63}, {40, 2, 96}}[qos])
		assert.Equal(t, row.Lost+row.Repeated+row.OutOfOrder, 0)
	}
	var text strings.Builder
	assert.NoError(t, report.WriteText(&text))
	assert.Contains(t, text.String(), "CoAP bytes", "With UDP/IP")
	assert.NotContains(t, text.String(), "MQTT", "TCP")
}

func TestCoAPLosesSingleDatagramsAndSendsConfirmableOnesAgain(t *testing.T) {
	t.Parallel()
	o := newCoAPSite(t)
	o.Count, o.InFlight, o.Link = 40, 40, link.Profile{Drop: 4}
	report := assert.Must(Run(t.Context(), o))
	unconfirmed, confirmed := report.Results[0], report.Results[1]
	if unconfirmed.Lost == 0 || confirmed.Packets <= 2 {
		t.Errorf("got %d lost at QoS 0 and %g packets at QoS 1, want some and more than 2", unconfirmed.Lost, confirmed.Packets)
	}
	assert.Equal(t, confirmed.Lost+confirmed.Repeated, 0)
}

func TestCoAPRefusals(t *testing.T) {
	t.Parallel()
	good := newCoAPSite(t)
	good.User, good.Password = "ann", "right"
	assert.Equal(t, assert.Must(Run(t.Context(), good)).Results[1].Lost, 0)
	for want, change := range map[string]func(*Options){
		"refused the login": func(o *Options) { o.Password = "wrong" },
		"no QoS 2":          func(o *Options) { o.QoS = []int{2} },
		"at most 1024":      func(o *Options) { o.Sizes = []int{1025} },
	} {
		o := good
		change(&o)
		_, err := Run(t.Context(), o)
		assert.ErrorContains(t, err, want)
	}
}
