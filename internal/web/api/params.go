package api

// This file parses query parameters.

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const (
	// dataPrefix starts the name of a parameter that filters by a field of an asset's data.
	dataPrefix = "data."

	defaultWait = 10 * time.Second
	maxWait     = 5 * time.Minute
)

// checkParams refuses unknown, repeated and malformed parameters, so that a misspelt filter is not taken for no filter.
func checkParams(r *http.Request, known []string) error {
	given, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return op.Refuse(op.Invalid, "the query cannot be read (%v): percent-encode its values", err)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		kind := name
		if strings.HasPrefix(name, dataPrefix) && name != dataPrefix {
			kind = dataPrefix + "FIELD"
		}
		if !slices.Contains(known, kind) {
			return op.Refuse(op.Invalid, "there is no parameter %s here: this route takes %s", canon.Quote(name), cmp.Or(strings.Join(known, ", "), "none"))
		}
		if len(given[name]) > 1 {
			return op.Refuse(op.Invalid, "%s is given more than once: give one value", canon.Quote(name))
		}
	}
	return nil
}

// pageParams parses the parameters limit and after.
func pageParams(r *http.Request) (gateway.Page, error) {
	page, err := call.PageParams(r)
	return gateway.Page{After: page.After, Limit: page.Limit}, err
}

// versionParam parses the parameter version. It returns 0 if the parameter was not given.
func versionParam(r *http.Request) (uint64, error) {
	text := r.URL.Query().Get("version")
	n, err := strconv.ParseUint(text, 10, 64)
	if text != "" && (err != nil || n == 0) {
		return 0, op.Refuse(op.Invalid, "version is %s: it must be a whole number from 1", canon.Quote(text))
	}
	return n, nil
}

// boolParam parses a parameter that is true or false. It returns nil if the parameter was not given.
func boolParam(r *http.Request, name string) (*bool, error) {
	if !r.URL.Query().Has(name) {
		return nil, nil
	}
	text := r.URL.Query().Get(name)
	value, err := strconv.ParseBool(text)
	if err != nil {
		return nil, op.Refuse(op.Invalid, "%s is %s: it must be true or false", name, canon.Quote(text))
	}
	return &value, nil
}

// waitParam parses the parameter wait, which is a duration or a number of seconds.
func waitParam(r *http.Request) (time.Duration, error) {
	text := r.URL.Query().Get("wait")
	if text == "" {
		return defaultWait, nil
	}
	wait, err := time.ParseDuration(text)
	if err != nil {
		wait, err = time.ParseDuration(text + "s")
	}
	if err != nil || wait < 0 || wait > maxWait {
		return 0, op.Refuse(op.Invalid, "wait is %s: it must be from 0s to %v, such as 30s", canon.Quote(text), maxWait)
	}
	return wait, nil
}

// timeBoundParam parses since or until. It returns 0, which means no bound, only if the parameter was not given.
func timeBoundParam(r *http.Request, name string) (op.Time, error) {
	t, err := call.TimeParam(r, name)
	if t.IsZero() {
		return 0, err
	}
	return max(1, op.TimeOf(t)), nil
}
