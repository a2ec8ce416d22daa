package store

// This file has the ways of holding the store's lock.

// Update runs stage with the store's lock to itself, and with the open batch. All that it stages reaches the disk
// together or not at all. stage must not wait or do I/O, and cannot be undone: validate first. Update does not wait
// for the disk.
func (s *Store) Update(stage func(*Batch)) {
	s.mu.Lock()
	defer s.unlock()
	stage(&s.batch)
}

// Locked runs f with the store's lock to itself, for work on memory alone. f must not wait or do I/O.
func (s *Store) Locked(f func()) {
	s.mu.Lock()
	defer s.unlock()
	f()
}

func (s *Store) unlock() {
	deferred := s.beforeUnlock()
	s.mu.Unlock()
	for _, f := range deferred {
		f()
	}
}

// beforeUnlock tells the committer of new work, and returns what was passed to AfterUnlock.
func (s *Store) beforeUnlock() (deferred []func()) {
	if s.batch.state.Load() == batchNeedsCommit && s.batch.state.CompareAndSwap(batchNeedsCommit, batchAnnounced) {
		s.wakeCommitter()
	}
	if s.batch.Size() > maxStagedBytes {
		s.behind.Store(true)
	}
	if s.hasAfterUnlock.Load() {
		s.batch.mu.Lock()
		defer s.batch.mu.Unlock()
		deferred, s.afterUnlock = s.afterUnlock, nil
		s.hasAfterUnlock.Store(false)
	}
	return deferred
}

// AfterUnlock runs f without the store's lock, which the caller holds, at the latest when the caller has released it.
func (s *Store) AfterUnlock(f func()) {
	s.batch.mu.Lock()
	defer s.batch.mu.Unlock()
	s.afterUnlock = append(s.afterUnlock, f)
	s.hasAfterUnlock.Store(true)
}

// Updater lets one goroutine hold the store's lock in shared mode.
type Updater struct {
	store    *Store
	upgraded bool
}

// NewUpdater makes an Updater.
func (s *Store) NewUpdater() Updater { return Updater{store: s} }

// UpdateShared is Update beside the stages of other Updaters. It keeps out Update, Locked and the commit. So stage may
// read what the lock guards, and needs locks of its own to change anything but the batch.
func (u *Updater) UpdateShared(stage func(*Batch)) {
	u.store.mu.RLock()
	defer u.unlock()
	stage(&u.store.batch)
}

// Upgrade gives a stage of UpdateShared the lock to itself. It lets go of the lock first, so what was staged before
// may be committed apart from what follows.
func (u *Updater) Upgrade() {
	u.unlock()
	u.store.mu.Lock()
	u.upgraded = true
}

func (u *Updater) unlock() {
	if u.upgraded {
		u.upgraded = false
		u.store.unlock()
		return
	}
	deferred := u.store.beforeUnlock()
	u.store.mu.RUnlock()
	for _, f := range deferred {
		f()
	}
}
