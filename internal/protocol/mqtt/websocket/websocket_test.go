package websocket

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/waybill-broker/waybill/internal/assert"
)

var errNothingYet = errors.New("nothing yet")

// script gives its input a few bytes at a time, with an error between any two reads, as a loop's socket can.
type script struct {
	net.Conn
	input  []byte
	step   int
	paused bool
	output bytes.Buffer
}

func (s *script) Read(p []byte) (int, error) {
	s.paused = !s.paused
	switch {
	case len(s.input) == 0:
		return 0, io.ErrUnexpectedEOF
	case s.paused:
		return 0, errNothingYet
	}
	n := copy(p[:min(len(p), s.step)], s.input)
	s.input = s.input[n:]
	return n, nil
}

func (s *script) Write(p []byte) (int, error)    { return s.output.Write(p) }
func (*script) SetWriteDeadline(time.Time) error { return nil }
func (*script) Close() error                     { return nil }

// play reads until the first lasting error, and closes the connection.
func play(input []byte, step int) (payload string, answers *bytes.Buffer, err error) {
	s := &script{input: input, step: step}
	c := &conn{Conn: s, acceptor: new(Acceptor), closeCode: ws.StatusNormalClosure}
	var all []byte
	for buf := make([]byte, 4096); err == nil || errors.Is(err, errNothingYet); {
		var n int
		n, err = c.Read(buf)
		all = append(all, buf[:n]...)
	}
	_ = c.Close()
	return string(all), &s.output, err
}

func frame(op ws.OpCode, last bool, payload string) []byte {
	return ws.MustCompileFrame(ws.MaskFrameWith(ws.NewFrame(op, last, []byte(payload)), [4]byte{1, 2, 3, 4}))
}

func nextFrame(from *bytes.Buffer) ws.Frame {
	header := assert.Must(ws.ReadHeader(from))
	return ws.Frame{Header: header, Payload: from.Next(int(header.Length))}
}

func TestFramesMayBeCutAnywhere(t *testing.T) {
	medium, long := strings.Repeat("medium ", 30), strings.Repeat("long ", 14_000)
	input := bytes.Join([][]byte{
		frame(ws.OpBinary, true, "one"), frame(ws.OpBinary, true, ""), frame(ws.OpBinary, false, medium), frame(ws.OpPing, true, "are you there"),
		frame(ws.OpContinuation, true, long), frame(ws.OpPong, true, ""), frame(ws.OpClose, true, ""), frame(ws.OpBinary, true, "too late"),
	}, nil)
	for _, step := range []int{1, 2, 3, 5, 13, 4096} {
		payload, answers, err := play(input, step)
		assert.Equal(t, payload == "one"+medium+long, true)
		assert.Equal(t, errors.Is(err, io.EOF), true)
		pong := nextFrame(answers)
		assert.Equal(t, pong.Header.OpCode, ws.OpPong)
		assert.Equal(t, string(pong.Payload), "are you there")
		assert.Equal(t, nextFrame(answers).Header.OpCode, ws.OpClose)
	}
}

func TestABadFrameClosesWithItsCode(t *testing.T) {
	for name, c := range map[string]struct {
		input []byte
		code  ws.StatusCode
	}{
		"text":              {frame(ws.OpText, true, "x"), ws.StatusUnsupportedData},
		"not masked":        {ws.MustCompileFrame(ws.NewBinaryFrame([]byte("x"))), ws.StatusProtocolError},
		"lone continuation": {frame(ws.OpContinuation, true, "x"), ws.StatusProtocolError},
		"long ping":         {frame(ws.OpPing, true, strings.Repeat("x", 126)), ws.StatusProtocolError},
		"negative length":   {append([]byte{0x82, 0xff, 0x80}, make([]byte, 11)...), ws.StatusProtocolError},
	} {
		t.Run(name, func(t *testing.T) {
			payload, answers, _ := play(append(frame(ws.OpBinary, true, "before"), c.input...), 4096)
			assert.Equal(t, payload, "before")
			code, _ := ws.ParseCloseFrameData(nextFrame(answers).Payload)
			assert.Equal(t, code, c.code)
		})
	}
}

func FuzzRead(f *testing.F) {
	f.Add(append(frame(ws.OpBinary, false, "one"), frame(ws.OpPing, true, "two")...), uint8(2))
	f.Fuzz(func(t *testing.T, input []byte, step uint8) {
		whole, _, _ := play(bytes.Clone(input), len(input))
		cut, _, _ := play(input, 1+int(step))
		assert.Equal(t, cut, whole)
	})
}
