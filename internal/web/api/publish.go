package api

// This file publishes the body of a request as an MQTT message.

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// PublishRoute returns POST /v1/publish, which answers when the broker would send an MQTT client its PUBACK.
func PublishRoute(b *broker.Broker, maxPayload int64) call.Route {
	return route("POST /v1/publish", call.AnyUser, func(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
		m, err := parseMessage(r)
		if err != nil {
			return err
		}
		if m.Payload, err = call.ReadBody(w, r, maxPayload-int64(len(m.Topic))); err != nil {
			return err
		}
		err = b.Wait(r.Context(), b.Publish(caller.Principal, m))
		if refusal, ok := errors.AsType[*mqtt.Refusal](err); ok {
			return publishProblem(refusal)
		}
		if err != nil {
			return call.Refuse("unavailable", "the message may not have been stored (%v): send it again", err)
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	}, "topic", "qos", "retain")
}

func parseMessage(r *http.Request) (*mqtt.Message, error) {
	query := r.URL.Query()
	qos, qosErr := strconv.ParseUint(cmp.Or(query.Get("qos"), "1"), 10, 8)
	retain, retainErr := strconv.ParseBool(cmp.Or(query.Get("retain"), "false"))
	switch {
	case query.Get("topic") == "":
		return nil, call.Refuse("invalid", "name the topic, as in /v1/publish?topic=dock/1")
	case qosErr != nil || qos > 2:
		return nil, call.Refuse("invalid", "qos is %.40q: it must be 0, 1 or 2", query.Get("qos"))
	case retainErr != nil:
		return nil, call.Refuse("invalid", "retain is %.40q: it must be true or false", query.Get("retain"))
	}
	return &mqtt.Message{Topic: query.Get("topic"), QoS: byte(qos), Retain: retain}, nil
}

// publishProblem keeps a refusal's cause as the code where HTTP has the same one.
func publishProblem(refusal *mqtt.Refusal) *call.Problem {
	code := refusal.Cause
	if code == mqtt.CauseShutdown {
		code = "unavailable"
	}
	if problem := call.Refuse(code, "%s", refusal.Detail); problem.Status != http.StatusInternalServerError {
		return problem
	}
	return call.Refuse("invalid", "%s", refusal.Detail)
}
