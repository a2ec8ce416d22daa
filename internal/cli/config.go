package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
	"github.com/waybill-broker/waybill/internal/tool/mosqconf"
	"github.com/waybill-broker/waybill/internal/tool/setup"
)

func configCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "config", Short: "Check a node's config, or import Mosquitto's"}
	cmd.AddCommand(configCheckCommand(), configImportCommand())
	return cmd
}

type checkedConfig struct {
	Listeners []checkedListener `json:"listeners"`
	Mesh      string            `json:"mesh"`      // empty if it is off
	Consensus string            `json:"consensus"` // empty if it is off
	Users     []string          `json:"users"`     // null without a password file
	Rules     []auth.Rule       `json:"rules"`     // null without an ACL file
	Admins    []string          `json:"admins"`
	Auditors  []string          `json:"auditors"`

	ManagedUsers bool `json:"managed_users"`
	Tokens       bool `json:"tokens"`

	KeyIdentities []string `json:"psk_identities"` // null without a file of pre-shared keys
}

func configCheckCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check", Short: "Validate a config and the files that it names, even while the node runs", Args: cobra.NoArgs}
	load, asJSON := configFlags(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := load()
		if err != nil {
			return err
		}
		if _, err := os.Stat(cfg.Dir); err != nil && cmd.Flags().Changed("dir") {
			return fmt.Errorf("there is nothing to check (%w): correct --dir", err)
		}
		policy, err := node.Check(cfg)
		if err != nil {
			return err
		}
		for _, warning := range node.ExposedSecrets(cfg) {
			warn(cmd, warning)
		}
		if problem := setup.CheckAdvertised(cfg); problem != nil {
			warn(cmd, problem.Error())
		}
		checked := checkedConfig{
			Mesh: cfg.Listen.Mesh, Consensus: cfg.Listen.Consensus,
			Users: policy.Users(), Rules: policy.Rules(), Admins: cfg.Auth.Admins, Auditors: cfg.Auth.Auditors,
			ManagedUsers: cfg.Auth.ManagedUsers, Tokens: cfg.Auth.JWT.Enabled(), KeyIdentities: policy.KeyIdentities(),
		}
		checked.Listeners = checkListeners(cfg, policy)
		for _, warning := range sharedUserNames(cfg, policy) {
			warn(cmd, warning)
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), checked)
		}
		return checked.print(cmd.OutOrStdout())
	}
	return cmd
}

func (c checkedConfig) print(w io.Writer) error {
	either := func(condition bool, yes, no string) string {
		if condition {
			return yes
		}
		return no
	}
	t := newTable(w)
	for _, l := range c.Listeners {
		t.row(l.Kind, l.describe())
	}
	t.row("mesh", cmp.Or(c.Mesh, "off"))
	t.row("consensus", cmp.Or(c.Consensus, "off"))
	t.row("users", either(c.Users != nil, fmt.Sprint(len(c.Users)), "no password file"))
	if c.KeyIdentities != nil {
		t.row("pre-shared keys", fmt.Sprint(len(c.KeyIdentities)))
	}
	t.row("managed users", either(c.ManagedUsers, "on", "off"))
	t.row("tokens", either(c.Tokens, "accepted", "off"))
	withoutACL := either(c.ManagedUsers, "the users of the password file may use every topic", "every client may use every topic")
	t.row("ACL rules", either(c.Rules != nil, fmt.Sprint(len(c.Rules)), "no ACL file: "+withoutACL))
	admins := c.Admins
	switch {
	case c.ManagedUsers || c.Tokens:
		admins = append(admins, "users with the role admin")
	case c.Users == nil && !slices.ContainsFunc(c.Listeners, func(l checkedListener) bool { return l.Users != nil }):
		admins = append(admins, "loopback clients")
	}
	t.row("admins", strings.Join(admins, ", "))
	t.row("auditors", strings.Join(c.Auditors, ", "))
	t.row("config", "ok")
	return t.flush()
}

type importedConfig struct {
	File string `json:"file"`
	*mosqconf.Result
	ACLRules []string `json:"acl_rules"`
	Problems []string `json:"problems"` // what would stop the node from starting

	Data *importedData `json:"data,omitempty"` // with --data
}

func configImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import MOSQUITTO_CONF",
		Short: "Migrate from Mosquitto by converting its config, and optionally its data",
		Long: "Converts a mosquitto.conf to waybill.yaml. Password, ACL and certificate files stay where they are.\n" +
			"A listener that would be less protected than in Mosquitto is left out.\n\n" +
			"The exit status is 1 if a directive could not be converted. The config is still written.",
		Args: cobra.ExactArgs(1),
	}
	dir, asJSON := dirFlag(cmd), jsonFlag(cmd)
	force := cmd.Flags().Bool("force", false, "replace the MQTT listeners, logins and limits of an existing config, and keep its other keys")
	withData := cmd.Flags().Bool("data", false, "also load mosquitto.db and the dynamic security file; stop Mosquitto and the node first")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := mosqconf.Import(args[0])
		if err != nil {
			return err
		}
		imported := importedConfig{File: filepath.Join(*dir, config.FileName), Result: result, ACLRules: []string{}, Problems: []string{}}
		if err := imported.mergeExisting(*force); err != nil {
			return err
		}
		if *withData {
			imported.Data, err = importData(*dir, result)
		} else {
			result.WithoutData()
		}
		if err != nil {
			return err
		}
		if err := os.MkdirAll(*dir, 0o700); err != nil {
			return err
		}
		for name, secret := range result.Secrets {
			if err := textfile.Replace(filepath.Join(*dir, name), string(secret)); err != nil {
				return err
			}
		}
		if err := textfile.Replace(imported.File, result.YAML); err != nil {
			return err
		}
		if err := imported.check(*dir); err != nil {
			imported.Problems = strings.Split(err.Error(), "\n")
		}
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), imported)
		} else {
			imported.print(cmd.OutOrStdout())
		}
		if err == nil && len(imported.Lost)+len(imported.Problems) > 0 {
			return errReported
		}
		return err
	}
	return cmd
}

// mergeExisting keeps what the node's config has beyond Mosquitto's. Without force, it fails if that config would change.
func (c *importedConfig) mergeExisting(force bool) error {
	existing, err := textfile.Read(c.File, config.MaxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = c.MergeExisting(c.File, existing)
	}
	switch {
	case !force && (err != nil || existing != c.YAML):
		return fmt.Errorf("%s exists, and was left as it is: choose another --dir, or import into it with --force", c.File)
	case err != nil:
		return fmt.Errorf("%w; the config was left as it is: correct it or remove it, and import again", err)
	}
	return nil
}

func (c *importedConfig) check(dir string) error {
	cfg, err := config.Load(dir, nil)
	if err != nil {
		return err
	}
	if cfg.Auth.ACLFile != "" {
		c.ACLRules = mosqconf.DollarRules(nil)
	}
	policy, err := node.Check(cfg)
	if err == nil && cfg.Auth.ACLFile != "" {
		c.ACLRules = mosqconf.DollarRules(policy.Rules())
	}
	return err
}

func (c *importedConfig) print(w io.Writer) {
	section := func(heading string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(w, "\n%s\n", heading)
		}
		for _, line := range lines {
			fmt.Fprintln(w, " ", harmless(line))
		}
	}
	notes := func(notes []mosqconf.Note) (lines []string) {
		for _, note := range notes {
			lines = append(lines, note.Place+": "+note.Directive+": "+note.Reason)
		}
		return lines
	}
	fmt.Fprintln(w, "Wrote", harmless(c.File))
	section("Loaded:", c.Data.lines())
	section("Kept from the config that was there:", c.Kept)
	section("Not needed:", notes(c.Unneeded))
	section("Good to know:", c.Advice)
	section("An ACL's # does not cover $ topics. For assets, feeds, services and statistics, add:", c.ACLRules)
	section("Not carried over:", notes(c.Lost))
	section("The node will not start until these are fixed:", c.Problems)
}
