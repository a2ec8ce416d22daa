package mosqdb

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/store"
)

// sample returns a file with one chunk of each type that holds data, and the offset of each.
func sample() (file []byte, offsets []int) {
	one, never := string(binary.NativeEndian.AppendUint64(nil, 1)), string(make([]byte, 8))
	file = []byte(magic + "\x00\x00\x00\x00\x00\x00\x00\x06")
	add := func(kind uint32, body string) {
		offsets = append(offsets, len(file))
		file = append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(file, kind), uint32(len(body))), body...)
	}
	add(chunkMessage, one+never+"\x00\x00\x00\x02\x00\x01\x00\x01\x00\x00\x00\x03\x07\x5b\x01\x01"+"p"+"a/b"+"hi"+"\x07\x26\x00\x01k\x00\x01v")
	add(chunkSession, never+"\xff\xff\xff\xff\x00\x01\x00\x01\x07\x5b\x00\x03\x00\x00\x00\x00"+"c"+"ada")
	add(chunkQueued, one+"\x00\x01\x00\x01\x01\x0b\x00\x01"+"c"+"\x02\x0b\x07")
	add(chunkSubscription, "\x00\x00\x00\x07\x00\x01\x00\x03\x01\x00\x00\x00"+"c"+"a/#")
	add(chunkRetained, one)
	return file, offsets
}

func TestAFileIsLoadedOnce(t *testing.T) {
	file, _ := sample()
	db, err := Parse(file)
	assert.NoError(t, err)
	value, _ := db.retained[0].Props.User("k")
	assert.Equal(t, value, "v")
	assert.Equal(t, db.sessions[0].outgoing[0].subscriptionID, 7)

	load := func(dir string) (Loaded, error) {
		st, err := store.Open(dir, store.Options{})
		assert.NoError(t, err)
		defer func() { assert.NoError(t, st.Close()) }()
		return db.Load(st, Options{Limits: broker.DefaultLimits()})
	}
	dir := t.TempDir()
	loaded, err := load(dir)
	assert.NoError(t, err)
	assert.DeepEqual(t, loaded, Loaded{Retained: 1, Sessions: 1, Subscriptions: 1, Queued: 1, Refused: []string{}})
	_, err = load(dir)
	assert.ErrorContains(t, err, "already has sessions")
}

func TestAHalfDoneQoS2DeliveryIsNamed(t *testing.T) {
	file, _ := sample()
	file = bytes.Replace(file, []byte("\x01\x0b\x00\x01c"), []byte("\x02\x09\x00\x01c"), 1) // QoS 2, waiting for PUBCOMP
	st := assert.Must(store.Open(t.TempDir(), store.Options{}))
	defer func() { assert.NoError(t, st.Close()) }()
	loaded := assert.Must(assert.Must(Parse(file)).Load(st, Options{Limits: broker.DefaultLimits()}))
	assert.Equal(t, loaded.Queued, 0)
	assert.Contains(t, fmt.Sprint(loaded.Refused), `1 QoS 2 deliveries to "c"`)
}

func TestATruncatedFileIsRefusedWithTheOffset(t *testing.T) {
	file, offsets := sample()
	ends := append(offsets[1:], len(file))
	for i, offset := range offsets {
		for size := offset + 1; size < ends[i]; size++ {
			_, err := Parse(file[:size])
			assert.ErrorContains(t, err, fmt.Sprintf("at offset %d:", offset))
		}
	}
}

func FuzzParse(f *testing.F) {
	file, _ := sample()
	f.Add(file)
	f.Fuzz(func(t *testing.T, data []byte) {
		db, err := Parse(data)
		if err != nil {
			assert.ErrorContains(t, err, "at offset")
			return
		}
		for _, m := range db.retained {
			assert.NoError(t, m.Props.Check())
		}
	})
}
