package ngsi

// This file reads the headers, parameters and body of a request.

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

const (
	maxBodyBytes  = 1 << 20
	maxCorrelator = 256
	defaultLimit  = 20
	maxLimit      = 1000
	// maxPooledBytes is the largest buffer that is kept for another request.
	maxPooledBytes = 128 << 10
)

// option is a set of the words in the parameter "options".
type option uint16

const (
	optionCount option = 1 << iota
	optionKeyValues
	optionValues
	optionUnique
	optionAppend
	optionUpsert
	optionNoAttrDetail
	optionSkipForwarding
	optionOverrideMetadata
	optionForcedUpdate
	optionDateCreated
	optionDateModified
)

func parseOption(word string) (parsed option, isKnown bool) {
	switch word {
	case "normalized", "flowControl", "skipInitialNotification": // These ask for nothing that is not done anyway.
		return 0, true
	}
	i := slices.Index([]string{ // in the order of the constants
		"count", "keyValues", "values", "unique", "append", "upsert", "noAttrDetail", "skipForwarding", "overrideMetadata", "forcedUpdate",
		"dateCreated", "dateModified",
	}, word)
	return 1 << max(i, 0), i >= 0
}

type parameter struct{ name, value string }

// request is one call of the API.
type request struct {
	*Server
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	who *auth.Principal

	tenant     string
	scopes     []query.Scope // none if the request names no service path
	correlator string
	parameters []parameter
	options    option
	id, attr   string // from the path

	buffer  *[]byte
	pending entity.Pending // what the answer waits for
}

func (s *Server) newRequest(w http.ResponseWriter, r *http.Request, who *auth.Principal) *request {
	q := &request{Server: s, w: w, r: r, ctx: r.Context(), who: who, buffer: s.buffers.Get().(*[]byte)}
	if q.correlator = q.header(wire.CorrelatorHeader); q.correlator == "" || len(q.correlator) > maxCorrelator {
		q.correlator = newCorrelator()
	}
	return q
}

func (q *request) release() {
	if cap(*q.buffer) <= maxPooledBytes {
		q.buffers.Put(q.buffer)
	}
}

// newCorrelator returns a random text in the form of a UUID. It need not be hard to guess.
func newCorrelator() string {
	var random [16]byte
	binary.BigEndian.PutUint64(random[:], rand.Uint64())
	binary.BigEndian.PutUint64(random[8:], rand.Uint64())
	text := make([]byte, 0, 37)
	for _, group := range [...][]byte{random[:4], random[4:6], random[6:8], random[8:10], random[10:]} {
		text = append(hex.AppendEncode(text, group), '-')
	}
	return string(text[:len(text)-1])
}

// header takes a name in its canonical spelling.
func (q *request) header(name string) string {
	if values := q.r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// parseParameters splits only at &, since a semicolon is part of the query language.
func (q *request) parseParameters() error {
	for pair := range strings.SplitSeq(q.r.URL.RawQuery, "&") {
		if pair == "" {
			continue
		}
		name, escaped, _ := strings.Cut(pair, "=")
		text, err := url.QueryUnescape(escaped)
		switch {
		case err != nil:
			return wire.Invalid("the parameter %.40q is not properly percent-encoded", name)
		case text == "":
			return wire.Invalid("the parameter %.40q is empty", name)
		case !slices.Contains([]string{"q", "mq", "georel", "coords", "idPattern", "typePattern"}, name):
			if err := wire.CheckText("a parameter", text); err != nil {
				return err
			}
		}
		q.parameters = append(q.parameters, parameter{name, text})
	}
	for word := range strings.SplitSeq(q.parameter("options"), ",") {
		parsed, isKnown := parseOption(word)
		if isKnown {
			q.options |= parsed
		} else if q.parameter("options") != "" {
			return wire.Invalid("%.40q is not a known option", word)
		}
	}
	return nil
}

// optional returns nil for a parameter that the request lacks.
func (q *request) optional(name string) *string {
	for i := range q.parameters {
		if q.parameters[i].name == name {
			return &q.parameters[i].value
		}
	}
	return nil
}

func (q *request) parameter(name string) string {
	if text := q.optional(name); text != nil {
		return *text
	}
	return ""
}

func (q *request) has(o option) bool { return q.options&o != 0 }

func (q *request) list(name string) []string {
	if text := q.optional(name); text != nil {
		return strings.Split(*text, ",")
	}
	return nil
}

// entityType reads the parameter that narrows an entity's id, which may be absent.
func (q *request) entityType() (string, error) {
	if text := q.optional("type"); text != nil {
		return *text, wire.CheckIdentifier("the type of an entity", *text)
	}
	return "", nil
}

func (q *request) paging() (offset, limit int, err error) {
	number := func(name string, absent, most uint64) int {
		text := q.optional(name)
		if text == nil {
			return int(absent)
		}
		n, parseErr := strconv.ParseUint(*text, 10, 64)
		if parseErr != nil || n > most {
			err = wire.Invalid("%s must be a whole number from 0 to %d", name, most)
		}
		return int(n)
	}
	const maxOffset = 1<<31 - 1 - maxLimit
	offset, limit = number("offset", 0, maxOffset), number("limit", defaultLimit, maxLimit)
	return offset, limit, err
}

// page returns the part of a whole list that the request asks for, and counts the list if it asks for that.
func page[T any](q *request, all []T) ([]T, error) {
	offset, limit, err := q.paging()
	if err != nil {
		return nil, err
	}
	q.setCount(len(all))
	return all[min(offset, len(all)):min(offset+limit, len(all))], nil
}

// view reads how entities are to be shown.
func (q *request) view(attrs, metadata []string) (view wire.View, err error) {
	switch {
	case q.has(optionKeyValues):
		view.Format = wire.KeyValues
	case q.has(optionUnique):
		view.Format = wire.Unique
	case q.has(optionValues):
		view.Format = wire.Values
	}
	if len(attrs) == 0 && q.has(optionDateCreated|optionDateModified) {
		attrs = []string{"*"}
	}
	if q.has(optionDateCreated) {
		attrs = append(attrs, "dateCreated")
	}
	if q.has(optionDateModified) {
		attrs = append(attrs, "dateModified")
	}
	if view.Attrs, err = wire.CheckNames("attrs", attrs); err == nil {
		view.Metadata, err = wire.CheckNames("metadata", metadata)
	}
	return view, err
}

// writePath is the one service path of a write or a registration.
func (q *request) writePath() (string, error) {
	switch {
	case len(q.scopes) == 0:
		return "/", nil
	case len(q.scopes) > 1 || q.scopes[0].IsSubtree():
		return "", wire.Invalid("this request takes one service path, without #")
	default:
		return string(q.scopes[0]), nil
	}
}

func mediaType(text string) string {
	text, _, _ = strings.Cut(text, ";")
	return strings.ToLower(strings.TrimSpace(text))
}

// acceptRank is how early the Accept header allows a media type, from 1 on, or 0 if it does not.
func (q *request) acceptRank(wanted string) (rank int) {
	accept := q.header("Accept")
	if accept == "" {
		return 1
	}
	for item := range strings.SplitSeq(accept, ",") {
		rank++
		offered := mediaType(item)
		family, isRange := strings.CutSuffix(offered, "*")
		if offered == wanted || offered == "*/*" || isRange && strings.HasPrefix(wanted, family) {
			return rank
		}
	}
	return 0
}

// checkBody checks the headers that describe the body, or the lack of one.
func (q *request) checkBody(allowsText bool) error {
	contentType := mediaType(q.header("Content-Type"))
	switch {
	case q.r.Method == http.MethodGet || q.r.Method == http.MethodDelete:
		if contentType != "" && q.r.ContentLength == 0 {
			return wire.Invalid("a request without a body must have no Content-Type")
		}
	case q.r.ContentLength <= 0:
		return wire.Errorf(wire.ContentLengthRequired, "this request needs a body, and its Content-Length")
	case q.r.ContentLength > maxBodyBytes:
		return wire.Errorf(wire.RequestEntityTooLarge, "a body may have at most %d bytes: split it", maxBodyBytes)
	case contentType != jsonType && (contentType != textType || !allowsText):
		return wire.Errorf(wire.UnsupportedMediaType, "the Content-Type must be %s", jsonType)
	}
	return nil
}

// readBody returns bytes that are valid until the answer is written.
func (q *request) readBody() ([]byte, error) {
	body := slices.Grow((*q.buffer)[:0], int(q.r.ContentLength))[:q.r.ContentLength]
	*q.buffer = body
	if _, err := io.ReadFull(q.r.Body, body); err != nil {
		return nil, wire.Invalid("the body is shorter than its Content-Length")
	}
	return body, nil
}

func (q *request) readJSON() (value.Value, error) {
	body, err := q.readBody()
	if err != nil {
		return value.Value{}, err
	}
	return wire.ParseJSON(body)
}

func readDocument[T any](q *request) (*T, error) {
	body, err := q.readJSON()
	if err != nil {
		return nil, err
	}
	return wire.Decode[T](body)
}
