package coap

// This file reads what a request asks for, and passes it to its handler.

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

const (
	// topicsRoot is the first segment of the path of every topic.
	topicsRoot = "ps"
	// maxDiagnostic is how many characters the text of an error may have.
	maxDiagnostic = 250
	// retryAfter is the Max-Age of a 5.03, in seconds: when the client may try again.
	retryAfter = 5
)

// request is an incoming request with its path and query read.
type request struct {
	*incoming
	discovery bool
	topic     string // or a filter, with its prefixes

	qos                      byte
	retain                   bool
	clientID, user, password string
	href, resourceType       string // the filters of a discovery

	// logIn sets these.
	reader broker.Reader
	client *client // nil if it has no session, which only a request from an unverified address can lack
}

func (p *peer) handle(in *incoming) reply {
	r, problem := parseRequest(in)
	if problem != nil {
		return reply{response: problem, memory: keepNever}
	}
	if why := r.needsVerifying(); why != "" && !r.verified {
		return p.challenge(r, why)
	}
	refusal := p.logIn(r)
	switch {
	case refusal != nil && !r.verified:
		return p.challenge(r, refusal.Detail)
	case refusal != nil:
		return reply{response: refused(refusal), memory: keepNever}
	case r.Code != codes.GET:
		return p.publish(r)
	case r.registers():
		return r.client.observe(r)
	case r.Observe != nil && *r.Observe == wire.Deregister && r.client != nil:
		if r.client.deregister(r.Token) {
			return reply{response: &wire.Message{Code: codes.Content}}
		}
	}
	return p.read(r)
}

func (p *peer) challenge(r *request, why string) reply {
	return reply{response: p.server.challenge(r.incoming, p.info.Remote, why), memory: keepNever}
}

// needsVerifying says why the request is not taken from an address that may be forged, or is "". A password is among
// the reasons because wrong guesses count against their address.
func (r *request) needsVerifying() (why string) {
	switch {
	case r.password != "":
		return "to log in"
	case r.registers():
		return "to observe"
	case r.Block1 != nil && r.Block1.Number == 0 && r.Block1.More:
		return "to send blocks"
	case r.topic == broker.LocationTopic:
		return "to have a location"
	}
	return ""
}

// registers reports whether the request begins an observation. Some clients repeat the option for further blocks.
func (r *request) registers() bool {
	return r.Code == codes.GET && !r.discovery && r.Observe != nil && *r.Observe == wire.Register && (r.Block2 == nil || r.Block2.Number == 0)
}

func parseRequest(in *incoming) (r *request, problem *wire.Message) {
	r = &request{incoming: in, discovery: slices.Equal(in.Path, []string{".well-known", "core"})}
	if in.Type == wire.Confirmable {
		r.qos = 1
	}
	switch {
	case in.AsksForProxy():
		return nil, failure(codes.ProxyingNotSupported, "this server is not a proxy")
	case in.Unsupported != 0:
		return nil, failure(codes.BadOption, "option %d is not supported, or has a bad value", int(in.Unsupported))
	case in.Block1.HasReservedSize() || in.Block2.HasReservedSize():
		return nil, failure(codes.BadRequest, "a block may have at most %d bytes", wire.MaxBlockSize)
	case r.discovery && in.Code != codes.GET:
		return nil, failure(codes.MethodNotAllowed, "use GET")
	case r.discovery:
	case len(in.Path) < 2 || in.Path[0] != topicsRoot:
		return nil, failure(codes.NotFound, "topics are at /%s/TOPIC", topicsRoot)
	case in.Code != codes.GET && in.Code != codes.PUT && in.Code != codes.POST:
		return nil, failure(codes.MethodNotAllowed, "use GET, PUT or POST; an empty PUT with ?retain=true clears a value")
	default:
		r.topic = strings.Join(in.Path[1:], "/")
	}
	for _, parameter := range in.Query {
		name, value, hasValue := strings.Cut(parameter, "=")
		if problem := r.setParameter(strings.ToLower(name), value, hasValue); problem != "" {
			return nil, failure(codes.BadRequest, "%s", problem)
		}
	}
	if text := r.clientID + " " + r.user; !utf8.ValidString(text) || topic.CheckCharacters(text) != nil {
		return nil, failure(codes.BadRequest, "clientid and username must be UTF-8 text without control characters")
	}
	return r, nil
}

// setParameter takes the names that EMQX has too, long or short.
func (r *request) setParameter(name, value string, hasValue bool) (problem string) {
	switch name {
	case "":
	case "qos", "q":
		if value != "" && value != "0" && value != "1" && value != "2" {
			return "qos must be 0, 1 or 2"
		}
		if value != "" {
			r.qos = value[0] - '0'
		}
	case "retain", "r":
		retain, err := strconv.ParseBool(value)
		if err != nil && value != "" {
			return "retain must be true or false"
		}
		r.retain = retain || !hasValue
	case "clientid", "c":
		r.clientID = value
	case "username", "u":
		r.user = value
	case "password", "p":
		r.password = value
	case "href":
		r.href = value
	case "rt":
		r.resourceType = value
	default:
		if !r.discovery { // A server may ignore the filters that it does not know (RFC 6690, section 4.1).
			return fmt.Sprintf("unknown parameter %.20q; use qos, retain, clientid, username or password", name)
		}
	}
	return ""
}

// failure is an error response with a text for people (section 5.5.2).
func failure(code codes.Code, format string, args ...any) *wire.Message {
	return &wire.Message{Code: code, Payload: fmt.Appendf(nil, "%.*s", maxDiagnostic, fmt.Sprintf(format, args...))}
}

func unavailable(why string) *wire.Message {
	response := failure(codes.ServiceUnavailable, "%s", why)
	response.MaxAge = new(uint32(retryAfter))
	return response
}

// refused translates a refusal of the broker's.
func refused(refusal *mqtt.Refusal) *wire.Message {
	code := codes.BadRequest
	switch refusal.Cause {
	case mqtt.CauseUnauthenticated:
		code = codes.Unauthorized
	case mqtt.CauseForbidden, mqtt.CauseFence:
		code = codes.Forbidden
	case mqtt.CauseTooLarge:
		code = codes.RequestEntityTooLarge
	case mqtt.CauseShutdown, mqtt.CauseTimeout, mqtt.CauseTakeover, mqtt.CauseAdmin, mqtt.CauseClosed, mqtt.CauseDamaged:
		return unavailable(refusal.Detail)
	default:
		if slices.Contains([]reason.Code{reason.QuotaExceeded, reason.ServerBusy, reason.ServerUnavailable}, refusal.Reason) {
			return unavailable(refusal.Detail)
		}
	}
	return failure(code, "%s", refusal.Detail)
}
