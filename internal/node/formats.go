package node

import (
	"cmp"
	"path/filepath"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/store"
)

// refuseNewer looks at all that is opened after the broker's store, which is written to as soon as it has passed its
// own check. So a directory with any part from a later release stays as it is.
func (n *Node) refuseNewer() error {
	return cmp.Or(ledger.CheckFormats(n.cfg.Dir), store.CheckFormat(filepath.Join(n.cfg.Dir, AuditStore)))
}
