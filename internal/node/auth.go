package node

import (
	"errors"
	"slices"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/node/config"
)

func readPolicy(cfg *config.Config, secure tlsByListener) (*auth.Policy, error) {
	settings := auth.Settings{
		PasswordFile: cfg.Path(cfg.Auth.PasswordFile), ACLFile: cfg.Path(cfg.Auth.ACLFile), PSKFile: cfg.Path(cfg.Auth.PSKFile),
		AllowAnonymous: cfg.Auth.AllowAnonymous, Admins: cfg.Auth.Admins, Auditors: cfg.Auth.Auditors, ManagedUsers: cfg.Auth.ManagedUsers,
	}
	shared := secure[""].clients
	settings.ClientCAs, settings.Revoked, settings.CertificateOnlyAdmits = shared.ClientCAs, shared.Revoked, shared.CertificateOnlyAdmits
	settings.Listeners = map[string]auth.ListenerSettings{}
	for _, l := range cfg.Listen.Clients() {
		if id := l.ID(); id != "" {
			own := secure[id].clients
			own.PasswordFile, own.ACLFile = cfg.Path(l.PasswordFile), cfg.Path(l.ACLFile)
			settings.Listeners[id] = own
		}
	}
	var tokenErr error
	settings.Tokens, tokenErr = readTokenSettings(cfg)
	policy, err := auth.Load(settings)
	return policy, errors.Join(err, tokenErr)
}

func (n *Node) openAuth() (err error) {
	if n.users, err = managed.Open(n.store); err != nil {
		return err
	}
	n.startVerifier(n.settings.policy.Tokens())
	n.auth = auth.NewGuard(n.member, n.settings.policy, n.users)
	n.run(n.refreshTokenKeys)
	n.listeners.tls.Store(&n.settings.tls)
	n.warnIfOpen(n.cfg)
	n.onReload(n.reloadAuth)
	return nil
}

func (n *Node) warnIfOpen(cfg *config.Config) {
	hasPasswords := func(l config.ClientListener) bool { return l.PasswordFile != "" }
	if !cfg.Auth.VerifiesNames() && !slices.ContainsFunc(cfg.Listen.Clients(), hasPasswords) {
		n.log.Warn("there is no password file: wherever anonymous clients may connect, user names are not verified, " +
			"and loopback clients are admins; set auth.password_file before you use this node in production")
	}
	if jwt := cfg.Auth.JWT; jwt.Enabled() && jwt.KeyFile == "" && jwt.Audience == "" && jwt.ClientID == "" {
		n.log.Warn("auth.jwt.audience is not set, so a token that the single sign-on provider has issued for any other service logs in here too: " +
			"set it to this node's audience")
	}
	if cfg.Auth.ManagedUsers && n.users.UserCount() == 0 && len(cfg.Auth.Admins) == 0 && !cfg.Auth.JWT.Enabled() {
		n.log.Warn("there is no admin yet, unless another of this member's nodes has one: stop this node, " +
			"and run 'waybill user put NAME --role admin --dir DIR'")
	}
	for _, warning := range ExposedSecrets(cfg) {
		n.log.Warn(warning)
	}
}

func (n *Node) reloadAuth(cfg *config.Config) (apply func(), err error) {
	running := *cfg
	running.Listen = n.cfg.Listen // Listeners change only at a restart, but their files are read again.
	s, err := settingsOf(&running)
	if err != nil {
		return nil, err
	}
	lacksCertificate := func(l *listener) bool {
		return l.Encrypted() && s.tls[l.ID()].config == nil && !cfg.TakesPreSharedKeys(l.Kind)
	}
	if slices.ContainsFunc(n.listeners.bound, lacksCertificate) {
		return nil, errors.New("TLS listeners are open, so a reload cannot remove tls.cert and tls.key, or the auth.psk_file that stands in for them: " +
			"restart the node to close them")
	}
	return func() {
		n.listeners.tls.Store(&s.tls)
		n.startVerifier(s.policy.Tokens())
		n.auth.Apply(s.policy)
		n.broker.Reauthorize()
		n.web.Reauthorize()
		n.warnIfOpen(cfg)
	}, nil
}

// loopbackOnly reports whether every client listener is bound to loopback. It does not wait.
func (n *Node) loopbackOnly() bool {
	return !slices.ContainsFunc(n.listeners.bound, func(l *listener) bool { return !l.Loopback() })
}
