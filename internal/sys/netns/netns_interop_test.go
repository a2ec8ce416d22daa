//go:build interop

package netns

import (
	"errors"
	"net"
	"os"
	"syscall"
	"testing"
)

func TestInteropACableJoinsTwoHostsAndAFilterPartsThem(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if errors.Is(err, ErrUnavailable) && os.Geteuid() != 0 {
			t.Skip(err)
		} else if err != nil {
			t.Fatal(err)
		}
	}
	near, err := New()
	check(err)
	defer near.Close()
	far, err := New()
	check(err)
	defer far.Close()
	check(Cable(near, "out", far, "in"))
	check(near.IP("address add 192.0.2.1/24 dev out"))
	check(far.IP("address add 192.0.2.2/24 dev in"))
	if _, err := net.InterfaceByName("out"); err == nil {
		t.Error("the device is visible outside")
	}

	const address = "192.0.2.2:1883"
	var listener net.Listener
	check(far.Do(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}))
	defer listener.Close()
	check(far.Filter("table inet t { chain c { type filter hook input priority 0; tcp dport 1883 reject with tcp reset; }; }"))
	if _, err := near.Dial(t.Context(), "tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("through the filter, dialling gave %v", err)
	}
	check(far.Filter(""))
	conn, err := near.Dial(t.Context(), "tcp", address)
	check(err)
	check(conn.Close())
}
