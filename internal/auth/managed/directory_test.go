package managed

import (
	"context"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/store"
)

func newDirectory(t testing.TB) *Directory {
	st := assert.Must(store.Open("broker", store.Options{FS: vfs.NewMem()}))
	t.Cleanup(func() { assert.NoError(t, st.Close()) })
	return assert.Must(Open(st))
}

func change(t testing.TB, d *Directory, f func(*Tx)) {
	t.Helper()
	assert.NoError(t, d.Update(func(tx *Tx) error { f(tx); return nil }))
}

// pullFrom returns the bytes that the other directory sent.
func pullFrom(t *testing.T, d, other *Directory) (sent int) {
	t.Helper()
	assert.NoError(t, d.pull(t.Context(), func(ctx context.Context, request []byte) ([]byte, error) {
		answer, _, err := other.answer(ctx, request)
		sent += len(answer)
		assert.Equal(t, len(answer) <= 1<<20, true)
		return answer, err
	}, false))
	return sent
}

func contents(d *Directory) (text string) {
	for _, user := range d.Users(d.UserNames("")) {
		text += fmt.Sprintln(user.Name, user.PasswordHash, d.RoleNames(user.Name))
	}
	for _, role := range d.Roles("") {
		text += fmt.Sprintln(role.Name, role.Rules)
	}
	for _, ban := range d.Bans(time.Now()) {
		text += fmt.Sprintln(ban.Subject())
	}
	return text
}

func TestDirectoriesConvergeWhateverTheOrderOfChangesAndExchanges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	nodes := []*Directory{newDirectory(t), newDirectory(t), newDirectory(t)}
	for round := range 10 {
		for step := range 40 {
			d, name := nodes[random.IntN(len(nodes))], fmt.Sprint("n", random.IntN(4))
			if random.IntN(4) == 0 {
				pullFrom(t, d, nodes[random.IntN(len(nodes))])
			}
			change(t, d, []func(*Tx){
				func(tx *Tx) {
					tx.PutUser(User{Name: name, PasswordHash: fmt.Sprint(round, step), Roles: []Ref{tx.RoleRef(name, 0)}})
				},
				func(tx *Tx) { tx.PutRole(Role{Name: name, Rules: []Rule{{fmt.Sprint(step), "read"}}}) },
				func(tx *Tx) { tx.PutBan(Ban{User: name}) },
				func(tx *Tx) { tx.DeleteUser(name) },
				func(tx *Tx) { tx.DeleteRole(name) },
				func(tx *Tx) { tx.DeleteBan(Ban{User: name}) },
			}[min(random.IntN(6), random.IntN(6))])
		}
		for _, pair := range [][2]int{{1, 0}, {2, 1}, {1, 2}, {0, 1}} { // The first and the last never meet.
			pullFrom(t, nodes[pair[0]], nodes[pair[1]])
		}
		for _, d := range append(nodes[1:], assert.Must(Open(nodes[0].store))) {
			assert.Equal(t, contents(d), contents(nodes[0]))
			assert.Equal(t, pullFrom(t, d, nodes[0]), 0)
		}
	}
}

func TestALaterChangeWinsButDoesNotUndoADeletionThatItDidNotKnowOf(t *testing.T) {
	a, b := newDirectory(t), newDirectory(t)
	change(t, a, func(tx *Tx) { tx.PutUser(User{Name: "ada"}); tx.PutUser(User{Name: "eve"}) })
	pullFrom(t, b, a)
	change(t, a, func(tx *Tx) { tx.PutUser(User{Name: "ada", PasswordHash: "earlier"}); tx.DeleteUser("eve") })
	change(t, b, func(tx *Tx) {
		tx.PutUser(User{Name: "ada", PasswordHash: "later"})
		tx.PutUser(User{Name: "eve", PasswordHash: "later"})
	})
	pullFrom(t, a, b)
	pullFrom(t, b, a)
	assert.Equal(t, contents(a)+contents(b), "ada later []\nada later []\n")
	change(t, b, func(tx *Tx) { tx.PutUser(User{Name: "eve", PasswordHash: "again"}) })
	pullFrom(t, a, b)
	assert.Equal(t, a.User("eve").PasswordHash, "again")
}

func TestANewNodeGetsAllInPagesAndThenOnlyWhatDiffers(t *testing.T) {
	old, added := newDirectory(t), newDirectory(t)
	change(t, old, func(tx *Tx) {
		for i := range 5000 {
			tx.PutUser(User{Name: fmt.Sprint("user", i), PasswordHash: strings.Repeat("h", 200)})
		}
		tx.PutRole(Role{Name: "large", Description: Description{TextName: strings.Repeat("x", MaxEntrySize-100)}})
	})
	assert.Equal(t, pullFrom(t, added, old) > 4*pageSize, true)
	assert.Equal(t, added.UserCount(), 5000)
	change(t, old, func(tx *Tx) { tx.DeleteUser("user7") })
	assert.Equal(t, pullFrom(t, added, old) < 16<<10, true)
	assert.Equal(t, added.User("user7"), nil)
}

func TestAnUpdateWithABadEntryChangesNothing(t *testing.T) {
	d := newDirectory(t)
	for want, bad := range map[string]Role{
		"control characters": {Name: "a\nb"}, "UTF-8": {Name: "\xff"}, "not one of": {Name: "r", Rules: []Rule{{"a", "all"}}},
		"split it": {Name: "r", Description: Description{TextName: strings.Repeat("x", MaxEntrySize)}},
	} {
		assert.ErrorContains(t, d.Update(func(tx *Tx) error { tx.PutUser(User{Name: "ada"}); tx.PutRole(bad); return nil }), want)
	}
	assert.Equal(t, contents(d), "")
}

func TestBansMatchNetworksAndEnd(t *testing.T) {
	d := newDirectory(t)
	change(t, d, func(tx *Tx) {
		for _, ban := range []Ban{{Address: "10.1.2.3/16"}, {Address: "2001:DB8::/32"}, {Address: "192.0.2.1", Until: time.Now()}} {
			assert.NoError(t, ban.Normalize())
			tx.PutBan(ban)
		}
	})
	for address, want := range map[string]bool{"10.1.9.9": true, "::ffff:10.1.0.1": true, "10.2.0.1": false, "2001:db8::1%eth0": true, "192.0.2.1": false} {
		if got := d.FindBan("", "", netip.MustParseAddr(address)); (got != nil) != want {
			t.Errorf("%s: got %+v, want a ban: %v", address, got, want)
		}
	}
	assert.Equal(t, d.FindBan("", "", netip.Addr{}), nil)
}

const goldenUser = "\x01\x80\x01u" + `{"name":"ada","password_hash":"h","roles":[{"name":"r","priority":-1,"generation":2}]}`

func TestTheStoredFormStays(t *testing.T) {
	id := idOf(kindUser, "ada")
	assert.Equal(t, hex.EncodeToString(recordKey(id[:])), "6172545e7554f3dc8f507ce3d042be1fd8e0")
	rec := assert.Must(decodeRecord(id, []byte(goldenUser)))
	assert.Equal(t, [2]uint64{rec.generation, rec.stamp}, [2]uint64{1, 128})
	assert.DeepEqual(t, rec.entry, entry(&User{Name: "ada", PasswordHash: "h", Roles: []Ref{{"r", -1, 2}}}))
}

func FuzzExchange(f *testing.F) {
	d, id := newDirectory(f), idOf(kindUser, "ada")
	change(f, d, func(tx *Tx) { tx.PutUser(User{Name: "ada"}) })
	f.Add([]byte("\x00" + string(id[:]) + string(byte(len(goldenUser))) + goldenUser))
	f.Add([]byte("r\x00\x01\xff\x07"))
	f.Fuzz(func(t *testing.T, message []byte) {
		_, _, _ = d.answer(t.Context(), message)
		records, _, _ := decodePage(message)
		for _, rec := range records {
			if rec.entry != nil {
				assert.NoError(t, rec.entry.check())
			}
		}
	})
}
