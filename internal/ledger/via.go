package ledger

// Which networks this node relays for, and from where. That is the node's own setting, in the broker's store:
//
//	store.LedgerJournal | 'l' | this network | 0 | the other network -> the JSON of an op.Via

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	maxViaURLs = 16
	// maxViaAnswerBytes is above all that an honest node sends in one answer.
	maxViaAnswerBytes = 16 << 20
)

// limitedTransport keeps a node that lies from filling this one's memory.
type limitedTransport struct{ *http.Transport }

func (t limitedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.Transport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxViaAnswerBytes)
	}
	return response, err
}

// relayers are this node's, by the network that each fetches from.
type relayers struct {
	changing sync.Mutex // one SetVia at a time; taken before mu

	mu      sync.Mutex
	all     map[string]*relayer
	running bool // between Start and Close
	loops   sync.WaitGroup
}

func (l *Ledger) viaKey(network string) []byte {
	return store.LedgerJournal.Key("l", l.opt.Identity.Genesis.Network, "\x00", network)
}

func (l *Ledger) loadRelayers() error {
	prefix := l.viaKey("")
	l.relayers.all = map[string]*relayer{}
	return l.opt.Journal.ScanPrefix(prefix, func(key, value []byte) (bool, error) {
		var via op.Via
		if err := json.Unmarshal(value, &via); err != nil {
			return false, store.Damaged("the addresses of a linked network", err)
		}
		network := string(key[len(prefix):])
		r, err := l.newRelayer(network, via)
		l.relayers.all[network] = r
		return err == nil, err
	})
}

// runRelayers returns once the ledger has closed and they have all stopped.
func (l *Ledger) runRelayers() {
	rs := &l.relayers
	rs.mu.Lock()
	rs.running = true
	for _, r := range rs.all {
		rs.start(r)
	}
	rs.mu.Unlock()
	<-l.ctx.Done()
	rs.mu.Lock()
	rs.running = false
	rs.mu.Unlock()
	rs.loops.Wait()
}

// start runs a relayer if the ledger is running. The caller holds mu.
func (rs *relayers) start(r *relayer) {
	if rs.running {
		ctx, stop := context.WithCancel(r.ledger.ctx)
		r.stop = stop
		rs.loops.Go(func() { r.run(ctx) })
	}
}

func (l *Ledger) newRelayer(network string, via op.Via) (*relayer, error) {
	if err := op.CheckName("network", network); err != nil {
		return nil, err
	}
	if len(via.URLs) > maxViaURLs {
		return nil, op.Refuse(op.TooLarge, "a node relays through at most %d URLs for each network", maxViaURLs)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if via.CA != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(via.CA)) {
			return nil, op.Refuse(op.Invalid, "ca holds no certificate in PEM form")
		}
	}
	// The other side is not trusted, so it must not steer this node to further addresses.
	httpClient := &http.Client{
		Transport:     limitedTransport{&http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, IdleConnTimeout: time.Minute}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	r := &relayer{ledger: l, network: network, httpClient: httpClient, stop: func() {}, refused: map[op.Code]uint64{}}
	for i, text := range via.URLs {
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" || u.Fragment != "" {
			return nil, op.Refuse(op.Invalid, "URL %d is not a node's HTTP address, such as https://USER:PASSWORD@port.example:8184", i+1)
		}
		c := &client.Client{User: u.User.Username(), HTTP: httpClient}
		c.Password, _ = u.User.Password()
		u.User = nil
		c.URL, r.clients = u.String(), append(r.clients, c)
	}
	return r, nil
}

// SetVia has this node relay a network's proofs whenever that is linked, also after a restart. Without URLs it stops.
func (l *Ledger) SetVia(ctx context.Context, network string, via op.Via) error {
	r, err := l.newRelayer(network, via)
	if err != nil {
		return err
	}
	value, err := json.Marshal(via)
	if err != nil {
		return err
	}
	rs := &l.relayers
	rs.changing.Lock()
	defer rs.changing.Unlock()
	err = l.opt.Journal.UpdateSync(context.WithoutCancel(ctx), func(batch *store.Batch) {
		if len(via.URLs) == 0 {
			batch.Delete(l.viaKey(network))
		} else {
			batch.Set(l.viaKey(network), value)
		}
	})
	if err != nil {
		return err
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if old := rs.all[network]; old != nil {
		old.stop()
		delete(rs.all, network)
	}
	if len(via.URLs) > 0 {
		rs.all[network] = r
		rs.start(r)
	}
	return nil
}

func (rs *relayers) of(network string) *relayer {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.all[network]
}

func (rs *relayers) clientsOf(network string) []*client.Client {
	if r := rs.of(network); r != nil {
		return r.clients
	}
	return nil
}

// linkStatus lists the links as this node sees them.
func (l *Ledger) linkStatus(links []op.Link) (list []op.LinkStatus) {
	for _, link := range links {
		status := op.LinkStatus{Link: link, Via: []string{}}
		status.State = link.StateAt(op.TimeOf(time.Now()))
		if r := l.relayers.of(link.Network); r != nil {
			for _, c := range r.clients {
				status.Via = append(status.Via, c.URL)
			}
			r.mu.Lock()
			status.Problem, status.Relayed, status.Refused = r.problem, r.relayed, maps.Clone(r.refused)
			r.mu.Unlock()
		}
		list = append(list, status)
	}
	return list
}
