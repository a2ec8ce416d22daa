package bridge

// This file logs in to the remote broker, in the best dialect of MQTT that it speaks.

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"os"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/protocol/mqttclient"
	"github.com/waybill-broker/waybill/internal/protocol/outbound"
)

// remote is what earlier connections have shown of the broker at one URL.
type remote struct {
	url          *url.URL
	isWaybill    bool // so the bridge speaks MQTT 5, whose properties stop loops and whose answers can refuse
	failedProbes int  // connections in a row that ended while they asked whether that is so
	subscribed   bool // it has granted every subscription of this config
}

// dialect is a version of MQTT, with or without the bridge bit.
type dialect struct {
	version   packet.Version
	bridgeBit bool
}

// returnsOwnMessages reports whether the broker sends a client what that has published itself.
func (d dialect) returnsOwnMessages() bool { return d.version != packet.V5 && !d.bridgeBit }

// remoteSession is a connection that the remote broker has accepted.
type remoteSession struct {
	*mqttclient.Conn
	*remote
	dialect
	index     int  // of the URL
	refusesV5 bool // it has just said so
}

// brokerID differs between brokers that do not share their sessions. A node's replicas have the same.
func (s *remoteSession) brokerID() string { return cmp.Or(s.Connack.Via, s.url.Host) }

// dialects lists those to try, from the best.
func (b *bridge) dialects(r *remote) (list []dialect) {
	if b.Version == packet.V5 || r.isWaybill {
		list = append(list, dialect{version: packet.V5})
	}
	older := min(b.Version, packet.V311)
	if b.BridgeBit {
		list = append(list, dialect{older, true})
	}
	if b.Password == nil || b.User != "" {
		list = append(list, dialect{older, false})
	}
	return list
}

// connect goes on to the next dialect if the broker refuses the version, or closes the connection without an answer.
func (b *bridge) connect(ctx context.Context, index int) (session *remoteSession, err error) {
	r, refusesV5 := b.remotes[index], false
	for _, d := range b.dialects(r) {
		// A replica that has been replaced would take the remote session from its successor, and with clean_start erase it.
		if err = b.connector.Broker.ConfirmActive(ctx); err != nil {
			break
		}
		var conn *mqttclient.Conn
		if conn, err = b.Dialer.Connect(ctx, r.url, b.connectPacket(d)); err == nil {
			r.isWaybill = r.isWaybill && d.version == packet.V5
			return &remoteSession{conn, r, d, index, refusesV5}, nil
		}
		refusal := new(mqttclient.Refusal)
		wrongVersion := errors.As(err, &refusal) && refusal.Reason == reason.UnsupportedProtocolVersion
		if !wrongVersion && !mqttclient.ClosedByBroker(err) {
			break
		}
		refusesV5 = refusesV5 || wrongVersion && d.version == packet.V5
	}
	return nil, err
}

func (b *bridge) connectPacket(d dialect) *packet.Connect {
	connect := &packet.Connect{
		Version: d.version, Bridge: d.bridgeBit, CleanStart: b.CleanStart, KeepAlive: uint16(b.KeepAlive / time.Second),
		ClientID: b.ClientID, User: b.User, Password: b.Password,
	}
	connect.Props.Carried = mqtt.Properties{}.WithUser(packet.ViaProperty, b.NodeID)
	if !b.CleanStart {
		connect.Props.SessionExpiry = broker.NeverExpires
	}
	if b.RemoteState {
		connect.Will = &packet.Will{Topic: b.StateTopic, Payload: []byte("0"), QoS: min(1, b.MaxQoS), Retain: b.Retain}
	}
	return connect
}

// describeRefusal says why a login failed, and what to check.
func describeRefusal(err error) string {
	text, refusal, alert := err.Error(), new(mqttclient.Refusal), new(net.OpError)
	switch {
	case errors.As(err, &refusal) && (refusal.Reason == reason.BadUserNameOrPassword || refusal.Reason == reason.NotAuthorized):
		return "the broker refused the login: " + text + "; check user, password_file and tls.cert"
	case errors.As(err, &refusal):
		return "the broker refused the connection: " + text
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return text + "; check tls.ca, and the host name in the URL"
	case errors.As(err, &alert) && alert.Op == "remote error":
		return text + "; check the client certificate in tls.cert, and tls.alpn"
	case mqttclient.ClosedByBroker(err):
		return "the broker closed the connection without an answer; check the URL's scheme and port, the login and the client certificate"
	default:
		return outbound.DescribeError(err)
	}
}

// describeEnd says why a connection that had been accepted has ended.
func describeEnd(err error) string {
	switch {
	case errors.As(err, new(*mqttclient.Refusal)):
		return "the remote broker ended the connection: " + err.Error()
	case mqttclient.ClosedByBroker(err):
		return "the remote broker closed the connection"
	case errors.Is(err, os.ErrDeadlineExceeded):
		return "the remote broker did not answer within the keep-alive"
	default:
		return outbound.DescribeError(err)
	}
}
