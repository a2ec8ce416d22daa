package node

// This file wires the broker, and the MQTT server in front of it.

import (
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	mqttserver "github.com/waybill-broker/waybill/internal/protocol/mqtt"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

func (n *Node) openBroker() (*broker.Stored, error) {
	restored, err := logstore.Restored(n.store)
	if err != nil {
		return nil, err
	}
	if restored {
		n.logRestore()
	}
	logins := n.mqttAuthenticator()
	return broker.Open(broker.Options{
		Store: n.store, Limits: n.cfg.Limits.Broker(), Geo: n.settings.geo.Config, Log: n.log, Clock: n.clock, Restored: restored,
		WillGrace: n.willGrace(),
		OfflinePrincipal: func(client *mqtt.Client, token *mqtt.Token, listenerID string) *auth.Principal {
			if auth.IsReserved(client.ID) {
				return n.connectorPrincipal(client)
			}
			return logins.SessionPrincipal(client.ID, mqtt.Grant{User: client.User, Token: token}, mqtt.ConnInfo{ListenerID: listenerID})
		},
	})
}

// startBroker has the broker closed before its hooks, which therefore see all that it does.
func (n *Node) startBroker(stored *broker.Stored, hooks broker.Hooks) *broker.Broker {
	n.addDelaySampler(&hooks)
	control := n.openControl(&hooks)
	b := stored.Start(hooks)
	n.broker = b
	n.mqtt = mqttserver.NewServer(mqttserver.Options{
		Broker: b, Store: n.store, Auth: n.mqttAuthenticator(), Limits: n.cfg.Limits.MQTT(), BrokerID: n.brokerID(),
	})
	n.onStop(func() error {
		b.Close()
		n.mqtt.Shutdown()
		n.listeners.serving.Wait()
		n.web.Wait()
		return nil
	})
	if control != nil {
		n.runControl(control, b)
	}
	return b
}

// mqttAuthenticator logs MQTT clients in.
type mqttAuthenticator struct {
	*auth.Guard
	// A session outlives its connection, so its client counts as local only if no listener takes any other.
	loopbackOnly bool
}

func (n *Node) mqttAuthenticator() mqttAuthenticator {
	return mqttAuthenticator{n.auth, n.loopbackOnly()}
}

func (a mqttAuthenticator) SessionPrincipal(clientID string, grant mqtt.Grant, conn mqtt.ConnInfo) *auth.Principal {
	return a.Principal(clientID, grant, conn, a.loopbackOnly)
}
