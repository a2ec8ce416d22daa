package cli

// This file fetches the receipt of one message, and checks it.

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/audit/evidence"
	"github.com/waybill-broker/waybill/internal/audit/trail"
)

// maxEmbeddedPayload keeps a receipt below the size that verify reads.
const maxEmbeddedPayload = 16 << 20

func auditReceiptCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use: "receipt MESSAGE_ID", Short: "Print the proof of one message, without the rest of the audit trail", Args: cobra.ExactArgs(1),
		Long: "Prints the proof of one message, for 'waybill verify'. If its topic is in audit.evidence, it proves the payload too.\n" +
			"The audit trail stores no payloads, so pass the payload with --payload, either here or to 'waybill verify'.",
		Example: "  waybill audit receipt afc808a7bbc064150000000000000016 > message.json\n" +
			"  waybill verify message.json --genesis genesis.json --payload note.xml",
	}
	jsonFlag(cmd) // It prints JSON either way.
	payloadPath := cmd.Flags().String("payload", "", "put this `file`, which must be the message's payload, into the receipt")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		e, err := r.connect(cmd)
		if err != nil {
			return err
		}
		var proof evidence.MessageReceipt
		if err := e.call(cmd.Context(), http.MethodGet, "/v1/audit/messages/"+url.PathEscape(args[0])+"/receipt", nil, &proof); err != nil {
			return err
		}
		if *payloadPath != "" {
			if proof.Payload, err = os.ReadFile(*payloadPath); err != nil {
				return err
			}
			if len(proof.Payload) > maxEmbeddedPayload {
				return usagef("--payload: a receipt holds at most %d bytes of payload: give the file to verify instead", maxEmbeddedPayload)
			}
			if err := proof.CheckPayload(); err != nil {
				return fmt.Errorf("--payload: %w", err)
			}
		}
		return printJSON(cmd.OutOrStdout(), proof)
	}
	return cmd
}

func verifyMessage(w io.Writer, file []byte, payloadPath string, prove func([]byte) (evidence.Proof, error), asJSON bool) error {
	proof, err := evidence.ParseMessageReceipt(file)
	if err == nil && payloadPath != "" {
		proof.Payload, err = os.ReadFile(payloadPath)
	}
	if err != nil {
		return err
	}
	report, err := proof.Verify(prove)
	if err != nil {
		return fmt.Errorf("the receipt of the message does not verify: %w", err)
	}
	if asJSON {
		return printJSON(w, report)
	}
	t := newTable(w)
	t.row("verified", fmt.Sprintf("%s/%s recorded message %s", report.Anchor.Member, report.Anchor.Node, report.Message))
	for i := range report.Records {
		addRecordRows(t, &report.Records[i])
	}
	switch {
	case report.PayloadProven:
		t.row("payload", "proven: "+counted(uint64(len(proof.Payload)), "byte"))
	case report.Records[0].Digest != "":
		t.row("payload", "not checked: give it with --payload")
	default:
		t.row("payload", "cannot be proven: the topic was not in audit.evidence")
	}
	t.row("network", report.Network)
	t.row("anchored", fmt.Sprintf("in block %d at %s", report.Anchor.Height, report.Anchor.Time))
	t.row("signed by", joined(report.Signers))
	return t.flush()
}

func addRecordRows(t *table, r *trail.Record) {
	if r.Action != trail.Delivery {
		from := cmp.Or(r.Origin, "this node")
		if r.Client != "" || r.User != "" {
			from = fmt.Sprintf("client %q of user %q", r.Client, r.User)
		}
		t.row(r.Action, fmt.Sprintf("%s on %s from %s: %s %s", auditTime(r.Time), r.Topic, from, r.Outcome, r.Reason))
	}
	for _, to := range r.Recipients {
		t.row(to.Outcome, fmt.Sprintf("%s for client %q of user %q %s", auditTime(r.Time), to.Client, to.User, to.Group))
	}
	for _, hop := range r.Hops {
		t.row(hop.Outcome, fmt.Sprintf("%s for node %s %s", auditTime(r.Time), hop.Node, hop.Reason))
	}
}
