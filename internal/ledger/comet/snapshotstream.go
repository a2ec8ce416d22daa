package comet

// A snapshot on its way between two nodes, on a channel of the consensus connection. The sender reads it from its store as
// it goes, so it costs no disk and is always of the latest block. A node whose handshake lacks the channel is never asked.
//
// Each message is a protobuf BytesValue that holds:
//
//	'r' | height       the request of a node with the state after that block (a uvarint)
//	'd' | data         the next chunkBytes of the stream. A shorter chunk is the last.
//	'a'                a chunk has been taken. At most chunkWindow are ahead of these.
//	'n'                the sender has no snapshot that would help: it runs rules 1, or is not ahead
//	'e' | text         it cannot go on
//
// The stream is compressed with S2. Each field stands behind its length, as a uvarint:
//
//	the JSON of a manifest | (key | value)...

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cometbft/cometbft/p2p"
	gogotypes "github.com/cosmos/gogoproto/types"
	"github.com/klauspost/compress/s2"

	"github.com/waybill-broker/waybill/client/receipt"
)

const snapshotChannel = byte(0x70)

// The kinds of message.
const (
	kindRequest = 'r'
	kindChunk   = 'd'
	kindAck     = 'a'
	kindNone    = 'n'
	kindError   = 'e'
)

const (
	chunkBytes  = 256 << 10
	chunkWindow = 16
	// chunkTimeout is how long either end waits for the other's next message.
	chunkTimeout = time.Minute
	// maxFieldBytes allows for a manifest as long as the longest receipt.
	maxFieldBytes = receipt.MaxBytes
)

var errNoSnapshot = errors.New("the peer has no snapshot that would help")

func snapshotChannelDescriptor() *p2p.ChannelDescriptor {
	return &p2p.ChannelDescriptor{
		ID: snapshotChannel, Priority: 1, SendQueueCapacity: chunkWindow + 1, RecvMessageCapacity: chunkBytes + 16, MessageType: &gogotypes.BytesValue{},
	}
}

// inboxKey is where a peer's inbox is kept while a snapshot goes to it or comes from it.
const inboxKey = "waybill.snapshotInbox"

// snapshotTransfer is one end of a transfer.
type snapshotTransfer struct {
	ctx   context.Context
	peer  p2p.Peer
	inbox chan []byte
}

func openSnapshotTransfer(ctx context.Context, peer p2p.Peer) snapshotTransfer {
	t := snapshotTransfer{ctx, peer, make(chan []byte, chunkWindow+1)}
	peer.Set(inboxKey, t.inbox)
	return t
}

// snapshotMessage is what an envelope of the snapshot channel holds. It is empty for any other.
func snapshotMessage(e p2p.Envelope) []byte {
	message, _ := e.Message.(*gogotypes.BytesValue)
	return message.GetValue()
}

// addToInbox never waits. It drops what a peer sends unasked or beyond the window, and the transfer then fails its check.
func addToInbox(from p2p.Peer, message []byte) {
	inbox, _ := from.Get(inboxKey).(chan []byte)
	select {
	case inbox <- message:
	default:
	}
}

func (t snapshotTransfer) send(kind byte, payload []byte) error {
	if !t.peer.Send(p2p.Envelope{ChannelID: snapshotChannel, Message: &gogotypes.BytesValue{Value: append([]byte{kind}, payload...)}}) {
		return errors.New("the connection was lost")
	}
	return nil
}

// receive returns the payload of the next message, which must be of that kind.
func (t snapshotTransfer) receive(kind byte) ([]byte, error) {
	select {
	case message := <-t.inbox:
		switch message[0] {
		case kind:
			return message[1:], nil
		case kindNone:
			return nil, errNoSnapshot
		case kindError:
			return nil, fmt.Errorf("the peer says %.300q", message[1:])
		}
		return nil, fmt.Errorf("the peer sent a message of the kind %q out of turn", message[0])
	case <-t.ctx.Done():
		return nil, t.ctx.Err()
	case <-t.peer.Quit():
		return nil, errors.New("the connection was lost")
	case <-time.After(chunkTimeout):
		return nil, fmt.Errorf("the peer sent nothing for %v", chunkTimeout)
	}
}

// chunkWriter cuts a stream into chunks.
type chunkWriter struct {
	snapshotTransfer
	pending []byte
	sent    int
}

func (w *chunkWriter) Write(p []byte) (int, error) {
	w.pending = append(w.pending, p...)
	for len(w.pending) >= chunkBytes {
		if err := w.sendChunk(chunkBytes); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Close sends the last chunk, which may be empty.
func (w *chunkWriter) Close() error { return w.sendChunk(len(w.pending)) }

func (w *chunkWriter) sendChunk(size int) error {
	if w.sent++; w.sent > chunkWindow {
		if _, err := w.receive(kindAck); err != nil {
			return err
		}
	}
	err := w.send(kindChunk, w.pending[:size])
	w.pending = w.pending[size:]
	return err
}

// chunkReader joins chunks into a stream.
type chunkReader struct {
	snapshotTransfer
	unread []byte
	ended  bool
}

func (r *chunkReader) Read(p []byte) (n int, err error) {
	for len(r.unread) == 0 {
		if r.ended {
			return 0, io.EOF
		}
		if r.unread, err = r.receive(kindChunk); err != nil {
			return 0, err
		}
		r.ended = len(r.unread) < chunkBytes
		_ = r.send(kindAck, nil) // The next receive reports a lost connection.
	}
	n = copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// streamWriter writes the fields of a stream. Close it after the last.
type streamWriter struct{ *s2.Writer }

func newStreamWriter(out io.Writer) streamWriter {
	return streamWriter{s2.NewWriter(out, s2.WriterConcurrency(1))}
}

func (w streamWriter) field(field []byte) error {
	var length [binary.MaxVarintLen64]byte
	if _, err := w.Write(binary.AppendUvarint(length[:0], uint64(len(field)))); err != nil {
		return err
	}
	_, err := w.Write(field)
	return err
}

func (w streamWriter) row(key, value []byte) error {
	if err := w.field(key); err != nil {
		return err
	}
	return w.field(value)
}

// streamReader reads them.
type streamReader struct{ *bufio.Reader }

func newStreamReader(in io.Reader) streamReader {
	return streamReader{bufio.NewReader(s2.NewReader(in))}
}

// field reads the next field into buf, which grows only as the bytes arrive. It returns io.EOF only between fields.
func (r streamReader) field(buf []byte) ([]byte, error) {
	length, err := binary.ReadUvarint(r)
	if err != nil {
		return nil, err
	}
	if length > maxFieldBytes {
		return nil, fmt.Errorf("it has a field of %d bytes, and the limit is %d", length, maxFieldBytes)
	}
	for buf = buf[:0]; len(buf) < int(length); {
		part, err := r.Peek(min(int(length)-len(buf), r.Size()))
		if errors.Is(err, io.EOF) {
			return nil, io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, err
		}
		buf = append(buf, part...)
		_, _ = r.Discard(len(part)) // They are in the buffer.
	}
	return buf, nil
}

// rows is a store.Rows of the rest of the stream. No key is empty.
func (r streamReader) rows(visit func(key, value []byte) error) (err error) {
	var key, value []byte
	for {
		key, err = r.field(key)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			value, err = r.field(value)
		}
		if err == nil && len(key) == 0 {
			err = errors.New("it has a row without a key")
		}
		if err == nil {
			err = visit(key, value)
		}
		if err != nil {
			return err
		}
	}
}

// requestSnapshot asks a peer for its state, unless that is no later than the one after height.
func requestSnapshot(ctx context.Context, peer p2p.Peer, height int64) (streamReader, error) {
	info, _ := peer.NodeInfo().(p2p.DefaultNodeInfo)
	if !bytes.Contains(info.Channels, []byte{snapshotChannel}) {
		return streamReader{}, errNoSnapshot
	}
	transfer := openSnapshotTransfer(ctx, peer)
	return newStreamReader(&chunkReader{snapshotTransfer: transfer}), transfer.send(kindRequest, binary.AppendUvarint(nil, uint64(height)))
}

// snapshotClient is the only reactor during state sync. It discards all that peers send on the other channels.
type snapshotClient struct {
	p2p.BaseReactor
	channels []byte
}

func newSnapshotClient(channels []byte) *snapshotClient {
	c := &snapshotClient{channels: channels}
	c.BaseReactor = *p2p.NewBaseReactor("Snapshot", c)
	return c
}

func (c *snapshotClient) GetChannels() []*p2p.ChannelDescriptor {
	descriptors := []*p2p.ChannelDescriptor{snapshotChannelDescriptor()}
	for _, id := range c.channels {
		if id != snapshotChannel {
			descriptors = append(descriptors, &p2p.ChannelDescriptor{ID: id, Priority: 1, MessageType: &gogotypes.Empty{}})
		}
	}
	return descriptors
}

func (c *snapshotClient) Receive(e p2p.Envelope) {
	message := snapshotMessage(e)
	switch {
	case len(message) == 0:
	case message[0] == kindRequest: // The peer is a newcomer too.
		e.Src.TrySend(p2p.Envelope{ChannelID: snapshotChannel, Message: &gogotypes.BytesValue{Value: []byte{kindNone}}})
	default:
		addToInbox(e.Src, message)
	}
}
