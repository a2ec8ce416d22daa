package mesh

// This file lets several parts of a node share Request. A call is a request that starts with a zero byte:
//
//	0 | service (bytes) | content
//
// Any other request goes to Options.HandleRequest. A node of the first release answers every call with an error.

import (
	"context"
	"fmt"
	"slices"

	"github.com/waybill-broker/waybill/internal/record"
)

const callMark = 0

// Handler answers a call from another node, on a goroutine of its own. The text of its error goes to that node.
type Handler func(ctx context.Context, from Node, request []byte) ([]byte, error)

// Handle has a service answer the calls of any node. Call it before Start.
func (m *Mesh) Handle(service string, handle Handler) { m.services[service] = handle }

// HandleSiblings is Handle for a service that only the other nodes of this member may call.
func (m *Mesh) HandleSiblings(service string, handle func(ctx context.Context, request []byte) ([]byte, error)) {
	m.Handle(service, func(ctx context.Context, from Node, request []byte) ([]byte, error) {
		if from.Member != m.opt.Member {
			return nil, fmt.Errorf("forbidden: only the nodes of %s may call %s", m.opt.Member, service)
		}
		return handle(ctx, request)
	})
}

// Call sends a request to a service of another node, and waits for the response. The limits of Request apply. Nothing is
// stored or sent again, and a lost response is noticed only when the link or ctx ends, so give ctx a deadline.
func (m *Mesh) Call(ctx context.Context, node, service string, request []byte) ([]byte, error) {
	return m.Request(ctx, node, append(record.AppendBytes([]byte{callMark}, service), request...))
}

// Siblings lists in order the other nodes of this member, whether they are linked or not.
func (m *Mesh) Siblings() (names []string) {
	for name, p := range m.allPeers() {
		if p.isSibling() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// handlerFor returns what answers a request, or nil, and the part of the request that is for it.
func (m *Mesh) handlerFor(request []byte) (Handler, []byte) {
	if len(request) == 0 || request[0] != callMark {
		return m.opt.HandleRequest, request
	}
	in := record.NewReader(request[1:])
	return m.services[in.Text()], in.Rest()
}
