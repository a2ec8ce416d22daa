package mesh

// This file carries questions between nodes: over a link, and from a newcomer to its seed.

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

// Limits of Ask.
const (
	MaxQuestion = 64 << 10
	MaxAnswer   = 1 << 20

	maxAnswering  = 8 // questions of one peer at a time
	answerTimeout = 30 * time.Second
	seedTimeout   = 10 * time.Second
)

// ErrNotLinked is the error of a question for a node to which there is no link.
var ErrNotLinked = errors.New("there is no link to the node")

type answer struct {
	content []byte
	failed  bool // content says why
}

func numbered(kind byte, number uint64, content []byte) []byte {
	return append(binary.AppendUvarint([]byte{kind}, number), content...)
}

// Ask puts a question to another node's Options.Answer, and waits.
func (m *Mesh) Ask(ctx context.Context, node string, question []byte) ([]byte, error) {
	if len(question) > MaxQuestion {
		return nil, fmt.Errorf("a question holds at most %d bytes", MaxQuestion)
	}
	if p := m.allPeers()[node]; p != nil {
		if c := p.channel.Load(); c != nil {
			return c.ask(ctx, question)
		}
	}
	return nil, ErrNotLinked
}

func (c *channel) ask(ctx context.Context, question []byte) ([]byte, error) {
	answered := make(chan answer, 1)
	c.mu.Lock()
	c.asked++
	number := c.asked
	c.questions[number] = answered
	c.mu.Unlock()
	defer c.answered(number, answer{})
	if !c.sendNote(numbered(noteQuestion, number, question)) {
		return nil, errors.New("the link to the node is busy; try again")
	}
	select {
	case a := <-answered:
		if a.failed || len(a.content) > MaxAnswer {
			return nil, fmt.Errorf("the node gave no answer: %.200q", a.content)
		}
		return a.content, nil
	case <-c.ctx.Done():
		return nil, ErrNotLinked
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// answered ends a question of ours, if it is still open.
func (c *channel) answered(number uint64, a answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if asker := c.questions[number]; asker != nil {
		delete(c.questions, number)
		asker <- a
	}
}

// answer does not wait.
func (c *channel) answer(number uint64, question []byte) {
	select {
	case c.answering <- struct{}{}:
	default:
		c.sendNote(numbered(noteFailure, number, []byte("it is busy; try again")))
		return
	}
	c.running.Go(func() {
		content, err := c.findAnswer(question)
		if <-c.answering; err != nil {
			c.sendNote(numbered(noteFailure, number, []byte(err.Error())))
		} else {
			c.sendNote(numbered(noteAnswer, number, content))
		}
	})
}

func (c *channel) findAnswer(question []byte) ([]byte, error) {
	if c.mesh.opt.Answer == nil || len(question) > MaxQuestion {
		return nil, errors.New("it takes no such question")
	}
	ctx, cancel := context.WithTimeout(c.ctx, answerTimeout)
	defer cancel()
	content, err := c.mesh.opt.Answer(ctx, *c.peer.row.Load(), question)
	if len(content) > MaxAnswer {
		return nil, fmt.Errorf("the answer is over %d bytes", MaxAnswer)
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

// answerSeed speaks first, and leaves it to the newcomer to close, so that the answer is not cut short.
func (m *Mesh) answerSeed(conn *link.Conn) {
	defer conn.Close("")
	ctx, cancel := context.WithTimeout(m.ctx, seedTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { conn.Close("") })()
	if m.opt.Seed != nil && conn.Send(link.Data, m.opt.Seed()) == nil {
		_ = conn.Receive(func(link.Lane, []byte) error { return io.EOF })
	}
}
