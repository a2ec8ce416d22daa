package rig

// Calls to a Waybill node's HTTP listener.

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// Call returns the body of an answer, which must be 200.
func (s *Server) Call(ctx context.Context, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.HTTP+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Transport: s.Transport}).Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

// Metrics returns the values of the named metrics, each written with its labels as /metrics writes it.
func (s *Server) Metrics(ctx context.Context, names ...string) ([]float64, error) {
	page, err := s.Call(ctx, http.MethodGet, "/metrics", "")
	if err != nil {
		return nil, err
	}
	values := make([]float64, len(names))
	for i, name := range names {
		_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
		value, _, _ := strings.Cut(rest, "\n")
		if values[i], err = strconv.ParseFloat(value, 64); err != nil {
			return nil, fmt.Errorf("the node has no metric %s", name)
		}
	}
	return values, nil
}
