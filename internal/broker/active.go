package broker

import "context"

// ConfirmActive returns nil once no other replica can be active, and at once on a node without replicas. Call it before
// acting in the node's name on another system.
func (b *Broker) ConfirmActive(ctx context.Context) error {
	if !b.store.Replicated() {
		return nil
	}
	return b.store.Sync(ctx)
}
