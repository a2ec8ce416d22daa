package wire

// This file checks where and how a subscription sends, and compiles that into a notifier.

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

const maxTimeoutMillis = 1_800_000

// Channel is an http, httpCustom, mqtt or mqttCustom object. Each has only some of the fields.
type Channel struct {
	URL     string `json:"url"`
	Timeout uint32 `json:"timeout,omitzero"`

	Topic    string  `json:"topic,omitzero"`
	QoS      *byte   `json:"qos,omitzero"`
	Retain   *bool   `json:"retain,omitzero"`
	User     *string `json:"user,omitzero"`
	Password *string `json:"passwd,omitzero"`

	Method  *string     `json:"method,omitzero"`
	Headers value.Value `json:"headers,omitzero"`
	Query   value.Value `json:"qs,omitzero"`
	Payload value.Value `json:"payload,omitzero"`
	JSON    value.Value `json:"json,omitzero"`
	NGSI    value.Value `json:"ngsi,omitzero"`
}

// keepPassword lets a client write back what it has read. The password goes only where it went before.
func (c *Channel) keepPassword(old *Channel) {
	if c != nil && c.Password != nil && *c.Password == HiddenPassword && c.URL == old.URL {
		c.Password = old.Password
	}
}

// compile also fills in the defaults, and removes the fields that the channel does not have.
func (n *Notification) compile(tenant, subscriptionID string) (*notifier, error) {
	channels := slices.DeleteFunc([]*Channel{n.HTTP, n.HTTPCustom, n.MQTT, n.MQTTCustom}, func(c *Channel) bool { return c == nil })
	switch {
	case n.Kafka.Kind != value.Absent || n.KafkaCustom.Kind != value.Absent:
		return nil, Errorf(NotImplemented, "Kafka notifications are not supported: use http or mqtt")
	case len(channels) != 1:
		return nil, Invalid("a notification needs exactly one of http, httpCustom, mqtt and mqttCustom")
	}
	out := &notifier{tenant: tenant, subscriptionID: subscriptionID}
	if err := n.compileView(out); err != nil {
		return nil, err
	}
	c, isCustom := channels[0], n.HTTPCustom != nil || n.MQTTCustom != nil
	if !isCustom {
		*c = Channel{URL: c.URL, Timeout: c.Timeout, Topic: c.Topic, QoS: c.QoS, Retain: c.Retain, User: c.User, Password: c.Password}
	}
	if err := c.compileBody(out); err != nil {
		return nil, err
	}
	if n.MQTT != nil || n.MQTTCustom != nil {
		return out, c.compileMQTT(out, isCustom)
	}
	return out, c.compileHTTP(out, isCustom)
}

func (n *Notification) compileView(out *notifier) (err error) {
	switch {
	case n.ExceptAttrs != nil && (len(n.Attrs) > 0 || len(n.ExceptAttrs) == 0):
		return Invalid("exceptAttrs must name an attribute, and cannot be used with attrs")
	case n.Covered && len(n.Attrs) == 0:
		return Invalid("covered needs attrs")
	case n.ExceptAttrs != nil:
		n.Attrs = nil
	case n.Attrs == nil:
		n.Attrs = []string{}
	}
	n.AttrsFormat = cmp.Or(n.AttrsFormat, new("normalized"))
	out.formatName = *n.AttrsFormat
	format, isKnown := map[string]Format{
		"normalized": Normalized, "simplifiedNormalized": Normalized, "keyValues": KeyValues, "simplifiedKeyValues": KeyValues, "values": Values,
	}[out.formatName]
	if !isKnown {
		return Invalid("attrsFormat must be normalized, keyValues, values, simplifiedNormalized or simplifiedKeyValues; NGSIv1 is not supported")
	}
	attrs, attrsErr := CheckNames("attrs", n.Attrs)
	except, exceptErr := CheckNames("exceptAttrs", n.ExceptAttrs)
	metadata, metadataErr := CheckNames("metadata", n.Metadata)
	out.view = View{Format: format, Attrs: attrs, ExceptAttrs: except, Metadata: metadata, OnlyChanged: n.OnlyChangedAttrs, Covered: n.Covered}
	return cmp.Or(attrsErr, exceptErr, metadataErr)
}

// ParseURL reads the URL of a receiver or a provider.
func ParseURL(text string, schemes ...string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || !slices.Contains(schemes, u.Scheme) || u.Hostname() == "" || strings.Contains(text, " ") {
		return nil, Invalid("the url must be a valid URL that starts with %s://", strings.Join(schemes, ":// or "))
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err != nil || port == 0 {
		return nil, Invalid("the port of the url must be from 1 to 65535")
	}
	return u, nil
}

func (c *Channel) compileMQTT(out *notifier, isCustom bool) (err error) {
	c.Timeout, c.Method, c.Headers, c.Query = 0, nil, value.Value{}, value.Value{}
	c.QoS, c.Retain = cmp.Or(c.QoS, new(byte(0))), cmp.Or(c.Retain, new(false))
	if out.receiver, err = ParseURL(c.URL, "mqtt"); err != nil {
		return err
	}
	switch {
	case out.receiver.RequestURI() != "/":
		return Invalid("an MQTT url has no path")
	case *c.QoS > 2:
		return Invalid("qos must be 0, 1 or 2")
	case (c.User == nil) != (c.Password == nil):
		return Invalid("user and passwd must be used together")
	case c.User != nil && max(len(*c.User), len(*c.Password)) > topic.MaxLength:
		return Invalid("user and passwd may have at most %d bytes", topic.MaxLength)
	case c.User != nil:
		out.message.User, out.message.Password = *c.User, *c.Password
	}
	out.message.URL, out.message.QoS, out.message.Retain, out.topic = out.receiver, *c.QoS, *c.Retain, template{{text: c.Topic}}
	if isCustom {
		out.topic, err = parseTemplate(c.Topic)
	}
	if nameErr := topic.CheckName(c.Topic); err == nil && nameErr != nil {
		return Invalid("the topic is not valid: %v", nameErr)
	}
	return cmp.Or(err, CheckText("the topic", c.Topic))
}

func (c *Channel) compileHTTP(out *notifier, isCustom bool) (err error) {
	c.Topic, c.QoS, c.Retain, c.User, c.Password = "", nil, nil, nil, nil
	methods := []string{"GET", "PUT", "POST", "DELETE", "PATCH", "HEAD", "OPTIONS", "TRACE", "CONNECT"}
	out.message.Method, out.message.Timeout = *cmp.Or(c.Method, new(http.MethodPost)), time.Duration(c.Timeout)*time.Millisecond
	switch {
	case !slices.Contains(methods, out.message.Method):
		return Invalid("the method must be one of %s", strings.Join(methods, ", "))
	case c.Timeout > maxTimeoutMillis:
		return Invalid("the timeout must be from 0 to %d milliseconds", maxTimeoutMillis)
	}
	if out.headers, err = parsePairs("headers", c.Headers); err != nil {
		return err
	}
	for _, header := range out.headers {
		header.value.decodeLiterals()
	}
	if out.query, err = parsePairs("qs", c.Query); err != nil {
		return err
	}
	fixed, _, hasMacro := strings.Cut(c.URL, "${")
	if !isCustom || !hasMacro {
		out.receiver, err = ParseURL(c.URL, "http", "https")
		out.message.URL = out.receiver
		return err
	}
	if out.url, err = parseTemplate(c.URL); err != nil {
		return err
	}
	if _, rest, _ := strings.Cut(fixed, "://"); strings.ContainsAny(rest, "/?") { // The macros come after the address.
		out.receiver, err = ParseURL(fixed, "http", "https")
	}
	return err
}

// parsePairs reads headers or qs.
func parsePairs(what string, v value.Value) (pairs []pairTemplate, err error) {
	if v.Kind != value.Absent && (v.Kind != value.Object || v.Text == "{}") {
		return nil, Invalid("%s must be an object that is not empty", what)
	}
	for name, member := range v.Members() {
		if member.Kind != value.String || len(pairs) == maxNames {
			return nil, Invalid("%s may have up to %d strings, and nothing else", what, maxNames)
		}
		nameTemplate, nameErr := parseTemplate(name)
		valueTemplate, valueErr := parseTemplate(member.Text)
		if err := cmp.Or(nameErr, valueErr, CheckText(what, name+member.Text)); err != nil {
			return nil, err
		}
		pairs = append(pairs, pairTemplate{nameTemplate, valueTemplate})
	}
	return pairs, nil
}

func (c *Channel) compileBody(out *notifier) (err error) {
	given := slices.DeleteFunc([]value.Value{c.Payload, c.JSON, c.NGSI}, func(v value.Value) bool { return v.Kind == value.Absent })
	switch {
	case len(given) > 1:
		return Invalid("only one of payload, json and ngsi may be used")
	case len(given) == 0 || c.Payload == value.OfString(""):
		return nil
	case c.Payload.Kind == value.Null:
		out.body = noBody
		return nil
	case c.Payload.Kind == value.String:
		out.body = textBody
		out.payload, err = parseTemplate(c.Payload.Text)
		out.payload.decodeLiterals()
		return cmp.Or(err, CheckText("the payload, unless they are percent-encoded,", c.Payload.Text))
	case c.JSON.IsCompound():
		out.body, out.json = jsonBody, c.JSON
		return checkMacros(c.JSON)
	case c.NGSI.Kind == value.Object:
		out.patch, err = parseEntityPatch(c.NGSI)
		return cmp.Or(checkMacros(c.NGSI), err)
	default:
		return Invalid("payload must be a string or null, json an object or an array, and ngsi an object")
	}
}
