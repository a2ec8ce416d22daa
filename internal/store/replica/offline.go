package replica

// This file works on the directory of a stopped replica.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// CheckNotReplica is for a command that changes a stopped node's stores, which the other replicas would not follow.
func CheckNotReplica(dir string) error {
	if Exists(dir) {
		return fmt.Errorf("%s is a replica, whose data changes only together with the others': remove those with "+
			"waybill replica remove, start it once without replication.listen, and try again", dir)
	}
	return CheckLog(dir)
}

// Founder is one of the first replicas of a group.
type Founder struct {
	Dir, Address string
	Endpoints    Endpoints
}

// Found makes a group of directories whose stores are the same: one with any data, or several with none.
func Found(network string, founders ...Founder) error {
	group := membership{Name: rand.Text(), Index: 1}
	for _, f := range founders {
		group.Members = append(group.Members, member{ID: newID(), Address: f.Address, Voter: true, Endpoints: f.Endpoints})
	}
	for i, f := range founders {
		// A directory with data and an empty log would wait to be added, so the log appears whole or not at all.
		staging := filepath.Join(f.Dir, Dir+".new")
		if err := os.RemoveAll(staging); err != nil {
			return err
		}
		log, _, err := openLog(staging, store.Options{})
		if err != nil {
			return err
		}
		err = log.begin(state{ID: group.Members[i].ID, Network: network, Group: group})
		if err := errors.Join(err, log.db.Close(), os.RemoveAll(filepath.Join(f.Dir, Dir))); err != nil {
			return err
		}
		if err := errors.Join(durable.Rename(filepath.Join(staging, Dir), filepath.Join(f.Dir, Dir)), os.RemoveAll(staging)); err != nil {
			return err
		}
	}
	return nil
}

// begin starts a log at entry 1, which stands for the stores as they are. So every newcomer needs a snapshot.
func (l *raftLog) begin(s state) error {
	return l.db.UpdateSync(context.Background(), func(batch *store.Batch) {
		if l.last() > 0 { // Its entries may hold what has been erased since.
			markEntriesForPurge(batch)
		}
		l.reset(batch, position{Index: 1, Term: 1})
		l.hard, s.Checkpoint = hardState{term: 1, commit: 1}, 1
		l.stageState(batch, &s)
	})
}

// ErrHasOthers is the error of Dissolve for a directory that is not the only member of its group.
var ErrHasOthers = errors.New("it is one of a group of replicas")

// Dissolve makes an ordinary node of the only member of a group, or of a directory that never had any data.
func Dissolve(dir string, stores []Store) error {
	log, s, err := openLog(dir, store.Options{})
	if err != nil {
		return err
	}
	switch {
	case s.Checkpoint == 0 && s.Outside == "":
	case !s.isMember() || len(s.Group.Members) > 1:
		err = ErrHasOthers
	default:
		err = replayAll(dir, stores, log, &s)
	}
	if err = errors.Join(err, log.db.Close()); err != nil {
		return err
	}
	if err := unmarkStores(dir, stores); err != nil {
		return err
	}
	gone := filepath.Join(dir, Dir, "dissolved")
	if err := errors.Join(os.RemoveAll(gone), durable.Rename(filepath.Join(dir, Dir, logDir), gone)); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(dir, Dir))
}

// Recover makes a replica the only member of a new group, with all that its log holds, committed or not. It may lack
// what the others acknowledged, so mark is called to note that in the closed stores. It may be cut short and run again.
func Recover(dir, address string, stores []Store, mark func() error) (err error) {
	log, s, err := openLog(dir, store.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.db.Close()) }()
	if s.Checkpoint == 0 || log.last() < s.ConsistentAt || s.lacksStore(dir) {
		return fmt.Errorf("%s had not finished joining its group, or has lost a store, so its data is not whole: recover another replica, or restore a backup", dir)
	}
	if err := replayAll(dir, stores, log, &s); err != nil {
		return err
	}
	if err := mark(); err != nil {
		return err
	}
	self := member{ID: newID(), Address: address, Voter: true}
	group := membership{Name: rand.Text(), Index: 1, Members: []member{self}, Replaces: append(s.Group.Replaces, s.Group.Name)}
	return log.begin(state{ID: self.ID, Network: s.Network, Group: group})
}

func replayAll(dir string, stores []Store, log *raftLog, s *state) error {
	if s.Installing {
		if err := moveStores(incomingDir(dir), dir, stores); err != nil {
			return err
		}
	}
	replica, err := openStandby(dir, stores, s.Checkpoint, false)
	if err != nil {
		return err
	}
	for err == nil && replica.applied < log.last() {
		entries, readErr := log.read(replica.applied+1, log.last()+1, maxApplyBytes)
		if err = readErr; err == nil {
			err = replica.apply(entries)
		}
	}
	return errors.Join(err, replica.close())
}
