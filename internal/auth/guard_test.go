package auth

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// mosquitto_passwd 2.0.11 wrote the first two, for "secret". The third is the Argon2 reference vector for "password".
const (
	six   = "six:$6$oyaci83Hs9msFtEA$WdaEMfaz7jOAsK3n9PIxCXGvvTVJRg7NfpY/1gW2/mQcIoP6EgpvUr7mEnm1YlliYbTda0hMssTuLJM2tBvv5g=="
	seven = "seven:$7$101$2ukEiBR4XmUoBIfM$F6TZj2rLuOZWrJmlT+OuT7HkLslrUPlLwijlCNaIk+FX9Eex333SK6SNOKtznFrLLvCUNf1i1ewmB69bG4USBQ=="
	argon = "argon:$argon2id$v=19$m=65536,t=2,p=1$c29tZXNhbHQ$CTFhFdXPJO1aFaMaO6Mm5c8y7cJHAph8ArZWb2GRPPc"
)

func policyOf(t testing.TB, settings Settings, accounts ...string) *Policy {
	t.Helper()
	p := &Policy{settings: settings}
	if accounts != nil {
		var err error
		if p.passwords, err = parsePasswords("passwords", strings.Join(accounts, "\n")); err != nil {
			t.Fatal(err)
		}
	}
	return p
}

func newGuard(policy *Policy) *Guard { return NewGuard("m", policy, new(managed.Directory)) }

func from(address string) mqtt.ConnInfo {
	return mqtt.ConnInfo{Remote: netip.AddrPortFrom(netip.MustParseAddr(address), 1)}
}

func login(g *Guard, conn mqtt.ConnInfo, user, password string) (mqtt.Grant, reason.Code) {
	grant, refusal := g.Login(context.Background(), mqtt.Login{Conn: conn, User: user, Password: []byte(password)})
	if refusal != nil {
		return grant, refusal.Reason
	}
	return grant, 0
}

func TestEveryFormOfHash(t *testing.T) {
	ours, err := HashPBKDF2("pä ss:word")
	if err != nil {
		t.Fatal(err)
	}
	g := newGuard(policyOf(t, Settings{}, "# users", six, "\t"+seven+"  ", argon, "Ada L:"+ours, "new:"+HashArgon2id("x")))
	passwords := map[string]string{"six": "secret", "seven": "secret", "argon": "password", "Ada L": "pä ss:word", "new": "x"}
	for i, user := range []string{"six", "seven", "argon", "Ada L", "new"} {
		conn := from(fmt.Sprint("10.0.0.", i))
		for _, password := range []string{passwords[user], passwords[user] + "!", passwords[user], ""} {
			if _, code := login(g, conn, user, password); (code == 0) != (password == passwords[user]) {
				t.Errorf("%s with %q: code %#x", user, password, code)
			}
		}
	}
	if _, code := login(g, from("10.0.1.1"), "nobody", "secret"); code != reason.BadUserNameOrPassword {
		t.Errorf("an unknown user with the dummy account's password: code %#x", code)
	}
}

func TestBadPasswordFiles(t *testing.T) {
	for line, want := range map[string]string{
		"ada":                                 "not USER:HASH",
		"ada:hunter2":                         "not hashed",
		seven[:len(seven)-10]:                 "cut short",
		"ada:$5$a$b":                          "not in Mosquitto's form",
		"six" + seven[5:]:                     "already has a password on line 1",
		strings.Replace(seven, "101", "0", 1): "rounds",
		strings.Replace(argon, "m=", "m=9999", 1): "costs",
		strings.Replace(argon, "p=1", "p=0", 1):   "costs",
	} {
		_, err := parsePasswords("passwords", six+"\n\n"+line)
		if err == nil || !strings.HasPrefix(err.Error(), "passwords:3: ") || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestWhoMayBeAnonymous(t *testing.T) {
	yes, no := new(true), new(false)
	for i, c := range []struct {
		global   *bool
		accounts []string
		conn     mqtt.ConnInfo
		user     string
		allowed  bool
	}{
		{nil, nil, mqtt.ConnInfo{Loopback: true}, "", true},
		{nil, nil, mqtt.ConnInfo{Loopback: true}, "claimed", true},
		{nil, nil, mqtt.ConnInfo{}, "", false},
		{nil, nil, mqtt.ConnInfo{}, "claimed", false},
		{no, nil, mqtt.ConnInfo{Loopback: true}, "claimed", false},
		{nil, []string{six}, mqtt.ConnInfo{Loopback: true}, "", false},
		{yes, []string{six}, mqtt.ConnInfo{}, "", true},
		{yes, []string{six}, mqtt.ConnInfo{}, "claimed", false},
		{yes, nil, mqtt.ConnInfo{AllowAnonymous: no}, "", false},
		{no, nil, mqtt.ConnInfo{AllowAnonymous: yes}, "", true},
	} {
		g := newGuard(policyOf(t, Settings{AllowAnonymous: c.global}, c.accounts...))
		if grant, code := login(g, c.conn, c.user, ""); (code == 0) != c.allowed || c.allowed && grant.User != c.user {
			t.Errorf("case %d: user %q, code %#x", i, grant.User, code)
		}
	}
}

func TestOnlyAVerifiedNameHasARole(t *testing.T) {
	settings := Settings{Admins: []string{"six"}, Auditors: []string{"seven"}}
	open, closed := newGuard(policyOf(t, settings)), newGuard(policyOf(t, settings, six, seven))
	certified := mqtt.ConnInfo{Certificate: &x509.Certificate{Subject: pkix.Name{CommonName: "six"}}}
	for i, c := range []struct {
		guard                 *Guard
		user                  string
		conn                  mqtt.ConnInfo
		local, admin, auditor bool
	}{
		{open, "", mqtt.ConnInfo{}, true, true, true},
		{open, "six", mqtt.ConnInfo{}, false, false, false},
		{open, "six", certified, false, true, true},
		{closed, "", mqtt.ConnInfo{}, true, false, false},
		{closed, "six", mqtt.ConnInfo{}, false, true, true},
		{closed, "seven", mqtt.ConnInfo{}, true, false, true},
	} {
		who := c.guard.Principal("", mqtt.Grant{User: c.user}, c.conn, c.local)
		if admin, auditor := who.IsAdmin(), who.IsAuditor(); admin != c.admin || auditor != c.auditor {
			t.Errorf("case %d: admin %v, auditor %v", i, admin, auditor)
		}
	}
}

func TestAReloadRevokesOnlyWhatChanged(t *testing.T) {
	g, conn := newGuard(policyOf(t, Settings{})), mqtt.ConnInfo{Loopback: true}
	claimed, _ := login(g, conn, "six", "")
	g.Apply(policyOf(t, Settings{}, six, seven))
	kept, _ := login(g, conn, "six", "secret")
	changed, _ := login(g, conn, "seven", "secret")
	g.Apply(policyOf(t, Settings{}, six, "seven"+argon[5:]))
	if claimed.Valid() || !kept.Valid() || changed.Valid() {
		t.Errorf("valid: claimed %v, kept %v, changed %v", claimed.Valid(), kept.Valid(), changed.Valid())
	}
	if _, code := login(g, conn, "seven", "secret"); code == 0 {
		t.Error("the old password is still remembered")
	}
}

func TestGuessingIsSlowedAndOthersAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, conn := newGuard(policyOf(t, Settings{}, six, seven)), from("10.0.0.1")
		g.hashSlots = make(chan struct{}, 1)
		for range 50 {
			login(g, conn, "six", "stale")
		}
		var checked sync.Map
		var guesses sync.WaitGroup
		for i := range 500 {
			guesses.Go(func() {
				if _, code := login(g, conn, "seven", fmt.Sprint("guess", i)); code != reason.ServerBusy {
					checked.Store(i, true)
				}
			})
		}
		synctest.Wait()
		start := time.Now()
		_, sameAddress := login(g, conn, "six", "secret")
		_, sameUser := login(g, from("10.0.0.2"), "seven", "secret")
		if sameAddress != 0 || sameUser != 0 || time.Since(start) > 0 {
			t.Errorf("others got %#x and %#x after %v", sameAddress, sameUser, time.Since(start))
		}
		guesses.Wait()
		count := 0
		for range checked.Range {
			count++
		}
		if count > 100 {
			t.Errorf("%d of 500 guesses sent side by side were checked", count)
		}
		if _, code := login(g, conn, "seven", "secret"); code != 0 {
			t.Errorf("afterwards the right password got %#x", code)
		}
	})
}

func TestAFullPoolIsBusyNotUnauthorized(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(policyOf(t, Settings{}, six))
		for range cap(g.hashSlots) {
			g.hashSlots <- struct{}{}
		}
		if _, code := login(g, from("10.0.0.1"), "six", "secret"); code != reason.ServerBusy {
			t.Errorf("code %#x", code)
		}
	})
}

func TestSetPasswordKeepsOtherLines(t *testing.T) {
	const text = "# staff\n a :old\nb:kept"
	for _, c := range [][3]string{
		{"a", "new", "# staff\na:new\nb:kept\n"},
		{"c", "new", "# staff\n a :old\nb:kept\nc:new\n"},
		{"a", "", "# staff\nb:kept\n"},
	} {
		if got, existed := SetPassword(text, c[0], c[1]); got != c[2] || existed != (c[0] == "a") {
			t.Errorf("got %q, %v; want %q", got, existed, c[2])
		}
	}
}

func FuzzFiles(f *testing.F) {
	for _, seed := range []string{six, seven, argon, "user a\ntopic read a/#\npattern deny %u/+/%c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parsePasswords("f", text); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("no line in %v", err)
		}
		if acl, err := parseACL("f", text); err == nil {
			if r := acl.rights(&mqtt.Client{ID: "c", User: "a"}, "m"); r.CanRead("a/b") && !r.CanSubscribe("a/b") {
				t.Error("a topic that may be read cannot be subscribed to")
			}
		}
	})
}
