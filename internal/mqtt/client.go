package mqtt

// This file describes a client: its identity, its connection, its login and its rights.

import (
	"crypto/x509"
	"net/netip"
	"strings"
	"time"
)

// Client says whose session it is. It never changes, and a session keeps one pointer to it for life.
type Client struct {
	ID   string
	User string // "" is anonymous
}

// Contains reports whether the client's id or user has a text in it, in any letter case.
func (c Client) Contains(text string) bool {
	text = strings.ToLower(text)
	return strings.Contains(strings.ToLower(c.ID), text) || strings.Contains(strings.ToLower(c.User), text)
}

// Actor is who acts on the ledger: MEMBER/USER.
type Actor string

// ActorOf is the actor for which a node of member vouches when user is logged in.
func ActorOf(member, user string) Actor {
	if user == "" {
		user = "anonymous"
	}
	return Actor(member + "/" + user)
}

// ConnInfo is what a listener knows about a connection before the client has said anything.
type ConnInfo struct {
	Listener       string            // the kind of listener, such as "mqtts"
	Loopback       bool              // the listener is bound to loopback
	AllowAnonymous *bool             // the listener's own setting, if it has one
	Remote         netip.AddrPort    // where the client is
	Certificate    *x509.Certificate // the client's, if it showed one that was verified
	PreSharedKey   *PreSharedKey     // the client's, if it proved that it has one
	Session        *Grant            // the console's login, if the request carried its cookie

	ListenerID     string // names a listener that has its own TLS settings, logins, ACL or limit; otherwise ""
	MountPoint     string // what the listener puts before each of its clients' topics
	MaxConnections int    // the listener's own limit; 0 is none
}

// PreSharedKey is a secret that a client shares with the node, and the name under which it does.
type PreSharedKey struct {
	Identity string
	Key      []byte
}

// Login is a client's claim to be a user.
type Login struct {
	Conn     ConnInfo
	ClientID string // "" if the client gave none
	HTTP     bool   // it is for one HTTP request
	User     string
	Password []byte // nil if none was given
}

// Grant is a login that was accepted.
type Grant struct {
	User    string    // "" is anonymous
	Token   *Token    // nil unless the client logged in by token
	Expires time.Time // when the client must be disconnected; zero is never
	// Valid reports, without waiting, whether the login still stands after a change of the config, the users or the
	// bans. nil means that it always does.
	Valid func() bool
}

// Token is what a token says beyond its user's name. A session keeps it, and with it its rights, while its client is away.
type Token struct {
	Roles []string
}

// Rights are what one client may do with plain topics. The methods are quick and do not wait.
// The same question gets the same answer for the life of the value.
type Rights interface {
	CanWrite(topic string) bool
	CanRead(topic string) bool
	// CanSubscribe is false if the client may read none of the topics that the filter matches.
	CanSubscribe(filter string) bool
}

// UnsubscribeRights are Rights that can also forbid a client to end a subscription.
type UnsubscribeRights interface {
	CanUnsubscribe(filter string) bool
}
