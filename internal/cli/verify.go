package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/audit/evidence"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "verify FILE --genesis FILE", Short: "Verify a receipt (a proof from the ledger) or a signed audit export, offline", Args: cobra.ExactArgs(1),
		Long: "Checks a receipt or a signed audit export against a network's genesis file, without a node, and names the signers.\n" +
			"Get the genesis file from someone you trust, because a forged one can prove anything.",
		Example: "  waybill asset receipt order-17 > receipt.json\n  waybill verify receipt.json --genesis genesis.json",
	}
	asJSON := jsonFlag(cmd)
	genesisPaths := cmd.Flags().StringArray("genesis", nil, "the network's genesis `file`; repeat it for each network that the asset has passed through")
	trustText := cmd.Flags().String("trust", "", "also require this `HEIGHT:HASH` from an earlier verification, which protects against the keys of former validators")
	payloadPath := cmd.Flags().String("payload", "", "also check that this `file` is the payload of the message that the receipt proves, or the file that it discloses")
	require(cmd, "genesis")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		trust, err := parseTrustFlag(*trustText)
		if err != nil {
			return err
		}
		networks := make([]op.Genesis, len(*genesisPaths))
		for i, path := range *genesisPaths {
			if networks[i], err = readFile(path, op.ParseGenesis); err != nil {
				return err
			}
		}
		return verifyFile(cmd.OutOrStdout(), args[0], *payloadPath, networks, trust, *asJSON)
	}
	return cmd
}

// parseTrustFlag gives the zero point for a flag that was left out.
func parseTrustFlag(text string) (receipt.Trust, error) {
	if text == "" {
		return receipt.Trust{}, nil
	}
	trust, err := receipt.ParseTrust(text)
	if err != nil {
		return trust, usagef("--trust: %v", err)
	}
	return trust, nil
}

func verifyReceipt(w io.Writer, path, payloadPath string, file io.Reader, networks []op.Genesis, trust receipt.Trust, asJSON bool) error {
	text, err := textfile.ReadFrom(file, path, receipt.MaxBytes)
	if err != nil {
		return err
	}
	if evidence.IsMessageReceipt([]byte(text)) {
		return verifyMessage(w, []byte(text), payloadPath, anchorProver(networks[0], trust), asJSON)
	}
	r, err := receipt.Parse([]byte(text))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	proven, err := receipt.VerifyWay(r, networks, trust)
	if err != nil {
		return fmt.Errorf("%s proves nothing: %w", path, err)
	}
	if payloadPath != "" {
		if err := verifyDisclosedFile(proven, payloadPath); err != nil {
			return fmt.Errorf("--payload %s: %w", payloadPath, err)
		}
	}
	if asJSON {
		return printJSON(w, proven)
	}
	table := newTable(w)
	table.row("verified", claimOf(proven))
	if e := proven.Event; e != nil && e.Key != nil {
		table.row("op signed by", fmt.Sprintf("%s, with the key %s", e.Actor, e.Key))
	}
	switch d := proven.Disclosed; {
	case d == nil:
	case d.Value != nil:
		table.row("discloses", fmt.Sprintf("%s is %s", d.Name, d.Value))
	case payloadPath != "":
		table.row("discloses", fmt.Sprintf("the file %s is %s", d.Name, payloadPath))
	default:
		table.row("not checked", fmt.Sprintf("the file %s: give it with --payload", d.Name))
	}
	for _, crossing := range proven.Way {
		table.row("crossing", describeCrossing(crossing))
	}
	table.row("network", r.Network)
	table.row("block", fmt.Sprintf("%d, at %s", proven.Height, proven.Time))
	table.row("signed by", joined(proven.Signers))
	table.row("for --trust", proven.Trust)
	return table.flush()
}

func verifyDisclosedFile(proven *receipt.Proven, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return proven.VerifyFile(file)
}

func claimOf(p *receipt.Proven) string {
	switch {
	case p.Event != nil:
		e := p.Event
		return fmt.Sprintf("%s got version %d at %s: %s by %s, %s", e.Asset, e.Version, e.Time, e.Op, e.Actor, e.Body)
	case p.State != nil:
		a := p.State
		return fmt.Sprintf("at this block %s had version %d, state %q, holder %s and data %s", a.Asset, a.Version, stateOf(a), a.Holder, a.Data)
	case p.Anchor != nil:
		a := p.Anchor
		return fmt.Sprintf("%s/%s anchored entry %d of its audit trail at %s", a.Member, a.Node, a.Seq, a.Time)
	}
	return "at this block there was no asset " + p.Asset
}
