package audit

// This file stores the table of people, and forgets them. See package trail for how blocks refer to it.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

func personKey(p *trail.Person) []byte {
	commitment := p.Commitment()
	return append(key(keyPerson), commitment[:]...)
}

func (r *Recorder) loadPeople() error {
	return r.opt.Store.ScanPrefix(key(keyPerson), func(_, value []byte) (bool, error) {
		in := record.NewReader(value)
		p := &trail.Person{Segment: in.Uvarint(), Secret: bytes.Clone(in.Take(trail.SecretSize)), Name: string(in.Rest())}
		if in.Err() != nil {
			return false, store.Damaged("the audit trail's table of people", in.Err())
		}
		r.codec.People.Add(p)
		return true, nil
	})
}

// savePeople stores those whom the entry that was just indexed names, once for each segment.
func (r *Recorder) savePeople(batch *store.Batch, people []*trail.Person) {
	for _, p := range people {
		if p.Segment != r.index.last.segment {
			p.Segment = r.index.last.segment
			batch.Set(personKey(p), slices.Concat(binary.AppendUvarint(nil, p.Segment), p.Secret, []byte(p.Name)))
		}
	}
}

// trimPeople removes those who were last named before a segment.
func (r *Recorder) trimPeople(segment uint64) {
	if segment == r.retainer.peopleTrimmed {
		return
	}
	r.retainer.peopleTrimmed = segment
	removed := r.codec.People.Remove(func(p *trail.Person) bool { return p.Segment < segment })
	r.opt.Store.Update(func(batch *store.Batch) {
		for _, p := range removed {
			batch.Delete(personKey(p))
		}
	})
}

// Found is what Forget found of a user.
type Found struct {
	Erased  bool // the table of people had the user
	InClear bool // there are records that hold the name itself, as those of the first release do
}

// Forget replaces a user with a pseudonym in all that has been observed so far. The next Purge of the store removes the
// name from its files.
func (r *Recorder) Forget(ctx context.Context, user string) (found Found, err error) {
	var removed []*trail.Person
	err = r.onWriter(ctx, func() {
		removed = r.codec.People.Remove(func(p *trail.Person) bool { return p.Name == user })
		r.opt.Store.Update(func(batch *store.Batch) {
			for _, p := range removed {
				batch.Delete(personKey(p))
			}
			batch.MarkForPurge(key(keyPerson), key(keyPerson+1))
		})
		r.recent.clear()
	})
	if err != nil {
		return found, err
	}
	found.Erased = len(removed) > 0
	// Records keep their order, and those of the first release come first, so the user's first block is enough.
	scope := query.Scope{Terms: []trail.Term{trail.UserTerm(user)}}
	err = r.search(ctx, scope, func(s *summary) error {
		entry, err := r.entry(s)
		if err != nil || entry == nil {
			return err
		}
		found.InClear = r.codec.NamesInClear(entry.Body, user)
		return errStopSearch
	})
	if errors.Is(err, errStopSearch) {
		err = nil
	}
	return found, errors.Join(err, r.opt.Store.Sync(ctx))
}
