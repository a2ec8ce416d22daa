package coap

// This file logs requests in, and gives each login of a verified peer a session.

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// maxClients is how many logins one peer may use at a time, as a gateway does for its devices.
const maxClients = 256

// credentials are what a request's query says of its sender. Each request must repeat them, since on UDP anyone can
// send from a client's address.
type credentials struct {
	clientID, user string
	password       [sha256.Size]byte
}

// client is one login of a peer. It is the broker.Sink of its session, which ends with it.
type client struct {
	peer        *peer
	credentials credentials
	id          string
	attachment  *broker.Attachment
	ctx         context.Context
	cancel      context.CancelFunc

	// The peer's lock guards all that follows.

	principal    *auth.Principal
	closed       *mqtt.Refusal
	observations map[uint32]*observation // by subscription identifier
	identifiers  uint32                  // how many have been given out
	uploads      map[uploadKey]*upload
	read         *download // of the last large GET
	notified     *download // of the last large notification, until its last block has been fetched

	queue       []*notification
	queuedBytes int
	current     *notification // it has left the queue, and is being sent
	sending     bool          // a goroutine is emptying the queue
	paused      bool          // no notification may overtake the answer to a registration
	wasFull     bool          // Ready has said no
	pingDue     bool
	confirmed   time.Time // when a notification was last confirmable
	unconfirmed int       // notifications since then
}

// logIn finds out who has sent a request. A refusal is recorded only if the address is verified.
func (p *peer) logIn(r *request) *mqtt.Refusal {
	s := p.server
	key := credentials{clientID: r.clientID, user: r.user, password: sha256.Sum256([]byte(r.password))}
	if p.findClient(r, key) {
		return nil
	}
	login := mqtt.Login{Conn: p.info, ClientID: r.clientID, User: r.user}
	if r.password != "" {
		login.Password = []byte(r.password)
	}
	grant, refusal := s.Auth.Login(p.ctx, login)
	switch {
	case refusal == nil && r.verified:
		return p.openSession(r, key, grant)
	case refusal == nil:
		r.reader = broker.Reader{ClientID: r.clientID, Principal: s.Auth.SessionPrincipal(r.clientID, grant, p.info)}
	case r.verified:
		s.refuseSession(mqtt.Client{ID: r.clientID, User: r.user}, p.info, refusal)
	}
	return refusal
}

func (p *peer) findClient(r *request, key credentials) (found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.clients[key]
	if c != nil {
		r.use(c)
	}
	return c != nil
}

// use needs the peer's lock.
func (r *request) use(c *client) {
	r.client, r.reader = c, broker.Reader{ClientID: c.id, Principal: c.principal, Attachment: c.attachment}
}

func (p *peer) openSession(r *request, key credentials, grant mqtt.Grant) (refusal *mqtt.Refusal) {
	s := p.server
	c := &client{
		peer: p, credentials: key, id: cmp.Or(r.clientID, "coap-"+rand.Text()), confirmed: time.Now(),
		observations: map[uint32]*observation{}, uploads: map[uploadKey]*upload{},
	}
	authorize := func() *auth.Principal {
		if grant.Valid != nil && !grant.Valid() {
			return nil
		}
		who := s.Auth.SessionPrincipal(c.id, grant, p.info)
		p.mu.Lock()
		defer p.mu.Unlock()
		c.principal = who
		return who
	}
	s.Broker.Update(func(tx *broker.Txn) {
		who := authorize()
		p.mu.Lock()
		isFull := len(p.clients) >= maxClients
		p.mu.Unlock()
		switch {
		case who == nil:
			refusal = mqtt.Refuse(reason.NotAuthorized, mqtt.CauseUnauthenticated, "a reload has just revoked this login")
		case isFull:
			refusal = mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit, "this address has its %d logins; send from another port", maxClients)
		}
		if refusal != nil {
			s.Broker.RefuseSession(tx, mqtt.Client{ID: c.id, User: grant.User}, &p.info, refusal)
			return
		}
		c.attachment, refusal = s.Broker.OpenSession(tx, &broker.SessionSpec{
			ClientID: c.id, Principal: who, Reauthorize: authorize, Conn: p.info, Protocol: "CoAP", CleanStart: true, MaxInflight: maxInflight,
		})
		if refusal != nil {
			return
		}
		c.ctx, c.cancel = context.WithCancel(p.ctx)
		p.mu.Lock()
		p.clients[key] = c
		r.use(c)
		p.mu.Unlock()
		c.attachment.Start(tx, c)
	})
	return refusal
}

// Close has the observers told why their session ends. It is part of broker.Sink.
func (c *client) Close(why *mqtt.Refusal) {
	c.peer.mu.Lock()
	defer c.peer.mu.Unlock()
	c.closed = why
	c.cancel()
	delete(c.peer.clients, c.credentials)
	for key := range c.uploads {
		c.dropUpload(key)
	}
	c.wakeSender()
}
