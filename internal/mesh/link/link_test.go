package link

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"net"
	"runtime"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func identity(t *testing.T, seed byte) (*Identity, func(ed25519.PublicKey) bool) {
	t.Helper()
	key := assert.Key(seed)
	id, err := NewIdentity(key)
	assert.NoError(t, err)
	return id, func(k ed25519.PublicKey) bool { return k.Equal(key.Public()) }
}

// listen serves as identity 1, and knows identity 2.
func listen(t *testing.T) (address string, accepted chan *Conn, refused chan error) {
	t.Helper()
	l, err := Listen("127.0.0.1:0")
	assert.NoError(t, err)
	id, _ := identity(t, 1)
	_, known := identity(t, 2)
	accepted, refused = make(chan *Conn, 8), make(chan error, 8)
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() {
		served <- l.Serve(ctx, Server{id, known, func(c *Conn) { accepted <- c }, func(_ net.Addr, err error) { refused <- err }})
	}()
	t.Cleanup(func() {
		stop()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return l.Addr().String(), accepted, refused
}

func overBoth(t *testing.T, test func(*testing.T, Transport)) {
	for _, transport := range []Transport{TCP, QUIC} {
		t.Run(string(transport), func(t *testing.T) { test(t, transport) })
	}
}

func pair(t *testing.T, transport Transport) (dialled, accepted *Conn) {
	t.Helper()
	address, incoming, _ := listen(t)
	id, _ := identity(t, 2)
	_, expect := identity(t, 1)
	dialled, err := id.Dial(t.Context(), transport, address, Mesh, expect)
	assert.NoError(t, err)
	accepted = <-incoming
	t.Cleanup(func() { dialled.Close(""); accepted.Close("") })
	return dialled, accepted
}

// The control frame is sent only once the data frame is under way, and the data frame cannot finish before it is read.
func TestControlOvertakesData(t *testing.T) {
	overBoth(t, func(t *testing.T, transport Transport) {
		a, b := pair(t, transport)
		big := bytes.Repeat([]byte("0123456789abcdef"), 1<<20)
		sent := make(chan error, 2)
		go func() { sent <- a.Send(Data, []byte("first"), big) }()
		var order []Lane
		done := errors.New("done")
		err := b.Receive(func(lane Lane, frame []byte) error {
			switch {
			case string(frame) == "first":
				go func() { sent <- a.Send(Control, []byte("urgent")) }()
				waitUntilQueued(a)
			case lane == Control:
				order = append(order, lane)
			case bytes.Equal(frame, big):
				return done
			}
			return nil
		})
		if err := errors.Join(<-sent, <-sent); err != nil {
			t.Fatal(err)
		}
		if !errors.Is(err, done) || len(order) != 1 {
			t.Fatalf("ended with %v after %d control frames", err, len(order))
		}
	})
}

// waitUntilQueued returns once Send has counted the control frame: all else that is sent is a multiple of 64 KiB,
// after the first frame.
func waitUntilQueued(c *Conn) {
	const small = 2*fragmentHeaderSize + len("first") + len("urgent")
	for c.sent.Load()%(64<<10) != uint64(small) {
		runtime.Gosched()
	}
}

func TestThePeerHearsWhyALinkClosed(t *testing.T) {
	overBoth(t, func(t *testing.T, transport Transport) {
		a, b := pair(t, transport)
		b.Close("a bad signature")
		err := a.Receive(func(Lane, []byte) error { return nil })
		if asCloseError, ok := errors.AsType[*CloseError](err); !ok || asCloseError.Reason != "a bad signature" {
			t.Fatalf("got the error %v, want a farewell for a bad signature", err)
		}
	})
}

func TestOnlyKnownKeysLink(t *testing.T) {
	overBoth(t, func(t *testing.T, transport Transport) {
		address, accepted, refused := listen(t)
		_, isServer := identity(t, 1)
		stranger, isStranger := identity(t, 3)
		if conn, err := stranger.Dial(t.Context(), transport, address, Seed, isServer); err == nil {
			defer conn.Close("")
		}
		if err := <-refused; !errors.Is(err, ErrUnknownKey) || len(accepted) > 0 {
			t.Fatalf("a stranger: %v", err)
		}
		known, _ := identity(t, 2)
		if _, err := known.Dial(t.Context(), transport, address, Mesh, isStranger); !errors.Is(err, ErrUnknownKey) {
			t.Fatalf("another node at the address: %v", err)
		}
	})
}

type recorder struct {
	transportConn
	bytes.Buffer
}

func (r *recorder) write(_ Lane, fragments []byte) error {
	_, err := r.Write(fragments)
	return err
}

func TestGoldenPieces(t *testing.T) {
	var wire recorder
	c := Conn{transportConn: &wire}
	if err := errors.Join(c.Send(Control, []byte("hi")), c.Send(Data, make([]byte, maxFragment+1))); err != nil {
		t.Fatal(err)
	}
	want := "\x00\x00\x00\x02hi\x03\x00\xff\xfc" + string(make([]byte, maxFragment)) + "\x01\x00\x00\x01\x00"
	if wire.String() != want {
		t.Fatalf("got %d bytes, %.16x...; want %d bytes, %.16x...", wire.Len(), wire.Bytes(), len(want), want)
	}
}

func TestOversizedFramesAreRefused(t *testing.T) {
	endless := func(lane Lane, limit int) []byte {
		return bytes.Repeat(appendFragment(nil, byte(lane)|flagMore, make([]byte, maxFragment)), limit/maxFragment+1)
	}
	for _, wire := range [][]byte{{1, 0xff, 0xff, 0xff}, {9, 0, 0, 0}, endless(Control, MaxControlFrame), endless(Data, MaxDataFrame)} {
		if err := readFrames(bytes.NewReader(wire), new(atomic.Uint64), nil); !errors.Is(err, ErrFraming) {
			t.Errorf("%x: %v", wire[:4], err)
		}
	}
}

func FuzzPieces(f *testing.F) {
	f.Add([]byte("\x03\x00\x00\x01a\x00\x00\x00\x02hi\x01\x00\x00\x01b\x04\x00\x00\x03bye"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		total := 0
		err := readFrames(bytes.NewReader(wire), new(atomic.Uint64), func(_ Lane, frame []byte) error {
			total += len(frame)
			return nil
		})
		if err == nil || total > len(wire) {
			t.Fatalf("%d bytes gave %d, and %v", len(wire), total, err)
		}
	})
}
