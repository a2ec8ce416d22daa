package dtlsmux

import (
	"net/netip"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestAnAnswerFromOneAddressVerifiesNoOther(t *testing.T) {
	first, claimed, actual := netip.MustParseAddrPort("127.0.0.1:1"), netip.MustParseAddrPort("127.0.0.1:2"), netip.MustParseAddrPort("127.0.0.1:3")
	a := &address{verified: first, destination: first}
	conn := &Conn{address: a}
	answerAt := func(from netip.AddrPort, size int) bool {
		a.noteReceived(from, 50)
		return a.noteWrite(from, size)
	}
	assert.Equal(t, answerAt(claimed, 1000), false)
	conn.VerifyAddress(func() bool { return answerAt(actual, 50) && answerAt(claimed, 50) })
	assert.Equal(t, conn.HasMoved(), true)
	assert.Equal(t, answerAt(claimed, 1000), false)

	conn.VerifyAddress(func() bool { return answerAt(claimed, 50) })
	assert.Equal(t, conn.HasMoved(), false)
	assert.Equal(t, a.noteWrite(claimed, 1000), true)
}
