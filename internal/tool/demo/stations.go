package demo

// This file holds the stations. No manager tells them what to do: each takes the orders that are offered to it,
// does its step, and offers the order to the next.

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
)

const (
	painting op.Addressee = "service:paintshop/painting"
	fetching op.Addressee = "service:carmaker/fetching"

	paintLease = 4 * time.Second
	repairTime = 20 * time.Second // of the paint station that dies
)

// station is one actor that takes orders.
type station struct {
	member  int
	name    string
	service op.Addressee // that it provides, or ""
	at      string       // a location
	work    func(ctx context.Context, d *device, order string) error
	state   string // that its work leads to
	leaves  string // the location of the order afterwards; at, if ""
	next    op.Body
	begin   func(d *device)                            // once it is connected; may be nil
	rest    func(ctx context.Context, d *device) error // before the next order; may be nil
	warned  func(warning []byte)                       // set if it listens for hazards
}

func inHall(p point) string { return "map:hall," + p.String() }

func offerTo(next op.Addressee) op.Body { return op.Body{To: op.Addressees{next}} }

func takes(d time.Duration) func(context.Context, *device, string) error {
	return func(ctx context.Context, _ *device, _ string) error { return pause(ctx, d) }
}

func (f *factory) stations() []station {
	toPaint := offerTo(painting)
	toPaint.Lease = op.Duration(paintLease)
	list := []station{
		{member: carmaker, name: "press", at: inHall(point{4, 32}), work: takes(time.Second), state: "pressed", next: toPaint},
		f.truck(),
		{member: carmaker, name: "picker", at: inHall(point{28, 19}), work: f.assemble, state: "assembled", next: offerTo("carmaker/shop")},
	}
	for i := range 2 {
		booth := f.sites[paintshop].at
		booth.a += 0.001 * float64(i)
		list = append(list, robot(i), station{
			member: paintshop, name: fmt.Sprint("paint", i+1), service: painting, at: booth.String(),
			work: f.paint, state: "painted", next: offerTo("haulier/truck"),
		})
	}
	return list
}

// staff registers a station, connects it and sets it to work.
func (f *factory) staff(ctx context.Context, s station) error {
	site := f.sites[s.member]
	filter := "$inbox/" + site.Member + "/" + s.name
	if service, ok := strings.CutPrefix(string(s.service), "service:"); ok {
		_, name, _ := strings.Cut(service, "/")
		if err := site.api.Register(ctx, s.name, op.Registration{Services: []string{name}}); err != nil {
			return err
		}
		filter = "$share/line/$service/" + service
	}
	d, err := f.connect(ctx, s.member, s.name, s.at, filter)
	if err != nil {
		return err
	}
	if s.begin != nil {
		s.begin(d)
	}
	if s.warned != nil {
		d.mqtt.Subscribe(hazards, 1, func(_ paho.Client, m paho.Message) { s.warned(m.Payload()) })
	}
	f.spawn(ctx, func(ctx context.Context) error {
		for {
			if err := s.serve(ctx, d, site.Member); err != nil && !lostTheOrder(err) {
				return err
			}
		}
	})
	return nil
}

// lostTheOrder reports whether another station was quicker, or took over.
func lostTheOrder(err error) bool {
	code := client.Code(err)
	return code == op.NoOffer || code == op.NotAddressee || code == op.NotHolder || code == op.Closed
}

// serve takes one order through the station.
func (s *station) serve(ctx context.Context, d *device, member string) error {
	order, err := d.ask(ctx)
	if err != nil {
		return err
	}
	if err := d.do(ctx, order, op.Accept, op.Body{}); err != nil {
		return err
	}
	if err := s.work(ctx, d, order); err != nil {
		return err
	}
	if err := d.do(ctx, order, op.Update, op.Body{State: s.state, Location: text(cmp.Or(s.leaves, s.at))}); err != nil {
		return err
	}
	d.publish("progress/"+member+"/"+s.name, order+" is "+s.state)
	if err := d.do(ctx, order, op.Offer, s.next); err != nil || s.rest == nil {
		return err
	}
	return s.rest(ctx, d)
}

// paint renews its lease half-way. The first station that gets an order dies with it.
func (f *factory) paint(ctx context.Context, d *device, order string) error {
	var dies bool
	f.breakdown.Do(func() { dies = true })
	if dies {
		f.say("%s accepts %s on a lease of %s, and then loses power.", d.name, order, paintLease)
		if err := d.unplug(ctx, repairTime); err != nil {
			return err
		}
	}
	if err := pause(ctx, time.Second); err != nil {
		return err
	}
	// Back from its repair, the station learns here that the order is no longer its own.
	if err := d.do(ctx, order, op.Update, op.Body{Message: text("primer is on")}); err != nil {
		return err
	}
	return pause(ctx, time.Second)
}

// inspect confirms each approval that it is asked for.
func (f *factory) inspect(ctx context.Context) error {
	d, err := f.connect(ctx, inspector, "tester", f.sites[inspector].at.String(), "$inbox/inspector/tester")
	for err == nil || lostTheOrder(err) {
		var order string
		if order, err = d.ask(ctx); err == nil {
			err = d.do(ctx, order, op.Confirm, op.Body{})
		}
	}
	return err
}
