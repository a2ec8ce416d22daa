//go:build interop

package harness

import (
	"bufio"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
)

// SlowSyncs makes each sync of the running node take so long, until the function that it returns is called or the node
// ends. It needs strace.
func (n *Node) SlowSyncs(delay time.Duration) (end func()) {
	n.t.Helper()
	strace := Program(n.t, "strace", "-f", "-p", strconv.Itoa(n.PID()), "-o", os.DevNull,
		"-e", "trace=fsync,fdatasync", "-e", fmt.Sprint("inject=fsync,fdatasync:delay_enter=", delay.Microseconds()))
	messages := assert.Must(strace.StderrPipe())
	assert.NoError(n.t, strace.Start())
	assert.Contains(n.t, assert.Must(bufio.NewReader(messages).ReadString('\n')), "attached")
	return func() {
		assert.NoError(n.t, strace.Process.Signal(os.Interrupt))
		_ = strace.Wait() // It ends by that signal.
	}
}
