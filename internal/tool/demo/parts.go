package demo

// This file holds the parts that travel packed in an order, and the handover that the order's model refuses.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
)

const firstOrder = "order-1"

func partsOf(order string) []string {
	number := strings.TrimPrefix(order, "order-")
	return []string{"bonnet-" + number, "tailgate-" + number}
}

// createWithParts makes an order and its parts, and packs them, as one atomic batch. The carmaker holds them as a team.
func (f *factory) createWithParts(ctx context.Context, order string, data []byte) error {
	price := op.PrivateSet{"price": {Value: []byte(`{"paint_eur":1250}`), Readers: []string{"paintshop"}}}
	batch := []client.BatchOp{{Op: op.Op{Op: op.Create, Asset: order, Body: op.Body{Type: "order", Data: data, As: "carmaker", Private: price}}}}
	for _, part := range partsOf(order) {
		batch = append(batch, client.BatchOp{Op: op.Op{Op: op.Create, Asset: part, Body: op.Body{Type: "part", As: "carmaker"}}})
	}
	batch = append(batch, client.BatchOp{Op: op.Op{Op: op.Pack, Asset: order, Body: op.Body{Assets: partsOf(order)}}})
	results, err := f.shopClient().SubmitAtomic(ctx, batch...)
	for _, result := range results {
		if result.Code != op.Waiting { // The shop's next op is committed after it.
			err = errors.Join(err, result.Err())
		}
	}
	return err
}

// showPrice reads an order's price on the node of a member that may, and of one that may not.
func (f *factory) showPrice(ctx context.Context, order string) error {
	var seen [2]op.Private
	for i, member := range []int{paintshop, haulier} {
		for seen[i].Writer == "" || seen[i].Missing {
			a, err := f.sites[member].api.Asset(ctx, order)
			if err == nil {
				seen[i] = a.Private["price"]
			} else if client.Code(err) != op.NotFound {
				return err
			}
			if err := pause(ctx, stride); err != nil {
				return err
			}
		}
	}
	if seen[1].Value != nil {
		return fmt.Errorf("the haulier can read the price of %s", order)
	}
	f.say("Its price is private. The paint shop's node has %s, and the haulier's only the digest %.8s.", seen[0].Value, seen[1].Digest)
	return nil
}

// skipThePaintShop tries a handover that the model does not allow.
func (f *factory) skipThePaintShop(ctx context.Context, order string) error {
	_, err := f.shop(ctx, order, op.Offer, offerTo("haulier"))
	switch {
	case err == nil:
		return fmt.Errorf("%s could be offered to the haulier unpainted", order)
	case client.Code(err) != op.ModelViolation:
		return err
	}
	f.say("The shop tries to hand %s to the haulier unpainted. The ledger refuses: the model has no such handover.", order)
	return nil
}

// assemble takes the parts out of an order.
func (f *factory) assemble(ctx context.Context, d *device, order string) error {
	parts := partsOf(order)
	if err := d.do(ctx, order, op.Unpack, op.Body{Assets: parts}); err != nil {
		return err
	}
	if order == firstOrder {
		var holders []string
		for event, err := range f.shopClient().Events(ctx, client.EventFilter{Asset: parts[0], Op: op.Carried}) {
			if err != nil {
				return err
			}
			if member := event.Holder.Member(); member != event.PreviousHolder.Member() && event.PreviousHolder != "" {
				holders = append(holders, member)
			}
		}
		f.say("The picker unpacks %s. It travelled in %s, and its own history shows each company that held it: %s.",
			parts[0], order, strings.Join(holders, ", "))
	}
	return pause(ctx, time.Second)
}
