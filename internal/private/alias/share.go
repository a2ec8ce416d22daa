package alias

// This file keeps the tables of a member's nodes equal. Each node sends a sibling what has changed, and learns the sum
// of its table. If the sums differ, it sends all that it has, and the sibling does the same in its turn.

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/store"
)

// Service is the name under which the mesh carries these requests.
const Service = "aliases"

const (
	// entriesPerRequest keeps a request under 64 KiB, even if every byte of every name is escaped.
	entriesPerRequest = 64
	shareInterval     = 10 * time.Second
	retryInterval     = 250 * time.Millisecond
	requestTimeout    = 5 * time.Second
)

// Siblings are the other nodes of this member.
type Siblings interface {
	Siblings() []string
	Call(ctx context.Context, node, service string, request []byte) ([]byte, error)
}

// message is a request, and without entries its response.
type message struct {
	Secret  secret  `json:"secret"`
	Sum     op.Hash `json:"sum"`
	Entries []Entry `json:"entries,omitempty"`
}

// Share tells the siblings of changes until ctx ends.
func (t *Table) Share(ctx context.Context, siblings Siblings) {
	for {
		t.mu.Lock()
		recent, used := t.recent, t.secret.Generation > 0
		t.recent = nil
		t.mu.Unlock()
		pause := shareInterval
		if used {
			for _, node := range siblings.Siblings() {
				if t.shareWith(ctx, siblings, node, recent) != nil {
					pause = retryInterval
				}
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-t.wake:
		case <-time.After(pause):
		}
	}
}

func (t *Table) shareWith(ctx context.Context, siblings Siblings, node string, recent []Entry) error {
	equal, err := t.send(ctx, siblings, node, recent)
	if err == nil && !equal {
		_, err = t.send(ctx, siblings, node, t.All())
	}
	return err
}

// send makes at least one request, and reports whether the tables were equal after the last.
func (t *Table) send(ctx context.Context, siblings Siblings, node string, entries []Entry) (equal bool, err error) {
	for first := true; first || len(entries) > 0; first = false {
		page := entries[:min(len(entries), entriesPerRequest)]
		entries = entries[len(page):]
		request, err := t.encode(page)
		if err != nil {
			return false, err
		}
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		response, err := siblings.Call(ctx, node, Service, request)
		cancel()
		if err == nil {
			equal, _, err = t.merge(response)
		}
		if err != nil {
			return false, err
		}
	}
	return equal, nil
}

func (t *Table) encode(entries []Entry) ([]byte, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return json.Marshal(message{Secret: t.secret, Sum: t.sum, Entries: entries})
}

// Serve takes a sibling's request.
func (t *Table) Serve(ctx context.Context, request []byte) ([]byte, error) {
	equal, entries, err := t.merge(request)
	if err == nil && entries > 0 {
		err = t.store.Sync(ctx)
	}
	if err != nil {
		return nil, err
	}
	if !equal && entries == 0 {
		t.notify() // This node may have what the sibling lacks.
	}
	return t.encode(nil)
}

// merge takes in a message. Of two entries for one alias, the forgotten one counts, and then the older.
func (t *Table) merge(encoded []byte) (equal bool, entries int, err error) {
	var m message
	if err := json.Unmarshal(encoded, &m); err != nil {
		return false, 0, err
	}
	m.Entries = slices.DeleteFunc(m.Entries, func(e Entry) bool { return !IsAlias(e.Alias) || len(e.User) > op.MaxLabelBytes })
	t.store.Update(func(batch *store.Batch) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if m.Secret.replaces(t.secret) && m.Secret.Generation > 0 {
			t.setSecret(batch, m.Secret)
		}
		for _, e := range m.Entries {
			old, found := t.byAlias[e.Alias]
			if found {
				e.Made = min(e.Made, old.Made)
				e.User = min(e.User, old.User) // A forgotten user is "", which sorts first.
			}
			if e != old {
				t.write(batch, e)
			}
		}
		equal = m.Sum == t.sum
	})
	return equal, len(m.Entries), nil
}
