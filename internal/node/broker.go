package node

import (
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

func (n *Node) openBroker() error {
	restored, err := logstore.Restored(n.store)
	if err != nil {
		return err
	}
	if restored {
		n.logRestore()
	}
	n.broker, err = broker.New(broker.Options{
		Store: n.store, Limits: n.cfg.Limits.Broker(), Access: n.auth, Log: n.log, Clock: n.clock, Geo: n.settings.geo.Geo, Restored: restored,
	})
	if err != nil {
		return err
	}
	n.onStop(n.closeBroker) // for a start that fails before startBroker
	n.seams.Handlers = map[string]broker.Handler{}
	return nil
}

// startBroker has the broker closed before the parts in its seams, which therefore see all that it does.
func (n *Node) startBroker() error {
	n.broker.Start(n.seams)
	n.onStop(n.closeBroker)
	return nil
}

func (n *Node) closeBroker() error {
	n.brokerClosed.Do(n.broker.Close)
	n.listeners.serving.Wait()
	if n.web != nil {
		n.web.Wait()
	}
	return nil
}
