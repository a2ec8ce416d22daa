package replica

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/store"
)

func TestGoldenLog(t *testing.T) {
	log, _, err := openLog(t.TempDir(), store.Options{})
	assert.NoError(t, err)
	defer log.db.Close()
	group := membership{Name: "G", Index: 1, Members: []member{{ID: 7, Address: "a:1", Voter: true}}}
	assert.NoError(t, log.begin(state{ID: 7, Network: "N", Group: group}))
	entry := &pb.Entry{Index: new(uint64(2)), Term: new(uint64(3)), Data: batchPart{store: "broker", number: 1, last: 2, data: []byte{0xab}}.encode()}
	assert.NoError(t, log.db.UpdateSync(t.Context(), func(batch *store.Batch) { log.append(batch, []*pb.Entry{entry}) }))
	stored := func(key []byte) []byte {
		value, _, err := log.db.Get(key)
		assert.NoError(t, err)
		return value
	}
	assert.Equal(t, string(stored([]byte("s"))), `{"format":1,"id":7,"network":"N",`+
		`"group":{"name":"G","index":1,"members":[{"id":7,"address":"a:1","voter":true}]},"base":{"index":1,"term":1},"checkpoint":1}`)
	assert.Equal(t, hex.EncodeToString(stored([]byte("h"))), "0000000000000001"+"0000000000000000"+"0000000000000001")
	assert.Equal(t, hex.EncodeToString(stored([]byte("e\x00\x00\x00\x00\x00\x00\x00\x02"))), "0000000000000003"+"00"+"0662726f6b6572"+"0103ab")
}

func TestABatchInPartsTakesEffectWholeOrNotAtAll(t *testing.T) {
	var a assembler
	part := func(store string, number, last uint64, data string) batchPart {
		return batchPart{store, number, last, []byte(data)}
	}
	a.beginTerm(2)
	assert.Equal(t, string(a.add(5, part("audit", 1, 1, "tail of a batch from before the checkpoint"))), "")
	assert.Equal(t, string(a.add(6, part("broker", 0, 1, "he"))), "")
	assert.Equal(t, string(a.add(7, part("audit", 0, 0, "between"))), "between")
	assert.Equal(t, a.checkpoint(7), 5)
	assert.Equal(t, string(a.add(8, part("broker", 1, 1, "llo"))), "hello")
	assert.Equal(t, string(a.add(9, part("broker", 0, 1, "never finished"))), "")
	a.beginTerm(3)
	assert.Equal(t, a.checkpoint(10), 10)
}

func FuzzDecoders(f *testing.F) {
	f.Add(batchPart{store: "broker", last: 1, data: []byte("x")}.encode())
	f.Add([]byte("\x01k\x01v\x00"))
	f.Add([]byte("\x02\x00\x00\x00\x02\x08\x03"))
	f.Fuzz(func(t *testing.T, input []byte) {
		if part, err := decodeBatchPart(input); err == nil {
			assert.DeepEqual(t, assert.Must(decodeBatchPart(part.encode())), part)
		}
		_, _ = decodeEntry(entryKey(1), input)
		_, _ = (&conn{in: bufio.NewReader(bytes.NewReader(input))}).readMessage()
		_, _ = readJSON[greeting](&conn{in: bufio.NewReader(bytes.NewReader(input))})
		size := 0
		_ = readRows(bufio.NewReader(bytes.NewReader(input)))(func(key, value []byte) error {
			size += len(key) + len(value)
			return nil
		})
		assert.Equal(t, size <= len(input), true)
	})
}
