package replica

// This file keeps the links between replicas. Each dials every other, and sends on whichever link came up last.

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const (
	redialPause    = 200 * time.Millisecond
	reportInterval = 250 * time.Millisecond
	maxQueued      = 2 * maxInflight
	// maxHandshakes bounds the accepted connections that have yet to prove the key.
	maxHandshakes = 64
	// noApplicationProtocol is the alert of a TLS server that speaks another protocol (RFC 7301).
	noApplicationProtocol = 120
)

// peer is what is known of the other member at one address. Group.mu guards it.
type peer struct {
	stopDialling context.CancelFunc
	problem      string // why the last dial failed
	endpoints    Endpoints
	heard        time.Time
	newcomer     uint64 // the id of a replica without data that answers there, or 0

	// The leader's measurements.
	owed     uint64 // what had committed at the last measurement
	caughtUp time.Time
}

type link struct {
	*conn
	dialled   bool
	queue     chan *pb.Message
	reportNow chan struct{}
}

// dialMembers follows a change of members.
func (g *Group) dialMembers() {
	for address, p := range g.peers {
		if m := g.state.Group.byAddress(address); m == nil || m.ID == g.state.ID {
			p.stopDialling()
			delete(g.peers, address)
		}
	}
	for _, m := range g.state.Group.Members {
		if m.ID != g.state.ID && g.peers[m.Address] == nil && g.state.isMember() {
			ctx, stop := context.WithCancel(g.ctx)
			p := &peer{stopDialling: stop, endpoints: m.Endpoints, heard: time.Now(), caughtUp: time.Now()}
			g.peers[m.Address] = p
			g.running.Go(func() { g.keepLinked(ctx, m.Address, p) })
		}
	}
}

func (g *Group) keepLinked(ctx context.Context, address string, p *peer) {
	for ; ctx.Err() == nil; sleep(ctx, redialPause) {
		c, err := g.dial(ctx, address, forLink)
		if err == nil {
			g.locked(func() {
				if p.problem != "" {
					g.opt.Log.Info("linked to a replica", "replica", address)
				}
				if p.problem, p.endpoints = "", c.peer.Endpoints; !c.peer.isMember() {
					p.newcomer = c.peer.ID
				}
			})
			err = g.runLink(c, true)
		}
		g.locked(func() {
			problem := describe(err)
			if problem != p.problem && ctx.Err() == nil {
				g.opt.Log.Warn("cannot connect to a replica; retrying", "replica", address, "reason", problem)
			}
			p.problem, p.newcomer = problem, 0
		})
	}
}

// describe leaves out the local port, which would make each failure a new one.
func describe(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		switch { // TLS sends no reason but an alert, whose type is not exported.
		case op.Op != "remote error":
			return op.Err.Error()
		case op.Err.Error() == tls.AlertError(noApplicationProtocol).Error():
			return "that port is not for replication"
		}
		return "it has refused this replica's key: every replica needs the same node.key"
	}
	return err.Error()
}

func (g *Group) accept() {
	handshakes := make(chan struct{}, maxHandshakes)
	for g.ctx.Err() == nil {
		socket, err := g.opt.Listener.Accept()
		if err != nil {
			sleep(g.ctx, redialPause) // The process may be out of file descriptors.
			continue
		}
		handshakes <- struct{}{}
		g.running.Go(func() {
			c, err := g.handshake(g.ctx, socket, tls.Server, "")
			<-handshakes
			if err != nil {
				g.logRefusal(socket.RemoteAddr(), err)
				return
			}
			g.serve(c)
		})
	}
}

// refusalLogInterval keeps a stranger from flooding the log.
const refusalLogInterval = 10 * time.Second

func (g *Group) logRefusal(remote net.Addr, err error) {
	g.locked(func() {
		if time.Since(g.refusalLogged) > refusalLogInterval {
			g.refusalLogged = time.Now()
			g.opt.Log.Warn("refused a connection to replication.listen", "from", remote.String(), "reason", describe(err))
		}
	})
}

func (g *Group) serve(c *conn) {
	defer c.close()
	switch c.peer.Purpose {
	case forLink:
		_ = g.runLink(c, false) // The dialler reports it.
	case forCommand:
		g.serveCommand(c)
	case forSnapshot:
		if err := g.receiveSnapshot(c); err != nil && g.Err() == nil {
			g.opt.Log.Warn("a snapshot did not arrive whole, and is asked for again", "error", err)
		}
	}
}

// runLink returns why the link has ended.
func (g *Group) runLink(c *conn, dialled bool) error {
	l := &link{c, dialled, make(chan *pb.Message, maxQueued), make(chan struct{}, 1)}
	g.locked(func() { g.links[l], g.routes[l.peer.ID] = true, l })
	ended := make(chan struct{})
	g.running.Go(func() {
		defer l.close()
		_ = g.writeLink(l, ended) // The reader fails too.
	})
	err := g.readLink(l)
	close(ended)
	g.locked(func() {
		delete(g.links, l)
		if g.routes[l.peer.ID] == l {
			delete(g.routes, l.peer.ID)
			g.raft.ReportUnreachable(l.peer.ID)
		}
		for other := range g.links {
			if g.routes[other.peer.ID] == nil {
				g.routes[other.peer.ID] = other
			}
		}
	})
	return err
}

// send drops a message that cannot go at once. Raft sends again what matters.
func (g *Group) send(m *pb.Message) {
	if l := g.routes[m.GetTo()]; l != nil {
		select {
		case l.queue <- m:
			return
		default:
		}
	}
	g.raft.ReportUnreachable(m.GetTo())
}

func (g *Group) writeLink(l *link, ended <-chan struct{}) (err error) {
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	for err == nil {
		select {
		case m := <-l.queue:
			if err = l.writeMessage(m); err == nil && len(l.queue) == 0 {
				err = l.out.Flush()
			}
		case <-ticker.C:
			err = g.writeReport(l)
		case <-l.reportNow:
			err = g.writeReport(l)
		case <-ended:
			return nil
		}
	}
	return err
}

func (g *Group) writeReport(l *link) error {
	var r report
	g.locked(func() { r = g.report() })
	return writeJSON(l.conn, r)
}

func (g *Group) readLink(l *link) error {
	for {
		kind, payload, err := l.readFrame()
		if err != nil {
			return err
		}
		switch kind {
		case frameRaft:
			m := new(pb.Message)
			if err := proto.Unmarshal(payload, m); err != nil {
				return err
			}
			g.locked(func() {
				if m.GetTo() == g.state.ID && m.GetFrom() == l.peer.ID && m.GetType() != pb.MsgSnap && !raft.IsLocalMsg(m.GetType()) {
					g.receive(m)
				}
			})
		case frameJSON:
			var r report
			if err := json.Unmarshal(payload, &r); err != nil {
				return err
			}
			g.locked(func() { g.takeReport(l, &r) })
		default:
			return fmt.Errorf("it sent a frame of the unknown kind %d", kind)
		}
	}
}
