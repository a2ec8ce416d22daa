package node

// This file takes backups, and reports the last restore. The restore itself is done to a stopped node, by tool/backup.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/node/backupfile"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// Names in a node's directory.
const (
	RestoreFile  = "restored.json" // a Restore
	RestoringDir = "restoring"     // there for as long as a restore is not complete
)

const (
	// A node serves before its ledger has replayed its blocks. A backup waits this long for that.
	ledgerStartTimeout = 30 * time.Second
	ledgerPollInterval = 20 * time.Millisecond
)

// Restore is a gap in a node's life: it lacks what it took between these two times.
type Restore struct {
	Taken time.Time `json:"taken"` // when the backup was
	At    time.Time `json:"at"`
}

// RestoreStatus is the last restore of the node's directory.
type RestoreStatus struct {
	Restore
	Holding bool `json:"holding"` // it signs no vote until it has caught up with its peers
}

// readRestore comes before anything is written in the directory.
func (n *Node) readRestore() error {
	if _, err := os.Stat(filepath.Join(n.cfg.Dir, RestoringDir)); err == nil {
		return fmt.Errorf("a restore into %s has not finished: wait for it, or if it was interrupted, run waybill restore again", n.cfg.Dir)
	}
	path := filepath.Join(n.cfg.Dir, RestoreFile)
	file, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(file, &n.restore)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		n.restore = nil
		n.log.Warn("cannot read the note of the last restore, so the status leaves it out", "file", path, "error", err)
	}
	return nil
}

func (n *Node) logRestore() {
	if n.restore != nil {
		n.log.Warn("restored from a backup", "taken", n.restore.Taken.Format(time.RFC3339Nano),
			"effect", "what this node received after that time is lost, except for what its peers still hold")
	}
}

func (n *Node) openBackup() error {
	var running sync.Mutex
	n.web.Handle(call.Route{Pattern: "POST /v1/backup", Access: call.Admin, Handle: func(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
		if !running.TryLock() {
			return call.Refuse("overloaded", "another backup of this node is being taken: try again when it is done")
		}
		defer running.Unlock()
		if recorder := n.audit.recorder; recorder != nil { // The server's own record comes only after an answer that was whole.
			recorder.Observe(&mqtt.Action{
				Kind: trail.KindAdmin, Time: mqtt.MillisOf(time.Now()), Client: &mqtt.Client{User: caller.User}, Conn: &caller.Conn,
				Detail: "a backup was begun",
			})
		}
		return call.Stream(w, n.log, "application/octet-stream", func(out io.Writer) error { return n.writeBackup(r.Context(), out) })
	}})
	if n.restore != nil {
		n.onStatus(func(s *Status) { s.Restored = &RestoreStatus{*n.restore, n.ledger.SigningPaused()} })
	}
	return nil
}

// writeBackup takes the audit trail after the other stores, so that it holds every entry that the ledger or the journal has an anchor
// for, and the record of all that the broker's store holds.
func (n *Node) writeBackup(ctx context.Context, out io.Writer) error {
	header := &backupfile.Header{
		Taken: time.Now().UTC(), Version: Version(), StoreFormat: store.FormatVersion,
		Card: n.identity.Card.File(), Genesis: n.identity.Genesis.File(), Seeds: n.identity.Seeds,
	}
	if n.group != nil {
		header.Replicas = len(n.group.Replicas())
	}
	var err error
	if header.Config, err = os.ReadFile(n.cfg.Path(config.FileName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	snapshot, err := n.snapshotLedger(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	header.Height, header.Seq, header.Nodes = snapshot.Height, snapshot.Seq, backupfile.NodesOf(snapshot.Directory)
	header.Links = snapshot.Links
	sections := []store.Rows{snapshot.Journal.Rows, snapshot.State.Rows, snapshot.Blocks.Rows, nil, n.private.vault.Files}
	if n.audit.recorder != nil {
		if err := n.audit.recorder.Flush(ctx); err != nil {
			return err
		}
		records, err := n.audit.store.Snapshot()
		if err != nil {
			return err
		}
		defer records.Close()
		sections[backupfile.Audit-backupfile.Broker] = records.Rows
	}
	return backupfile.Write(contextWriter{ctx, out}, header, sections...)
}

func (n *Node) snapshotLedger(ctx context.Context) (*ledger.Snapshot, error) {
	for end := time.Now().Add(ledgerStartTimeout); ; time.Sleep(ledgerPollInterval) {
		snapshot, err := n.ledger.Snapshot()
		failure := n.ledger.Status().Failure
		if err != nil && failure != "" {
			return nil, call.Refuse("unavailable", "the ledger has stopped on this node (%s): fix the cause and restart it first", failure)
		}
		if !errors.Is(err, ledger.ErrNotRunning) {
			return snapshot, err
		}
		if ctx.Err() != nil || time.Now().After(end) {
			return nil, call.Refuse("unavailable", "the ledger is still replaying its blocks: try again when that is done")
		}
	}
}

// contextWriter ends an answer when its caller's login is revoked.
type contextWriter struct {
	ctx context.Context
	out io.Writer
}

func (w contextWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.out.Write(p)
}
