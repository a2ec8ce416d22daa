package private

// This file answers other nodes. Both requests start with the seq that the asker has seen, as a uvarint.
//
//	values    seq 'v' ref(bytes)...                ->  for the first few refs: answer, and if that is 0: salt(32) value(bytes)
//	chunk     seq 'f' ref(bytes) offset(uvarint)   ->  answer, and if that is 0: salt(32), up to 256 KiB of the file
//
// An answer is one byte.

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/record"
)

// Service is the name under which the mesh carries these requests.
const Service = "private"

const (
	chunkBytes       = 256 << 10
	maxResponseBytes = 512 << 10 // and one more value
	maxRequestBytes  = 60 << 10
	// catchUpTimeout is how long a request waits for this node to follow the ledger as far as the asker has.
	catchUpTimeout = 2 * time.Second
)

// answer says whether content follows.
type answer byte

const (
	answerContent   answer = iota
	answerNotHeld          // the node lacks it, or it is erased
	answerForbidden        // the asker's member is not among its readers
)

var (
	errNotHeld   = errors.New("it lacks the content too")
	errForbidden = errors.New("it does not count this member as a reader")
	errMalformed = errors.New("the request or its answer is malformed")
)

func (a answer) err() error {
	switch a {
	case answerContent:
		return nil
	case answerNotHeld:
		return errNotHeld
	case answerForbidden:
		return errForbidden
	}
	return errMalformed
}

// Serve answers a request from a node of a member.
func (v *Vault) Serve(ctx context.Context, member string, request []byte) ([]byte, error) {
	in := record.NewReader(request)
	seq, kind := in.Uvarint(), Kind(in.Byte())
	v.awaitFollowed(ctx, seq)
	var response []byte
	for in.Len() > 0 && len(response) < maxResponseBytes {
		ref, ok := parseRef(in.Bytes())
		if !ok || ref.Kind != kind {
			return nil, errMalformed
		}
		it, err := v.item(ref)
		switch {
		case err != nil:
			v.opt.Log.Error("cannot read a private value for a peer", "error", err)
			return nil, errNotHeld
		case it != nil && !slices.Contains(it.Readers, member):
			response = append(response, byte(answerForbidden))
		case !it.HasContent():
			response = append(response, byte(answerNotHeld))
		case kind == File:
			return v.readChunk(it, in.Uvarint()), nil
		default:
			response = record.AppendBytes(append(append(response, byte(answerContent)), it.Salt[:]...), it.Content)
		}
		if kind == File {
			break
		}
	}
	return response, in.Err()
}

func (v *Vault) awaitFollowed(ctx context.Context, seq uint64) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	for changed := *v.changed.Load(); v.followed.Load() < seq && ctx.Err() == nil; changed = *v.changed.Load() {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (v *Vault) readChunk(it *Item, offset uint64) []byte {
	offset = min(offset, uint64(it.Size))
	file, err := os.Open(v.path(it))
	if err != nil {
		return []byte{byte(answerNotHeld)}
	}
	defer file.Close()
	head := 1 + len(it.Salt)
	response := make([]byte, head+int(min(chunkBytes, it.Size-int64(offset))))
	copy(response[1:], it.Salt[:])
	if _, err := io.ReadFull(io.NewSectionReader(file, int64(offset), chunkBytes), response[head:]); err != nil {
		return []byte{byte(answerNotHeld)}
	}
	return response
}
