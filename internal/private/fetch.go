package private

// This file fetches content from other readers' nodes, and stores it only if it matches its digest.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/record"
)

const (
	requestTimeout = 30 * time.Second
	// chunksInFlight bounds the memory of a download, and how much of it can be ahead of a message on the link.
	chunksInFlight = 4
	// A download that has begun outlasts this many failed requests in a row, with chunkRetryDelay between them.
	chunkRetries    = 5
	chunkRetryDelay = time.Second
)

var (
	errMismatch  = fmt.Errorf("%s: what it sent does not match the digest in the ledger", op.DigestMismatch)
	errOverLimit = errors.New("this node holds all that limits.private allows that member: raise it, or have the member erase some")
	errDiskLow   = errors.New("this node's disk is nearly full")
	errNoSource  = errors.New("no other node belongs to a reader: restore a backup, or erase it")
)

// fetch tries each node that may have the items, which have one kind and one writer. It fails if any is still missing.
func (v *Vault) fetch(ctx context.Context, items []*Item) error {
	if err := v.checkRoom(items[0], 0); err != nil {
		return err
	}
	failure := errNoSource
	for _, node := range v.sources(items[0].Writer) {
		var asked []*Item
		for _, it := range items {
			if !it.HasContent() && slices.Contains(it.Readers, node.Member) {
				asked = append(asked, it)
			}
		}
		if len(asked) == 0 {
			continue
		}
		fetchFrom := v.fetchValues
		if asked[0].Kind == File {
			fetchFrom = v.fetchFile
		}
		err := fetchFrom(ctx, node.Name, asked)
		if errors.Is(err, errOverLimit) || errors.Is(err, errDiskLow) {
			return err
		}
		if err != nil && (errors.Is(failure, errNoSource) || errors.Is(err, errMismatch)) {
			failure = fmt.Errorf("asked %s: %w", node.Name, err)
		}
	}
	if slices.ContainsFunc(items, func(it *Item) bool { return !it.HasContent() }) {
		return failure
	}
	return nil
}

// sources lists the other nodes, those of the writer first.
func (v *Vault) sources(writer string) []op.Node {
	directory, _ := v.opt.Ledger.Directory()
	var own, others []op.Node
	for _, node := range directory.Nodes {
		switch {
		case node.Name == v.opt.Node:
		case node.Member == writer:
			own = append(own, node)
		default:
			others = append(others, node)
		}
	}
	return append(own, others...)
}

// checkRoom refuses an item that does not fit beside what is held and some bytes that are about to be.
func (v *Vault) checkRoom(it *Item, pending int64) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.opt.Store.DiskLow():
		return errDiskLow
	case it.Writer != v.opt.Member && v.usage[it.Writer]+pending+it.cost() > v.opt.Limit:
		return errOverLimit
	}
	return nil
}

func (v *Vault) sendRequest(ctx context.Context, node string, items []*Item, tail []byte) (record.Reader, error) {
	request := append(binary.AppendUvarint(nil, items[len(items)-1].Seq), byte(items[0].Kind))
	var ref []byte
	for _, it := range items {
		ref = it.append(ref[:0])
		request = record.AppendBytes(request, ref)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := v.peers(ctx, node, append(request, tail...))
	if err == nil && len(response) == 0 {
		err = errMalformed
	}
	return record.NewReader(response), err
}

// fetchValues sets the content of the items that it gets, and stores them.
func (v *Vault) fetchValues(ctx context.Context, node string, items []*Item) (failure error) {
	for len(items) > 0 {
		in, err := v.sendRequest(ctx, node, items, nil)
		if err != nil {
			return err
		}
		var got []*Item
		for ; in.Len() > 0 && len(items) > 0; items = items[1:] {
			if err := readValue(&in, items[0]); err != nil {
				failure = err
			} else {
				got = append(got, items[0])
			}
		}
		if err := v.storeFetched(got); err != nil {
			return err
		}
	}
	return failure
}

func readValue(in *record.Reader, it *Item) error {
	if err := answer(in.Byte()).err(); err != nil {
		return err
	}
	var salt op.Hash
	copy(salt[:], in.Take(uint64(len(salt))))
	text := in.Bytes()
	if len(text) > op.MaxBodyBytes {
		return errMismatch
	}
	value, err := canon.Parse(text, op.MaxDepth)
	if digest, _ := op.ValueDigest(salt, text); err != nil || digest != it.Digest {
		return errMismatch
	}
	it.Salt, it.Content = salt, value.JSON()
	return nil
}

// storeFetched stores fetched content, unless it has been erased meanwhile.
func (v *Vault) storeFetched(fetched []*Item) (failure error) {
	v.writing.Lock()
	defer v.writing.Unlock()
	c := v.newChange()
	for _, it := range fetched {
		old, err := c.item(it.Ref)
		if err == nil {
			err = v.checkRoom(it, c.usage[it.Writer])
		}
		if err != nil {
			failure = err
			break
		}
		if old != nil && !old.HasContent() {
			next := *old
			next.Size, next.Salt, next.Content = it.Size, it.Salt, it.Content
			c.replace(old, &next)
		}
	}
	return errors.Join(failure, c.commit())
}

type chunk struct {
	salt    op.Hash
	content []byte
	err     error
}

func (v *Vault) fetchChunk(ctx context.Context, node string, it *Item, offset int64) (c chunk) {
	for try := 0; ; try++ {
		in, err := v.sendRequest(ctx, node, []*Item{it}, binary.AppendUvarint(nil, uint64(offset)))
		if err != nil && (offset == 0 || try == chunkRetries) {
			return chunk{err: err}
		}
		if err == nil {
			c.err = answer(in.Byte()).err()
			copy(c.salt[:], in.Take(uint64(len(c.salt))))
			c.content = in.Rest()
			if c.err == nil && int64(len(c.content)) != min(chunkBytes, it.Size-offset) {
				c.err = errMismatch
			}
			return c
		}
		select {
		case <-ctx.Done():
			return chunk{err: err}
		case <-time.After(chunkRetryDelay):
		}
	}
}

// fetchFile downloads one file, several chunks at a time.
func (v *Vault) fetchFile(ctx context.Context, node string, items []*Item) error {
	it := items[0]
	first := v.fetchChunk(ctx, node, it, 0)
	if first.err != nil {
		return first.err
	}
	ctx, cancel := context.WithCancel(ctx)
	rest := &download{current: bytes.NewReader(first.content), chunks: make(chan chan chunk, chunksInFlight-1)}
	var requests sync.WaitGroup
	defer requests.Wait()
	defer cancel()
	requests.Go(func() {
		defer close(rest.chunks)
		for offset := int64(chunkBytes); offset < it.Size; offset += chunkBytes {
			next := make(chan chunk, 1)
			select {
			case <-ctx.Done():
				return
			case rest.chunks <- next:
				requests.Go(func() { next <- v.fetchChunk(ctx, node, it, offset) })
			}
		}
	})
	upload, err := v.Receive(rest, first.salt)
	if err != nil {
		return err
	}
	defer upload.Release()
	if upload.Digest != it.Digest || upload.Size != it.Size {
		return errMismatch
	}
	it.Salt, it.Content = upload.Salt, upload.Content
	return v.storeFetched(items[:1])
}
