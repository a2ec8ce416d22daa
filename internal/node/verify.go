package node

import (
	"path/filepath"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/store"
)

// verifyStores checks every store before any is opened for writing. So a directory stays as it is if any part of it is
// damaged, or is from a later release.
func (n *Node) verifyStores() (err error) {
	if n.tenure != nil { // The replica has had them open until now.
		n.verified = map[string]bool{BrokerStore: true, AuditStore: true, ledger.DataDir: true}
		return nil
	}
	n.verified = map[string]bool{}
	if n.verified[BrokerStore], err = store.Verify(filepath.Join(n.cfg.Dir, BrokerStore), n.log); err != nil {
		return err
	}
	if n.verified[ledger.DataDir], err = ledger.Verify(n.cfg.Dir, n.log); err != nil {
		return err
	}
	audit := filepath.Join(n.cfg.Dir, AuditStore)
	if !n.cfg.Audit.Enabled {
		return store.CheckFormat(audit)
	}
	n.verified[AuditStore], err = store.Verify(audit, n.log)
	return err
}
