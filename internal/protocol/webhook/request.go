package webhook

// This file makes one request, and signs it as the Standard Webhooks specification says.

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

const (
	// maxAnswerBytes is how much of an answer's body is read. A longer one costs its connection.
	maxAnswerBytes = 64 << 10
	// maxContentType is the longest content type of a message that is passed on. Servers refuse a much longer header.
	maxContentType = 255
	// maxRetryAfter is the longest delay that a receiver can ask for.
	maxRetryAfter = time.Hour
)

var errNoAnswer = errors.New("the receiver did not answer within the timeout")

// ParseSecrets reads one secret from each line, written as whsec_ and the key in base64. No error quotes a line.
func ParseSecrets(text string) (keys [][]byte, err error) {
	const remedy = `make one with: echo "whsec_$(openssl rand -base64 32)"`
	for number, line := range textfile.Lines(text) {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(line, "whsec_"))
		if err != nil || len(key) == 0 {
			return nil, fmt.Errorf("line %d is not whsec_ and a key in base64; %s", number, remedy)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no secret; " + remedy)
	}
	return keys, nil
}

// statusError is an answer other than 2xx.
type statusError struct {
	status     int
	retryAfter time.Duration
	topic      string // of the message
}

func (e *statusError) Error() string {
	text := strings.TrimSpace(fmt.Sprint("the receiver answered ", e.status, " ", http.StatusText(e.status)))
	switch e.status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity,
		http.StatusRequestHeaderFieldsTooLarge:
		text += fmt.Sprintf(" to a message on %.200q, and the rest wait for it: to skip such messages, add %d to drop_on", e.topic, e.status)
	}
	if e.status/100 == 3 {
		text += ", and redirects are not followed: set url to the final address"
	}
	return text
}

// post returns nil if the receiver has acknowledged the message. No error quotes the URL, which may hold a secret.
func (w *webhook) post(ctx context.Context, m *message) error {
	ctx, cancel := context.WithTimeoutCause(ctx, cmp.Or(w.Timeout, defaultTimeout), errNoAnswer)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL.String(), bytes.NewReader(m.payload))
	if err != nil {
		return withoutURL(err)
	}
	request.Header, request.Host = w.headerOf(m), w.Header.Get("Host")
	if login := w.URL.User; login != nil && w.Header.Get("Authorization") == "" {
		password, _ := login.Password()
		request.SetBasicAuth(login.Username(), password)
	}
	answer, err := w.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	_, _ = io.CopyN(io.Discard, answer.Body, maxAnswerBytes) // The status alone decides.
	if answer.StatusCode/100 == 2 {
		return nil
	}
	seconds, _ := strconv.ParseUint(answer.Header.Get("Retry-After"), 10, 32) // Without a number, the backoff decides.
	return &statusError{answer.StatusCode, min(time.Duration(seconds)*time.Second, maxRetryAfter), m.topic}
}

func withoutURL(err error) error {
	if withURL := new(url.Error); errors.As(err, &withURL) {
		return withURL.Err
	}
	return err
}

func (w *webhook) headerOf(m *message) http.Header {
	id, timestamp := "msg_"+m.id.String(), strconv.FormatInt(time.Now().Unix(), 10)
	header := http.Header{
		"Content-Type": {contentTypeOf(m)}, "Waybill-Topic": {escapeTopic(m.topic)}, "Webhook-Id": {id}, "Webhook-Timestamp": {timestamp},
	}
	for name, values := range w.Header {
		header[name] = values
	}
	var signatures []string
	for _, key := range w.Secrets {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(m.payload)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	if len(signatures) > 0 {
		header.Set("Webhook-Signature", strings.Join(signatures, " "))
	}
	return header
}

// contentTypeOf can use the publisher's text as it is, because the broker takes no control character in a property.
func contentTypeOf(m *message) string {
	switch {
	case m.contentType != "" && len(m.contentType) <= maxContentType:
		return m.contentType
	case json.Valid(m.payload):
		return "application/json"
	default:
		return "application/octet-stream"
	}
}

// escapeTopic percent-encodes what a header would change: bytes outside printable ASCII, a space at either end, and
// the percent sign itself.
func escapeTopic(name string) string {
	escaped := make([]byte, 0, len(name))
	for i, c := range []byte(name) {
		if c < ' ' || c > '~' || c == '%' || c == ' ' && (i == 0 || i == len(name)-1) {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}
