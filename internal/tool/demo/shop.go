package demo

// This file is the carmaker's web shop, which opens the factory, places orders and follows them on the event stream.

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/ledger/machine/model"
)

//go:embed order.yaml
var orderModel []byte

const (
	openOrders = 4 // at a time
	orderPause = 3 * time.Second
	downtime   = 5 * time.Second // of the validator that stops
)

// open sets everything going.
func (f *factory) open(ctx context.Context) error {
	file, err := os.ReadFile(filepath.Join(f.dir, ledger.GenesisFile))
	if err != nil {
		return err
	}
	if f.genesis, err = op.ParseGenesis(file); err != nil {
		return err
	}
	process, err := model.Read(orderModel)
	if err != nil {
		return err
	}
	if err := f.sites[carmaker].api.PutModel(ctx, process); err != nil {
		return err
	}
	for _, s := range f.stations() {
		if err := f.staff(ctx, s); err != nil {
			return err
		}
	}
	for _, member := range []int{carmaker, paintshop, haulier} {
		if _, err := f.connect(ctx, member, f.sites[member].Member+"-dashboard", "", "progress/#", "uagv/#"); err != nil {
			return err
		}
	}
	slots := make(chan struct{}, openOrders)
	f.spawn(ctx, f.inspect)
	f.spawn(ctx, f.warn)
	f.spawn(ctx, f.interruptValidator)
	f.spawn(ctx, func(ctx context.Context) error { return f.place(ctx, slots) })
	return f.follow(ctx, slots)
}

func (f *factory) shopClient() *client.Client {
	return &client.Client{URL: f.sites[carmaker].api.URL, User: "shop"}
}

// shop submits an op over HTTP.
func (f *factory) shop(ctx context.Context, order string, name op.Name, body op.Body) (*op.Event, error) {
	return f.shopClient().Submit(ctx, op.Op{Op: name, Asset: order, Body: body})
}

// place takes a slot for each new order.
func (f *factory) place(ctx context.Context, slots chan<- struct{}) error {
	models, colours := []string{"city", "estate", "van"}, []string{"red", "silver", "blue", "white"}
	for n := 1; f.Orders == 0 || n <= f.Orders; n++ {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		order := fmt.Sprint("order-", n)
		data := fmt.Appendf(nil, `{"model":%q,"colour":%q,"battery_kwh":%d}`, models[(n-1)%len(models)], colours[(n-1)%len(colours)], 40+10*(n%4))
		if err := f.createWithParts(ctx, order, data); err != nil {
			return err
		}
		if n == 1 {
			f.say("The shop places %s, with its parts packed in it. It is an asset, and passes from station to station under a process model.", order)
			if err := f.showPrice(ctx, order); err != nil {
				return err
			}
			if err := f.skipThePaintShop(ctx, order); err != nil {
				return err
			}
		}
		if _, err := f.shop(ctx, order, op.Offer, offerTo("carmaker/press")); err != nil {
			return err
		}
		if err := pause(ctx, orderPause); err != nil {
			return err
		}
	}
	return nil
}

// follow acts on the events that concern the shop, and frees a slot for each finished order.
func (f *factory) follow(ctx context.Context, slots <-chan struct{}) error {
	var stranded string // the order of the station that died
	for event, err := range f.sites[carmaker].api.Watch(ctx, client.WatchOptions{Type: "order"}) {
		if err != nil {
			return err
		}
		f.summary.Events = event.Seq
		switch {
		case event.Op == op.LeaseExpired:
			if f.tally(&f.summary.Takeovers) == 1 {
				stranded = event.Asset
			}
		case event.Op == op.Accept && event.Asset == stranded:
			f.say("The lease runs out, the ledger opens the offer again, and %s takes %s over.", event.Actor, stranded)
			stranded = ""
			close(f.takenOver)
		case event.Op == op.Offer && event.Actor == "carmaker/picker":
			if _, err = f.shop(ctx, event.Asset, op.Accept, op.Body{}); err == nil {
				_, err = f.shop(ctx, event.Asset, op.Update, op.Body{State: "approved"})
			}
		case event.Op == op.Confirm:
			err = f.finish(ctx, event.Asset)
			<-slots
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// finish closes an order that the inspector has approved, and checks its receipt against the genesis file alone.
func (f *factory) finish(ctx context.Context, order string) error {
	closed, err := f.shop(ctx, order, op.Close, op.Body{})
	if err != nil {
		return err
	}
	proof, err := f.sites[carmaker].api.EventReceipt(ctx, order, closed.Version)
	if err != nil {
		return err
	}
	proven, err := receipt.Verify(proof, f.genesis, receipt.Trust{})
	if err != nil {
		return fmt.Errorf("the receipt of %s does not verify: %w", order, err)
	}
	f.say("%s is approved and closed after %d events. Its receipt verifies offline, signed by %s.",
		order, closed.Version, strings.Join(proven.Signers, ", "))
	if f.tally(&f.summary.Completed) != f.Orders {
		return nil
	}
	f.summary.Events = closed.Seq
	if _, err := receive(ctx, f.recovered); err != nil {
		return err
	}
	return errFinished
}

// interruptValidator stops the inspector's node for a while, once the takeover has been seen.
func (f *factory) interruptValidator(ctx context.Context) error {
	s := f.sites[inspector]
	if _, err := receive(ctx, f.takenOver); err != nil {
		return err
	}
	before, err := s.api.Status(ctx)
	if err != nil {
		return err
	}
	if err := s.stop(); err != nil {
		return err
	}
	f.say("The inspector's validator stops. Three of four are a quorum, so work goes on.")
	if err := pause(ctx, downtime); err != nil {
		return err
	}
	ahead, err := f.sites[carmaker].api.Status(ctx)
	if err != nil {
		return err
	}
	if err := s.start(); err != nil {
		return err
	}
	for now := before; now.Ledger.Seq < ahead.Ledger.Seq; {
		if err := pause(ctx, stride); err != nil {
			return err
		}
		if now, err = s.api.Status(ctx); err != nil {
			return err
		}
	}
	f.say("The inspector's validator is back, and has caught up from event %d to %d.", before.Ledger.Seq, ahead.Ledger.Seq)
	f.summary.ValidatorResumed = true
	close(f.recovered)
	return nil
}
