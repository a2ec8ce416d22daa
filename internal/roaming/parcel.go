package roaming

// This file defines what nodes send each other through their outboxes. A parcel is
//
//	header(bytes, the JSON of the type below)  body
//
// A reader ignores the fields that it does not know.

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/broker/once"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// parcel has one of its fields set.
type parcel struct {
	Presence *presence `json:"presence,omitempty"`
	Handover *handover `json:"handover,omitempty"` // the body is the session's state
	// Released follows all else that the sender has for a claim.
	Released *address `json:"released,omitempty"`
	Queue    *address `json:"queue,omitempty"` // the body is entries of its queue, each as bytes
	// CaughtUp says that the queue has been sent, with all that the reachable nodes published before their cuts.
	CaughtUp      *address `json:"caught_up,omitempty"`
	Markers       []marker `json:"markers,omitempty"`
	WillPublished *address `json:"will_published,omitempty"`
	OnceIDs       bool     `json:"once_ids,omitempty"` // the body is their digests
	// Ping is answered with a Pong of the same value.
	Ping int64 `json:"ping,omitempty"`
	Pong int64 `json:"pong,omitempty"`

	Groups   *groupList     `json:"groups,omitempty"`
	Progress []feedProgress `json:"progress,omitempty"`
	ForGroup string         `json:"for_group,omitempty"` // the body is a record of a feed, as a message
}

// address names a client's session as it was at an epoch.
type address struct {
	ID    string `json:"id"`
	User  string `json:"user,omitempty"`
	Epoch uint64 `json:"epoch"`
}

func (a *address) key() digest { return digestOf(a.ID) }

// digest stands for a client id, a user or a filter, which the nodes of other members are not told.
type digest string

func digestOf(text string) digest {
	sum := sha256.Sum256([]byte(text))
	return digest(base64.RawURLEncoding.EncodeToString(sum[:12]))
}

// encodeJSON is for this package's own types, which always encode.
func encodeJSON[T any](value T) []byte {
	encoded, _ := json.Marshal(value)
	return encoded
}

func (p *parcel) encode(body []byte) []byte {
	return append(record.AppendBytes(nil, encodeJSON(p)), body...)
}

func (p *parcel) decode(content []byte) (body []byte, err error) {
	in := record.NewReader(content)
	err = json.Unmarshal(in.Bytes(), p)
	return in.Rest(), err
}

// send sends a parcel to a sibling, or handles it if the node is this one.
func (r *Roaming) send(tx *broker.Txn, node string, p *parcel, body []byte) {
	if node == r.opt.Name {
		r.dispatch(tx, node, p, body)
		return
	}
	r.mesh.SendParcel(tx.Batch, node, p.encode(body))
}

// broadcast sends a parcel to each sibling that has room for it. One that has none is told of all sessions again later.
func (r *Roaming) broadcast(batch *store.Batch, p *parcel, body []byte) {
	if len(r.siblings) == 0 {
		return
	}
	content := p.encode(body)
	for _, s := range r.siblings {
		if _, full := r.mesh.OutboxBytes(s.name); full {
			r.setInformed(batch, s, false)
		} else {
			r.mesh.SendParcel(batch, s.name, content)
		}
	}
}

// receive takes a parcel from the mesh. Of another member's it takes only the markers for that node's own messages.
func (r *Roaming) receive(batch *store.Batch, from mesh.Node, content []byte) {
	tx := r.broker.Begin(batch)
	var p parcel
	body, err := p.decode(content)
	switch {
	case err != nil:
		r.warn(tx, "cannot read what the peer "+from.Name+" sent about a session", "", err)
	case from.Member != r.opt.Member:
		for i := range p.Markers {
			r.applyMarker(tx, from.Name, &p.Markers[i])
		}
	default:
		if r.siblings[from.Name] == nil {
			r.refreshPeers(batch)
		}
		r.dispatch(tx, from.Name, &p, body)
	}
}

func (r *Roaming) dispatch(tx *broker.Txn, from string, p *parcel, body []byte) {
	switch {
	case p.Presence != nil:
		r.receivePresence(tx, from, p.Presence)
	case p.Handover != nil:
		r.receiveHandover(tx, p.Handover, body)
		r.noteReleased(from, &p.Handover.address)
	case p.Released != nil:
		r.noteReleased(from, p.Released)
	case p.Queue != nil:
		r.receiveQueue(tx, p.Queue, body)
	case p.CaughtUp != nil:
		r.receiveCaughtUp(tx, p.CaughtUp)
	case p.Markers != nil:
		r.receiveMarkers(tx, from, p.Markers)
	case p.WillPublished != nil:
		r.receiveWillPublished(tx, p.WillPublished)
	case p.OnceIDs:
		r.broker.RememberOnceIDs(tx, body)
	case p.Ping != 0:
		r.send(tx, from, &parcel{Pong: p.Ping}, nil)
	case p.Pong == r.started.UnixNano() && r.siblings[from] != nil:
		r.siblings[from].caughtUp = true
	case p.Groups != nil:
		r.receiveGroups(tx.Batch, from, *p.Groups)
	case p.Progress != nil:
		r.receiveProgress(tx.Batch, p.Progress)
	case p.ForGroup != "":
		r.receiveForGroup(tx, p.ForGroup, body)
	}
}

// OnceUsed tells the siblings of a $once id, so that a repeat is known wherever its client connects next, also if this
// node is down by then.
func (r *Roaming) OnceUsed(batch *store.Batch, id once.Digest) {
	if len(r.onceIDs) == 0 {
		batch.BeforeCommit(r.sendOnceIDs)
	}
	r.onceIDs = append(r.onceIDs, id[:]...)
}

func (r *Roaming) sendOnceIDs(batch *store.Batch) {
	if len(r.onceIDs) > 0 {
		r.broadcast(batch, &parcel{OnceIDs: true}, r.onceIDs)
		r.onceIDs = nil
	}
}
