package entity

// This file reads the stored rows at the start.

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

const numberSize = 8

func (s *Store) load() error {
	err := s.opt.Store.ScanPrefix(store.Entities.Key(), func(key, row []byte) (bool, error) {
		if err := s.loadRow(string(key[1:]), row); err != nil {
			return false, store.Damaged(fmt.Sprintf("the row %q of the broker's store", key), err)
		}
		return true, nil
	})
	for _, t := range s.tenants {
		for _, sub := range t.subscriptions {
			if q := &sub.queue; q.bytes == 0 {
				q.head, q.tail = sub.progress.Counted, sub.progress.Counted
			}
		}
	}
	return err
}

func (s *Store) loadRow(key string, row []byte) error {
	name, rest, _ := strings.Cut(key, "\x00")
	if rest == "" {
		return record.ErrMalformed
	}
	t, kind, rest := s.addTenant(name), rest[:1], rest[1:]
	switch {
	case kind == entityRow && len(rest) == numberSize:
		v := &version{record: string(row), number: binary.BigEndian.Uint64([]byte(rest))}
		if err := t.previous.Decode(v.record); err != nil {
			return err
		}
		t.insert(&t.previous, v)
		s.bytes.Add(memoryOf(&t.previous, v.record))
		return nil
	case kind == noteRow:
		t.notes[rest] = string(row)
		return nil
	case kind == registrationRow:
		d, err := s.loadDocument(t, rest, row)
		if err != nil {
			return err
		}
		provider, err := s.opt.CompileRegistration(&d)
		if err == nil {
			t.registrations.add(&Registration{Document: d, Provider: provider})
		}
		return err
	case kind == subscriptionRow && len(rest) > IDLength:
		return s.loadSubscriptionPart(t, rest[:IDLength], rest[IDLength:], row)
	default:
		return record.ErrMalformed
	}
}

func (s *Store) loadDocument(t *tenant, id string, row []byte) (Document, error) {
	d := Document{Tenant: t.name, ID: id}
	err := json.Unmarshal(row, &d)
	t.lastNumber = max(t.lastNumber, d.Number)
	s.bytes.Add(d.memory())
	return d, err
}

// loadSubscriptionPart relies on the order of keys, in which a subscription's document comes before its other parts.
func (s *Store) loadSubscriptionPart(t *tenant, id, part string, row []byte) error {
	sub := t.subscriptions[id]
	switch {
	case part == documentPart:
		d, err := s.loadDocument(t, id, row)
		if err != nil {
			return err
		}
		sub = newSubscription(t, d)
		if sub.trigger, err = s.compileSubscription(&d); err != nil {
			return err
		}
		t.subscriptions[id] = sub
		t.triggers.add(sub)
		return nil
	case sub != nil && part == progressPart:
		return json.Unmarshal(row, &sub.progress)
	case sub != nil && len(part) == len(queuePart)+numberSize && len(row) > messageIDSize:
		q, number := &sub.queue, binary.BigEndian.Uint64([]byte(part[len(queuePart):]))
		if q.bytes == 0 {
			q.head, q.tail = number, number
		}
		if number != q.tail {
			return record.ErrMalformed
		}
		q.tail, q.bytes = number+1, q.bytes+int64(len(row))
		return nil
	default:
		return record.ErrMalformed
	}
}
