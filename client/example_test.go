package client_test

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A shop offers an order, and a station takes it over.
func ExampleClient_Submit() {
	ctx := context.Background()
	shop := &client.Client{URL: os.Getenv("WAYBILL_URL"), User: "shop"}
	station := &client.Client{URL: shop.URL, User: "paint1"}

	must(shop.Submit(ctx, op.Op{Op: op.Create, Asset: "order-17", Body: op.Body{Type: "order", Data: json.RawMessage(`{"colour":"red"}`)}}))
	must(shop.Submit(ctx, op.Op{Op: op.Offer, Asset: "order-17", Body: op.Body{To: op.Addressees{"local/paint1"}, Lease: op.Duration(time.Hour)}}))
	event := must(station.Submit(ctx, op.Op{Op: op.Accept, Asset: "order-17"}))
	fmt.Println(event.Actor, "holds version", event.Version)

	_, err := shop.Submit(ctx, op.Op{Op: op.Close, Asset: "order-17"})
	fmt.Println(client.Code(err))
	// Output:
	// local/paint1 holds version 3
	// not_holder
}

// A robot with a key of its own needs no node to vouch for it.
func ExampleClient_SubmitAs() {
	ctx := context.Background()
	c := &client.Client{URL: os.Getenv("WAYBILL_URL")}
	_, key, err := ed25519.GenerateKey(nil)
	if err == nil {
		err = c.Register(ctx, "robot", op.Registration{Key: new(op.PublicKeyOf(key))}) // once, by an admin
	}
	if err != nil {
		log.Fatal(err)
	}

	signer := must(c.Signer(ctx, "local/robot", key))
	event := must(c.SubmitAs(ctx, signer, op.Op{Op: op.Create, Asset: "tote-4"}))
	fmt.Println(event.Actor, "signed by", event.SignedBy)
	// Output: local/robot signed by actor
}

// Watch reconnects by itself. To resume after a restart of your own program, store each Seq and pass it as After.
func ExampleClient_Watch() {
	ctx := context.Background()
	c := &client.Client{URL: os.Getenv("WAYBILL_URL")}
	seen := must(c.Submit(ctx, op.Op{Op: op.Create, Asset: "pallet-9"})).Seq
	must(c.SubmitAll(ctx, []op.Op{
		{Op: op.Update, Asset: "pallet-9", Body: op.Body{State: "loaded"}},
		{Op: op.Close, Asset: "pallet-9"},
	}))

	for event, err := range c.Watch(ctx, client.WatchOptions{Asset: "pallet-9", After: seen}) {
		if err != nil {
			log.Fatal(err)
		}
		if fmt.Println(event.Version, event.Op); event.Op == op.Close {
			break
		}
	}
	// Output:
	// 2 update
	// 3 close
}

// Assets follows the pages for you.
func ExampleClient_Assets() {
	ctx := context.Background()
	c := &client.Client{URL: os.Getenv("WAYBILL_URL")}
	for id, data := range map[string]string{"bin-1": `{"aisle":7}`, "bin-2": `{"aisle":8}`} {
		must(c.Submit(ctx, op.Op{Op: op.Create, Asset: id, Body: op.Body{Type: "bin", Data: json.RawMessage(data)}}))
	}

	for asset, err := range c.Assets(ctx, client.AssetFilter{Type: "bin", Data: map[string]string{"aisle": "7"}}) {
		fmt.Println(must(asset, err).Asset)
	}
	// Output: bin-1
}

// A receipt proves an event to anyone who has the genesis file, with no node.
func ExampleClient_EventReceipt() {
	ctx := context.Background()
	c := &client.Client{URL: os.Getenv("WAYBILL_URL"), User: "dock"}
	genesis := must(c.Genesis(ctx))
	event := must(c.Submit(ctx, op.Op{Op: op.Create, Asset: "crate-3"}))
	proof := must(c.EventReceipt(ctx, event.Asset, event.Version))

	proven := must(receipt.Verify(proof, genesis, receipt.Trust{}))
	fmt.Println(proven.Event.Op, "by", proven.Event.Actor, "signed by", proven.Signers)
	// Output: create by local/dock signed by [local/local]
}

// A result can be asked for by its op_id for a day, as after an UnsettledError or a restart of your own program.
func ExampleClient_Result() {
	ctx := context.Background()
	c := &client.Client{URL: os.Getenv("WAYBILL_URL"), User: "dock"}
	must(c.Submit(ctx, op.Op{Op: op.Create, Asset: "drum-2", Body: op.Body{OpID: "scan/1.2"}}))

	result := must(c.Result(ctx, "scan/1.2"))
	fmt.Println(result.OK, result.Event.Asset)
	_, err := c.Result(ctx, "never sent")
	fmt.Println(client.Code(err))
	// Output:
	// true drum-2
	// not_found
}

// A receipt can prove that there is no such asset.
func ExampleClient_StateReceipt() {
	ctx := context.Background()
	c := &client.Client{URL: os.Getenv("WAYBILL_URL")}
	proven := must(receipt.Verify(must(c.StateReceipt(ctx, "crate-404")), must(c.Genesis(ctx)), receipt.Trust{}))
	fmt.Println(proven.Kind, "of", proven.Asset)
	// Output: absence of crate-404
}

// The ledger holds each asset of a type to its model.
func ExampleClient_PutModel() {
	ctx := context.Background()
	c := &client.Client{URL: os.Getenv("WAYBILL_URL")}
	if err := c.PutModel(ctx, op.Model{Type: "door", Initial: "cut", Transitions: []op.Transition{{From: "cut", To: "painted"}}}); err != nil {
		log.Fatal(err)
	}

	must(c.Submit(ctx, op.Op{Op: op.Create, Asset: "door-1", Body: op.Body{Type: "door"}}))
	_, err := c.Submit(ctx, op.Op{Op: op.Update, Asset: "door-1", Body: op.Body{State: "shipped"}})
	fmt.Println(err)
	// Output: model_violation: the model of door has no transition from "cut" to "shipped"
}
