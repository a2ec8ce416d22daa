package backupfile

// The outer layer: a stream of bytes, cut into frames that are compressed and chained by their sums.

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	frameBytes     = 1 << 20 // of content
	maxPackedBytes = frameBytes + frameBytes/8
	sizeBytes      = 4
)

// link is the sum that follows a frame's size and packed content.
func link(before [sha256.Size]byte, frame []byte) (sum [sha256.Size]byte) {
	h := sha256.New()
	_, _ = h.Write(before[:])
	_, _ = h.Write(frame)
	h.Sum(sum[:0])
	return sum
}

type frameWriter struct {
	out            io.Writer
	encoder        *zstd.Encoder
	sum            [sha256.Size]byte
	content, frame []byte
}

func newFrameWriter(out io.Writer) (*frameWriter, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(frameBytes), zstd.WithEncoderCRC(false))
	if err == nil {
		_, err = io.WriteString(out, firstLine)
	}
	return &frameWriter{out: out, encoder: encoder, sum: sha256.Sum256([]byte(firstLine))}, err
}

func (w *frameWriter) write(parts ...[]byte) error {
	for _, part := range parts {
		for len(part) > 0 {
			if len(w.content) == frameBytes {
				if err := w.flush(); err != nil {
					return err
				}
			}
			n := min(len(part), frameBytes-len(w.content))
			w.content, part = append(w.content, part[:n]...), part[n:]
		}
	}
	return nil
}

// flush writes the last frame if there is no content.
func (w *frameWriter) flush() error {
	w.frame = append(w.frame[:0], make([]byte, sizeBytes)...)
	if len(w.content) > 0 {
		w.frame, w.content = w.encoder.EncodeAll(w.content, w.frame), w.content[:0]
	}
	binary.BigEndian.PutUint32(w.frame, uint32(len(w.frame)-sizeBytes))
	w.sum = link(w.sum, w.frame)
	w.frame = append(w.frame, w.sum[:]...)
	_, err := w.out.Write(w.frame)
	return err
}

func (w *frameWriter) close() error {
	if len(w.content) > 0 {
		if err := w.flush(); err != nil {
			return err
		}
	}
	return w.flush()
}

// frameReader gives out nothing whose sum it has not checked. It gives io.EOF only at the end of a whole file.
type frameReader struct {
	in      io.Reader
	decoder *zstd.Decoder
	sum     [sha256.Size]byte
	offset  int64
	frame   bytes.Buffer
	content []byte
	unread  []byte
	err     error
}

// newFrameReader reads what follows the first line.
func newFrameReader(in io.Reader) (*frameReader, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(frameBytes))
	return &frameReader{in: in, decoder: decoder, sum: sha256.Sum256([]byte(firstLine)), offset: int64(len(firstLine))}, err
}

func (r *frameReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.err = r.next()
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *frameReader) next() error {
	r.frame.Reset()
	if err := r.take(sizeBytes); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(r.frame.Bytes()))
	if size > maxPackedBytes {
		return damaged("the frame at byte %d has an impossible size", r.offset)
	}
	if err := r.take(size + sha256.Size); err != nil {
		return err
	}
	frame, sum := r.frame.Bytes()[:sizeBytes+size], r.frame.Bytes()[sizeBytes+size:]
	if r.sum = link(r.sum, frame); !bytes.Equal(sum, r.sum[:]) {
		return damaged("the frame at byte %d does not match its checksum", r.offset)
	}
	if size == 0 {
		return r.end()
	}
	var err error
	if r.content, err = r.decoder.DecodeAll(frame[sizeBytes:], r.content[:0]); err != nil {
		return damaged("the frame at byte %d cannot be unpacked", r.offset)
	}
	r.unread, r.offset = r.content, r.offset+int64(r.frame.Len())
	return nil
}

func (r *frameReader) take(n int64) error {
	_, err := io.CopyN(&r.frame, r.in, n)
	if errors.Is(err, io.EOF) {
		return damaged("it is cut short after %d bytes", r.offset+int64(r.frame.Len()))
	}
	return err
}

func (r *frameReader) end() error {
	if _, err := io.ReadFull(r.in, make([]byte, 1)); err != nil {
		return err
	}
	return damaged("bytes follow its end")
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}
