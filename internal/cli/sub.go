package cli

// This file subscribes as an MQTT 5 client, over the WebSocket of the node's HTTP listener.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/protocol/mqttclient"
)

const subKeepAliveSeconds = 30

// receivedMessage is what sub prints with --json. It has one of the two payloads.
type receivedMessage struct {
	Topic         string  `json:"topic"`
	Payload       *string `json:"payload,omitempty"`
	PayloadBase64 []byte  `json:"payload_base64,omitempty"` // if it is not UTF-8
	QoS           byte    `json:"qos"`
	Retain        bool    `json:"retain"`
}

func subCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "sub FILTER...",
		Short:   "Subscribe to topics, and print their messages",
		Long:    "Subscribes, and prints each message on a line as TOPIC PAYLOAD, until it is interrupted.",
		Example: "  waybill sub 'dock/#'\n  waybill sub dock/1/photo --count 1 --raw > photo.jpg",
		Args:    cobra.MinimumNArgs(1),
	}
	remote, asJSON, qos := remoteFlags(cmd), jsonFlag(cmd), qosFlag(cmd)
	count := cmd.Flags().UintP("count", "C", 0, "exit after this `number` of messages")
	timeout := cmd.Flags().Duration("timeout", 0, "exit after this `duration`, with status 1 if --count has not been reached")
	raw := cmd.Flags().Bool("raw", false, "write only the payloads, byte for byte")
	cmd.MarkFlagsMutuallyExclusive("json", "raw")
	cmd.RunE = func(cmd *cobra.Command, filters []string) error {
		request, err := subscribeRequest(filters, *qos)
		if err != nil {
			return err
		}
		e, err := remote.connect(cmd)
		if err != nil {
			return err
		}
		ctx := cmd.Context()
		if *timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *timeout)
			defer cancel()
		}
		conn, err := e.connectMQTT(ctx)
		if err != nil {
			return err
		}
		s := &subscriber{conn: conn, request: request, out: cmd.OutOrStdout(), count: *count, asJSON: *asJSON, raw: *raw}
		switch err := s.run(ctx); {
		case err == nil || ctx.Err() == nil:
			return err
		case cmd.Context().Err() == nil && *count > 0:
			return fmt.Errorf("only %d of %s came within %s", s.printed, counted(uint64(*count), "message"), *timeout)
		default:
			return nil
		}
	}
	return cmd
}

func subscribeRequest(filters []string, qos uint8) (*packet.Subscribe, error) {
	request := &packet.Subscribe{ID: 1}
	for _, filter := range filters {
		if err := topic.CheckFilter(filter); err != nil {
			return nil, usagef("%q: %v", filter, err)
		}
		request.Filters = append(request.Filters, packet.Filter{Text: filter, Options: packet.Options(qos)})
	}
	return request, checkQoS(qos)
}

func (e *endpoint) connectMQTT(ctx context.Context) (*mqttclient.Conn, error) {
	u, err := url.Parse("ws" + strings.TrimPrefix(e.url, "http") + "/mqtt")
	if err != nil {
		return nil, err
	}
	connect := &packet.Connect{Version: packet.V5, CleanStart: true, KeepAlive: subKeepAliveSeconds, User: e.user}
	if secret := cmp.Or(e.password, e.token); secret != "" {
		connect.Password = []byte(secret)
	}
	dialer := mqttclient.Dialer{TLS: e.tls, MaxPacketSize: packet.MaxSize}
	conn, err := dialer.Connect(ctx, u, connect)
	switch {
	case errors.As(err, new(*mqttclient.Refusal)):
		return nil, fmt.Errorf("the node refused the login: %w", err)
	case err != nil:
		return nil, e.unreachable(err)
	}
	return conn, nil
}

type subscriber struct {
	conn           *mqttclient.Conn
	request        *packet.Subscribe
	out            io.Writer
	count, printed uint
	asJSON, raw    bool
}

// run returns nil once it has printed count messages.
func (s *subscriber) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var pinging sync.WaitGroup
	defer pinging.Wait()
	defer cancel()
	pinging.Go(func() { s.keepAlive(ctx) })

	s.conn.IdleTimeout = 2 * subKeepAliveSeconds * time.Second
	for send := s.request.Append(nil, packet.V5); ; {
		if len(send) > 0 {
			_, _ = s.conn.Write(send) // If it fails, so does the next read.
		}
		packets, err := s.conn.ReadPackets()
		if err != nil {
			return fmt.Errorf("the connection to the node was lost: %w", err)
		}
		send = send[:0]
		for _, p := range packets {
			if send, err = s.handle(p.Frame, send); err != nil {
				return err
			}
			if s.count > 0 && s.printed == s.count {
				_, _ = s.conn.Write(packet.AppendEmpty(send, packet.TypeDisconnect)) // The work is done either way.
				return nil
			}
		}
	}
}

// keepAlive pings until ctx ends, and then closes the connection.
func (s *subscriber) keepAlive(ctx context.Context) {
	defer s.conn.Close()
	seconds := s.conn.Connack.KeepAlive
	if seconds == 0 {
		seconds = subKeepAliveSeconds
	}
	for tick := time.Tick(time.Duration(seconds) * time.Second); ; {
		select {
		case <-tick:
			_, _ = s.conn.Write(packet.AppendEmpty(nil, packet.TypePingreq)) // If it fails, so does the next read.
		case <-ctx.Done():
			return
		}
	}
}

// handle takes one packet, and appends its acknowledgement to acks.
func (s *subscriber) handle(frame packet.Frame, acks []byte) ([]byte, error) {
	if frame.Type() == packet.TypePublish {
		var p packet.Publish
		if err := p.Decode(frame, packet.V5); err != nil {
			return nil, err
		}
		if s.printed++; p.QoS > 0 {
			acks = packet.Ack{Type: packet.TypePuback + packet.Type(p.QoS-1), ID: p.ID}.Append(acks, packet.Peer{})
		}
		return acks, s.print(&p)
	}
	var answer packet.Answer
	if err := answer.Decode(frame, packet.V5); err != nil {
		return nil, err
	}
	for i, code := range answer.Reasons {
		if code.Failed() && i < len(s.request.Filters) {
			return nil, fmt.Errorf("the node refused %s: %w", s.request.Filters[i].Text, &mqttclient.Refusal{Reason: code, Detail: answer.Detail})
		}
	}
	switch answer.Type {
	case packet.TypePubrel:
		return packet.Ack{Type: packet.TypePubcomp, ID: answer.ID}.Append(acks, packet.Peer{}), nil
	case packet.TypeDisconnect:
		return nil, fmt.Errorf("the node ended the connection: %w", &mqttclient.Refusal{Reason: answer.Reason, Detail: answer.Detail})
	default:
		return acks, nil
	}
}

func (s *subscriber) print(p *packet.Publish) (err error) {
	switch m := (receivedMessage{Topic: p.Topic, QoS: p.QoS, Retain: p.Retain}); {
	case s.raw:
		_, err = s.out.Write(p.Payload)
	case !s.asJSON:
		_, err = fmt.Fprintln(s.out, harmless(p.Topic), harmless(string(p.Payload)))
	case utf8.Valid(p.Payload):
		m.Payload = new(string(p.Payload))
		err = printJSON(s.out, m)
	default:
		m.PayloadBase64 = p.Payload
		err = printJSON(s.out, m)
	}
	return err
}
