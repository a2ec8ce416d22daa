package ledger

// The nodes under test, and the ops that they are sent.

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/client/op"
)

// network takes ops at from, and is listened to at to.
type network struct {
	rig.Network
	from, to *rig.Server
}

func startNetwork(ctx context.Context, r *rig.Rig) (network, error) {
	dir, err := r.Dir()
	if err != nil {
		return network{}, err
	}
	nodes, err := r.Testnet(ctx, dir, 4, 4, nil)
	if err != nil {
		return network{}, err
	}
	return network{nodes, nodes[0], nodes[2]}, nil
}

// compose makes a load's nth op.
type compose func(publisher int, n uint64, stamp string) (topic, payload string)

// order is the body of a create, of 256 bytes like the baseline's messages. One in a thousand has the same lot.
func order(n uint64, stamp string) op.Body {
	data := fmt.Appendf(nil, `{"colour":"red","lot":%d,"note":"%0130d"}`, n%1000, 0)
	return op.Body{Type: "order", State: "new", Data: data, Message: []byte(`"` + stamp + `"`)}
}

// Creates makes ops that each create an asset, named PREFIX-N.
func Creates(prefix string) func(publisher int, n uint64, stamp string) (topic, payload string) {
	return func(_ int, n uint64, stamp string) (string, string) {
		b := order(n, stamp)
		return fmt.Sprintf("$asset/%s-%d/create", prefix, n),
			fmt.Sprintf(`{"type":%q,"state":%q,"data":%s,"message":%s}`, b.Type, b.State, b.Data, b.Message)
	}
}

// signedCreates registers an actor's key. The load signs as it goes, on the same cores as the validators.
func (n network) signedCreates(ctx context.Context) (compose, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	if _, err := n.from.Call(ctx, http.MethodPut, "/v1/actors/signer", fmt.Sprintf(`{"key":%q}`, op.PublicKeyOf(key))); err != nil {
		return nil, err
	}
	status, err := statusOf(ctx, n.from)
	signer := op.Signer{Actor: "m1/signer", Key: key, Network: status.Network}
	return func(_ int, n uint64, stamp string) (string, string) {
		o := op.Op{Op: op.Create, Asset: fmt.Sprint("order-", n), Body: order(n, stamp)}
		o.OpID = o.Asset
		token, _ := signer.Sign(o, time.Now().Add(time.Hour)) // It fails only without an op_id.
		return "$asset/" + o.Asset + "/create", token
	}, err
}

// drive connects a load, once the ops of the one before have all been delivered.
func (n network) drive(ctx context.Context, ops compose, window int, use func(*load.Generator) error) error {
	if err := n.settle(ctx); err != nil {
		return err
	}
	g, err := load.Open(ctx, load.Spec{QoS: 1, Window: window, Timed: window == 1, Groups: []load.Group{{
		Publishers:  []load.Endpoint{{Address: n.from.MQTT}},
		Subscribers: []load.Endpoint{{Address: n.to.MQTT, Topics: []string{"$asset/+/events"}}},
		Compose:     ops,
	}}})
	if err != nil {
		return err
	}
	defer g.Close()
	return use(g)
}

func (n network) settle(ctx context.Context) error {
	for calm := 0; calm < 3; calm++ {
		time.Sleep(100 * time.Millisecond)
		from, err := statusOf(ctx, n.from)
		if err != nil {
			return err
		}
		to, err := statusOf(ctx, n.to)
		if err != nil {
			return err
		}
		if from.Failure != "" {
			return fmt.Errorf("the ledger failed: %s", from.Failure)
		}
		if !from.Quorum || from.Waiting > 0 || from.Seq != to.Seq {
			calm = 0
		}
	}
	return nil
}

func statusOf(ctx context.Context, s *rig.Server) (op.LedgerStatus, error) {
	var status struct{ Ledger op.LedgerStatus }
	body, err := s.Call(ctx, http.MethodGet, "/v1/status", "")
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	return status.Ledger, err
}
