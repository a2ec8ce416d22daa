package demo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/waybill-broker/waybill/client/op"
)

const (
	redialPause = 300 * time.Millisecond
	// resendAfter is when a device that has no result sends its op again. The op_id makes that harmless.
	resendAfter = 5 * time.Second
	inboxSize   = 256 // an offer that does not fit comes again
)

// device is an MQTT 3.1.1 client that logs in under its own name, and connects again when it is cut off.
type device struct {
	name    string
	mqtt    paho.Client
	inbox   chan paho.Message
	results chan op.Result

	mu        sync.Mutex
	conn      net.Conn
	unplugged bool
}

// connect returns a device that has subscribed, and that disconnects when the run ends. at may be "".
func (f *factory) connect(ctx context.Context, member int, name, at string, filters ...string) (*device, error) {
	d := &device{name: name, inbox: make(chan paho.Message, inboxSize), results: make(chan op.Result, inboxSize)}
	ready := make(chan struct{})
	announce := sync.OnceFunc(func() { close(ready) })
	d.mqtt = paho.NewClient(paho.NewClientOptions().
		AddBroker("tcp://" + f.sites[member].MQTT).SetClientID(name).SetUsername(name).
		SetConnectRetry(true).SetConnectRetryInterval(redialPause).SetMaxReconnectInterval(redialPause).
		SetCustomOpenConnectionFn(d.dial).SetDefaultPublishHandler(d.hear).
		SetOnConnectHandler(func(c paho.Client) {
			if at != "" {
				d.locate(at)
			}
			wanted := map[string]byte{"$reply/" + name: 1}
			for _, filter := range filters {
				wanted[filter] = 1
			}
			c.SubscribeMultiple(wanted, nil).Wait()
			announce()
		}))
	d.mqtt.Connect()
	f.spawn(ctx, func(ctx context.Context) error {
		<-ctx.Done()
		d.mqtt.Disconnect(uint(redialPause.Milliseconds()))
		return nil
	})
	_, err := receive(ctx, ready)
	return d, err
}

func (d *device) dial(address *url.URL, _ paho.ClientOptions) (_ net.Conn, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unplugged {
		return nil, errors.New("unplugged")
	}
	d.conn, err = net.Dial("tcp", address.Host)
	return d.conn, err
}

// unplug cuts the device off without a word, for a time.
func (d *device) unplug(ctx context.Context, length time.Duration) error {
	set := func(unplugged bool) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.unplugged = unplugged; unplugged && d.conn != nil {
			_ = d.conn.Close()
		}
	}
	set(true)
	defer set(false)
	return pause(ctx, length)
}

func (d *device) hear(_ paho.Client, m paho.Message) {
	var result op.Result
	if !strings.HasPrefix(m.Topic(), "$reply/") {
		offer(d.inbox, m)
	} else if json.Unmarshal(m.Payload(), &result) == nil {
		offer(d.results, result)
	}
}

func offer[T any](to chan<- T, v T) {
	select {
	case to <- v:
	default:
	}
}

func (d *device) publish(topic, payload string) { d.mqtt.Publish(topic, 1, false, payload) }

func (d *device) locate(at string) { d.mqtt.Publish("$geo/location", 0, false, at) }

// ask waits for an event that asks this device to act, and returns its asset.
func (d *device) ask(ctx context.Context) (asset string, err error) {
	m, err := receive(ctx, d.inbox)
	if err != nil {
		return "", err
	}
	var event op.Event
	err = json.Unmarshal(m.Payload(), &event)
	return event.Asset, err
}

// do submits an op and waits for its result. A refusal is an *op.Refusal.
func (d *device) do(ctx context.Context, asset string, name op.Name, body op.Body) error {
	body.OpID = rand.Text()
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	for resend := time.After(0); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-resend:
			d.publish("$asset/"+asset+"/"+string(name), string(encoded))
			resend = time.After(resendAfter)
		case result := <-d.results:
			if result.OK && result.Event.OpID == body.OpID {
				return nil
			}
			if !result.OK && result.OpID == body.OpID {
				return op.Refuse(result.Code, "%s could not %s %s: %s", d.name, name, asset, result.Detail)
			}
		}
	}
}

// text is a JSON string.
func text(s string) json.RawMessage { return json.RawMessage(strconv.Quote(s)) }
