package mesh

// This file carries requests and responses between nodes: over a link, and from a new node to its seed.

import (
	"context"
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/waybill-broker/waybill/internal/mesh/link"
)

// Limits of Request.
const (
	MaxRequest  = 64 << 10
	MaxResponse = 1 << 20

	maxConcurrentRequests = 8 // from one peer
	requestTimeout        = 30 * time.Second
	seedTimeout           = 10 * time.Second
)

// ErrNotLinked is the error of a request to a node to which there is no link.
var ErrNotLinked = errors.New("there is no link to the node")

// response is the outcome of a request.
type response struct {
	content []byte
	failed  bool // content says why
}

func encodeNumbered(kind byte, number uint64, content []byte) []byte {
	return append(binary.AppendUvarint([]byte{kind}, number), content...)
}

// Request sends a request to another node's Options.HandleRequest, and waits for the response.
func (m *Mesh) Request(ctx context.Context, node string, request []byte) ([]byte, error) {
	if len(request) > MaxRequest {
		return nil, fmt.Errorf("a request holds at most %d bytes", MaxRequest)
	}
	if p := m.allPeers()[node]; p != nil {
		if pl := p.link.Load(); pl != nil {
			return pl.request(ctx, request)
		}
	}
	return nil, ErrNotLinked
}

func (pl *peerLink) request(ctx context.Context, request []byte) ([]byte, error) {
	responses := make(chan response, 1)
	pl.mu.Lock()
	pl.lastRequest++
	number := pl.lastRequest
	pl.pendingRequests[number] = responses
	pl.mu.Unlock()
	defer pl.completeRequest(number, response{})
	if !pl.sendDatagram(encodeNumbered(datagramRequest, number, request)) {
		return nil, errors.New("the link to the node is busy; try again")
	}
	select {
	case r := <-responses:
		if r.failed || len(r.content) > MaxResponse {
			return nil, fmt.Errorf("the node gave no answer: %.200q", r.content)
		}
		return r.content, nil
	case <-pl.ctx.Done():
		return nil, ErrNotLinked
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// completeRequest passes a response to the goroutine that waits for it, if there still is one.
func (pl *peerLink) completeRequest(number uint64, r response) {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	if waiter := pl.pendingRequests[number]; waiter != nil {
		delete(pl.pendingRequests, number)
		waiter <- r
	}
}

// serveRequest handles a peer's request on a new goroutine. It does not wait.
func (pl *peerLink) serveRequest(number uint64, request []byte) {
	select {
	case pl.requestSlots <- struct{}{}:
	default:
		pl.sendDatagram(encodeNumbered(datagramFailure, number, []byte("it is busy; try again")))
		return
	}
	pl.running.Go(func() {
		content, err := pl.callHandler(request)
		<-pl.requestSlots
		if err != nil {
			pl.sendDatagram(encodeNumbered(datagramFailure, number, []byte(err.Error())))
		} else {
			pl.sendDatagram(encodeNumbered(datagramResponse, number, content))
		}
	})
}

func (pl *peerLink) callHandler(request []byte) ([]byte, error) {
	handle, content := pl.mesh.handlerFor(request)
	if handle == nil || len(request) > MaxRequest {
		return nil, errors.New("it serves no such request")
	}
	ctx, cancel := context.WithTimeout(pl.ctx, requestTimeout)
	defer cancel()
	content, err := handle(ctx, *pl.peer.node.Load(), content)
	if len(content) > MaxResponse {
		return nil, fmt.Errorf("the answer is over %d bytes", MaxResponse)
	}
	return content, err
}

// QuerySeed asks the node at a mesh address for its Options.Seed, which it gives only if our key is in its directory.
// The node may be unknown to us, so the answer is a hint and no more.
func (m *Mesh) QuerySeed(ctx context.Context, address string) (hint []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, seedTimeout)
	defer cancel()
	conn, err := m.identity.Dial(ctx, m.opt.Transport, address, link.Seed, func(ed25519.PublicKey) bool { return true })
	if err != nil {
		return nil, rootCause(err)
	}
	defer conn.Close("")
	defer context.AfterFunc(ctx, func() { conn.Close("") })()
	hints := make(chan []byte, 2) // Each lane stops at its first frame.
	err = conn.Receive(func(_ link.Lane, frame []byte) error {
		hints <- frame
		return io.EOF
	})
	if len(hints) > 0 {
		return <-hints, nil
	}
	return nil, fmt.Errorf("the seed gave no answer, as it does until this node is admitted: %w", rootCause(err))
}

// serveSeed sends the seed's response, and lets the new node close the connection, so that the response is not cut
// short.
func (m *Mesh) serveSeed(conn *link.Conn) {
	defer conn.Close("")
	ctx, cancel := context.WithTimeout(m.ctx, seedTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { conn.Close("") })()
	if m.opt.Seed != nil && conn.Send(link.Data, m.opt.Seed()) == nil {
		_ = conn.Receive(func(link.Lane, []byte) error { return io.EOF })
	}
}
