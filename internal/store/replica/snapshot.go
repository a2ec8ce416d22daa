package replica

// A snapshot is streamed from the sender's stores into new ones, on a connection of its own. After the greetings:
//
//	frame: Raft's MsgSnap
//	for each store:  name(bytes)  { key(bytes) value(bytes) }  an empty key
//	an empty name  consistent-at(uvarint)
//
// The receiver answers with one byte. It puts the new stores in place of its own only after Raft has taken the message.

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const (
	// maxFieldBytes is the most that a store can hold as one value.
	maxFieldBytes = 1<<31 - 1
	// snapshotTimeout is for a snapshot that makes no progress. The receiver's disk may stall for a compaction.
	snapshotTimeout    = time.Minute
	snapshotRetryPause = time.Second
)

// snapshotSource is the stores, for as long as someone has them open.
type snapshotSource struct {
	rows    func(storeName string) store.Rows
	ctx     context.Context
	senders sync.WaitGroup
}

// incomingSnapshot exists from the first byte of a snapshot until its stores are in place or removed.
type incomingSnapshot struct{ consistentAt uint64 }

// OfferSnapshots lets the node's open stores be read for other replicas. Call withdraw before closing them.
func (t *Tenure) OfferSnapshots(rows func(storeName string) store.Rows) (withdraw func()) {
	return t.group.offerSnapshots(rows)
}

func (g *Group) offerSnapshots(rows func(string) store.Rows) (withdraw func()) {
	ctx, cancel := context.WithCancel(g.ctx)
	source := &snapshotSource{rows: rows, ctx: ctx}
	g.locked(func() { g.snapshots = source })
	return func() {
		g.locked(func() { g.snapshots = nil })
		cancel()
		source.senders.Wait()
	}
}

// beginSnapshot sends the snapshot that Raft has just asked raftStorage for.
func (g *Group) beginSnapshot(m *pb.Message) {
	source, to := g.snapshots, g.state.Group.byID(m.GetTo())
	if to == nil {
		return
	}
	address := to.Address
	source.senders.Go(func() {
		g.opt.Log.Info("sending a snapshot", "replica", address)
		outcome := raft.SnapshotFinish
		if err := g.sendSnapshot(source, address, m); err != nil {
			outcome = raft.SnapshotFailure
			g.opt.Log.Warn("cannot send a snapshot; trying again", "replica", address, "error", err)
			sleep(source.ctx, snapshotRetryPause)
		}
		g.locked(func() { g.raft.ReportSnapshot(m.GetTo(), outcome) })
	})
}

func (g *Group) sendSnapshot(source *snapshotSource, address string, m *pb.Message) error {
	c, err := g.dial(source.ctx, address, forSnapshot)
	if err != nil {
		return err
	}
	defer c.close()
	c.setTimeout(snapshotTimeout)
	if err := c.writeMessage(m); err != nil {
		return err
	}
	for _, spec := range g.opt.Stores {
		err := writeField(c.out, []byte(spec.Name))
		if err == nil {
			err = source.rows(spec.Name)(func(key, value []byte) error { return errors.Join(writeField(c.out, key), writeField(c.out, value)) })
		}
		if err = errors.Join(err, writeField(c.out, nil)); err != nil {
			return err
		}
	}
	var last uint64
	g.locked(func() { last = g.log.last() })
	_, _ = c.out.Write(binary.AppendUvarint([]byte{0}, last)) // Flush reports an error.
	if err := c.out.Flush(); err != nil {
		return err
	}
	_, err = c.in.ReadByte()
	return err
}

func writeField(out *bufio.Writer, field []byte) error {
	_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(field)))) // The next write reports an error.
	_, err := out.Write(field)
	return err
}

// readField reuses buf, and grows it by what has come, not by what was declared.
func readField(in *bufio.Reader, buf []byte) ([]byte, error) {
	size, err := binary.ReadUvarint(in)
	if err == nil && size > maxFieldBytes {
		err = fmt.Errorf("a row of %d bytes is over the limit", size)
	}
	for buf = buf[:0]; err == nil && len(buf) < int(size); {
		step := min(int(size)-len(buf), max(len(buf), maxPartBytes))
		buf = slices.Grow(buf, step)[:len(buf)+step]
		_, err = io.ReadFull(in, buf[len(buf)-step:])
	}
	return buf, err
}

func readRows(in *bufio.Reader) store.Rows {
	return func(visit func(key, value []byte) error) (err error) {
		for key, value := []byte{}, []byte{}; err == nil; {
			if key, err = readField(in, key); err != nil || len(key) == 0 {
				return err
			}
			if value, err = readField(in, value); err == nil {
				err = visit(key, value)
			}
		}
		return err
	}
}

func incomingDir(nodeDir string) string { return filepath.Join(nodeDir, Dir, "incoming") }

func (g *Group) receiveSnapshot(c *conn) (err error) {
	c.setTimeout(snapshotTimeout)
	m, err := c.readMessage()
	if err != nil {
		return err
	}
	var incoming *incomingSnapshot
	g.locked(func() {
		if g.incoming == nil && !g.state.Installing && m.GetTo() == g.state.ID {
			incoming = &incomingSnapshot{}
			g.incoming = incoming
		}
	})
	if incoming == nil {
		return errors.New("another snapshot is on its way")
	}
	g.opt.Log.Info("receiving a snapshot")
	consistentAt, err := g.fillIncoming(c.in)
	var accepted bool
	g.locked(func() {
		if err == nil && m.GetTo() == g.state.ID {
			incoming.consistentAt = consistentAt
			g.receive(m)
			accepted = g.state.Installing
		}
	})
	if !accepted && g.Err() == nil {
		err = errors.Join(err, os.RemoveAll(incomingDir(g.opt.Dir)))
	}
	g.locked(func() { g.incoming = nil })
	if err != nil {
		return err
	}
	return errors.Join(c.out.WriteByte(0), c.out.Flush())
}

func (g *Group) fillIncoming(in *bufio.Reader) (consistentAt uint64, err error) {
	// A crash must not find the last snapshot's Installing flag beside the unfinished stores of this one.
	if err := errors.Join(g.log.db.Sync(g.ctx), os.RemoveAll(incomingDir(g.opt.Dir))); err != nil {
		return 0, err
	}
	for {
		name, err := readField(in, nil)
		if err != nil {
			return 0, err
		}
		if len(name) == 0 {
			return binary.ReadUvarint(in)
		}
		i := slices.IndexFunc(g.opt.Stores, func(s Store) bool { return s.Name == string(name) })
		if i < 0 {
			return 0, unknownStore(string(name))
		}
		path := filepath.Join(incomingDir(g.opt.Dir), g.opt.Stores[i].Name)
		if err := g.opt.Stores[i].Fill(path, readRows(in)); err != nil {
			return 0, err
		}
		durable.SyncDir(filepath.Dir(path))
	}
}

// acceptSnapshot is the step after which the incoming stores are this replica's, even if it crashes before moving them.
func (g *Group) acceptSnapshot(batch *store.Batch, snapshot *pb.Snapshot) {
	var group membership
	if err := json.Unmarshal(snapshot.GetData(), &group); err != nil {
		panic(fmt.Errorf("the members in a snapshot are unreadable: %w", err)) // As the library does; see locked.
	}
	at := position{snapshot.GetMetadata().GetIndex(), snapshot.GetMetadata().GetTerm()}
	g.log.reset(batch, at)
	g.markLogForPurge(batch) // The entries that it has missed may have erased what its old ones hold.
	g.committed, g.state.Checkpoint, g.state.ConsistentAt = at.Index, at.Index, g.incoming.consistentAt
	g.state.Network, g.state.Outside, g.state.Installing = g.opt.Network, "", true
	g.setMembers(group)
	g.stageState(batch)
}

func (g *Group) installSnapshot(ctx context.Context) error {
	if err := g.log.db.Sync(ctx); err != nil {
		return err
	}
	if err := moveStores(incomingDir(g.opt.Dir), g.opt.Dir, g.opt.Stores); err != nil {
		return fmt.Errorf("cannot put a snapshot in place: %w", err)
	}
	g.opt.Log.Info("a snapshot is in place")
	g.locked(func() {
		g.state.Installing = false
		g.saveState()
	})
	return nil
}

// moveStores may be cut short anywhere, and be run again.
func moveStores(from, to string, stores []Store) error {
	for _, spec := range stores {
		source, target := filepath.Join(from, spec.Name), filepath.Join(to, spec.Name)
		if !durable.Exists(source) {
			continue
		}
		if err := errors.Join(os.RemoveAll(target), os.MkdirAll(filepath.Dir(target), 0o700)); err != nil {
			return err
		}
		if err := durable.Rename(source, target); err != nil {
			return err
		}
	}
	return os.RemoveAll(from)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
