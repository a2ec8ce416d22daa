package packet

import "iter"

// Carried holds the properties that travel with a message from publisher to subscriber, as MQTT 5 encodes them:
// Payload Format Indicator, Content Type, Response Topic, Correlation Data and User Properties. Keeping them
// encoded makes forwarding a copy. The With methods return a new value and leave the old one as it was.
type Carried []byte

// Check says why bytes from elsewhere, such as a peer, are not well-formed carried properties.
func (c Carried) Check() error {
	var p Properties
	r := reader{b: c}
	r.propertyList(&p, carriedProperties, nil)
	return r.error()
}

// CheckCharacters says why a string among the properties must not be sent to a client (section 5.4.9).
func (c Carried) CheckCharacters() error {
	for p := range c.all() {
		if err := p.checkCharacters(); err != nil {
			return err
		}
	}
	return nil
}

// ResponseTopic is the topic on which the publisher wants an answer, or "".
func (c Carried) ResponseTopic() string { return string(c.find(propResponseTopic)) }

// CorrelationData is what an answer must echo, or nil.
func (c Carried) CorrelationData() []byte { return c.find(propCorrelationData) }

// User returns the first user property with this name.
func (c Carried) User(name string) (value string, found bool) {
	for p := range c.all() {
		if p.id == propUser && string(p.name) == name {
			return string(p.value), true
		}
	}
	return "", false
}

// Users yields the name and the value of each user property.
func (c Carried) Users() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for p := range c.all() {
			if p.id == propUser && !yield(p.name, p.value) {
				return
			}
		}
	}
}

// WithUser adds a user property after the others.
func (c Carried) WithUser(name, value string) Carried {
	return appendString(appendString(append(c[:len(c):len(c)], byte(propUser)), name), value)
}

// WithoutUser removes every user property with this name.
func (c Carried) WithoutUser(name string) Carried {
	if _, found := c.User(name); !found {
		return c
	}
	var rest Carried
	for p := range c.all() {
		if p.id != propUser || string(p.name) != name {
			rest = append(rest, p.encoded...)
		}
	}
	return rest
}

// WithCorrelationData adds Correlation Data, which c must not have yet.
func (c Carried) WithCorrelationData(data []byte) Carried {
	return appendString(append(c[:len(c):len(c)], byte(propCorrelationData)), data)
}

// WithContentType adds a Content Type, which c must not have yet.
func (c Carried) WithContentType(contentType string) Carried {
	return appendString(append(c[:len(c):len(c)], byte(propContentType)), contentType)
}

func (c Carried) find(id propertyID) []byte {
	for p := range c.all() {
		if p.id == id {
			return p.value
		}
	}
	return nil
}

func (c Carried) all() iter.Seq[property] {
	return func(yield func(property) bool) {
		r := reader{b: c}
		for len(r.b) > 0 {
			if p := r.property(); r.err != nil || !yield(p) {
				return
			}
		}
	}
}
