package node

// This file wires the CoAP server to its listeners.

import (
	"net"
	"slices"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/protocol/coap"
	"github.com/waybill-broker/waybill/internal/protocol/coap/dtlsmux"
)

// udpReceiveBuffer is what a socket is asked to hold of a burst from a whole fleet. The system may grant less.
const udpReceiveBuffer = 4 << 20

func listenUDP(l config.Listener) (*net.UDPConn, error) {
	socket, err := net.ListenPacket("udp"+l.IPVersion, l.Address)
	if err != nil {
		return nil, err
	}
	packets := socket.(*net.UDPConn)
	_ = packets.SetReadBuffer(udpReceiveBuffer)
	return packets, nil
}

// startCoAP comes after all that handles messages, since it serves clients at once.
func (n *Node) startCoAP(b *broker.Broker) error {
	listeners := slices.DeleteFunc(slices.Clone(n.listeners.bound), func(l *listener) bool { return !l.Kind.UDP() })
	if len(listeners) == 0 {
		return nil
	}
	server := coap.NewServer(coap.Options{
		Broker: b, Auth: n.mqttAuthenticator(), Admit: n.mqtt.Admit, Log: n.log,
		MaxMessageSize: int(n.cfg.Limits.MaxPacketSize), ConnectTimeout: n.cfg.Limits.ConnectTimeout,
	})
	n.onStop(func() error {
		server.Close()
		return nil
	})
	for _, l := range listeners {
		info := l.ConnInfo()
		if l.Kind == config.CoAPS {
			server.ServeDTLS(l.packets, info, func() dtlsmux.Settings { return n.dtlsOf(info) })
		} else {
			server.ServeUDP(l.packets, info)
		}
		n.log.Info("listening", "listener", l.Kind, "address", l.address())
	}
	n.metrics.MustRegister(metricSource(func(s scrape) { coapMetrics(s, server.Stats()) }))
	return nil
}

// dtlsOf returns a listener's certificates and keys as of the last reload.
func (n *Node) dtlsOf(info mqtt.ConnInfo) dtlsmux.Settings {
	settings := dtlsmux.Settings{TLS: n.tlsOf(info).config}
	if n.auth.Policy().AcceptsPreSharedKeys() {
		settings.Key = func(identity string) []byte { return n.auth.Policy().PreSharedKey(identity) }
	}
	return settings
}

func coapMetrics(s scrape, stats coap.Stats) {
	s.gauge("coap_peers", "CoAP addresses and DTLS connections that the node keeps state for.", float64(stats.Peers))
	s.gauge("coap_observations", "CoAP observations.", float64(stats.Observations))
	s.gauge("coap_unverified_bytes", "Memory for CoAP addresses that are not verified.", float64(stats.UnverifiedBytes))
	s.counter("coap_messages_received_total", "CoAP messages from clients.", stats.Received)
	s.counter("coap_messages_sent_total", "CoAP messages to clients.", stats.Sent)
	s.counter("coap_received_bytes_total", "CoAP bytes from clients, without DTLS.", stats.BytesReceived)
	s.counter("coap_sent_bytes_total", "CoAP bytes to clients, without DTLS.", stats.BytesSent)
	s.counter("coap_duplicates_total", "CoAP requests that had been received before.", stats.Duplicates)
	s.counter("coap_retransmissions_total", "CoAP notifications and pings that were sent again.", stats.Retransmissions)
	s.counter("coap_challenges_total", "CoAP requests that were answered with an Echo value.", stats.Challenges)
	s.counter("coap_dropped_total", "CoAP messages that were malformed, or found no room.", stats.Dropped)
}
