// Package alias keeps the names under which a member's users act on the ledger. Only the member's own nodes hold the
// table that leads from an alias back to its user.
//
// An alias is a hash of the name under a random secret that the member's nodes share, so two of them make the same one
// even while they cannot reach each other. The secret is replaced whenever a user is forgotten. Nothing then links that
// user's alias to the name.
//
// The rows are in the broker's store, behind store.Aliases:
//
//	'a' alias  ->  when it was made (uvarint, milliseconds), the user's name. One without a name has been forgotten.
//	's'        ->  generation (uvarint), secret (32 bytes)
package alias

import (
	"bytes"
	"cmp"
	"crypto/subtle"
	"encoding/base32"
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// Prefix starts every alias. 16 characters of base32 follow.
	Prefix      = "alias-"
	randomBytes = 10
	aliasBytes  = len(Prefix) + 16
	// Everyone in ledger.aliases stands for all users.
	Everyone = "*"
	// maxAliases bounds the table, which is in memory.
	maxAliases = 1 << 20
)

// IsAlias reports whether a name has the form of one.
func IsAlias(name string) bool {
	random, found := strings.CutPrefix(name, Prefix)
	return found && len(name) == aliasBytes && strings.Trim(random, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

// Entry is a row of the table.
type Entry struct {
	Alias string `json:"alias"`
	User  string `json:"user"` // "" once the user is forgotten
	Made  int64  `json:"made"` // milliseconds since 1970
}

// secret is what aliases are made with. Of two, the later generation counts, and then the lower key.
type secret struct {
	Generation uint64  `json:"generation"`
	Key        op.Hash `json:"key"`
}

func (s secret) replaces(old secret) bool {
	return cmp.Or(cmp.Compare(s.Generation, old.Generation), bytes.Compare(old.Key[:], s.Key[:])) > 0
}

// Table is a node's copy of its member's aliases. Its methods are safe for concurrent use, and do no I/O.
type Table struct {
	store *store.Store
	wake  chan struct{}

	mu      sync.RWMutex // taken after the store's lock
	users   []string     // ledger.aliases
	secret  secret
	byAlias map[string]Entry
	byUser  map[string]string // the alias that the user acts under: the oldest
	sum     op.Hash           // of the entries, in any order
	recent  []Entry           // what has changed here since the siblings were last told
}

// Open reads the table.
func Open(s *store.Store) (*Table, error) {
	t := &Table{store: s, wake: make(chan struct{}, 1), byAlias: map[string]Entry{}, byUser: map[string]string{}}
	return t, s.ScanPrefix(store.Aliases.Key(), func(key, value []byte) (bool, error) {
		in := record.NewReader(value)
		if alias, isEntry := strings.CutPrefix(string(key[1:]), "a"); isEntry {
			t.put(Entry{Alias: alias, Made: int64(in.Uvarint()), User: string(in.Rest())})
		} else {
			t.secret.Generation = in.Uvarint()
			copy(t.secret.Key[:], in.Take(uint64(len(t.secret.Key))))
		}
		if in.End() != nil {
			return false, store.Damaged("the table of aliases", record.ErrMalformed)
		}
		return true, nil
	})
}

// SetUsers says who gets an alias from now on. A user who has one keeps it.
func (t *Table) SetUsers(users []string) {
	t.update(func(batch *store.Batch) {
		t.users = users
		if len(users) > 0 && t.secret.Generation == 0 {
			t.setSecret(batch, secret{1, op.NewSalt()})
		}
	})
}

func (t *Table) update(change func(*store.Batch)) {
	t.store.Update(func(batch *store.Batch) {
		t.mu.Lock()
		defer t.mu.Unlock()
		change(batch)
	})
	t.notify()
}

func (t *Table) notify() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

func (t *Table) setSecret(batch *store.Batch, s secret) {
	t.secret = s
	batch.Set(store.Aliases.Key("s"), append(binary.AppendUvarint(nil, s.Generation), s.Key[:]...))
}

// InUse reports whether anyone has an alias, or is to get one.
func (t *Table) InUse() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.users) > 0 || len(t.byUser) > 0
}

// Of returns the entry under which a user acts, and whether there is one. The entry of a user who is new to the table
// counts only once it has been passed to Save.
func (t *Table) Of(user string) (Entry, bool, *op.Refusal) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if alias, found := t.byUser[user]; found {
		return t.byAlias[alias], true, nil
	}
	if user == "" || user == "anonymous" || IsAlias(user) || !slices.Contains(t.users, user) && !slices.Contains(t.users, Everyone) {
		return Entry{}, false, nil
	}
	if len(t.byAlias) >= maxAliases {
		return Entry{}, false, op.Refuse(op.Overloaded, "this member has its %d aliases: name fewer users in ledger.aliases", maxAliases)
	}
	// A forgotten alias is never used again, even by a node that was restored with an old secret.
	for sum := canon.Digest("waybill/alias/1", t.secret.Key[:], []byte(user)); ; sum = canon.Digest("waybill/alias/1", sum[:]) {
		alias := Prefix + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:randomBytes]))
		if _, taken := t.byAlias[alias]; !taken {
			return Entry{Alias: alias, User: user, Made: time.Now().UnixMilli()}, true, nil
		}
	}
}

// Save stores an entry from Of, unless the table has it. The caller holds the store's lock.
func (t *Table) Save(batch *store.Batch, e Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, found := t.byAlias[e.Alias]; !found {
		t.write(batch, e)
		t.recent = append(t.recent, e)
		t.notify()
	}
}

// User returns the user behind an alias, or "".
func (t *Table) User(alias string) string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byAlias[alias].User
}

// All lists the entries by alias, with the forgotten ones.
func (t *Table) All() []Entry {
	t.mu.RLock()
	all := make([]Entry, 0, len(t.byAlias))
	for _, e := range t.byAlias {
		all = append(all, e)
	}
	t.mu.RUnlock()
	slices.SortFunc(all, func(a, b Entry) int { return strings.Compare(a.Alias, b.Alias) })
	return all
}

// Forget takes the name out of a user's entries, and returns their aliases. The store must then be purged.
func (t *Table) Forget(user string) (aliases []string) {
	t.update(func(batch *store.Batch) {
		for _, e := range t.byAlias {
			if e.User == user {
				e.User = ""
				t.write(batch, e)
				aliases = append(aliases, e.Alias)
			}
		}
		t.recent = slices.DeleteFunc(t.recent, func(e Entry) bool { return e.User == user })
		if t.secret.Generation > 0 {
			t.setSecret(batch, secret{t.secret.Generation + 1, op.NewSalt()})
		}
	})
	return aliases
}

func (t *Table) write(batch *store.Batch, e Entry) {
	t.put(e)
	batch.Set(store.Aliases.Key("a", e.Alias), append(binary.AppendUvarint(nil, uint64(e.Made)), e.User...))
}

// put adds an entry to the memory, or replaces the one with its alias.
func (t *Table) put(e Entry) {
	if old, found := t.byAlias[e.Alias]; found {
		t.toggleInSum(old)
		if t.byUser[old.User] == e.Alias {
			delete(t.byUser, old.User)
		}
	}
	t.byAlias[e.Alias] = e
	t.toggleInSum(e)
	current, found := t.byAlias[t.byUser[e.User]]
	if e.User != "" && (!found || cmp.Or(cmp.Compare(e.Made, current.Made), strings.Compare(e.Alias, current.Alias)) < 0) {
		t.byUser[e.User] = e.Alias
	}
}

func (t *Table) toggleInSum(e Entry) {
	sum := canon.Digest("", []byte(e.Alias), []byte(e.User), binary.AppendVarint(nil, e.Made))
	subtle.XORBytes(t.sum[:], t.sum[:], sum[:])
}
