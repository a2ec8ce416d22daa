package mesh

import (
	"crypto/ed25519"
	"errors"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/link"
)

func TestAPeerWithANewerProtocolIsToldSoAndSoIsTheOperator(t *testing.T) {
	const reason = "of the mesh protocol"
	n := plan(t, "m1", "m2")
	older, newer := n.nodes[0], n.nodes[1]
	older.start()
	identity, err := link.NewIdentity(newer.options.Key)
	assert.NoError(t, err)
	conn, err := identity.Dial(t.Context(), link.TCP, older.Addr().String(), link.Mesh, func(ed25519.PublicKey) bool { return true })
	assert.NoError(t, err)
	defer conn.Close("")
	hello := append(aop.Encode(1, &aop.Hello{Version: aop.Version + 1, Network: "test"}), "a later field"...)
	assert.NoError(t, conn.Send(link.Control, hello))

	err = conn.Receive(func(link.Lane, []byte) error { return nil })
	if farewell, ok := errors.AsType[*link.CloseError](err); !ok || !strings.Contains(farewell.Reason, reason) {
		t.Errorf("the peer hears %v", err)
	}
	older.awaitLog(reason)
	if status := older.peer(newer); status.Connected || !strings.Contains(status.Problem, reason) {
		t.Errorf("the status is %+v", status)
	}
}
