package audit

// This file follows one message across nodes. Questions and answers are JSON.

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/siglog"
)

const (
	traceVersion = 1
	answerDomain = "waybill trace answer\x00"
	askTimeout   = 5 * time.Second
	// maxNamed bounds the JSON of the records in an answer to a peer. Past it the peer gets the counts alone.
	maxNamed = 512 << 10
)

// Peer is a node in the directory.
type Peer struct {
	Name, Member string
	Key          ed25519.PublicKey
}

// Network reaches the other nodes.
type Network interface {
	// Peers lists them.
	Peers() []Peer
	// Ask returns what the node's Recorder.Answer makes of a question.
	Ask(ctx context.Context, node string, question []byte) ([]byte, error)
}

type question struct {
	Version int    `json:"version"`
	Message string `json:"message"`
	Nonce   string `json:"nonce"`
}

// Statement is what one node says about a message.
type Statement struct {
	Version   int       `json:"version"`
	Network   string    `json:"network"`
	Member    string    `json:"member"`
	Node      string    `json:"node"`
	Message   string    `json:"message"`
	AskedBy   string    `json:"asked_by"`
	Nonce     string    `json:"nonce"`
	Time      time.Time `json:"time"`
	Known     bool      `json:"known"`     // it has a record of the message that the asker may hear of
	Disclosed bool      `json:"disclosed"` // Records names the recipients
	Count     int       `json:"count"`     // of recipients
	// Incomplete is set if it has no record of the message, and its trail has a gap in which one may have been.
	Incomplete bool `json:"incomplete,omitempty"`
	// Outcomes counts the recipients by how far they have got.
	Outcomes map[trail.Outcome]int `json:"outcomes"`
	Records  []*trail.Record       `json:"records"`
}

// Answer is a Statement with its proof: Signature is Key's, of "waybill trace answer", a zero byte and Signed.
type Answer struct {
	Statement
	Proof
}

// Proof is the JSON of a Statement, as it was signed.
type Proof struct {
	Signed    []byte `json:"signed"`
	Key       []byte `json:"key"`
	Signature []byte `json:"signature"`
}

// Silence is a node that gave no answer.
type Silence struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// Trace is one message's way across nodes. This node's answer is first.
type Trace struct {
	Message    string    `json:"message"`
	Answers    []Answer  `json:"answers"`
	Unanswered []Silence `json:"unanswered"`
}

// Trace asks the nodes that a message was forwarded to. If this node did not take it, the others of its member are
// asked first. network may be nil.
func (r *Recorder) Trace(ctx context.Context, network Network, id mqtt.MessageID) (*Trace, error) {
	q := question{Version: traceVersion, Message: id.String(), Nonce: rand.Text()}
	own, err := r.state(ctx, Peer{Name: r.opt.Node, Member: r.opt.Member}, id, q.Nonce, math.MaxInt)
	if err != nil {
		return nil, err
	}
	proof, err := r.sign(own)
	if err != nil {
		return nil, err
	}
	trace := &Trace{Message: q.Message, Answers: []Answer{{*own, proof}}, Unanswered: []Silence{}}
	if network == nil {
		return trace, nil
	}
	peers, asked := network.Peers(), map[string]bool{r.opt.Node: true}
	next := trace.forwardedTo()
	if !slices.ContainsFunc(own.Records, func(rec *trail.Record) bool { return rec.Origin == "" && rec.Action != trail.Replay }) {
		for _, peer := range peers {
			if peer.Member == r.opt.Member {
				next = append(next, peer.Name)
			}
		}
	}
	for range 2 { // Only a feed's record can go further, from relay to relay.
		var wg sync.WaitGroup
		var mu sync.Mutex
		for _, node := range next {
			if asked[node] {
				continue
			}
			asked[node] = true
			wg.Go(func() {
				answer, err := r.ask(ctx, network, peers, node, q)
				mu.Lock()
				defer mu.Unlock()
				if err != nil {
					trace.Unanswered = append(trace.Unanswered, Silence{node, err.Error()})
				} else {
					trace.Answers = append(trace.Answers, answer)
				}
			})
		}
		wg.Wait()
		next = trace.forwardedTo()
	}
	slices.SortFunc(trace.Answers[1:], func(a, b Answer) int { return cmp.Compare(a.Node, b.Node) })
	slices.SortFunc(trace.Unanswered, func(a, b Silence) int { return cmp.Compare(a.Node, b.Node) })
	return trace, nil
}

// forwardedTo goes by the answers of this node's own member.
func (t *Trace) forwardedTo() (nodes []string) {
	for _, answer := range t.Answers {
		for _, rec := range answer.Records {
			for _, hop := range rec.Hops {
				if hop.Outcome == trail.Forwarded && answer.Member == t.Answers[0].Member {
					nodes = append(nodes, hop.Node)
				}
			}
		}
	}
	return nodes
}

func (r *Recorder) ask(ctx context.Context, network Network, peers []Peer, node string, q question) (Answer, error) {
	at := slices.IndexFunc(peers, func(p Peer) bool { return p.Name == node })
	if at < 0 {
		return Answer{}, errors.New("it is no longer in the directory")
	}
	encoded, err := json.Marshal(q)
	if err != nil {
		return Answer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if encoded, err = network.Ask(ctx, node, encoded); err != nil {
		return Answer{}, err
	}
	var a Answer
	if json.Unmarshal(encoded, &a.Proof) != nil || !peers[at].Key.Equal(ed25519.PublicKey(a.Key)) ||
		!ed25519.Verify(peers[at].Key, append([]byte(answerDomain), a.Signed...), a.Signature) {
		return Answer{}, errors.New("its answer is not signed with its key")
	}
	if json.Unmarshal(a.Signed, &a.Statement) != nil || a.Version != traceVersion || a.Network != r.opt.Network || a.Node != node ||
		a.Member != peers[at].Member || a.Message != q.Message || a.Nonce != q.Nonce || slices.Contains(a.Records, nil) {
		return Answer{}, errors.New("its answer is not to this question")
	}
	return a, nil
}

// Answer answers a peer's question, about a message from that peer's member alone. Another member is told who got the
// message only if disclose names it, or has "*".
func (r *Recorder) Answer(ctx context.Context, from Peer, disclose []string, encoded []byte) ([]byte, error) {
	var q question
	if err := json.Unmarshal(encoded, &q); err != nil || q.Version != traceVersion {
		return nil, fmt.Errorf("%s reads only trace questions of version %d", r.opt.Node, traceVersion)
	}
	id, err := mqtt.ParseMessageID(q.Message)
	if err != nil {
		return nil, err
	}
	room := 0
	if from.Member == r.opt.Member || slices.Contains(disclose, from.Member) || slices.Contains(disclose, "*") {
		room = maxNamed
	}
	s, err := r.state(ctx, from, id, q.Nonce, room)
	if err != nil {
		return nil, err
	}
	proof, err := r.sign(s)
	if err != nil {
		return nil, err
	}
	return json.Marshal(proof)
}

// state gathers all that the asker's member may hear of. It names the records only if their JSON fits in room bytes.
func (r *Recorder) state(ctx context.Context, asker Peer, id mqtt.MessageID, nonce string, room int) (*Statement, error) {
	s := &Statement{
		Version: traceVersion, Network: r.opt.Network, Member: r.opt.Member, Node: r.opt.Node, Message: id.String(),
		AskedBy: asker.Name, Nonce: nonce, Time: r.now().Time(), Disclosed: room > 0,
		Outcomes: map[trail.Outcome]int{}, Records: []*trail.Record{},
	}
	if id.IsZero() { // As a filter it would select every record.
		return s, nil
	}
	if err := r.Flush(ctx); err != nil {
		return nil, err
	}
	for rec, err := range query.Records(ctx, r, query.Filter{Message: id}) {
		if err != nil {
			return nil, err
		}
		origin, _, _ := strings.Cut(rec.Origin, "/")
		if asker.Name != r.opt.Node && cmp.Or(origin, r.opt.Member) != asker.Member {
			continue
		}
		s.Known, s.Count = true, s.Count+len(rec.Recipients)
		for _, to := range rec.Recipients {
			s.Outcomes[to.Outcome]++
		}
		if !s.Disclosed {
			continue
		}
		named, err := json.Marshal(rec)
		if err != nil {
			return nil, err
		}
		if room, s.Records = room-len(named)-1, append(s.Records, rec); room < 0 {
			s.Disclosed, s.Records = false, []*trail.Record{}
		}
	}
	gaps, err := r.Gaps(ctx, query.Filter{Message: id})
	s.Incomplete = !s.Known && len(gaps) > 0
	return s, err
}

func (r *Recorder) sign(s *Statement) (Proof, error) {
	signed, err := json.Marshal(s)
	key := siglog.KeyOf(r.opt.Key)
	return Proof{Signed: signed, Key: key[:], Signature: ed25519.Sign(r.opt.Key, append([]byte(answerDomain), signed...))}, err
}
