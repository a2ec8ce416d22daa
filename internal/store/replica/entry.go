package replica

// The data of an entry that carries a batch, or a part of one.
//
//	store(bytes)  part(uvarint)  parts(uvarint)  data
//
// A large batch goes in several parts, so that no message keeps the heartbeats waiting. Entries of other stores may lie
// between its parts. It takes effect with its last part, and never if its term ends before that.

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/record"
)

const maxPartBytes = 1 << 20

type batchPart struct {
	store        string
	number, last uint64 // from 0
	data         []byte
}

func (p batchPart) encode() []byte {
	b := record.AppendBytes(make([]byte, 0, len(p.store)+len(p.data)+3*binary.MaxVarintLen32), p.store)
	return append(binary.AppendUvarint(binary.AppendUvarint(b, p.number), p.last+1), p.data...)
}

func decodeBatchPart(data []byte) (batchPart, error) {
	r := record.NewReader(data)
	p := batchPart{store: r.Text(), number: r.Uvarint()}
	parts := r.Uvarint()
	if p.number >= parts {
		r.Fail()
	}
	p.last, p.data = parts-1, r.Rest()
	return p, r.End()
}

// assembler puts batches together from their parts.
type assembler struct {
	term       uint64
	unfinished map[string]*unfinishedBatch // by store
}

type unfinishedBatch struct {
	firstIndex uint64
	data       []byte
}

// beginTerm drops the batches that an earlier leader did not finish.
func (a *assembler) beginTerm(term uint64) {
	if term != a.term {
		a.term, a.unfinished = term, map[string]*unfinishedBatch{}
	}
}

// add returns a batch when it is whole. It passes over one that began before the checkpoint: the stores have that.
func (a *assembler) add(index uint64, p batchPart) (batch []byte) {
	if p.last == 0 {
		delete(a.unfinished, p.store)
		return p.data
	}
	if p.number == 0 {
		a.unfinished[p.store] = &unfinishedBatch{firstIndex: index}
	}
	u := a.unfinished[p.store]
	if u == nil {
		return nil
	}
	u.data = append(u.data, p.data...)
	if p.number < p.last {
		return nil
	}
	delete(a.unfinished, p.store)
	return u.data
}

// checkpoint is how far the stores are complete, once all whole batches up to an index are in them.
func (a *assembler) checkpoint(applied uint64) uint64 {
	for _, u := range a.unfinished {
		applied = min(applied, u.firstIndex-1)
	}
	return applied
}
