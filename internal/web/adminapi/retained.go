package adminapi

import (
	"cmp"
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// maxListedPayload is the size in bytes of the largest payload that a list shows.
const maxListedPayload = 4 << 10

// Retained is a retained message. The payload is there if it is small, and the caller may read the topic.
type Retained struct {
	Topic         string    `json:"topic"`
	QoS           byte      `json:"qos"`
	Size          int       `json:"size"`
	Payload       string    `json:"payload,omitempty"`        // if it is UTF-8
	PayloadBase64 []byte    `json:"payload_base64,omitempty"` // if it is not
	MessageID     string    `json:"message_id"`
	Origin        string    `json:"origin,omitempty"`
	Expires       time.Time `json:"expires,omitzero"`
}

// Deleted is the answer to DELETE /v1/retained.
type Deleted struct {
	Deleted int `json:"deleted"`
}

func retainedOf(m *mqtt.Message, caller *call.Caller) Retained {
	item := Retained{Topic: m.Topic, QoS: m.QoS, Size: len(m.Payload), MessageID: m.ID.String(), Origin: m.Origin}
	if m.Expires != 0 {
		item.Expires = m.Expires.Time()
	}
	switch {
	case item.Size > maxListedPayload || !caller.CanRead(m.Topic):
	case utf8.Valid(m.Payload):
		item.Payload = string(m.Payload)
	default:
		item.PayloadBase64 = m.Payload
	}
	return item
}

func checkFilter(filter string) error {
	if err := topic.CheckFilter(filter); err != nil {
		return call.Refuse("invalid", "topic must be a topic filter, with # written as %%23 and + as %%2B: %v", err)
	}
	return nil
}

func (a *API) listRetained(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	filter := cmp.Or(r.URL.Query().Get("topic"), "#")
	page, err := call.PageParams(r)
	if err := cmp.Or(err, checkFilter(filter)); err != nil {
		return err
	}
	return writePage(w, page, a.Broker.ListRetained(filter, page.After, page.Limit+1),
		func(m mqtt.Message) string { return m.Topic }, func(m mqtt.Message) Retained { return retainedOf(&m, caller) })
}

func (a *API) deleteRetained(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	filter := r.URL.Query().Get("topic")
	if err := checkFilter(filter); err != nil {
		return err
	}
	deleted := a.Broker.DeleteRetained(caller.User, filter)
	caller.Action = fmt.Sprintf("%s, %d deleted", filter, deleted)
	if err := a.Sync(r.Context()); err != nil {
		return err
	}
	return call.JSON(w, http.StatusOK, Deleted{deleted})
}
