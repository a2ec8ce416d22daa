package cli

// This file takes the audit trail out of a node, and checks it.

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/audit/evidence"
	"github.com/waybill-broker/waybill/internal/audit/prov"
)

const signedFormat = "signed"

func auditExportCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use: "export", Short: "Export the audit trail as W3C PROV, or signed for offline verification", Args: cobra.NoArgs,
		Example: "  waybill audit export --topic 'dock/#' --since 1h > dock.ttl\n  waybill audit export --format signed > trail.signed",
	}
	format := formatFlags(cmd, "the `format`: turtle, jsonld or nquads for RDF, or signed for 'waybill verify', which takes no filters")
	f := auditFilterFlags(cmd, r, recordFilters()...)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *format != signedFormat && prov.Format(*format).MediaType() == "" {
			return usagef("--format %s: it must be turtle, jsonld, nquads or signed", *format)
		}
		if out, ok := cmd.OutOrStdout().(*os.File); ok && *format == signedFormat && term.IsTerminal(int(out.Fd())) {
			return usagef("a signed export is binary: send it to a file with > FILE")
		}
		e, q, err := f.connect(cmd)
		if err != nil {
			return err
		}
		err = download(cmd, e, "/v1/audit/export?format="+*format+"&"+q.Encode())
		if err != nil || *format == signedFormat { // 'waybill verify' reports the gaps of a signed export.
			return err
		}
		return reportAuditGaps(cmd, e, q)
	}
	return cmd
}

func auditPlansCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{Use: "plans", Short: "Print the RDF vocabulary and the plans to which exports refer", Args: cobra.NoArgs}
	format := formatFlags(cmd, "the `format`: turtle, jsonld or nquads")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if prov.Format(*format).MediaType() == "" {
			return usagef("--format %s: it must be turtle, jsonld or nquads", *format)
		}
		e, err := r.connect(cmd)
		if err != nil {
			return err
		}
		return download(cmd, e, "/v1/audit/plans?format="+url.QueryEscape(*format))
	}
	return cmd
}

// formatFlags adds --format, and --json for one of its values.
func formatFlags(cmd *cobra.Command, usage string) *string {
	format := cmd.Flags().String("format", string(prov.Turtle), usage)
	asJSON := cmd.Flags().Bool("json", false, "the same as --format jsonld")
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	cmd.PreRun = func(*cobra.Command, []string) {
		if *asJSON {
			*format = string(prov.JSONLD)
		}
	}
	return format
}

func download(cmd *cobra.Command, e *endpoint, path string) error {
	body, err := e.open(cmd.Context(), http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err := io.Copy(cmd.OutOrStdout(), body); err != nil {
		return fmt.Errorf("the download is incomplete (%w): see the node's log, and try again", err)
	}
	return nil
}

func auditVerifyCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use: "verify", Short: "Check that a running node's audit trail has not been altered", Args: cobra.NoArgs,
		Long: "Downloads a signed export of the audit trail, and checks it against its anchors, the hashes that the node put in the ledger.\n" +
			"Without --genesis, the command trusts the genesis file that the node itself provides.",
	}
	asJSON := jsonFlag(cmd)
	genesisPath := cmd.Flags().String("genesis", "", "the network's genesis `file`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		e, err := r.connect(cmd)
		if err != nil {
			return err
		}
		var genesis op.Genesis
		if *genesisPath != "" {
			genesis, err = readFile(*genesisPath, op.ParseGenesis)
		} else {
			err = e.call(cmd.Context(), http.MethodGet, "/v1/network/genesis", nil, &genesis)
		}
		if err != nil {
			return err
		}
		export, err := e.open(cmd.Context(), http.MethodGet, "/v1/audit/export?format="+signedFormat, nil)
		if err != nil {
			return err
		}
		defer export.Close()
		return verifyTrail(cmd.OutOrStdout(), export, genesis, receipt.Trust{}, *asJSON)
	}
	return cmd
}

// verifyFile checks a signed audit export or a receipt, whichever the file is. It reads it once, so it may be a pipe.
func verifyFile(w io.Writer, path, payloadPath string, networks []op.Genesis, trust receipt.Trust, asJSON bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	in := bufio.NewReader(file)
	if heading, _ := in.Peek(len(evidence.Heading)); string(heading) == evidence.Heading && payloadPath == "" {
		return verifyTrail(w, in, networks[0], trust, asJSON)
	}
	return verifyReceipt(w, path, payloadPath, in, networks, trust, asJSON)
}

func verifyTrail(w io.Writer, export io.Reader, genesis op.Genesis, trust receipt.Trust, asJSON bool) error {
	report, failure := evidence.Verify(export, anchorProver(genesis, trust))
	if failure != nil {
		failure = fmt.Errorf("the audit trail does not verify: %w", failure)
	}
	switch {
	case report == nil:
		return failure
	case asJSON:
		return errors.Join(failure, printJSON(w, report))
	}
	return errors.Join(failure, printTrailReport(w, report, failure == nil))
}

func printTrailReport(w io.Writer, r *evidence.Report, whole bool) error {
	t, verdict := newTable(w), "verified"
	if !whole {
		verdict = "incomplete"
	}
	t.row(verdict, fmt.Sprintf("records %d to %d of %s/%s", r.Trimmed+1, r.AnchoredTo, r.Anchor.Member, r.Anchor.Node))
	t.row("network", r.Network)
	t.row("anchors", fmt.Sprintf("%d, the last in block %d at %s", r.Anchors, r.Anchor.Height, r.Anchor.Time))
	t.row("signed by", joined(r.Signers))
	for _, e := range r.Epochs {
		t.row("epoch", fmt.Sprintf("%d: %s, %s to %s", e.Epoch, counted(e.Records, "record"), auditTime(e.Since), auditTime(e.Until)))
	}
	if r.Trimmed > 0 {
		t.row("trimmed", fmt.Sprintf("records 1 to %d; at least %d of them before audit.max_age", r.Trimmed, r.PushedOut))
	}
	for _, c := range r.Crashes {
		since := "the trimmed records"
		if !c.Since.IsZero() {
			since = auditTime(c.Since)
		}
		kind := "crash gap"
		if c.Restored {
			kind = "restore gap"
		}
		t.row(kind, fmt.Sprintf("before record %d: records may be missing from %s to %s", c.Seq, since, auditTime(c.Until)))
	}
	t.row("unanchored", counted(r.Unanchored, "record")+" at the end")
	return t.flush()
}

// anchorProver returns what checks the ledger's receipt for an anchor.
func anchorProver(genesis op.Genesis, trust receipt.Trust) func([]byte) (evidence.Proof, error) {
	return func(file []byte) (evidence.Proof, error) {
		r, err := receipt.Parse(file)
		if err != nil {
			return evidence.Proof{}, err
		}
		proven, err := receipt.Verify(r, genesis, trust)
		if err != nil {
			return evidence.Proof{}, err
		}
		if proven.Anchor == nil {
			return evidence.Proof{}, errors.New("its receipt is not for an anchor")
		}
		return evidence.Proof{Network: genesis.Network, Anchor: *proven.Anchor, Signers: proven.Signers}, nil
	}
}
