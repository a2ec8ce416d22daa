package node

import (
	"slices"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// ExposedSecrets has a warning for each of a node's key and password files that others can read or change.
// They stop nothing: a volume that a container is given often has modes that its user cannot change.
func ExposedSecrets(cfg *config.Config) []string {
	warnings := []string{
		textfile.Exposure(cfg.Path(ledger.NodeKeyFile), textfile.GroupAndOthers),
		textfile.Exposure(cfg.Path(ledger.MemberKeyFile), textfile.GroupAndOthers),
		textfile.Exposure(cfg.Path(cfg.TLS.Key), textfile.Others),
		textfile.Exposure(cfg.Path(cfg.Auth.PasswordFile), textfile.Others),
		textfile.Exposure(cfg.Path(cfg.Auth.PSKFile), textfile.Others),
		textfile.Exposure(cfg.Path(cfg.Auth.JWT.ClientSecretFile), textfile.Others),
	}
	for _, b := range cfg.Bridges {
		warnings = append(warnings, textfile.Exposure(cfg.Path(b.PasswordFile), textfile.Others), textfile.Exposure(cfg.Path(b.TLS.Key), textfile.Others))
	}
	for _, w := range cfg.Webhooks {
		warnings = append(warnings, textfile.Exposure(cfg.Path(w.SecretFile), textfile.Others), textfile.Exposure(cfg.Path(w.TLS.Key), textfile.Others))
	}
	for _, l := range cfg.Listen.Clients() {
		warnings = append(warnings, textfile.Exposure(cfg.Path(l.PasswordFile), textfile.Others))
		if l.TLS != nil {
			warnings = append(warnings, textfile.Exposure(cfg.Path(l.TLS.Key), textfile.Others))
		}
	}
	return slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" })
}
