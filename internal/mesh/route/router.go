// Package route decides which nodes get a message, and what a node must announce to its peers so that they can decide
// the same for it. It is pure, and not safe for concurrent use.
//
// What one node announces to another is a set of facts: its mode and coverage, its interests, and in one mode where its
// subscribers are. A Change sets or removes one fact. A Router does both halves:
//
//	Subscribed, Moved ──► offers, counted for each member ──► Announce ──► the peer's Apply ──► its table ──► Choose
//
// The table knows nothing of modes. They differ only in the facts that they announce.
package route

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/golang/geo/s2"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Mode is how a node asks its peers to route to it.
type Mode byte

// The modes.
const (
	// Both asks for messages that match an interest, and whose fence meets the node's coverage.
	Both Mode = iota
	// Events asks for all messages whose fence meets the node's coverage.
	Events
	// Subscriptions asks for exactly the messages that a subscriber will get. Towards other members it acts as Both.
	Subscriptions
	// Auto asks each peer for Both or for Events, whichever costs that link fewer messages. It is never announced.
	Auto
)

// ParseMode reads what Mode.String writes, in any letter case.
func ParseMode(s string) (Mode, error) {
	for m := range Auto + 1 {
		if strings.EqualFold(strings.TrimSpace(s), m.String()) {
			return m, nil
		}
	}
	return 0, fmt.Errorf("%q is not a routing mode: use auto, events, subscriptions or both", s)
}

func (m Mode) String() string { return [...]string{"both", "events", "subscriptions", "auto"}[m] }

// Config describes this node.
type Config struct {
	Member string
	Mode   Mode
	Area   Area // nil is everywhere
	// Listeners are where this node takes the clients that other nodes of its member redirect.
	Listeners []Listener
	// RemoteFilters turns one of this node's filters into those to ask of a member's nodes, in their topic names.
	// If it is nil, every filter is asked for as it is.
	RemoteFilters func(member, filter string) []string
	// Announce must bring the change to the peer's Apply, in order. It must not call the Router.
	Announce func(*Peer, Change)
	// Limit replaces MaxBytes, if it is set.
	Limit int
}

// Router is one node's routing table, and the source of its announcements.
type Router struct {
	config  Config
	members []*member
	peers   []*Peer
	table
	announcer
	choice
}

// member is the peers that share one set of rules.
type member struct {
	name      string
	own       bool
	peers     []*Peer
	groups    map[string]*group // the shared subscriptions that they announced
	offers    map[id]*offer     // what may be announced to them
	offerList list[*offer]      // the same offers, for a pass that is done in steps
	announced interestIndex     // of the offers that the mode Auto measures
	bytes     int               // the cost of offers
}

// Peer is another node.
type Peer struct {
	Node, Member string
	// Linked is kept by the caller. A shared subscription's message avoids peers that cannot be reached now.
	Linked bool

	member *member
	slot   int  // its bit in a peerSet: unique within its member
	synced bool // changes are announced to it

	mode      Mode
	listeners []Listener
	coverage  coverage
	facts     map[id]*entry
	bytes     int // the cost of facts and previous
	interests int

	// previous are the facts from before BeginSnapshot that have been neither repeated nor removed yet.
	previous      map[id]*entry
	previousBytes int
	inSnapshot    bool

	rescan rescan
	auto   autoLink
	decision
}

// Mode is the mode that the peer last announced.
func (p *Peer) Mode() Mode { return p.mode }

// Interests is the number of interests that the peer has announced.
func (p *Peer) Interests() int { return p.interests }

// New makes a Router with no peers and no subscriptions.
func New(config Config) *Router {
	config.Limit = cmp.Or(config.Limit, MaxBytes)
	if fence, ok := config.Area.(*geo.Fence); ok && fence == nil {
		config.Area = nil
	}
	if config.RemoteFilters == nil {
		config.RemoteFilters = func(_, filter string) []string { return []string{filter} }
	}
	return &Router{config: config, announcer: announcer{
		subscriptions: map[*mqtt.Interest]*subscription{},
		clients:       map[*mqtt.Client]*client{},
		shared:        map[string]map[*subscription]struct{}{},
		online:        map[string]bool{},
	}}
}

// AddPeer adds a node that has announced nothing. Nothing is announced to it until Sync.
func (r *Router) AddPeer(node, memberName string) *Peer {
	m := r.member(memberName)
	if m == nil {
		m = &member{name: memberName, own: memberName == r.config.Member, groups: map[string]*group{}, offers: map[id]*offer{}}
		r.members = append(r.members, m)
		r.RefreshFilters()
	}
	p := &Peer{Node: node, Member: memberName, member: m, facts: map[id]*entry{}}
	p.coverage.cells = map[s2.CellID]*geo.Fence{}
	for p.slot < len(m.peers) && m.peers[p.slot].slot == p.slot {
		p.slot++
	}
	m.peers, r.peers = slices.Insert(m.peers, p.slot, p), append(r.peers, p)
	p.startRescan(nil)
	for r.Advance(p) {
	}
	return p
}

// RemovePeer forgets a peer, which must not be used again.
func (r *Router) RemovePeer(p *Peer) {
	p.synced = false
	r.forget(p)
	m := p.member
	for _, o := range m.offers {
		r.withdraw(o, p)
	}
	isPeer := func(other *Peer) bool { return other == p }
	m.peers, r.peers = slices.DeleteFunc(m.peers, isPeer), slices.DeleteFunc(r.peers, isPeer)
	if len(m.peers) == 0 {
		r.members = slices.DeleteFunc(r.members, func(other *member) bool { return other == m })
		r.RefreshFilters()
	}
}

func (r *Router) member(name string) *member {
	for _, m := range r.members {
		if m.name == name {
			return m
		}
	}
	return nil
}
