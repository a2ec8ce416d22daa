package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// A login is refused as "server busy" if this many logins are already waiting, or after it has waited this long.
const (
	maxWaitingLogins = 100_000
	maxLoginWait     = time.Minute
)

// Guard authenticates and authorizes clients under the current Policy. It is safe for concurrent use.
type Guard struct {
	member        string
	policy        atomic.Pointer[Policy]
	digestKey     []byte        // It is random, so that the digests of passwords are useless outside this process.
	hashSlots     chan struct{} // It holds one element for each hash being computed.
	waitingLogins atomic.Int64
	throttle      loginThrottle

	directory       *managed.Directory
	managedAccounts cache[account]
	indexedRoles    cache[indexedRole]
}

// digest is a fast hash that is kept in memory in place of a password or a user name.
type digest [sha256.Size]byte

// NewGuard returns the Guard for a node of the given member. Password hashing uses at most half of the cores, so that
// messages keep flowing while thousands of clients log in.
func NewGuard(member string, policy *Policy, directory *managed.Directory) *Guard {
	g := &Guard{
		member: member, directory: directory, digestKey: randomBytes(32), hashSlots: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
	}
	directory.OnChange(g.dropCached)
	g.Apply(policy)
	return g
}

// Apply replaces the policy. The caller must then check each Grant again, and request each client's Rights again.
func (g *Guard) Apply(policy *Policy) { g.policy.Store(policy) }

// Policy returns the present policy.
func (g *Guard) Policy() *Policy { return g.policy.Load() }

// Login authenticates a client, and refuses one that is banned or disabled.
func (g *Guard) Login(ctx context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	// The checks of a Grant last as long as its connection, and share this one copy.
	grant, refusal := g.authenticate(ctx, &login)
	if refusal != nil {
		return grant, refusal
	}
	return g.admit(&login, grant)
}

// authenticate goes by the first that a client has of a pre-shared key, a certificate, a session of the console, a token
// and a password. Failing all, it accepts the client unverified if anonymous clients are allowed.
func (g *Guard) authenticate(ctx context.Context, login *mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	policy, conn, user := g.policyOn(login.Conn), &login.Conn, login.User
	if conn.PreSharedKey != nil {
		return g.loginWithKey(conn.PreSharedKey)
	}
	if commonName := policy.certificateUser(*conn); commonName != "" {
		return mqtt.Grant{User: commonName, Valid: func() bool { return g.policyOn(*conn).certificateUser(*conn) != "" }}, nil
	}
	switch session := conn.Session; {
	case session != nil && !policy.ownPasswords && len(login.Password) == 0 && (user == "" || user == session.User) && session.Valid():
		return *session, nil
	case policy.presentsToken(*login):
		return g.loginWithToken(ctx, policy.settings.Tokens, login.Password)
	case user != "" && policy.VerifiesNames():
		return g.loginWithPassword(ctx, policy, login)
	}
	return g.loginAnonymously(ctx, policy, login)
}

// loginAnonymously takes a name as claimed, unless another listener's password file has it.
func (g *Guard) loginAnonymously(ctx context.Context, policy *Policy, login *mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	user := login.User
	allowed := func() bool {
		current := g.policyOn(login.Conn)
		return current.AllowsAnonymous(login.Conn) && (user == "" || !current.VerifiesNames())
	}
	if !allowed() {
		return mqtt.Grant{}, mqtt.Refuse(reason.NotAuthorized, mqtt.CauseUnauthenticated,
			"anonymous clients are not allowed here: log in with a password, a token or a client certificate")
	}
	if policy.fileAccount(user) == nil {
		return mqtt.Grant{User: user, Valid: func() bool { return allowed() && g.policyOn(login.Conn).fileAccount(user) == nil }}, nil
	}
	proved, refusal := g.loginWithPassword(ctx, policy, login)
	if refusal != nil {
		return mqtt.Grant{}, refusal
	}
	return mqtt.Grant{User: user, Valid: func() bool { return allowed() && proved.Valid() }}, nil
}

func (g *Guard) loginWithPassword(ctx context.Context, policy *Policy, login *mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	if refusal := g.checkBans(login, mqtt.Grant{User: login.User}); refusal != nil {
		return mqtt.Grant{}, refusal // A banned client costs no hashing, and learns nothing of its guess.
	}
	ctx, cancel := context.WithTimeout(ctx, maxLoginWait)
	defer cancel()
	user := login.User
	attempt := loginAttempt{
		source:   sourceOf(login.Conn.Remote.Addr()),
		user:     sha256.Sum256([]byte(user)),
		password: sha256.Sum256(slices.Concat(g.digestKey, login.Password)),
	}
	account := g.accountOf(policy, user)
	correct, checked := g.verifyPassword(ctx, policy, attempt, account, login.Password)
	if !checked {
		return mqtt.Grant{}, mqtt.Refuse(reason.ServerBusy, mqtt.CauseOverloaded, "too many logins are waiting: try again shortly")
	}
	if !correct {
		sleep(ctx, g.throttle.recordFailure(attempt, time.Now()))
		return mqtt.Grant{}, mqtt.Refuse(reason.BadUserNameOrPassword, mqtt.CauseUnauthenticated, "the user name or password is wrong")
	}
	g.throttle.recordSuccess(attempt)
	encodedHash := account.encodedHash
	return mqtt.Grant{User: user, Valid: func() bool {
		current := g.accountOf(g.policyOn(login.Conn), user)
		return current != nil && current.encodedHash == encodedHash
	}}, nil
}

// verifyPassword reports whether the password is that of account, which is nil for an unknown user. checked is false
// if the attempt could not be checked in time.
func (g *Guard) verifyPassword(ctx context.Context, policy *Policy, attempt loginAttempt, account *account, password []byte) (correct, checked bool) {
	waiting := g.waitingLogins.Add(1)
	defer g.waitingLogins.Add(-1)
	if waiting > maxWaitingLogins {
		return false, false
	}
	wait, throttled := g.throttle.reserve(attempt, time.Now())
	if wait > maxThrottleWait || !sleep(ctx, wait) {
		return false, false
	}
	if account.isCachedPassword(attempt.password) {
		return true, true
	}
	select {
	case g.hashSlots <- struct{}{}:
	case <-ctx.Done():
		return false, false
	}
	if !throttled && g.throttle.isThrottled(attempt, time.Now()) {
		// Parallel guesses have failed while this one waited for a slot, so it must go through the throttle too.
		<-g.hashSlots
		return g.verifyPassword(ctx, policy, attempt, account, password)
	}
	defer func() { <-g.hashSlots }()
	if account == nil {
		policy.dummyAccount().hash.matches(password)
		return false, true
	}
	correct = account.isCachedPassword(attempt.password) || account.hash.matches(password)
	if correct {
		account.cachedPassword.Store(&attempt.password)
	}
	return correct, true
}

func (a *account) isCachedPassword(password digest) bool {
	if a == nil {
		return false
	}
	cached := a.cachedPassword.Load()
	return cached != nil && subtle.ConstantTimeCompare(cached[:], password[:]) == 1
}

// sleep waits for d, and returns false if the context ends first.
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
