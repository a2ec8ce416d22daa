package soak

// The load on the context broker.

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	rooms        = 50
	entityTopic  = "ngsi/plant"
	mirrorTenant = "plant"
)

func (s *site) callNGSI(ctx context.Context, method, path, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.ngsi+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return err
}

func (s *site) subscribeToEntities(ctx context.Context) error {
	return s.callNGSI(ctx, http.MethodPost, "/v2/subscriptions", `{"subject":{"entities":[{"idPattern":".*","type":"Room"}]},`+
		`"notification":{"httpCustom":{"url":"`+s.receiver+notificationPath+`","payload":"${n}"}}}`)
}

// updateEntities numbers its updates of the rooms. Now and then it also creates an entity with a new id, and deletes it.
func (m *mix) updateEntities(ctx context.Context) error {
	const upsert = "/v2/entities?options=upsert,keyValues"
	return every(ctx, 200*time.Millisecond, func(n int) error {
		if err := m.callNGSI(ctx, http.MethodPost, upsert, fmt.Sprintf(`{"id":"room%d","type":"Room","n":%d}`, n%rooms, n)); err != nil || n%5 != 0 {
			return err
		}
		id := fmt.Sprint("guest", n)
		guest := fmt.Sprintf(`{"id":%q,"type":"Guest","location":{"type":"geo:point","value":%q}}`, id, place(n))
		if err := m.callNGSI(ctx, http.MethodPost, "/v2/entities", guest); err != nil {
			return err
		}
		return m.callNGSI(ctx, http.MethodDelete, "/v2/entities/"+id, "")
	})
}

// readMirror counts each time that the other member's mirror shows a later update.
func (m *mix) readMirror(ctx context.Context) error {
	mirrored, seen := m.progress.track("NGSI mirror"), 0
	return every(ctx, time.Second, func(int) error {
		latest, err := m.nodes[1].latestUpdate(ctx, mirrorTenant)
		if latest > seen {
			seen = latest
			mirrored.step()
		}
		return err
	})
}

// latestUpdate is the highest number that a room of the tenant has.
func (p *process) latestUpdate(ctx context.Context, tenant string) (latest int, _ error) {
	answer, err := p.Call(ctx, http.MethodGet, fmt.Sprintf("/v1/entities?tenant=%s&type=Room&options=keyValues&limit=%d", tenant, rooms), "")
	if err != nil {
		return 0, err
	}
	var entities []struct{ N int }
	err = json.Unmarshal(answer, &entities)
	for _, e := range entities {
		latest = max(latest, e.N)
	}
	return latest, err
}
