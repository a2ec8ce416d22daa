//go:build interop && linux

package faults

// This file writes NGSI entities on n1, which notifies a receiver and which all other nodes mirror.

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/faults/check"
)

const writesPerEntity = 4

// entity is in the form of keyValues.
type entity struct {
	ID      string `json:"id"`
	Type    string `json:"type"`
	Message string `json:"message"`
}

func (e entity) topic() string { return "entity/" + e.ID }

// ngsi returns status 0 if there is no answer.
func (s *site) ngsi(method, path, body string) (status int, answer []byte) {
	request := assert.Must(http.NewRequestWithContext(s.t.Context(), method, "http://"+ngsiAddress+path, strings.NewReader(body)))
	request.Header.Set("Fiware-Service", "plant")
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := s.http.Do(request)
	if err != nil {
		return 0, nil
	}
	defer response.Body.Close()
	if answer, err = io.ReadAll(response.Body); err != nil {
		return 0, nil
	}
	return response.StatusCode, answer
}

// subscribeToEntities returns the receiver.
func (l *load) subscribeToEntities() http.Handler {
	status, answer := l.sites[0].ngsi(http.MethodPost, "/v2/subscriptions", fmt.Sprintf(
		`{"subject":{"entities":[{"idPattern":".*"}]},"notification":{"http":{"url":"%s/notify"},"attrsFormat":"keyValues"}}`, l.receiverURL()))
	if status != http.StatusCreated {
		l.t.Fatalf("the subscription got %d %s", status, answer)
	}
	i := l.enter(l.sites[0], check.Subscriber{Name: "notifications", Filter: "entity/#", Kind: check.Notifications})
	return l.receiver(i, func(_ http.Header, body []byte) check.Delivery {
		var notification struct{ Data [1]entity }
		_ = json.Unmarshal(body, &notification) // The checker objects to what cannot be read.
		return check.Delivery{ID: notification.Data[0].Message, Topic: notification.Data[0].topic()}
	})
}

// writeEntity soon goes on to the next entity, so that each one's last value dates from another fault.
func (l *load) writeEntity(r *rand.Rand, n int) {
	home := l.sites[0]
	e := entity{ID: fmt.Sprint("room-", n/writesPerEntity), Type: "Room", Message: fmt.Sprint("write-", n)}
	m := check.Message{ID: e.Message, Publisher: "writer", Node: home.name, Topic: e.topic(), QoS: 1, Entity: true, Deletes: r.IntN(5) == 0, Sent: time.Now()}
	var status int
	if m.Deletes {
		status, _ = home.ngsi(http.MethodDelete, "/v2/entities/"+e.ID, "")
	} else {
		status, _ = home.ngsi(http.MethodPost, "/v2/entities?options=upsert,keyValues", string(assert.Must(json.Marshal(e))))
	}
	if status == http.StatusNoContent || m.Deletes && status == http.StatusNotFound {
		m.Acked = time.Now()
	}
	l.note(func(h *check.History) { h.Messages = append(h.Messages, m) })
}

// entities returns the id of each entity's last write, by its topic.
func (s *site) entities() map[string]string {
	const pageSize = 1000
	values := map[string]string{}
	for offset := 0; offset == len(values); offset += pageSize {
		var page []entity
		assert.Eventually(s.t, "the entities of "+s.name, func() bool {
			status, answer := s.ngsi(http.MethodGet, fmt.Sprintf("/v2/entities?options=keyValues&limit=%d&offset=%d", pageSize, offset), "")
			return status == http.StatusOK && json.Unmarshal(answer, &page) == nil
		})
		for _, e := range page {
			values[e.topic()] = e.Message
		}
	}
	return values
}
