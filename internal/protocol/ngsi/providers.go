package ngsi

// This file asks registered providers for the attributes that they hold. No lock is held meanwhile, since a provider
// may write to the same entity before it answers.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/deliver"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

const (
	parallelProviders = 8
	maxProviderBytes  = 8 << 20
	// forwardMark is added to the correlator at each hop, and maxForwards ends a loop of registrations.
	forwardMark = "; cbfwd=1"
	maxForwards = 3
)

// newProviderClient returns a client that dials only the targets, and follows no redirect.
func newProviderClient(targets deliver.Targets) *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext:         func(ctx context.Context, _, address string) (net.Conn, error) { return targets.Dial(ctx, address) },
			MaxIdleConnsPerHost: parallelProviders, IdleConnTimeout: time.Minute,
		},
	}
}

func (q *request) mayForward() bool { return strings.Count(q.correlator, "cbfwd=") < maxForwards }

// isHonoured reports whether a registration's owner may write an entity, and so may answer for it.
func (q *request) isHonoured(r *entity.Registration, key model.Key) bool {
	return q.ownerMay(mayWrite, &r.Document, key)
}

// callProvider posts to a provider, and returns the body of a successful answer.
func (q *request) callProvider(ctx context.Context, r *entity.Registration, route string, body []byte) ([]byte, error) {
	address, err := url.Parse(r.URL)
	if err != nil {
		return nil, err
	}
	// Without a path this gives //op/update. That is what IoT Agents listen on, and they refuse /op/update.
	address.Path, address.RawPath = cmp.Or(address.Path, "/")+route, ""
	ctx, cancel := context.WithTimeout(ctx, deliver.DefaultTimeout)
	defer cancel()
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	call.Header = http.Header{
		"Content-Type": {jsonType + "; charset=utf-8"}, "Accept": {jsonType}, "User-Agent": {"waybill"},
		wire.PathHeader: {string(r.Scope)}, wire.CorrelatorHeader: {q.forwardedCorrelator()},
	}
	if q.tenant != wire.DefaultTenant {
		call.Header.Set(wire.TenantHeader, q.tenant)
	}
	if token := q.header(wire.TokenHeader); token != "" {
		call.Header.Set(wire.TokenHeader, token)
	}
	answer, err := q.providers.Load().Do(call)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // The URL may hold its owner's secret.
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = answer.Body.Close() }()
	if answer.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered with status %d", answer.StatusCode)
	}
	return io.ReadAll(io.LimitReader(answer.Body, maxProviderBytes))
}

// forwardedCorrelator stays short enough to be kept by the next hop, so that the hops can be counted.
func (q *request) forwardedCorrelator() string {
	root, _, _ := strings.Cut(q.correlator, ";")
	return root[:min(len(root), maxCorrelator/2)] + strings.Repeat(forwardMark, strings.Count(q.correlator, "cbfwd=")+1)
}

// readProviders lists the registrations that a read may have to ask: for one id or, if that is empty, for any.
func (q *request) readProviders(id string) []*entity.Registration {
	if q.has(optionSkipForwarding) || !q.mayForward() {
		return nil
	}
	return slices.DeleteFunc(q.entities.Providers(q.tenant, id), func(r *entity.Registration) bool {
		return !r.Reads || !q.inScope(string(r.Scope)) || q.opt.Principal(&r.Document) == nil
	})
}

// question is one request to a provider. It serves all the registrations that differ only in their entities.
type question struct {
	registrations []*entity.Registration
	body          wire.Query
	answer        value.Value
}

// askProviders adds to the local entities what providers hold of the wanted attributes, and returns the entities that
// only providers have. A provider that fails is left out.
func (q *request) askProviders(providers []*entity.Registration, subjects query.Subjects, wanted []string, local []model.Entity) (remote []model.Entity) {
	shown := make(map[model.Key]*model.Entity, len(local))
	for i := range local {
		shown[local[i].Key] = &local[i]
	}
	questions := q.questionsFor(providers, subjects, wanted, shown)
	ctx, cancel := context.WithTimeout(q.ctx, searchTimeout)
	defer cancel()
	var asking errgroup.Group
	asking.SetLimit(parallelProviders)
	for _, next := range questions {
		asking.Go(func() error {
			body, err := q.callProvider(ctx, next.registrations[0], "/op/query", wire.Encode(&next.body))
			if err == nil {
				next.answer, err = value.Parse(body)
			}
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		q.opt.Log.Info("left a provider out of an answer", "tenant", q.tenant, "error", err)
	}
	var added []*model.Entity
	for _, asked := range questions {
		for item := range asked.answer.Items() {
			key, attrs := q.acceptAnswer(asked, subjects, item)
			if len(attrs) > 0 && shown[key] == nil && !q.isLocal(key) {
				shown[key] = &model.Entity{Key: key}
				added = append(added, shown[key])
			}
			if e := shown[key]; e != nil {
				e.Attrs = append(e.Attrs, slices.DeleteFunc(attrs, func(a model.Attr) bool { return e.Attr(a.Name) != nil })...)
				model.SortAttrs(e.Attrs)
			}
		}
	}
	for _, e := range added {
		remote = append(remote, *e)
	}
	return remote
}

func (q *request) isLocal(key model.Key) bool {
	found, _ := q.entities.Get(q.ctx, q.tenant, key.ID, func(other model.Key) bool { return other == key })
	return len(found) > 0
}

func (q *request) questionsFor(providers []*entity.Registration, subjects query.Subjects, wanted []string, shown map[model.Key]*model.Entity) (questions []*question) {
	byProvider := map[string]*question{}
	for _, r := range providers {
		attrs, isWanted := attrsToAsk(r, wanted)
		if !isWanted {
			continue
		}
		selectors := slices.DeleteFunc(overlap(r.Subjects, subjects), func(s wire.Selector) bool {
			if s.ID == nil || s.Type == nil {
				return false
			}
			key := model.Key{Path: string(r.Scope), ID: *s.ID, Type: *s.Type}
			if e := shown[key]; e != nil {
				return len(attrs) > 0 && !slices.ContainsFunc(attrs, func(name string) bool { return e.Attr(name) == nil })
			}
			return !q.mayRead(key) || !q.isHonoured(r, key) || q.isLocal(key) // One that is local is on another page, or filtered out.
		})
		if len(selectors) == 0 {
			continue
		}
		name := strings.Join(append([]string{r.URL, string(r.Scope)}, attrs...), " ")
		if byProvider[name] == nil {
			byProvider[name] = &question{body: wire.Query{Attrs: append([]string{}, attrs...)}}
			questions = append(questions, byProvider[name])
		}
		next := byProvider[name]
		next.registrations, next.body.Entities = append(next.registrations, r), append(next.body.Entities, selectors...)
	}
	return questions
}

// attrsToAsk returns the wanted attributes that a registration covers. None means all.
func attrsToAsk(r *entity.Registration, wanted []string) (attrs []string, isWanted bool) {
	if len(wanted) == 0 || slices.Contains(wanted, "*") {
		return r.Attrs, true
	}
	attrs = slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return !r.Covers(name) })
	return attrs, len(attrs) > 0
}

// overlap names the entities that both a registration and a read are about.
func overlap(registered, asked query.Subjects) (selectors []wire.Selector) {
	askedSelectors := asked.Selectors()
	if len(askedSelectors) == 0 {
		askedSelectors = []query.Selector{{}}
	}
	for _, r := range registered.Selectors() {
		for _, a := range askedSelectors {
			if r.ID != "" && !a.MatchesID(r.ID) || len(r.Types) > 0 && !a.MatchesType(r.Types[0]) || len(selectors) >= maxLimit {
				continue
			}
			both := wire.Selector{IDPattern: new(a.IDPattern.String())}
			if id := cmp.Or(r.ID, a.ID); id != "" {
				both = wire.Selector{ID: &id}
			}
			switch {
			case len(r.Types) > 0:
				both.Type = &r.Types[0]
			case len(a.Types) == 1:
				both.Type = &a.Types[0]
			}
			selectors = append(selectors, both)
		}
	}
	return selectors
}

// acceptAnswer reads one entity of a provider's answer, and keeps only what the provider was asked, and may answer for.
func (q *request) acceptAnswer(asked *question, subjects query.Subjects, item value.Value) (model.Key, []model.Attr) {
	key, attrs, err := wire.Reader{Unrestricted: true}.Entity(item)
	key.Path, key.Type = string(asked.registrations[0].Scope), cmp.Or(key.Type, wire.DefaultEntityType)
	covers := func(r *entity.Registration) bool { return r.Subjects.Matches(key.ID, key.Type) && q.isHonoured(r, key) }
	if err != nil || !subjects.Matches(key.ID, key.Type) || !q.mayRead(key) || !slices.ContainsFunc(asked.registrations, covers) {
		return key, nil
	}
	return key, slices.DeleteFunc(attrs, func(a model.Attr) bool {
		return len(asked.body.Attrs) > 0 && !slices.Contains(asked.body.Attrs, a.Name)
	})
}
