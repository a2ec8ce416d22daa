package aop

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/siglog"
)

// held is a node's copy of one log.
type held struct {
	base    siglog.Seal
	entries []siglog.Entry
}

func (h held) head() siglog.Seal {
	if len(h.entries) == 0 {
		return h.base
	}
	return h.entries[len(h.entries)-1].Seal
}

// host is a node that produces one log, and holds and relays everyone's. A crash loses what is only staged.
type host struct {
	n              int
	staged, stored []held
	afterSync      []func()
	sources        []Sources
	links          []*end // by peer
}

type end struct {
	*Session
	host, peer *host
	other      *end
	inFlight   [][]byte // to other
}

type world struct {
	*testing.T
	*rand.Rand
	hosts  []*host
	ids    []siglog.ID
	signed map[string]siglog.Hash // every entry that any node has been given, by log and position
	frames map[string]Body        // by their encoding, so that a signature is checked once
	loss   float64
	gaps   int
}

func newWorld(t *testing.T, seed uint64, nodes int) *world {
	w := &world{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), signed: map[string]siglog.Hash{}, frames: map[string]Body{}}
	for n := range nodes {
		w.ids = append(w.ids, logOf(byte(n)))
		w.hosts = append(w.hosts, &host{
			n: n, staged: make([]held, nodes), stored: make([]held, nodes), sources: make([]Sources, nodes), links: make([]*end, nodes),
		})
	}
	return w
}

func (w *world) connect(a, b *host) {
	if a == b || a.links[b.n] != nil {
		return
	}
	for _, pair := range [][2]*host{{a, b}, {b, a}} {
		h, peer := pair[0], pair[1]
		h.links[peer.n] = &end{host: h, peer: peer, Session: New(Config{Network: network, Peer: w.ids[peer.n].Producer, Window: 900, LogWindow: 3})}
		w.offer(h)
	}
	a.links[b.n].other, b.links[a.n].other = b.links[a.n], a.links[b.n]
}

func (w *world) cut(a, b *host) {
	a.links[b.n], b.links[a.n] = nil, nil
	for log := range w.ids {
		a.sources[log].Forget(fmt.Sprint(b.n))
		b.sources[log].Forget(fmt.Sprint(a.n))
	}
}

func (w *world) crash(h *host) {
	for _, peer := range w.hosts {
		w.cut(h, peer)
	}
	h.staged, h.afterSync, h.sources = slices.Clone(h.stored), nil, make([]Sources, len(w.ids))
}

func (w *world) produce(h *host) {
	own := &h.staged[h.n]
	body := siglog.AppendRecord(nil, fmt.Append(nil, w.Uint64()))
	own.entries = append(slices.Clip(own.entries), siglog.Sign(assert.Key(byte(h.n)), w.ids[h.n], own.head().Position, "", 1, body))
}

func (w *world) trim(h *host) {
	if l := &h.staged[w.IntN(len(w.ids))]; len(l.entries) > 0 {
		n := w.IntN(len(l.entries))
		l.base, l.entries = l.entries[n].Seal, l.entries[n+1:]
	}
}

func (w *world) sync(h *host) {
	h.stored = slices.Clone(h.staged)
	for _, f := range h.afterSync {
		f()
	}
	h.afterSync = nil
	w.offer(h)
	w.follow(h)
}

func (h *host) linked() []*end {
	return slices.DeleteFunc(slices.Clone(h.links), func(e *end) bool { return e == nil })
}

func (w *world) offer(h *host) {
	for _, e := range h.linked() {
		for log, l := range h.stored {
			e.Offer(w.ids[log], l.base.Seq, l.head())
		}
	}
}

func (w *world) follow(h *host) {
	for log, id := range w.ids {
		head := h.stored[log].head()
		source := h.sources[log].Pick(head.Seq)
		for _, e := range h.linked() {
			if log == h.n || fmt.Sprint(e.peer.n) != source {
				e.Unwant(id)
			} else if !e.Wants(id) {
				e.Want(id, head)
			}
		}
	}
}

func (w *world) tick(h *host) {
	for log := range w.ids {
		h.sources[log].Tick(h.stored[log].head().Seq)
	}
	for _, e := range h.linked() {
		if e.Tick() != nil {
			w.cut(h, e.peer)
		}
	}
}

func (w *world) send(e *end) {
	frames := append(e.Control(), e.Mark())
	if r, ok := e.Next(); ok {
		l := e.host.stored[slices.Index(w.ids, r.Log)]
		if r.After < l.base.Seq {
			frames = append(frames, e.Push(&Gap{r.Log, siglog.SignGap(assert.Key(byte(e.host.n)), l.base)}))
		} else {
			for _, entry := range l.entries[r.After-l.base.Seq:][:r.Entries] {
				frames = append(frames, e.Push(&Entry{r.Log, entry}))
			}
		}
	}
	for _, frame := range frames {
		if frame != nil && w.Float64() >= w.loss {
			e.inFlight = append(e.inFlight, frame)
		}
	}
}

// carry hands over what is in flight, with some of it repeated, and some held back until after what follows.
func (w *world) carry(from *end) {
	frames := from.inFlight
	from.inFlight = nil
	for _, frame := range frames {
		if w.Float64() < w.loss {
			from.inFlight = append(from.inFlight, frame)
			if w.IntN(2) == 0 {
				continue
			}
		}
		w.receive(from.other, frame)
	}
}

func (w *world) receive(e *end, frame []byte) {
	f, err := w.decode(frame)
	if err != nil {
		w.Fatal(err)
	}
	body, err := e.Receive(f)
	if _, forked := body.(*Fork); err != nil || forked {
		w.Fatalf("an honest peer is refused: %+v, %v", body, err)
	}
	if have, ok := body.(*Have); ok {
		log := slices.Index(w.ids, have.Log)
		e.host.sources[log].Announce(fmt.Sprint(e.peer.n), log == e.peer.n, have.Base, have.Head.Seq)
	}
	if id, seal := positionOf(body); seal != nil {
		w.take(&e.host.staged[slices.Index(w.ids, id)], id, *seal, body)
		e.host.afterSync = append(e.host.afterSync, func() { e.Complete(true) })
	}
}

func (w *world) take(l *held, id siglog.ID, seal siglog.Seal, body Body) {
	place := fmt.Sprint(id, seal.Seq)
	if hash, ok := w.signed[place]; ok && hash != seal.Hash {
		w.Fatalf("%s has forked", place)
	}
	w.signed[place] = seal.Hash
	entry, whole := body.(*Entry)
	switch {
	case seal.Seq <= l.head().Seq: // The source before this one had sent it.
	case !whole:
		*l = held{base: seal}
		w.gaps++
	case entry.Entry.Follows(l.head().Position) != nil:
		w.Fatalf("%s is given after %d", place, l.head().Seq)
	default:
		l.entries = append(slices.Clip(l.entries), entry.Entry)
	}
}

func (w *world) pick() *host { return w.hosts[w.IntN(len(w.hosts))] }

// step lets one node do one thing that is no fault.
func (w *world) step() {
	h := w.pick()
	switch n := w.IntN(20); {
	case n == 0:
		w.tick(h)
	case n < 6:
		w.sync(h)
	default:
		for _, e := range h.linked() {
			w.send(e)
			w.carry(e)
		}
	}
}

func (w *world) converged() bool {
	for _, h := range w.hosts {
		for log, producer := range w.hosts {
			if h.stored[log].head().Position != producer.staged[log].head().Position {
				return false
			}
		}
	}
	return true
}

func (w *world) disturb(trimming bool) {
	switch n := w.IntN(100); {
	case n < 6:
		w.produce(w.pick())
	case n < 10:
		w.connect(w.pick(), w.pick())
	case n < 13:
		w.cut(w.pick(), w.pick())
	case n < 14:
		w.crash(w.pick())
	case n < 18 && trimming:
		w.trim(w.pick())
	}
}

// In the end the nodes are joined only in a line, so most logs must be relayed, and the links still lose frames.
func TestManyNodesConverge(t *testing.T) {
	gaps := 0
	for seed := range uint64(24) {
		w, trimming := newWorld(t, seed, 3+int(seed%5)), seed%2 == 1
		w.loss = float64(seed%4) / 16
		for range 1000 {
			w.disturb(trimming)
			w.step()
		}
		for _, a := range w.hosts {
			for _, b := range w.hosts[min(a.n+2, len(w.hosts)):] {
				w.cut(a, b)
			}
		}
		for steps := 0; !w.converged(); steps++ {
			if steps > 50_000 {
				t.Fatalf("seed %d does not converge", seed)
			}
			for n := range w.hosts[1:] {
				w.connect(w.hosts[n], w.hosts[n+1])
			}
			w.step()
		}
		gaps += w.gaps
		if !trimming && w.gaps > 0 {
			t.Fatalf("seed %d has gaps, though nothing was trimmed", seed)
		}
	}
	if gaps == 0 {
		t.Fatal("no run met a gap")
	}
}

func (w *world) decode(frame []byte) (Frame, error) {
	number, size := binary.Uvarint(frame[1:])
	content := string(frame[:1]) + string(frame[1+size:])
	if body := w.frames[content]; body != nil {
		return Frame{number, len(frame), body}, nil
	}
	f, err := Decode(network, frame)
	w.frames[content] = f.Body
	return f, err
}
