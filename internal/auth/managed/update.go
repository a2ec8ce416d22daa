package managed

// This file changes a directory.

import (
	"context"
	"encoding/json"
	"time"

	"github.com/waybill-broker/waybill/internal/store"
)

// Tx collects the changes of one Update. The directory does not show them until that has returned.
type Tx struct {
	directory *Directory
	records   []entryRecord
	err       error
}

// Update calls change, during which no other update runs, and then makes all of its changes or none. It returns once
// they are in force on this node and on its disk. An entry that cannot be stored gives an *InvalidError.
func (d *Directory) Update(change func(*Tx) error) error {
	tx := &Tx{directory: d}
	d.writing.Lock()
	err := change(tx)
	if err == nil {
		err = tx.err
	}
	if err != nil || len(tx.records) == 0 {
		d.writing.Unlock()
		return err
	}
	changed, commit := d.stage(tx.records)
	d.writing.Unlock()
	for _, listener := range d.listeners {
		listener(changed)
	}
	// The wait has no context: a change may well end the login of the request that makes it.
	return d.store.WaitSynced(context.Background(), commit)
}

// stage changes the memory and the open batch in one step.
func (d *Directory) stage(records []entryRecord) (changed Change, commit uint64) {
	changed.Users = map[string]bool{}
	d.store.Update(func(batch *store.Batch) {
		d.mu.Lock()
		defer d.mu.Unlock()
		for _, rec := range records {
			if userName := d.apply(rec); userName != "" {
				changed.Users[userName] = true
			}
			changed.Everyone = changed.Everyone || rec.kind != kindUser
			batch.Set(recordKey(rec.id[:]), rec.encoded)
		}
		commit = batch.Barrier()
	})
	return changed, commit
}

func (d *Directory) versionOf(id recordID) version {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.versions[id]
}

// write adds a record that replaces an entry or, without JSON, deletes it.
func (tx *Tx) write(k kind, key string, entryJSON []byte) {
	id := idOf(k, key)
	old := tx.directory.versionOf(id)
	generation := old.generation
	if entryJSON == nil {
		generation++
	}
	rec, err := decodeRecord(id, encodeRecord(generation, max(uint64(time.Now().UnixMicro()), old.stamp+1), k, entryJSON))
	tx.fail(err)
	tx.records = append(tx.records, rec)
}

func (tx *Tx) put(k kind, e entry) {
	tx.fail(e.check()) // Encoding would hide text that is not UTF-8.
	entryJSON, err := json.Marshal(e)
	tx.fail(err)
	tx.write(k, e.key(), entryJSON)
}

func (tx *Tx) fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

// PutUser adds or replaces a user.
func (tx *Tx) PutUser(user User) { tx.put(kindUser, &user) }

// PutGroup adds or replaces a group.
func (tx *Tx) PutGroup(group Group) { tx.put(kindGroup, &group) }

// PutRole adds or replaces a role.
func (tx *Tx) PutRole(role Role) { tx.put(kindRole, &role) }

// PutBan adds a ban, or replaces the one with its subject. It must have been normalized.
func (tx *Tx) PutBan(ban Ban) { tx.put(kindBan, &ban) }

// PutDefaults replaces the defaults.
func (tx *Tx) PutDefaults(defaults Defaults) { tx.put(kindDefaults, &defaults) }

// DeleteUser deletes a user.
func (tx *Tx) DeleteUser(name string) { tx.write(kindUser, name, nil) }

// DeleteGroup deletes a group, which its users thereby leave.
func (tx *Tx) DeleteGroup(name string) { tx.write(kindGroup, name, nil) }

// DeleteRole deletes a role, which its users and groups thereby lose. A built-in role loses only its rules.
func (tx *Tx) DeleteRole(name string) { tx.write(kindRole, name, nil) }

// DeleteBan deletes the ban that has the same subject as the given one.
func (tx *Tx) DeleteBan(subject Ban) { tx.write(kindBan, subject.key(), nil) }

// RoleRef refers to a role that exists, or that this update adds.
func (tx *Tx) RoleRef(name string, priority int) Ref {
	return Ref{name, priority, tx.directory.versionOf(idOf(kindRole, name)).generation}
}

// GroupRef refers to a group that exists, or that this update adds.
func (tx *Tx) GroupRef(name string, priority int) Ref {
	return Ref{name, priority, tx.directory.versionOf(idOf(kindGroup, name)).generation}
}
