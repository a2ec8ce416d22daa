package wire

// This file renders notifications.

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/waybill-broker/waybill/internal/entity/deliver"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// The headers of NGSI-v2, spelled as net/http stores them.
const (
	TenantHeader     = "Fiware-Service"
	PathHeader       = "Fiware-Servicepath"
	CorrelatorHeader = "Fiware-Correlator"
	CountHeader      = "Fiware-Total-Count"
	TokenHeader      = "X-Auth-Token"
	FormatHeader     = "Ngsiv2-Attrsformat"
)

// CustomFormat is the FormatHeader of a notification whose body is a template.
const CustomFormat = "custom"

type bodyKind byte

const (
	entityBody bodyKind = iota
	textBody
	jsonBody
	noBody
)

// notifier renders the notifications of one subscription. It never changes.
type notifier struct {
	tenant, subscriptionID string
	receiver               *url.URL        // nil if the address depends on the entity
	message                deliver.Message // the parts that are always the same

	view       View
	formatName string
	body       bodyKind
	payload    template
	json       value.Value
	patch      *entityPatch

	url            template // nil if it has no macro
	headers, query []pairTemplate
	topic          template // nil for HTTP
}

func (n *notifier) render(event *model.Event) (m deliver.Message, err error) {
	x := &expander{event: event, tenant: n.tenant}
	m = n.message
	if m.Body = n.renderBody(x); len(m.Body) > maxNotificationBytes {
		return m, errTooLarge
	}
	if n.topic != nil {
		m.Topic = x.text(n.topic, nil)
		return m, cmp.Or(x.err(), topic.CheckName(m.Topic))
	}
	if m.URL, err = n.renderURL(x); err != nil {
		return m, err
	}
	m.Header, err = n.renderHeader(x)
	return m, cmp.Or(x.err(), err)
}

func (n *notifier) renderBody(x *expander) []byte {
	switch n.body {
	case noBody:
		return nil
	case textBody:
		return []byte(x.text(n.payload, nil))
	case jsonBody:
		return x.value(n.json).AppendRounded(nil)
	}
	change := &x.event.Change
	if n.patch != nil {
		change = x.patched(n.patch)
	}
	const usualSize = 512
	b := make([]byte, 0, usualSize)
	if strings.HasPrefix(n.formatName, "simplified") {
		return n.view.AppendEntity(b, &change.Entity, change)
	}
	b = append(append(append(b, `{"subscriptionId":"`...), n.subscriptionID...), `","data":[`...)
	return append(n.view.AppendEntity(b, &change.Entity, change), "]}"...)
}

// escapeInURL keeps a value from starting or splitting a query, but lets it be a path or an address.
func escapeInURL(text string) string {
	return strings.NewReplacer("%2F", "/", "%3A", ":", "+", "%20").Replace(url.QueryEscape(text))
}

func (n *notifier) renderURL(x *expander) (u *url.URL, err error) {
	u = n.message.URL
	if n.url != nil {
		if u, err = ParseURL(x.text(n.url, escapeInURL), "http", "https"); err != nil {
			return nil, err
		}
	}
	if len(n.query) == 0 {
		return u, nil
	}
	var parameters []string
	if u.RawQuery != "" {
		parameters = append(parameters, u.RawQuery)
	}
	for _, pair := range n.query {
		parameters = append(parameters, escapeInURL(x.text(pair.name, nil))+"="+escapeInURL(x.text(pair.value, nil)))
	}
	withQuery := *u
	withQuery.RawQuery = strings.Join(parameters, "&")
	return &withQuery, nil
}

func (n *notifier) renderHeader(x *expander) ([]deliver.Field, error) {
	contentType, format := "application/json; charset=utf-8", n.formatName
	switch n.body {
	case textBody, noBody:
		contentType, format = "text/plain; charset=utf-8", CustomFormat
	case jsonBody:
		format = CustomFormat
	}
	tenant := n.tenant
	if tenant == DefaultTenant {
		tenant = ""
	}
	fields := []deliver.Field{
		{Name: "Fiware-Correlator", Value: cmp.Or(x.event.Correlator, n.subscriptionID) + "; cbnotif=1"},
		{Name: "Ngsiv2-AttrsFormat", Value: format},
		{Name: "Content-Type", Value: contentType},
		{Name: "Accept", Value: "application/json"},
		{Name: "User-Agent", Value: "waybill"},
		{Name: "Fiware-Service", Value: tenant},
		{Name: "Fiware-Servicepath", Value: x.event.Entity.Path},
		{Name: TokenHeader, Value: x.event.Token},
	}
	for _, pair := range n.headers {
		field := deliver.Field{Name: x.text(pair.name, nil), Value: x.text(pair.value, nil)}
		if !httpguts.ValidHeaderFieldName(field.Name) || !httpguts.ValidHeaderFieldValue(field.Value) {
			return nil, fmt.Errorf("the header %.60q has a character that HTTP does not allow", field.Name)
		}
		if !isFixedHeader(field.Name) {
			fields = append(slices.DeleteFunc(fields, func(f deliver.Field) bool { return strings.EqualFold(f.Name, field.Name) }), field)
		}
	}
	return slices.DeleteFunc(fields, func(f deliver.Field) bool { return f.Value == "" }), nil
}

// isFixedHeader is true of the headers that a subscription cannot set: those that end loops, and those that frame HTTP.
func isFixedHeader(name string) bool {
	switch http.CanonicalHeaderKey(name) {
	case CorrelatorHeader, FormatHeader, "Host", "Content-Length", "Transfer-Encoding", "Upgrade", "Expect":
		return true
	default:
		return false
	}
}
