package roaming

// This file decides, for each node where messages are published, which residence of a session collects them.
//
// A new residence asks each such source for a marker. Once the source routes by the new node's subscriptions, it puts the
// marker in its outboxes for all the siblings, in one commit. Earlier residences collect its messages up to the marker,
// and the new one from there on. So each message is queued once, however far the links lag behind each other, and
// whichever nodes are down.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mesh"
)

const (
	cutService = "sessions/cut/1"

	cutCallTimeout = 5 * time.Second
	// A source looks this often, for so long, whether it has the caller's subscriptions.
	interestPollInterval = time.Millisecond
	interestTimeout      = time.Second
	// repeatCutAfter is how long a marker that was asked for may take, before it is asked for again.
	repeatCutAfter = time.Second
	// maxMarkerFilters keeps a marker within a call.
	maxMarkerFilters = 2000
	// maxCutBytes is what the markers of one call may take.
	maxCutBytes = mesh.MaxRequest - 8<<10

	// wholeSession is closed like a filter, so that a session without any is cut too.
	wholeSession digest = "*"
)

// cut is a residence's state for one source.
type cut struct {
	Closed map[digest]bool `json:"closed,omitempty"` // the filters for which another residence collects
	Epoch  uint64          `json:"epoch,omitempty"`  // of the latest marker
	Due    bool            `json:"due,omitempty"`    // a marker is needed, if only to end earlier residences
	Asked  bool            `json:"asked,omitempty"`  // this residence's marker may be on its way

	askedAt time.Time
}

func (c *cut) close(filters []digest) {
	if c.Closed == nil {
		c.Closed = map[digest]bool{}
	}
	for _, filter := range filters {
		c.Closed[filter] = true
	}
}

func (c *cut) closesAll(filters []digest) bool {
	return !slices.ContainsFunc(filters, func(filter digest) bool { return !c.Closed[filter] })
}

// marker says that a source's later messages for a session are collected by the residence of an epoch.
type marker struct {
	Client digest `json:"client"`
	User   digest `json:"user"`
	Node   string `json:"node"`
	Epoch  uint64 `json:"epoch"`
	// If the client has started afresh, the residences from before then stop collecting only for Filters.
	AfreshSince uint64   `json:"afresh_since,omitempty"`
	Filters     []digest `json:"filters,omitempty"`
	// For names the source, if that is too old to send markers and a sibling sends this one in its place.
	For string `json:"for,omitempty"`
}

// cutRequest asks a source to send markers to some nodes of the caller's member.
type cutRequest struct {
	Interests mesh.InterestPosition `json:"interests"`
	Nodes     []string              `json:"nodes"`
	Markers   []marker              `json:"markers"`
}

func (res *residence) cut(source string) *cut {
	if res.Cuts[source] == nil {
		if res.Cuts == nil {
			res.Cuts = map[string]*cut{}
		}
		res.Cuts[source] = &cut{}
	}
	return res.Cuts[source]
}

func (res *residence) filters() []digest {
	filters := []digest{wholeSession}
	for sub := range res.session.Subscriptions() {
		filters = append(filters, digestOf(sub.Text))
	}
	return filters
}

// sources lists this node and its peers.
func (r *Roaming) sources() []string {
	names := []string{r.opt.Name}
	for _, p := range r.peers {
		names = append(names, p.Name)
	}
	return names
}

// beginCuts closes some filters of a live residence until each source's marker has come. This node's comes at once.
func (r *Roaming) beginCuts(tx *broker.Txn, res *residence, filters []digest) {
	for _, source := range r.sources() {
		c := res.cut(source)
		c.close(filters)
		c.Due, c.askedAt = true, time.Time{}
	}
	r.save(tx, res)
	r.sendOwnMarker(tx, res.marker(r.opt.Name))
}

func (res *residence) marker(source string) marker {
	m := marker{Client: res.key, User: digestOf(res.user()), Node: res.roaming.opt.Name, Epoch: res.Epoch, AfreshSince: res.AfreshSince}
	if res.AfreshSince != 0 {
		m.Filters = slices.Sorted(maps.Keys(res.Cuts[source].Closed))
		m.Filters = m.Filters[:min(len(m.Filters), maxMarkerFilters)]
	}
	return m
}

func (r *Roaming) markerNodes() []string {
	return append(slices.Collect(maps.Keys(r.siblings)), r.opt.Name)
}

func (r *Roaming) sendOwnMarker(tx *broker.Txn, m marker) {
	for _, node := range r.markerNodes() {
		r.send(tx, node, &parcel{Markers: []marker{m}}, nil)
	}
}

// requestCuts adds the markers that a live residence lacks to the requests for the sources that are linked.
func (r *Roaming) requestCuts(tx *broker.Txn, res *residence, requests map[string][]marker) {
	changed := false
	for source, c := range res.Cuts {
		p := r.peer(source)
		switch {
		case source != r.opt.Name && p.Name == "": // It has left the network.
			delete(res.Cuts, source)
			changed = true
		case c.Epoch > res.Epoch: // A later claim is on its way here.
		case source == r.opt.Name:
			r.sendOwnMarker(tx, res.marker(source))
		case !p.Linked || time.Since(c.askedAt) < repeatCutAfter:
		case !p.ReadsParcels && c.askedAt.IsZero(): // It is given time to hear of the subscriptions.
			c.askedAt = time.Now()
		case !p.ReadsParcels:
			m := res.marker(source)
			m.For = source
			r.sendOwnMarker(tx, m)
		case r.cutting[source] || len(encodeJSON(append(requests[source], res.marker(source)))) > maxCutBytes:
			r.afterCut[source] = append(r.afterCut[source], res)
		default:
			requests[source] = append(requests[source], res.marker(source))
			changed = changed || !c.Asked
			c.Asked, c.askedAt = true, time.Now()
		}
	}
	if changed {
		r.save(tx, res)
	}
}

// callCut asks a source for markers, once it is on disk that they were asked for. A failure is made up for at a tick.
func (r *Roaming) callCut(source string, markers []marker) {
	request := cutRequest{Nodes: r.markerNodes(), Markers: markers}
	r.cutting[source] = r.spawn(func() {
		ctx, cancel := context.WithTimeout(r.ctx, cutCallTimeout)
		defer cancel()
		if r.store.Sync(ctx) == nil {
			r.store.Locked(func() { request.Interests = r.mesh.AnnouncedTo(source) })
			_, _ = r.mesh.Call(ctx, source, cutService, encodeJSON(request))
		}
		r.store.Locked(func() {
			for _, res := range r.afterCut[source] {
				r.schedule(res)
			}
			delete(r.afterCut, source)
			delete(r.cutting, source)
		})
	})
}

// answerCut serves cutService, for a node of any member.
func (r *Roaming) answerCut(ctx context.Context, from mesh.Node, encoded []byte) ([]byte, error) {
	var request cutRequest
	if err := json.Unmarshal(encoded, &request); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, interestTimeout)
	defer cancel()
	for {
		var ready bool
		var err error
		r.broker.Update(func(tx *broker.Txn) {
			ready = r.mesh.RoutesBy(from.Name, request.Interests)
			if ready {
				err = r.sendMarkers(tx, from, &request)
			}
		})
		if ready {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, errors.New("the caller's subscriptions have not arrived; try again")
		case <-time.After(interestPollInterval):
		}
	}
}

func (r *Roaming) sendMarkers(tx *broker.Txn, from mesh.Node, request *cutRequest) error {
	r.refreshPeers(tx.Batch)
	isSibling := from.Member == r.opt.Member
	nodes := slices.DeleteFunc(r.sources(), func(node string) bool {
		ofMember := r.peer(node).Member == from.Member || isSibling && node == r.opt.Name
		return !ofMember || !slices.Contains(request.Nodes, node)
	})
	for _, node := range nodes {
		if _, full := r.mesh.OutboxBytes(node); full {
			return errors.New("the outbox for " + node + " is full")
		}
	}
	markers := slices.DeleteFunc(request.Markers, func(m marker) bool {
		return m.Node != from.Name || m.For != "" || isSibling && m.Epoch < r.knownEpoch(m.Client)
	})
	for _, node := range nodes {
		if len(markers) > 0 {
			r.send(tx, node, &parcel{Markers: markers}, nil)
		}
	}
	return nil
}

func (r *Roaming) receiveMarkers(tx *broker.Txn, sibling string, markers []marker) {
	for i := range markers {
		r.applyMarker(tx, cmp.Or(markers[i].For, sibling), &markers[i])
	}
}

// applyMarker opens the filters of the residence that asked for a marker, and closes those of earlier ones. All see a
// source's markers in the same order, and all ignore one that comes after a later residence's.
func (r *Roaming) applyMarker(tx *broker.Txn, source string, m *marker) {
	for _, res := range r.residences(m.Client) {
		if digestOf(res.user()) != m.User || m.Epoch < res.First || res.left() && res.Cuts[source] == nil {
			continue
		}
		c := res.cut(source)
		if m.Epoch < c.Epoch {
			continue
		}
		c.Epoch, c.Asked, c.askedAt = m.Epoch, false, time.Time{}
		switch isOwn := m.Node == r.opt.Name && m.Epoch <= res.Epoch; {
		case isOwn && m.AfreshSince == 0:
			c.Closed, c.Due = nil, false
		case isOwn:
			for _, filter := range m.Filters {
				delete(c.Closed, filter)
			}
			c.Due = res.AfreshSince == 0
		case res.First >= m.AfreshSince:
			c.close(res.filters())
		default:
			c.close(slices.DeleteFunc(res.filters(), func(filter digest) bool { return !slices.Contains(m.Filters, filter) }))
		}
		if !res.left() && len(c.Closed) == 0 && !c.Due && m.Epoch <= res.Epoch {
			delete(res.Cuts, source)
		}
		r.save(tx, res)
	}
}
