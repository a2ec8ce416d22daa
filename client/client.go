// Package client talks to a Waybill node's ledger over HTTP and WebSocket: it submits ops, reads assets, follows
// events and fetches receipts. Package op has the types, and package receipt checks receipts offline.
//
// A request that the node or the ledger turns away returns an *op.Refusal, whose Code is stable. Give each call a
// context with a deadline: a change waits for as long as the network has no quorum.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

// DefaultURL is where a node listens unless it is configured otherwise.
const DefaultURL = "http://127.0.0.1:8183"

const (
	// maxProblemBytes bounds what is read of an answer that is an error.
	maxProblemBytes = 1 << 20
	// maxAnswerBytes is far above the results of the largest batch, and the largest receipt.
	maxAnswerBytes = 1 << 30
	// The pause before another try doubles from the first of these to the second.
	firstPause, longestPause = 50 * time.Millisecond, 2 * time.Second
)

// Client is a node and a login. Its zero value is anonymous, at DefaultURL. It is safe for concurrent use.
type Client struct {
	// URL is that of the node's http or https listener.
	URL string
	// User and Password are the same as for MQTT. Ops are made as the actor MEMBER/USER, with the node's member.
	User, Password string
	// HTTP carries TLS settings, such as a client certificate. nil is http.DefaultClient.
	HTTP *http.Client
}

func (c *Client) address(path string, query url.Values) string {
	address := strings.TrimRight(cmp.Or(c.URL, DefaultURL), "/") + path
	if len(query) > 0 {
		address += "?" + query.Encode()
	}
	return address
}

func (c *Client) header() http.Header {
	login := http.Request{Header: http.Header{}}
	if c.User != "" {
		login.SetBasicAuth(c.User, c.Password)
	}
	return login.Header
}

// answer is a response that was not an error.
type answer struct {
	status   int
	location string
	body     []byte
}

func (c *Client) do(ctx context.Context, method, address string, body []byte) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	request.Header = c.header()
	request.Header.Set("Content-Type", "application/json")
	return c.send(request)
}

// open returns a response that is not an error. The caller closes its body.
func (c *Client) open(request *http.Request) (*http.Response, error) {
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	return nil, failure(response)
}

func (c *Client) send(request *http.Request) (answer, error) {
	response, err := c.open(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	a := answer{status: response.StatusCode, location: response.Header.Get("Location")}
	a.body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswerBytes))
	return a, err
}

// failure reads an RFC 9457 problem. What is the node's fault, or a proxy's, is not a refusal.
func failure(response *http.Response) error {
	var problem struct {
		Code   op.Code `json:"code"`
		Detail string  `json:"detail"`
	}
	err := json.NewDecoder(io.LimitReader(response.Body, maxProblemBytes)).Decode(&problem)
	switch {
	case err != nil || problem.Code == "":
		return fmt.Errorf("the answer was %s: check that the URL names a node's http or https listener, and starts with https:// for the latter", response.Status)
	case response.StatusCode >= http.StatusInternalServerError:
		return fmt.Errorf("the node answered %s: %s", response.Status, problem.Detail)
	}
	return &op.Refusal{Code: problem.Code, Detail: problem.Detail}
}

func decode[T any](body []byte) (*T, error) {
	into := new(T)
	if err := json.Unmarshal(body, into); err != nil {
		return nil, fmt.Errorf("the answer is not a Waybill node's (%w): check the URL", err)
	}
	return into, nil
}

func get[T any](ctx context.Context, c *Client, path string, query url.Values) (*T, error) {
	a, err := c.do(ctx, http.MethodGet, c.address(path, query), nil)
	if err != nil {
		return nil, err
	}
	return decode[T](a.body)
}

// list yields the items of every page. It ends after the first error.
func list[T any](ctx context.Context, c *Client, path string, query params) iter.Seq2[T, error] {
	type page struct {
		Items []T     `json:"items"`
		Next  *string `json:"next"`
	}
	return func(yield func(T, error) bool) {
		for query := query.with("limit", "500"); ; {
			p, err := get[page](ctx, c, path, url.Values(query))
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range p.Items {
				if !yield(item, nil) {
					return
				}
			}
			if p.Next == nil {
				return
			}
			query = query.with("after", *p.Next)
		}
	}
}

// params is a query string. Its methods return a copy, and leave out what is not set.
type params url.Values

func (p params) with(name, value string) params {
	next := params{}
	maps.Copy(next, p)
	if value != "" {
		next[name] = []string{value}
	}
	return next
}

func (p params) withTime(name string, t time.Time) params {
	if t.IsZero() {
		return p
	}
	return p.with(name, t.UTC().Format(time.RFC3339Nano))
}

func (p params) withNumber(name string, n uint64) params {
	if n == 0 {
		return p
	}
	return p.with(name, strconv.FormatUint(n, 10))
}

// Code is the code of the refusal in err, or "" if there is none.
func Code(err error) op.Code {
	if refusal := op.RefusalOf(err); refusal != nil {
		return refusal.Code
	}
	return ""
}

// mayPass reports whether the same request could succeed later.
func mayPass(err error) bool { return Code(err) == "" || Code(err) == op.Overloaded }

// backoff spaces tries out. Its zero value is ready.
type backoff time.Duration

// pause reports false if ctx ended first.
func (b *backoff) pause(ctx context.Context) bool {
	*b = backoff(min(max(2*time.Duration(*b), firstPause), longestPause))
	select {
	case <-ctx.Done():
		return false
	case <-time.After(time.Duration(*b)):
		return true
	}
}
