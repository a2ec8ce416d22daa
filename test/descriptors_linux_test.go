package test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestClientsCannotTakeTheStoresFileDescriptors(t *testing.T) {
	t.Parallel()
	const limit = 256
	n := harness.New(t).Set("limits.connect_timeout=1h").Start()
	early := harness.Dial(t, n.MQTT, harness.Login{})
	assert.NoError(t, unix.Prlimit(n.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	var crowd []net.Conn
	flood := func(address string) {
		for range limit {
			conn, err := net.Dial("tcp", address)
			assert.NoError(t, err)
			t.Cleanup(func() { conn.Close() })
			crowd = append(crowd, conn)
		}
	}

	flood(n.MQTT)
	n.WaitLog("refusing connections, to keep file descriptors")
	n.Run("status").Expect(t, 0)
	flood(strings.TrimPrefix(n.URL, "http://"))
	assert.Eventually(t, "refusals on both listeners", func() bool { return strings.Count(n.Log(), "refusing connections") >= 2 })

	// This much makes the store open new logs and tables.
	for i := range 12 {
		early.Retain(fmt.Sprint("big/", i), strings.Repeat("x", 900_000))
	}
	for _, conn := range crowd {
		conn.Close()
	}
	assert.Eventually(t, "room for a client", func() bool {
		_, err := harness.TryDial(t, n.MQTT, harness.Login{})
		return err == nil
	})
	assert.NotContains(t, n.Log(), "too many open files")
}
