package private

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/store"
)

// newVault is a member's vault, without a ledger. It has followed the first event.
func newVault(t testing.TB, member string) *Vault {
	s := assert.Must(store.Open("broker", store.Options{FS: vfs.NewMem()}))
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	v := assert.Must(Open(Options{Dir: t.TempDir(), Store: s, Member: member, Limit: 1 << 20, Log: slog.New(slog.DiscardHandler)}))
	v.onContent = func(*store.Batch, *Item) {}
	v.followed.Store(1)
	return v
}

// commit has the vault follow an event that writes an item for m1 and m2, and returns its row.
func (v *Vault) commit(t testing.TB, ref Ref, size int64) *Item {
	c := v.newChange()
	assert.NoError(t, v.applyWrite(c, ref, op.Private{Seq: 1, Size: size, Readers: []string{"m1", "m2"}}))
	assert.NoError(t, c.commit())
	return assert.Must(v.item(ref))
}

// writerWith is the vault of m1, which has written a value and a file.
func writerWith(t testing.TB, content []byte) (v *Vault, value, file *Item) {
	v = newVault(t, "m1")
	salt := op.Hash{1}
	value = &Item{Ref: Ref{Value, "a", "price", "m1", assert.Must(op.ValueDigest(salt, []byte("120")))}, Salt: salt, Content: []byte("120")}
	file = &assert.Must(v.Receive(bytes.NewReader(content), salt)).Item
	file.Asset, file.Name, file.Writer = "a", "note", "m1"
	assert.NoError(t, v.opt.Store.UpdateSync(t.Context(), func(batch *store.Batch) {
		v.Stage(batch, ledger.Ticket{}, value)
		v.Stage(batch, ledger.Ticket{}, file)
	}))
	return v, v.commit(t, value.Ref, 0), v.commit(t, file.Ref, file.Size)
}

// link lets a vault ask another as a member. alter may change each response.
func (v *Vault) link(to *Vault, member string, alter func([]byte)) {
	v.peers = func(ctx context.Context, _ string, request []byte) ([]byte, error) {
		response, err := to.Serve(ctx, member, request)
		alter(response)
		return response, err
	}
}

func TestAPeerGetsOnlyWhatItsMemberMayRead(t *testing.T) {
	writer, value, file := writerWith(t, []byte("the note"))
	stranger := newVault(t, "m3")
	stranger.link(writer, "m3", func(response []byte) { assert.Equal(t, len(response), 1) })
	assert.Equal(t, stranger.fetchValues(t.Context(), "n1", []*Item{{Ref: value.Ref}}), errForbidden)
	assert.Equal(t, stranger.fetchFile(t.Context(), "n1", []*Item{{Ref: file.Ref}}), errForbidden)

	// An op of its own with the same digest names other content.
	copied := value.Ref
	copied.Writer = "m3"
	c := writer.newChange()
	assert.NoError(t, writer.applyWrite(c, copied, op.Private{Seq: 1, Readers: []string{"m1", "m3"}}))
	assert.NoError(t, c.commit())
	assert.Equal(t, stranger.fetchValues(t.Context(), "n1", []*Item{{Ref: copied}}), errNotHeld)
}

func TestContentThatDoesNotMatchItsDigestIsNotKept(t *testing.T) {
	content := bytes.Repeat([]byte("0123456789"), chunkBytes/4)
	writer, value, file := writerWith(t, content)
	reader := newVault(t, "m2")
	reader.link(writer, "m2", func(response []byte) { response[len(response)-1] ^= 1 })
	assert.Equal(t, reader.fetchValues(t.Context(), "n1", []*Item{reader.commit(t, value.Ref, 0)}), errMismatch)
	assert.Equal(t, reader.fetchFile(t.Context(), "n1", []*Item{reader.commit(t, file.Ref, file.Size)}), errMismatch)
	assert.NoError(t, reader.collectFiles())
	present, _, _ := reader.listFiles()
	assert.Equal(t, len(present), 0)
	assert.Equal(t, reader.Status(), Status{Missing: 2})

	reader.link(writer, "m2", func([]byte) {})
	assert.NoError(t, reader.fetchValues(t.Context(), "n1", []*Item{reader.commit(t, value.Ref, 0)}))
	assert.NoError(t, reader.fetchFile(t.Context(), "n1", []*Item{reader.commit(t, file.Ref, file.Size)}))
	assert.Equal(t, reader.Status(), writer.Status())
	fetched := assert.Must(reader.Open(assert.Must(reader.item(file.Ref))))
	defer fetched.Close()
	assert.Equal(t, bytes.Equal(assert.Must(io.ReadAll(fetched)), content), true)
}

func TestWhatIsErasedWhileItIsFetchedIsNotKept(t *testing.T) {
	writer, value, _ := writerWith(t, nil)
	reader := newVault(t, "m2")
	reader.link(writer, "m2", func([]byte) {
		c := reader.newChange()
		assert.NoError(t, errors.Join(reader.applyErase(c, value.Ref, 2), c.commit()))
	})
	assert.NoError(t, reader.fetchValues(t.Context(), "n1", []*Item{reader.commit(t, value.Ref, 0)}))
	assert.Equal(t, assert.Must(reader.item(value.Ref)), nil)
	assert.Equal(t, reader.Status(), Status{})
}

func TestGoldenBytes(t *testing.T) {
	it := &Item{Ref: Ref{Value, "a", "n", "m1", op.Hash{2}}, Seq: 3, Readers: []string{"m1"}, Salt: op.Hash{4}, Content: []byte("5")}
	zeros := hex.EncodeToString(make([]byte, 31))
	assert.Equal(t, hex.EncodeToString(it.append(nil)), "7661006e006d310002"+zeros)
	assert.Equal(t, hex.EncodeToString(it.encode()), "030001026d3104"+zeros+"35")
	assert.DeepEqual(t, assert.Must(decodeItem(it.append(nil), it.encode())), it)
	assert.Equal(t, assert.Must(op.ValueDigest(op.Hash{}, []byte(` {"a": 1}`))).String(), "a2beb329bc38b2db2c0df5acb3863391e031382b6d9b10e1bc43bc22f64441cc")
	assert.Equal(t, hex.EncodeToString(op.NewFileDigest(op.Hash{}).Sum(nil)), "6e43c5f0e07c57ff54076af6f55f33982fa68f3f8d601a8251cf5abb617a89fe")
}

func FuzzServe(f *testing.F) {
	v, value, file := writerWith(f, []byte("the note"))
	for _, it := range []*Item{value, file} {
		ref := it.append(nil)
		f.Add(append([]byte{1, byte(it.Kind), byte(len(ref))}, ref...))
	}
	f.Fuzz(func(t *testing.T, request []byte) {
		now, cancel := context.WithCancel(t.Context())
		cancel()
		_, _ = v.Serve(now, "m2", request)
		_, _ = decodeItem(value.append(nil), request)
		if response, _ := v.Serve(now, "m3", request); bytes.IndexByte(response, byte(answerContent)) >= 0 {
			t.Fatalf("a stranger got %q", response)
		}
	})
}
