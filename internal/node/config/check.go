package config

// This file holds the checks that need no other package and no other file. node.Check does the rest.

import (
	"errors"
	"net/url"
	"strings"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
)

func (c *Config) check() error {
	return errors.Join(c.checkListeners(), c.checkTLS(), c.checkOrigins(), c.checkJWT(), c.checkLimits(), c.checkMesh(), c.checkNGSI(),
		c.checkBridges(), c.checkWebhooks(), c.checkReplication())
}

func (c *Config) checkListeners() error {
	var errs []error
	keyByAddress, unixKeys := map[string]string{}, map[string]bool{}
	check := func(key, address, socket string) bool {
		err := checkAddress(address)
		if unixKeys[key] {
			err = nil
		}
		if err != nil {
			errs = append(errs, c.Errorf(key, "%w", err))
		} else if other, ok := keyByAddress[socket]; ok && !strings.HasSuffix(address, ":0") {
			errs = append(errs, c.Errorf(key, "%s has the address %s too: give each its own port", other, address))
		}
		keyByAddress[socket] = key
		return err == nil
	}
	for _, l := range c.Listen.Clients() {
		_, unixKeys[l.Key] = l.UnixPath()
		errs = append(errs, c.checkListenerSettings(l))
		if check(l.Key, l.Address, l.socketName()) && !l.Loopback() && !c.hasLoginPolicy(l) {
			errs = append(errs, c.Errorf(l.Key, "%s can be reached from other machines, and no authentication is configured: "+
				"set auth.password_file, auth.managed_users or auth.jwt or, to let anyone in, auth.allow_anonymous: true", l.Address))
		}
	}
	if c.Listen.Mesh != "" {
		check("listen.mesh", c.Listen.Mesh, c.Listen.Mesh)
	}
	if c.Listen.Consensus != "" {
		check("listen.consensus", c.Listen.Consensus, c.Listen.Consensus)
	}
	if c.Replication.Listen != "" {
		check("replication.listen", c.Replication.Listen, c.Replication.Listen)
	}
	return errors.Join(errs...)
}

// hasLoginPolicy reports whether the listener's clients can authenticate, or are explicitly allowed to be anonymous.
func (c *Config) hasLoginPolicy(l ClientListener) bool {
	anonymous := l.AllowAnonymous
	if anonymous == nil {
		anonymous = c.Auth.AllowAnonymous
	}
	inHandshake := l.Encrypted() && c.TLSOf(l.Listener).ClientCA != "" || c.TakesPreSharedKeys(l.Kind)
	return c.Auth.VerifiesNames() || l.PasswordFile != "" || inHandshake || anonymous != nil && *anonymous
}

func (c *Config) checkOrigins() error {
	for i, origin := range c.Auth.AllowedOrigins {
		u, err := url.Parse(origin)
		if origin != "*" && (err != nil || u.Scheme == "" || u.Host == "" || strings.Trim(u.Path, "/") != "" || strings.Contains(u.Host, "*")) {
			return c.Errorf(Item("auth.allowed_origins", i), "%q is not an origin: write it as https://dashboard.example.com, "+
				"or \"*\" for every site", origin)
		}
	}
	return nil
}

func (c *Config) checkLimits() error {
	var errs []error
	positive := func(name string, n int64) {
		if n <= 0 {
			errs = append(errs, c.Errorf("limits."+name, "this must be above 0: leave it out for the default"))
		}
	}
	l := c.Limits
	positive("receive_maximum", int64(l.ReceiveMaximum))
	positive("session_queue", int64(l.SessionQueue))
	positive("retained", int64(l.Retained))
	positive("outbox", int64(l.Outbox))
	positive("feed", int64(l.Feed))
	positive("connections", int64(l.Connections))
	positive("sessions", int64(l.Sessions))
	positive("subscriptions", int64(l.Subscriptions))
	positive("subscription_bytes", int64(l.SubscriptionBytes))
	positive("repeat_ids", int64(l.RepeatIDs))
	positive("connect_timeout", int64(l.ConnectTimeout))
	if l.MaxInflight < 1 || l.MaxInflight > broker.MaxInflight {
		errs = append(errs, c.Errorf("limits.max_inflight", "this must be from 1 to %d", broker.MaxInflight))
	}
	if l.MaxPacketSize < 64 || l.MaxPacketSize > packet.MaxSize {
		errs = append(errs, c.Errorf("limits.max_packet_size", "this must be from 64 bytes to 256MiB, the most that MQTT allows"))
	}
	return errors.Join(errs...)
}
