// Package managed keeps the users, groups, roles and bans that admins change while a node runs, and keeps them the
// same on all the nodes of a member.
//
// Every node takes changes, also while it is cut off from the others. Each entry is replaced as a whole, and of two
// versions every node keeps the same one: see version. All entries are in memory, and in the broker's store.
//
// The lock order is Directory.writing, the store's lock, Directory.mu.
package managed

import (
	"cmp"
	"slices"
	"sync"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// Directory is safe for concurrent use. Its readers do not wait, so they may hold the store's lock. The entries that
// they return are shared, and must not be changed. The zero value is an empty directory that cannot be updated.
type Directory struct {
	store     *store.Store
	listeners []func(Change)
	writing   sync.Mutex // held from the first read of an update until it is staged

	mu       sync.RWMutex
	versions map[recordID]version
	keys     map[recordID]entryKey // of the entries that are not users
	digests  [bucketCount]uint64   // for each bucket, the XOR of its records' checksums
	users    userTable
	groups   map[string]*Group
	roles    map[string]*Role
	bans     map[string]*Ban
	defaults *Defaults
	// bannedPrefixLengths has the length of every network that was banned since the start.
	bannedPrefixLengths map[int]bool
}

type entryKey struct {
	kind kind
	key  string
}

// Change says whose login or rights an update may have changed.
type Change struct {
	Users    map[string]bool
	Everyone bool // a role, a group, a ban or the defaults changed
}

// Open reads the directory in a node's broker store.
func Open(st *store.Store) (*Directory, error) {
	d := &Directory{
		store: st, versions: map[recordID]version{}, keys: map[recordID]entryKey{}, users: userTable{spans: map[recordID]span{}},
		groups: map[string]*Group{}, roles: map[string]*Role{}, bans: map[string]*Ban{}, bannedPrefixLengths: map[int]bool{},
	}
	prefix := recordKey(nil)
	return d, st.ScanPrefix(prefix, func(key, value []byte) (more bool, err error) {
		if len(key) != len(prefix)+len(recordID{}) {
			return false, store.Damaged("a managed user, role or ban", record.ErrMalformed)
		}
		rec, err := decodeRecord(recordID(key[len(prefix):]), value)
		if err != nil {
			return false, store.Damaged("a managed user, role or ban", err)
		}
		d.apply(rec)
		return true, nil
	})
}

// OnChange has f called after each change, whichever node made it, without any lock. Listeners are called in the order
// in which they were added. Add them all before the first change.
func (d *Directory) OnChange(f func(Change)) { d.listeners = append(d.listeners, f) }

// apply makes a record the present version of its entry. If that is a user, it returns the name. The caller holds mu.
func (d *Directory) apply(rec entryRecord) (userName string) {
	d.digests[bucketOf(rec.id)] ^= d.versions[rec.id].checksum ^ rec.checksum
	d.versions[rec.id] = rec.version
	userName = d.users.remove(rec.id)
	d.removeOtherEntry(rec.id)
	switch entry := rec.entry.(type) {
	case nil:
		return userName
	case *User:
		d.users.add(rec.id, entry.Name, rec.entryJSON)
		return entry.Name
	case *Group:
		d.groups[entry.key()] = entry
	case *Role:
		d.roles[entry.key()] = entry
	case *Defaults:
		d.defaults = entry
	case *Ban:
		d.bans[entry.key()] = entry
		if network, ok := parseNetwork(entry.Address); ok {
			d.bannedPrefixLengths[network.Bits()] = true
		}
	}
	d.keys[rec.id] = entryKey{rec.kind, rec.entry.key()}
	return ""
}

func (d *Directory) removeOtherEntry(id recordID) {
	switch old := d.keys[id]; old.kind {
	case kindGroup:
		delete(d.groups, old.key)
	case kindRole:
		delete(d.roles, old.key)
	case kindBan:
		delete(d.bans, old.key)
	case kindDefaults:
		d.defaults = nil
	}
	delete(d.keys, id)
}

func lookup[T any](d *Directory, entries map[string]*T, name string) *T {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return entries[name]
}

// User returns a user, or nil.
func (d *Directory) User(name string) *User {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.users.get(name)
}

// Group returns a group, or nil.
func (d *Directory) Group(name string) *Group { return lookup(d, d.groups, name) }

// Role returns a role, or nil. A built-in role is nil too, unless it has been given rules.
func (d *Directory) Role(name string) *Role { return lookup(d, d.roles, name) }

// HasRole reports whether a role can be assigned.
func (d *Directory) HasRole(name string) bool { return IsBuiltInRole(name) || d.Role(name) != nil }

func sortedAfter[T entry](d *Directory, entries map[string]T, after string) (list []T) {
	d.mu.RLock()
	for key, entry := range entries {
		if key > after {
			list = append(list, entry)
		}
	}
	d.mu.RUnlock()
	slices.SortFunc(list, func(a, b T) int { return cmp.Compare(a.key(), b.key()) })
	return list
}

// UserNames returns the names of the users that come after the given one, in order.
func (d *Directory) UserNames(after string) []string {
	d.mu.RLock()
	names := d.users.namesAfter(after)
	d.mu.RUnlock()
	slices.Sort(names)
	return names
}

// Users returns the users with these names, less those that do not exist.
func (d *Directory) Users(names []string) (users []*User) {
	for _, name := range names {
		if user := d.User(name); user != nil {
			users = append(users, user)
		}
	}
	return users
}

// Groups returns the groups whose names come after the given one, in order.
func (d *Directory) Groups(after string) []*Group { return sortedAfter(d, d.groups, after) }

// Roles returns the roles whose names come after the given one, in order.
func (d *Directory) Roles(after string) []*Role { return sortedAfter(d, d.roles, after) }

// UserCount is the number of users.
func (d *Directory) UserCount() int {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return len(d.users.spans)
}

// Defaults returns what holds where no role decides. Until they are set, they are Mosquitto's.
func (d *Directory) Defaults() Defaults {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.defaults == nil {
		return Defaults{Receive: true, Unsubscribe: true}
	}
	return *d.defaults
}

// LiveRoles returns a new list of the references to roles that have not lapsed, in the order of CompareRefs.
func (d *Directory) LiveRoles(refs []Ref) []Ref {
	return d.liveRefs(refs, func(ref Ref) bool {
		return IsBuiltInRole(ref.Name) || d.roles[ref.Name] != nil && d.versions[idOf(kindRole, ref.Name)].generation == ref.Generation
	})
}

// LiveGroups is LiveRoles for groups.
func (d *Directory) LiveGroups(refs []Ref) []Ref {
	return d.liveRefs(refs, func(ref Ref) bool {
		return d.groups[ref.Name] != nil && d.versions[idOf(kindGroup, ref.Name)].generation == ref.Generation
	})
}

func (d *Directory) liveRefs(refs []Ref, isLive func(Ref) bool) (live []Ref) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, ref := range refs {
		if isLive(ref) {
			live = append(live, ref)
		}
	}
	slices.SortFunc(live, CompareRefs)
	return live
}

// RoleNames lists the roles of a user in the order in which they are consulted: its own, and then those of each of
// its groups. For "" they are those of the anonymous group.
func (d *Directory) RoleNames(userName string) (names []string) {
	var roles, groups []Ref
	if user := d.User(userName); user != nil {
		roles, groups = d.LiveRoles(user.Roles), user.Groups
	} else if userName == "" {
		groups = []Ref{d.Defaults().AnonymousGroup}
	}
	for _, ref := range d.LiveGroups(groups) {
		if group := d.Group(ref.Name); group != nil {
			roles = append(roles, d.LiveRoles(group.Roles)...)
		}
	}
	return Names(roles)
}

// Names lists the names of roles or groups. It is never nil.
func Names(refs []Ref) []string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = ref.Name
	}
	return names
}
