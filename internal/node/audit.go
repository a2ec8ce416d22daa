package node

// This file wires the audit trail to the broker, the HTTP server, the ledger and the mesh.

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/audit"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/web/auditapi"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const (
	// minTrailSize keeps a forgotten unit from leaving a trail of one entry.
	minTrailSize      = 16 << 10
	minAnchorInterval = 100 * time.Millisecond
	anchorPage        = 1000
)

// auditPart is the trail, with what it needs of the other parts.
type auditPart struct {
	node     *Node
	recorder *audit.Recorder // nil if it is turned off
	store    *store.Store    // likewise
	disclose atomic.Pointer[[]string]
}

func checkAudit(cfg *config.Config) error {
	var errs []error
	if size := cfg.Audit.MaxSize; size != 0 && size < minTrailSize {
		errs = append(errs, cfg.Errorf("audit.max_size", "it must be at least 16KiB, or 0 for no limit"))
	}
	if interval := cfg.Audit.AnchorInterval; interval != 0 && interval < minAnchorInterval {
		errs = append(errs, cfg.Errorf("audit.anchor_interval", "it must be at least %v", minAnchorInterval))
	}
	for i, filter := range trimmed(cfg.Audit.Evidence) {
		if err := topic.CheckFilter(filter); err != nil {
			errs = append(errs, cfg.Errorf(config.Item("audit.evidence", i), "%w", err))
		}
	}
	return errors.Join(errs...)
}

// anchorInterval is the configured one, or else the default. An anchor binds a node once someone else holds it, which in a
// network is at once. A lone node signs and holds its ledger alone, so only the anchor that an export takes binds it, and more
// of them between exports would only fill its disk.
func anchorInterval(configured time.Duration, directory *op.Directory) time.Duration {
	switch {
	case configured != 0:
		return configured
	case len(directory.Nodes) == 1:
		return time.Hour
	}
	return time.Minute
}

// openAudit comes after openLedger, and before all that the trail observes, so that it is closed after them.
func (n *Node) openAudit(hooks *broker.Hooks) error {
	part := &n.audit
	part.node = n
	if n.cfg.Audit.Enabled {
		if err := part.open(); err != nil {
			return err
		}
		hooks.Observers = append(hooks.Observers, broker.Recorder(part.recorder))
	}
	api := &auditapi.API{Recorder: part.recorder, NetworkID: n.identity.Genesis.Network, Ledger: part, Network: part, Log: n.log}
	n.web.Handle(api.Routes()...)
	return nil
}

func (p *auditPart) open() error {
	n, settings := p.node, p.node.cfg.Audit
	s, err := n.openStore(AuditStore, store.Options{LargeValues: true, MaxSize: int64(settings.MaxSize)})
	if err != nil {
		return err
	}
	p.store = s
	anchored, err := p.Last()
	if err != nil {
		return err
	}
	p.recorder, err = audit.Open(audit.Options{
		Store: s, Network: n.identity.Genesis.Network, Member: n.member, Node: n.name, Key: n.identity.Key,
		MaxSize: int64(settings.MaxSize), MaxAge: settings.MaxAge, Anchored: anchored.Anchor, Log: n.log, Clock: n.clock,
	})
	if err != nil {
		return err
	}
	n.onStop(p.recorder.Close)
	n.run(func(ctx context.Context) {
		p.recorder.KeepAnchored(ctx, p, func() time.Duration {
			directory, _ := n.ledger.Directory()
			return anchorInterval(settings.AnchorInterval, directory)
		})
	})
	n.run(func(ctx context.Context) { s.Reclaim(ctx, func() int64 { return int64(p.recorder.Size()) }) })
	n.web.Observe(p.observeCall)
	n.metrics.MustRegister(metricSource(func(s scrape) {
		s.counter("audit_records_total", "Records written to the audit trail.", p.recorder.Head().Records)
		s.gauge("audit_bytes", "Bytes of the audit trail that count against audit.max_size.", float64(p.recorder.Size()))
	}))
	p.disclose.Store(new(trimmed(settings.Disclose)))
	p.recorder.SetEvidence(trimmed(settings.Evidence))
	n.onReload(func(cfg *config.Config) (func(), error) {
		return func() {
			p.disclose.Store(new(trimmed(cfg.Audit.Disclose)))
			p.recorder.SetEvidence(trimmed(cfg.Audit.Evidence))
			p.recorder.Observe(&mqtt.Action{Kind: trail.KindAdmin, Time: mqtt.MillisOf(time.Now()), Detail: "the config was reloaded"})
		}, checkAudit(cfg)
	})
	return nil
}

// observeCall leaves out what was only read: reading the trail must not make it grow.
func (p *auditPart) observeCall(c call.AccessLogEntry) {
	a := mqtt.Action{
		Kind: trail.KindHTTP, Time: mqtt.MillisOf(c.Time), Client: &mqtt.Client{User: c.User}, Conn: &c.Conn, Detail: c.Method + " " + c.Path,
	}
	if c.Action != "" {
		a.Detail += fmt.Sprintf(": %.1000s", c.Action)
	}
	changes := c.Access == call.Admin && c.Method != http.MethodGet
	if changes {
		a.Kind = trail.KindAdmin
	}
	if c.Problem != nil {
		a.Refused, a.Cause = true, mqtt.Cause(c.Problem.Code)
	}
	if changes || c.Action != "" || a.Refused && (c.Problem.Status == http.StatusUnauthorized || c.Problem.Status == http.StatusForbidden ||
		c.Problem.Status == http.StatusTooManyRequests) {
		p.recorder.Observe(&a)
	}
}

func (p *auditPart) Anchor(ctx context.Context, a op.Anchor) error {
	return p.node.ledger.Anchor(ctx, a)
}

func (p *auditPart) Last() (op.Anchored, error) { return p.node.ledger.LastAnchor(p.node.name) }

func (p *auditPart) All() iter.Seq2[op.Anchored, error] {
	return func(yield func(op.Anchored, error) bool) {
		for after := (op.Anchor{}); ; {
			page, err := p.node.ledger.Anchors(p.node.name, after, anchorPage)
			if err != nil {
				yield(op.Anchored{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, a := range page {
				after = a.Anchor
				if !yield(a, nil) {
					return
				}
			}
		}
	}
}

func (p *auditPart) Receipt(ctx context.Context, a op.Anchor) ([]byte, error) {
	receipt, err := p.node.ledger.AnchorReceipt(ctx, p.node.name, a.Epoch, a.Seq)
	if err != nil {
		return nil, err
	}
	return json.Marshal(receipt)
}

func (p *auditPart) Peers() (peers []audit.Peer) {
	directory, _ := p.node.ledger.Directory()
	for _, node := range directory.Nodes {
		peers = append(peers, audit.Peer{Name: node.Name, Member: node.Member, Key: ed25519.PublicKey(node.Key[:])})
	}
	return peers
}

func (p *auditPart) Ask(ctx context.Context, node string, question []byte) ([]byte, error) {
	return p.node.mesh.Request(ctx, node, question)
}

// answer takes a peer's question about a message.
func (p *auditPart) answer(ctx context.Context, from mesh.Node, question []byte) ([]byte, error) {
	if p.recorder == nil {
		return nil, errors.New("it keeps no audit trail")
	}
	return p.recorder.Answer(ctx, audit.Peer{Name: from.Name, Member: from.Member}, *p.disclose.Load(), question)
}

// throttle holds back what peers send while the trail is far behind.
func (p *auditPart) throttle() {
	if p.recorder != nil {
		p.recorder.Throttle()
	}
}
