package wan

// The brokers under test, each in its site's namespace.

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/bench/wan/line"
	"github.com/waybill-broker/waybill/client/op"
)

const (
	shareAll      = `[{topics: ["#"], members: ["*"]}]`
	settleTimeout = 2 * time.Minute
)

// brokers serve the sites.
type brokers struct {
	rig.Network // for Waybill, by site
	hosts       []*line.Host
	central     string // the address of the one broker, if the sites have none of their own
}

// client is a client at a site, of the broker that is nearest.
func (b brokers) client(site int, topics ...string) load.Endpoint {
	address := b.central
	if address == "" {
		address = b.Network[site].MQTT
	}
	return load.Endpoint{Host: b.hosts[site].Namespace, Address: address, Topics: topics}
}

// startMosquitto puts it in Amsterdam, the city that is nearest to the publisher.
func startMosquitto(ctx context.Context, r *rig.Rig, hosts []*line.Host) (brokers, error) {
	b := brokers{hosts: hosts, central: hosts[amsterdam].Address.String() + ":1883"}
	mosquitto, err := r.MosquittoAt(ctx, b.central)
	if err != nil {
		return b, err
	}
	dir, err := r.Dir()
	if err != nil {
		return b, err
	}
	err = hosts[amsterdam].Do(func() error {
		s, err := mosquitto.Start(ctx, dir, nil)
		if err == nil {
			b.Network = rig.Network{s}
		}
		return err
	})
	return b, err
}

// startWaybill forms a network as its operators would, with nothing tuned. Each site is a member.
func startWaybill(ctx context.Context, r *rig.Rig, hosts []*line.Host, transport string) (b brokers, err error) {
	dirs, err := formNetwork(ctx, r, hosts)
	b.hosts = hosts
	for site := 0; site < siteCount && err == nil; site++ {
		err = hosts[site].Do(func() error {
			s, err := r.Serve(ctx, dirs[site], nil, "mesh.transport="+transport, "mesh.export="+shareAll, "mesh.import="+shareAll)
			if err == nil {
				s.Transport = &http.Transport{DialContext: hosts[site].Dial, DisableKeepAlives: true}
				b.Network = append(b.Network, s)
			}
			return err
		})
	}
	if err == nil {
		err = b.await(ctx, "a link between each two nodes", func(s status) bool {
			return s.Ledger.Peers == siteCount-1 && !s.Ledger.CatchingUp &&
				!slices.ContainsFunc(s.Peers, func(p peer) bool { return !p.Connected })
		})
	}
	if err != nil {
		b.Stop()
	}
	return b, err
}

func formNetwork(ctx context.Context, r *rig.Rig, hosts []*line.Host) (dirs []string, err error) {
	root, err := r.Dir()
	if err != nil {
		return nil, err
	}
	create, genesisFile := []string{"network", "create"}, filepath.Join(root, "genesis.json")
	for site, host := range hosts {
		name := fmt.Sprint(site + 1)
		dir := filepath.Join(root, name)
		_, err := r.Command(ctx, "init", "--dir", dir, "--member", "m"+name, "--node", "n"+name,
			"--advertise", host.Address.String(), fmt.Sprint("--follower=", site >= validators))
		if err != nil {
			return nil, err
		}
		dirs, create = append(dirs, dir), append(create, filepath.Join(dir, "card.json"))
	}
	genesis, err := r.Command(ctx, create...)
	if err == nil {
		err = os.WriteFile(genesisFile, genesis, 0o600)
	}
	for i := 0; i < len(dirs) && err == nil; i++ {
		_, err = r.Command(ctx, "network", "join", "--dir", dirs[i], "--genesis", genesisFile)
	}
	return dirs, err
}

// status is the part of a node's that says whether it is linked.
type status struct {
	Ledger op.LedgerStatus
	Peers  []peer
}

type peer struct{ Connected bool }

// await waits until the status of each node has passed a test.
func (b brokers) await(ctx context.Context, what string, done func(status) bool) error {
	deadline := time.Now().Add(settleTimeout)
	for site := 0; site < len(b.Network); time.Sleep(20 * time.Millisecond) {
		var found status
		body, err := b.Network[site].Call(ctx, http.MethodGet, "/v1/status", "")
		if err == nil {
			err = json.Unmarshal(body, &found)
		}
		switch {
		case err != nil:
			return err
		case done(found):
			site++
		case time.Now().After(deadline):
			return fmt.Errorf("gave up waiting for %s: %s has %s", what, siteName(site), body)
		}
	}
	return nil
}

// rounds counts blocks, and the rounds that ended without one.
type rounds struct{ blocks, failed float64 }

func (r rounds) String() string { return fmt.Sprintf("%.0f in %.0f blocks", r.failed, r.blocks) }

// countRounds adds those that the factory sees while f runs.
func (b brokers) countRounds(ctx context.Context, count *rounds, f func() error) error {
	read := func(sign float64) error {
		values, err := b.Network[factory].Metrics(ctx, "waybill_ledger_height", "waybill_ledger_failed_rounds_total")
		if err == nil {
			count.blocks, count.failed = count.blocks+sign*values[0], count.failed+sign*values[1]
		}
		return err
	}
	if err := read(-1); err != nil {
		return err
	}
	if err := f(); err != nil {
		return err
	}
	return read(+1)
}
