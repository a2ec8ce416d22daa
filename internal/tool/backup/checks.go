package backup

// This file checks the keys, the directories and the ledger's history before a restore. It writes nothing.

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/node/backupfile"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// checkKeys takes the key that the backup names, or a later one that the same member has signed for the same node.
func (r *restore) checkKeys() (err error) {
	r.key, err = ledger.ReadKey(filepath.Join(r.KeysFrom, ledger.NodeKeyFile))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no %s, and a backup holds no keys: name the node's old directory, or a copy of its keys, with --keys-from",
			r.KeysFrom, ledger.NodeKeyFile)
	}
	if err != nil {
		return err
	}
	was := r.backup.card
	card, err := ledger.ReadCard(r.KeysFrom)
	own := op.PublicKeyOf(r.key)
	switch {
	case err == nil && card.Key == own && card.MemberKey == was.MemberKey && card.Member == was.Member && card.Node == was.Node:
		r.backup.card = card
		if own != was.Key {
			r.warn("The key is not the one that the node had at the backup. Unless the network lists it already, run: waybill network rekey %s --member-key FILE",
				filepath.Join(r.Dir, ledger.CardFile))
		}
	case own != was.Key:
		return fmt.Errorf("the key in %s belongs to another node; the backup is of %s/%s in %s: name that node's directory with --keys-from",
			r.KeysFrom, was.Member, was.Node, r.backup.Network)
	}
	if genesis, err := ledger.ReadGenesis(r.KeysFrom); err == nil && genesis.Hash() != r.backup.genesis.Hash() {
		return fmt.Errorf("the backup is of the network %s, but %s has another genesis file, of %s: restore a backup of that network or, "+
			"to return to the backup's network, name a directory that holds only %s", r.backup.Network, r.KeysFrom, genesis.Network, ledger.NodeKeyFile)
	}
	return nil
}

// checkDir lets data be replaced only in the directory that the keys come from, or by a restore that was cut short.
func (r *restore) checkDir() error {
	dir, err := os.Stat(r.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if !dir.IsDir() {
		return fmt.Errorf("%s is not a directory: correct --dir", r.Dir)
	}
	old, err := os.Stat(r.KeysFrom)
	r.inPlace = err == nil && os.SameFile(dir, old)
	if r.inPlace {
		return nil
	}
	key, err := ledger.ReadKey(filepath.Join(r.Dir, ledger.NodeKeyFile))
	if err == nil && !key.Equal(r.key) || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s holds the key of another node: give --dir a new or empty directory", r.Dir)
	}
	if !durable.Exists(r.Dir, node.RestoringDir) && slices.ContainsFunc(dataDirs(), func(name string) bool { return durable.Exists(r.Dir, name) }) {
		return fmt.Errorf("%s already holds a node's data: give --dir a new or empty directory, or to restore in place, "+
			"give this one to --keys-from too", r.Dir)
	}
	return nil
}

// sources are the directories that may know of the node's life after the backup.
func (r *restore) sources() []string {
	if r.inPlace {
		return []string{r.Dir}
	}
	return []string{r.KeysFrom, r.Dir}
}

// lockNodes keeps a node from signing past the state that is about to be read.
func (r *restore) lockNodes() error {
	for _, dir := range r.sources() {
		if !durable.Exists(dir, node.BrokerStore) {
			continue
		}
		// A node runs only where it can write, so no other error matters.
		if lock, err := store.Lock(filepath.Join(dir, node.BrokerStore)); err == nil {
			r.locks = append(r.locks, lock)
		} else if errors.Is(err, store.ErrLocked) {
			return fmt.Errorf("the node in %s is running: stop it first, because two nodes must never run with the same key", dir)
		}
	}
	return nil
}

func (r *restore) unlock() {
	for _, lock := range r.locks {
		_ = lock.Close()
	}
	r.locks = nil
}

// readPast looks also at what a restore that was cut short had set aside.
func (r *restore) readPast() error {
	for _, dir := range r.sources() {
		for _, place := range []string{dir, filepath.Join(dir, node.RestoringDir)} {
			if err := r.past.Read(place, r.backup.genesis, r.key); err != nil {
				return err
			}
		}
	}
	r.nodes = r.backup.header.Nodes
	if r.past.DirectoryHeight > r.backup.Height {
		r.nodes = backupfile.NodesOf(r.past.Directory)
	}
	return nil
}

// checkReplicas warns that a restore does not reach the node's other replicas. The directories may be gone, so the
// backup is asked too.
func (r *restore) checkReplicas() error {
	if r.backup.header.Replicas > 1 || slices.ContainsFunc(r.sources(), replica.Exists) {
		r.warn("This node had replicas, and only this directory is restored. Before you start it, stop the other replicas and delete their " +
			"data, or they will sign with the same key, and may overwrite the restored data. Then add them again with waybill replica add.")
	}
	return nil
}

// soleValidator reports whether no other node votes.
func soleValidator(nodes []backupfile.Node, name string) bool {
	return !slices.ContainsFunc(nodes, func(n backupfile.Node) bool { return n.Name != name && n.Validator })
}

// linkWarning says what a loss of history does to the ledger's links, or is "" if it has none. The old directory may
// know of links that were made after the backup.
func (r *restore) linkWarning() string {
	networks := slices.Concat(r.backup.header.Links, r.past.Links)
	if len(networks) == 0 {
		return ""
	}
	slices.Sort(networks)
	condition := "That is safe while another node has the ledger's later blocks. If none has, and an asset crossed after the backup,"
	if r.result.HistoryLost {
		condition = "If an asset crossed after the backup, and no follower has the later blocks,"
	}
	return fmt.Sprintf("This ledger has been linked to %s. %s that asset can be live in both networks, and the link breaks permanently. "+
		"Ask that network's operators what has crossed since %s.",
		strings.Join(slices.Compact(networks), ", "), condition, r.backup.Taken.Format(time.RFC3339))
}

func (r *restore) checkHistory() error {
	then, name := r.backup.header.Nodes, r.backup.Node
	r.result.HistoryLost = soleValidator(then, name) && soleValidator(r.nodes, name) && !r.past.Shared
	linkWarning := r.linkWarning()
	if linkWarning != "" {
		r.warn("%s", linkWarning)
	}
	switch {
	case !r.result.HistoryLost:
		if r.AcceptHistoryLoss {
			r.warn("--accept-history-loss has no effect here: the other validators hold the ledger's history.")
		}
		return nil
	case !slices.ContainsFunc(then, func(n backupfile.Node) bool { return n.Key == op.PublicKeyOf(r.key) }):
		return fmt.Errorf("%s was the only validator, so its ledger can continue only with the key that it had at the backup: "+
			"name a directory that holds that key as %s", name, ledger.NodeKeyFile)
	case !r.AcceptHistoryLoss:
		err := fmt.Errorf("%s is the only validator of its network, so no other node has the ledger's blocks after block %d, from %s. Later events "+
			"will be lost, and their numbers and asset versions used again: to continue from the backup, add --accept-history-loss. "+
			"If validators have joined since the backup, restore a later backup instead, or take the keys from the node's whole old directory",
			name, r.backup.Height, r.backup.Taken.Format(time.RFC3339))
		if linkWarning != "" {
			return fmt.Errorf("%w\n%s", err, linkWarning) // The operator must know this before accepting the loss.
		}
		return err
	}
	if len(r.nodes) > 1 {
		r.warn("Start the followers before this node, because it fetches the later blocks from those that it reaches. " +
			"A follower that it does not reach may be left with blocks that the network no longer has.")
	}
	return nil
}
