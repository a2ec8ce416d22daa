package managed

// This file keeps the users in memory without a pointer for each. The garbage collector would follow those in every
// cycle, and 100,000 idle users would make each message a quarter dearer.

import (
	"encoding/binary"
	"encoding/json"
	"sync/atomic"

	"github.com/waybill-broker/waybill/internal/record"
)

// recentUsers is how many decoded users are kept. One login looks its user up several times.
const recentUsers = 1024

// userTable is guarded by Directory.mu. get needs only the read lock.
type userTable struct {
	spans  map[recordID]span
	arena  []byte // for each user: name(bytes), then its JSON
	unused int    // bytes of the arena that no span covers
	recent [recentUsers]atomic.Pointer[User]
}

type span struct{ start, end int }

func (t *userTable) recentSlot(id recordID) *atomic.Pointer[User] {
	return &t.recent[binary.BigEndian.Uint16(id[:])%recentUsers]
}

func (t *userTable) read(s span) (name, userJSON []byte) {
	r := record.NewReader(t.arena[s.start:s.end])
	return r.Bytes(), r.Rest()
}

func (t *userTable) get(name string) *User {
	id := idOf(kindUser, name)
	slot := t.recentSlot(id)
	if user := slot.Load(); user != nil && user.Name == name {
		return user
	}
	s, ok := t.spans[id]
	if !ok {
		return nil
	}
	_, userJSON := t.read(s)
	user := new(User)
	_ = json.Unmarshal(userJSON, user) // decodeRecord has read it once.
	slot.Store(user)
	return user
}

// add takes a user that the table does not have.
func (t *userTable) add(id recordID, name string, userJSON []byte) {
	start := len(t.arena)
	t.arena = append(record.AppendBytes(t.arena, name), userJSON...)
	t.spans[id] = span{start, len(t.arena)}
}

// remove returns the user's name, or "" if there was none with this id.
func (t *userTable) remove(id recordID) string {
	s, ok := t.spans[id]
	if !ok {
		return ""
	}
	nameBytes, _ := t.read(s)
	name := string(nameBytes)
	clear(t.arena[s.start:s.end])
	delete(t.spans, id)
	t.recentSlot(id).Store(nil)
	t.unused += s.end - s.start
	if t.unused > len(t.arena)/2 {
		t.compact()
	}
	return name
}

func (t *userTable) compact() {
	arena := make([]byte, 0, len(t.arena)-t.unused)
	for id, s := range t.spans {
		t.spans[id] = span{len(arena), len(arena) + s.end - s.start}
		arena = append(arena, t.arena[s.start:s.end]...)
	}
	t.arena, t.unused = arena, 0
}

// namesAfter returns, in no order, the names that come after the given one.
func (t *userTable) namesAfter(after string) (names []string) {
	for _, s := range t.spans {
		if name, _ := t.read(s); string(name) > after {
			names = append(names, string(name))
		}
	}
	return names
}
