package coap

// This file verifies the new address of a DTLS connection. It uses a ping, which every client answers, and not the Echo
// option, because an observer may have no request to repeat.

import (
	"crypto/rand"
	"encoding/binary"
	"errors"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/coap/dtlsmux"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

// maxStrayAnswers is how many acknowledgements and resets of no known message a peer may send while its new address is
// being verified. More could be guesses at the id of the ping, and end the connection.
const maxStrayAnswers = 16

// verifyMove pings a connection's new address with a random message id, unless that is under way.
func (p *peer) verifyMove(conn *dtlsmux.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.moving || p.ctx.Err() != nil {
		return
	}
	id := randomID()
	for p.awaited[id] != nil {
		id = randomID()
	}
	p.moving, p.ids.reserved = true, &id
	p.requests.Go(func() {
		conn.VerifyAddress(func() bool {
			err := p.sendConfirmedAs(p.ctx, id, emptyConfirmable)
			return err == nil || errors.Is(err, errReset)
		})
		p.mu.Lock()
		defer p.mu.Unlock()
		p.moving = false
		if !conn.HasMoved() {
			p.strayAnswers = 0
		}
	})
}

// countStrayAnswer needs the lock.
func (p *peer) countStrayAnswer() {
	if !p.moving {
		return
	}
	p.strayAnswers++
	if p.strayAnswers > maxStrayAnswers {
		p.end(&mqtt.Refusal{Cause: mqtt.CauseProtocol, Detail: "the client has answered messages that it was never sent"})
	}
}

func randomID() uint16 {
	var random [2]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return binary.BigEndian.Uint16(random[:])
}

func emptyConfirmable(id uint16) []byte { return wire.Empty(wire.Confirmable, id) }
