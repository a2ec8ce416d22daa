package session

// maxAliasedTopic bounds the memory that a connection's outgoing aliases can hold.
const maxAliasedTopic = 1024

// Aliases are the topic aliases of one connection (MQTT 5, section 3.3.2.3.4). The two directions are apart.
type Aliases struct {
	MaxIn, MaxOut uint16

	in  map[uint16]string
	out map[string]uint16
}

// Resolve returns the topic of a PUBLISH that has an alias, and sets the alias if it has a topic too.
// ok is false for an alias that is out of range or was never set.
func (a *Aliases) Resolve(alias uint16, topic string) (name string, ok bool) {
	if alias > a.MaxIn {
		return "", false
	}
	if topic == "" {
		name, ok = a.in[alias]
		return name, ok
	}
	if a.in == nil {
		a.in = map[uint16]string{}
	}
	a.in[alias] = topic
	return topic, true
}

// Outgoing returns the alias to send for a topic, or 0 for none. If the client does not know it yet, send the
// topic too and then call Learned. The first topics get the aliases, and keep them.
func (a *Aliases) Outgoing(topic string) (alias uint16, known bool) {
	if alias, known = a.out[topic]; known || len(a.out) >= int(a.MaxOut) || len(topic) > maxAliasedTopic {
		return alias, known
	}
	return uint16(len(a.out) + 1), false
}

// Learned notes that the client was sent a topic with its alias.
func (a *Aliases) Learned(topic string, alias uint16) {
	if a.out == nil {
		a.out = map[string]uint16{}
	}
	a.out[topic] = alias
}
