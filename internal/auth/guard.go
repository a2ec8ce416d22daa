package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
)

// A login is told that the node is busy when this many wait for a hash before it, or it has waited this long.
const (
	maxWaitingLogins = 100_000
	maxLoginWait     = time.Minute
)

// Guard applies the present Policy. It is the broker's Access, and is safe for concurrent use.
type Guard struct {
	member   string
	policy   atomic.Pointer[Policy]
	secret   []byte        // keys the digests of passwords
	hashing  chan struct{} // one slot for each hash in progress
	waiting  atomic.Int64
	failures failures
}

// digest stands for a password in memory.
type digest [sha256.Size]byte

// NewGuard guards a node of member. Hashing gets half the cores, so that messages flow while thousands log in.
func NewGuard(member string, policy *Policy) *Guard {
	g := &Guard{member: member, secret: randomBytes(32), hashing: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))}
	g.Apply(policy)
	return g
}

// Apply replaces the policy. Whoever holds a Grant or Rights must then ask again.
func (g *Guard) Apply(policy *Policy) { g.policy.Store(policy) }

// Login takes the user from a certificate, else from the password file, else as claimed if anonymous clients may.
func (g *Guard) Login(ctx context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	policy, door, user := g.policy.Load(), login.Door, login.User
	if certified := certifiedUser(door); certified != "" {
		roots := policy.settings.ClientCAs
		return mqtt.Grant{User: certified, Valid: func() bool { return g.policy.Load().trusts(door.Certificate, roots) }}, nil
	}
	if user != "" && policy.passwords != nil {
		return g.loginWithPassword(ctx, policy.passwords, login)
	}
	valid := func() bool {
		now := g.policy.Load()
		return now.AllowsAnonymous(door) && (user == "" || now.passwords == nil)
	}
	if !valid() {
		return mqtt.Grant{}, mqtt.Refuse(packet.NotAuthorized, mqtt.CauseUnauthenticated,
			"anonymous clients are not allowed here: log in with a password or a client certificate")
	}
	return mqtt.Grant{User: user, Valid: valid}, nil
}

func (g *Guard) loginWithPassword(ctx context.Context, file *passwords, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	ctx, cancel := context.WithTimeout(ctx, maxLoginWait)
	defer cancel()
	user := login.User
	try := attempt{sourceOf(login.Door.Remote.Addr()), sha256.Sum256([]byte(user)), sha256.Sum256(slices.Concat(g.secret, login.Password))}
	account := file.byUser[user]
	right, checked := g.check(ctx, try, account, file.decoy, login.Password)
	if !checked {
		return mqtt.Grant{}, mqtt.Refuse(packet.ServerBusy, mqtt.CauseOverloaded, "too many logins are waiting: try again shortly")
	}
	if !right {
		sleep(ctx, g.failures.add(try, time.Now()))
		return mqtt.Grant{}, mqtt.Refuse(packet.BadUserNameOrPassword, mqtt.CauseUnauthenticated, "the user name or password is wrong")
	}
	g.failures.forgive(try)
	hashed := account.text
	return mqtt.Grant{User: user, Valid: func() bool {
		now := g.policy.Load().passwords
		return now != nil && now.byUser[user] != nil && now.byUser[user].text == hashed
	}}, nil
}

// check reports whether the password is right. checked is false if its turn did not come in time.
func (g *Guard) check(ctx context.Context, try attempt, account, decoy *account, password []byte) (right, checked bool) {
	defer g.waiting.Add(-1)
	if g.waiting.Add(1) > maxWaitingLogins {
		return false, false
	}
	wait, slowed := g.failures.turn(try, time.Now())
	if wait > maxTurnWait || !sleep(ctx, wait) {
		return false, false
	}
	if account.remembers(try.password) {
		return true, true
	}
	select {
	case g.hashing <- struct{}{}:
	case <-ctx.Done():
		return false, false
	}
	if !slowed && g.failures.slows(try, time.Now()) { // Guesses sent side by side have failed meanwhile.
		<-g.hashing
		return g.check(ctx, try, account, decoy, password)
	}
	defer func() { <-g.hashing }()
	if account == nil {
		if decoy != nil {
			decoy.hash.matches(password)
		}
		return false, true
	}
	if right = account.remembers(try.password) || account.hash.matches(password); right {
		account.proven.Store(&try.password)
	}
	return right, true
}

func (a *account) remembers(password digest) bool {
	if a == nil {
		return false
	}
	proven := a.proven.Load()
	return proven != nil && subtle.ConstantTimeCompare(proven[:], password[:]) == 1
}

func sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Rights is nil, which allows everything, while there is no ACL file.
func (g *Guard) Rights(client *mqtt.Client) mqtt.Rights {
	acl := g.policy.Load().acl
	if acl == nil {
		return nil
	}
	return acl.rights(client, g.member)
}

// Roles says what a user who has logged in at door is. local is true if the caller is on this machine.
// A name that was only claimed has no role of its own.
func (g *Guard) Roles(user string, door mqtt.Door, local bool) (admin, auditor bool) {
	policy := g.policy.Load()
	proven := user != "" && (policy.passwords != nil || certifiedUser(door) != "")
	admin = policy.passwords == nil && local || proven && slices.Contains(policy.settings.Admins, user)
	return admin, admin || proven && slices.Contains(policy.settings.Auditors, user)
}

// Admin is Roles for an MQTT session, whose door is not known. Without a password file, its user is an admin only if
// local, which says that no listener takes clients from other machines.
func (g *Guard) Admin(client *mqtt.Client, local bool) bool {
	admin, _ := g.Roles(client.User, mqtt.Door{}, local)
	return admin
}
