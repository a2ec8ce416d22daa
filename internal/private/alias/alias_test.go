package alias

import (
	"context"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/store"
)

func newTable(t testing.TB, users ...string) *Table {
	s := assert.Must(store.Open("broker", store.Options{FS: vfs.NewMem()}))
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	table := assert.Must(Open(s))
	table.SetUsers(users)
	return table
}

func (t *Table) act(user string) string {
	e, found, _ := t.Of(user)
	if found {
		t.store.Update(func(batch *store.Batch) { t.Save(batch, e) })
	}
	return e.Alias
}

type sibling struct{ *Table }

func (sibling) Siblings() []string { return []string{"n"} }

func (s sibling) Call(ctx context.Context, _, _ string, request []byte) ([]byte, error) {
	return s.Serve(ctx, request)
}

func exchange(t *testing.T, a, b *Table) {
	assert.NoError(t, a.shareWith(t.Context(), sibling{b}, "n", nil))
	assert.NoError(t, b.shareWith(t.Context(), sibling{a}, "n", nil))
	assert.DeepEqual(t, a.All(), b.All())
}

func TestSiblingsAgreeOnAliasesAndOnWhoIsForgotten(t *testing.T) {
	a, b := newTable(t, Everyone), newTable(t, Everyone)
	assert.Equal(t, a.act("early") != b.act("early"), true) // They have never been linked.
	for i := range 3 * entriesPerRequest {
		a.act(fmt.Sprint("user", i))
	}
	exchange(t, a, b)
	assert.Equal(t, a.act("early"), b.act("early"))
	dora := a.act("dora")
	assert.Equal(t, IsAlias(dora), true)
	assert.Equal(t, b.act("dora"), dora) // They are apart again.

	assert.DeepEqual(t, a.Forget("dora"), []string{dora})
	exchange(t, b, a)
	assert.Equal(t, a.User(dora)+b.User(dora), "")
	assert.Equal(t, b.act("dora") != dora, true)

	assert.NoError(t, b.store.Sync(t.Context()))
	reopened := assert.Must(Open(b.store))
	assert.DeepEqual(t, reopened.All(), b.All())
	assert.Equal(t, reopened.secret, a.secret)
	assert.Equal(t, newTable(t, "dora").act("bob"), "")
}

func FuzzServe(f *testing.F) {
	table := newTable(f, Everyone)
	table.act("dora")
	f.Add(assert.Must(table.encode(table.All())))
	f.Fuzz(func(t *testing.T, request []byte) {
		_, _ = table.Serve(t.Context(), request)
		if alias := table.act("dora"); !IsAlias(alias) {
			t.Fatalf("dora acts as %q", alias)
		}
	})
}
