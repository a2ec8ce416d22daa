package probe

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
	"github.com/waybill-broker/waybill/internal/tool/probe/link"
	"github.com/waybill-broker/waybill/internal/tool/probe/transport"
)

// These keep the probe a small load for a broker in production.
const (
	maxCount    = 100000
	maxRate     = 1000 // messages a second
	maxSize     = 1 << 20
	maxSizes    = 16
	maxRowBytes = 256 << 20 // of payload
	maxInFlight = 1000
	maxTopic    = 1024
	maxCoAPText = 240 // with its name, it must fit in one option
)

// Side says whose connections pass through the relay.
type Side string

// The sides. A device on a bad link is the publisher of its readings and the subscriber to its commands.
const (
	Publisher  Side = "publisher"
	Subscriber Side = "subscriber"
	Both       Side = "both"
)

// Sides lists every side.
func Sides() []Side { return []Side{Publisher, Subscriber, Both} }

// Options say what to measure. Start from Defaults.
type Options struct {
	Broker         transport.Target
	TLS            *tls.Config
	User, Password string
	Protocol       packet.Version
	Timeout        time.Duration // for each answer of the broker's while it is checked; a row waits rowTimeoutFactor times as long

	Topic    string // empty picks one that nobody else uses
	QoS      []int
	Sizes    []int
	Count    int // messages in each row
	Rate     int // messages a second
	InFlight int // unacknowledged messages, at most
	Remedies bool

	Link      link.Profile
	Side      Side
	Seed      uint64
	Reconnect time.Duration // a client's first wait after losing its connection

	Needs Needs

	// Progress, if set, is told of each message that is published.
	Progress func(row string, done, total int)
}

// Defaults returns the options of a plain run. They name no broker.
func Defaults() Options {
	return Options{
		Protocol: packet.V311, Timeout: 5 * time.Second,
		QoS: []int{0, 1, 2}, Sizes: []int{64}, Count: 200, Rate: 100, InFlight: 20, Remedies: true,
		Side: Publisher, Seed: 1, Reconnect: 100 * time.Millisecond,
		Needs: Needs{Fleet: 1, Every: time.Second},
	}
}

// ParseProtocol reads the value of --protocol.
func ParseProtocol(text string) (packet.Version, error) {
	switch text {
	case "3.1.1", "311":
		return packet.V311, nil
	case "5", "5.0":
		return packet.V5, nil
	}
	return 0, fmt.Errorf("unknown protocol %q: choose 3.1.1 or 5", text)
}

// Check refuses options that are out of range, naming their flags.
func (o *Options) Check() error {
	for _, err := range []error{o.checkLoad(), o.checkSizes(), o.checkTopic(), o.checkCoAP(), o.Link.Check(), o.Needs.check()} {
		if err != nil {
			return err
		}
	}
	if !slices.Contains(Sides(), o.Side) {
		return fmt.Errorf("unknown side %q: choose %s, %s or %s", o.Side, Publisher, Subscriber, Both)
	}
	return nil
}

func (o *Options) checkLoad() error {
	switch {
	case len(o.QoS) == 0 || slices.Min(o.QoS) < 0 || slices.Max(o.QoS) > 2:
		return errors.New("--qos takes some of 0, 1 and 2")
	case o.Count < 1 || o.Count > maxCount:
		return fmt.Errorf("--count must be from 1 to %d", maxCount)
	case o.Rate < 1 || o.Rate > maxRate:
		return fmt.Errorf("--rate must be from 1 to %d messages a second", maxRate)
	case o.InFlight < 1 || o.InFlight > maxInFlight:
		return fmt.Errorf("--in-flight must be from 1 to %d", maxInFlight)
	case o.Timeout <= 0 || o.Timeout > time.Hour:
		return errors.New("--timeout must be above 0s and at most 1h")
	case o.Reconnect < time.Millisecond || o.Reconnect > maxBackoff:
		return fmt.Errorf("--reconnect must be from 1ms to %s", maxBackoff)
	}
	return nil
}

func (o *Options) checkSizes() error {
	if len(o.Sizes) == 0 || len(o.Sizes) > maxSizes {
		return fmt.Errorf("--size takes 1 to %d sizes", maxSizes)
	}
	for _, size := range o.Sizes {
		switch {
		case size < 1 || size > maxSize:
			return fmt.Errorf("--size must be from 1 to %d bytes", maxSize)
		case size < numberSize && o.Count >= 1<<(8*size):
			return fmt.Errorf("a %d-byte payload can number only %d messages: lower --count or raise --size", size, 1<<(8*size)-1)
		case int64(size)*int64(o.Count) > maxRowBytes:
			return fmt.Errorf("%d messages of %d bytes are over the %d MiB that a row may send: lower --count", o.Count, size, maxRowBytes>>20)
		}
	}
	return nil
}

func (o *Options) checkCoAP() error {
	switch {
	case !o.Broker.IsCoAP():
	case !slices.Contains(o.QoS, 0) && !slices.Contains(o.QoS, 1):
		return errors.New("CoAP has no QoS 2: pass --qos 0,1")
	case slices.ContainsFunc(o.Sizes, func(size int) bool { return size > wire.MaxBlockSize }):
		return fmt.Errorf("--size must be at most %d bytes for CoAP, which is what one datagram carries", wire.MaxBlockSize)
	case len(o.Topic) > maxCoAPText || len(o.User) > maxCoAPText || len(o.Password) > maxCoAPText:
		return fmt.Errorf("--topic, --user and the password must each be at most %d bytes for CoAP", maxCoAPText)
	}
	return nil
}

func (o *Options) checkTopic() error {
	switch {
	case o.Topic == "":
		return nil
	case len(o.Topic) > maxTopic:
		return fmt.Errorf("--topic must be at most %d bytes", maxTopic)
	case topic.Reserved(o.Topic):
		return errors.New("--topic must not start with $, as brokers give such topics their own meanings")
	}
	if err := topic.CheckName(o.Topic); err != nil {
		return fmt.Errorf("--topic: %w", err)
	}
	return nil
}
