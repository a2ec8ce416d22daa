package auditapi

// This file serves the receipt of one message.

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/audit"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// receiptTimeout is how long a receipt waits for its anchor to be committed and signed.
const receiptTimeout = 30 * time.Second

func (a *API) receipt(w http.ResponseWriter, r *http.Request) error {
	id, err := messageID(r.PathValue("id"))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), receiptTimeout)
	defer cancel()
	receipt, err := a.Recorder.Receipt(ctx, a.Ledger, id)
	switch refusal := op.RefusalOf(err); {
	case errors.Is(err, audit.ErrNoRecord):
		return call.Refuse("not_found", "%v %s: ask the node that took it, which 'waybill audit trace' finds", err, id)
	case errors.Is(err, audit.ErrNoAnchor), errors.Is(err, trail.ErrNoRoot):
		return call.Refuse("not_found", "%v: prove it with 'waybill audit export --format signed'", err)
	case errors.Is(err, context.DeadlineExceeded):
		return call.Refuse("unavailable", "the ledger has not signed an anchor for the message yet: try again once it has a quorum")
	case refusal != nil:
		return call.Refuse(refusal.Code, "the ledger gives no anchor for the message: %s", refusal.Detail)
	case err != nil:
		return err
	}
	return call.JSON(w, http.StatusOK, receipt)
}
