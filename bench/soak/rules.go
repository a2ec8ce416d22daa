package soak

// The upgrade of the ledger's rules, and the load that needs the new ones: private data, and a link to another network.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
)

const (
	// clerk acts under an alias.
	clerk     = "clerk"
	noteBytes = 64 << 10
)

func (m *mix) useNewRules(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-time.After(m.rig.SoakTime / upgradeDivisor):
	}
	if err := m.upgrade(ctx); err != nil {
		return err
	}
	group, loading := errgroup.WithContext(ctx)
	group.Go(func() error { return m.keepSecrets(loading) })
	group.Go(func() error { return m.shuttle(loading) })
	return group.Wait()
}

// voters has a validator of each member.
func (s *site) voters() []*process { return s.nodes[:2] }

func (m *mix) upgrade(ctx context.Context) error {
	before, err := m.nodes[0].client("").Status(ctx)
	if err != nil {
		return err
	}
	if before.Ledger.Rules == op.Rules {
		return errors.New("the network had the newest rules before its members voted")
	}
	for _, p := range m.voters() {
		if err := p.client("").Vote(ctx, op.Vote{Rules: op.Rules}); err != nil {
			return fmt.Errorf("the vote of %s: %w", p.name, err)
		}
	}
	for _, p := range m.nodes {
		err = errors.Join(err, await(ctx, "the new rules on "+p.name, func() (bool, error) {
			status, err := p.client("").Status(ctx)
			return err == nil && status.Ledger.Rules == op.Rules, err
		}))
	}
	return err
}

// keepSecrets writes a price and a file for the other member, reads them there, and erases them.
func (m *mix) keepSecrets(ctx context.Context) error {
	const id = "contract"
	writer, reader := m.nodes[0].client(clerk), m.nodes[1].client("buyer")
	readers, erased := []string{"m2"}, m.progress.track("Private data read and erased")
	if _, err := writer.Submit(ctx, op.Op{Op: op.Create, Asset: id}); err != nil {
		return err
	}
	return every(ctx, 10*time.Second, func(n int) error {
		price, note := fmt.Append(nil, n), noise(noteBytes)
		if _, err := writer.Attach(ctx, client.Attachment{Asset: id, Name: "note", Content: bytes.NewReader(note), Readers: readers}); err != nil {
			return err
		}
		if _, err := writer.Submit(ctx, op.Op{Op: op.Update, Asset: id, Body: op.Body{Private: op.PrivateSet{"price": {Value: price, Readers: readers}}}}); err != nil {
			return err
		}
		if err := awaitAsset(ctx, reader, id, "its price", func(a *op.Asset) bool { return bytes.Equal(a.Private["price"].Value, price) }); err != nil {
			return err
		}
		if err := expectFile(ctx, reader, id, "note", note); err != nil {
			return err
		}
		if _, err := writer.Submit(ctx, op.Op{Op: op.Erase, Asset: id, Body: op.Body{Private: op.Named("price"), Files: op.Named("note")}}); err != nil {
			return err
		}
		if err := awaitAsset(ctx, reader, id, "no price", func(a *op.Asset) bool { return a.Private["price"].Value == nil }); err != nil {
			return err
		}
		erased.step()
		return nil
	})
}

func expectFile(ctx context.Context, c *client.Client, id, name string, want []byte) error {
	file, err := c.File(ctx, id, name, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	got, err := io.ReadAll(file)
	if err == nil && !bytes.Equal(got, want) {
		err = fmt.Errorf("the file %s of %s is not what was attached", name, id)
	}
	return err
}

func awaitAsset(ctx context.Context, c *client.Client, id, what string, done func(*op.Asset) bool) error {
	return await(ctx, fmt.Sprintf("%s to show %s at %s", id, what, c.URL), func() (bool, error) {
		a, err := c.Asset(ctx, id)
		return err == nil && done(a), err
	})
}

// linkEnd is a network, as the pallet that shuttles sees it.
type linkEnd struct {
	*client.Client
	genesis    op.Genesis
	member, id string // of the pallet's holder, and of the pallet there
}

// shuttle links the two networks, and sends a pallet back and forth.
func (m *mix) shuttle(ctx context.Context) error {
	crossings := m.progress.track("Crossings between networks")
	home, abroad := linkEnd{Client: m.nodes[0].client("docker"), member: "m1"}, linkEnd{Client: m.partner.client("docker"), member: "local"}
	var homeErr, abroadErr error
	home.genesis, homeErr = home.Genesis(ctx)
	abroad.genesis, abroadErr = abroad.Genesis(ctx)
	if err := errors.Join(homeErr, abroadErr); err != nil {
		return err
	}
	home.id, abroad.id = "pallet", "pallet@"+home.genesis.Network
	if err := errors.Join(link(ctx, m.voters(), abroad), link(ctx, []*process{m.partner}, home)); err != nil {
		return err
	}
	if _, err := home.Submit(ctx, op.Op{Op: op.Create, Asset: home.id}); err != nil {
		return err
	}
	ends := [2]linkEnd{home, abroad}
	return every(ctx, 5*time.Second, func(n int) error {
		if err := cross(ctx, ends[n%2], ends[1-n%2]); err != nil {
			return err
		}
		crossings.step()
		return nil
	})
}

// link has a network's members vote for a link. The last of their nodes relays.
func link(ctx context.Context, voters []*process, other linkEnd) error {
	for _, p := range voters {
		if err := p.client("").Link(ctx, other.genesis, receipt.Trust{}); err != nil {
			return fmt.Errorf("the vote of %s for a link: %w", p.name, err)
		}
	}
	return voters[len(voters)-1].client("").SetVia(ctx, other.genesis.Network, op.Via{URLs: []string{other.URL}})
}

func cross(ctx context.Context, from, to linkEnd) error {
	export := op.Op{Op: op.Export, Asset: from.id, Body: op.Body{Network: to.genesis.Network, To: op.Addressees{op.Addressee(to.member)}}}
	if _, err := from.Submit(ctx, export); err != nil {
		return err
	}
	if err := awaitAsset(ctx, to.Client, to.id, "an offer", (*op.Asset).Arriving); err != nil {
		return err
	}
	if _, err := to.Submit(ctx, op.Op{Op: op.Accept, Asset: to.id}); err != nil {
		return err
	}
	return awaitAsset(ctx, from.Client, from.id, "that it has moved", func(a *op.Asset) bool { return a.MovedTo != "" })
}
