// Package orion reads what a running Orion holds, through its API, for a node to import.
package orion

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/protocol/ngsi"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

const (
	pageSize = 1000 // the most that Orion allows
	// partBytes is about how much is sent to the node at a time.
	partBytes  = 4 << 20
	everywhere = "/#"
)

// Source is one tenant of an Orion.
type Source struct {
	URL    string // without /v2
	Tenant string
	Token  string // for X-Auth-Token, if a proxy guards it
	// ServicePaths are paths of subscriptions or registrations under which there may be no entity.
	ServicePaths []string
	HTTP         *http.Client
}

// Result is what a copy has done.
type Result struct {
	Tenant string `json:"tenant"`
	ngsi.ImportResult
	// DefaultPath lists the subscriptions and registrations that were under no known service path, and got the default.
	DefaultPath []string `json:"default_service_path"`
}

// Copy reads the tenant, and gives it to store in parts. It returns the sum of their results.
func (s *Source) Copy(ctx context.Context, store func(*ngsi.Import) (ngsi.ImportResult, error)) (Result, error) {
	c := &copier{Source: s, store: store, part: ngsi.Import{Tenant: s.Tenant}, scopes: map[string]bool{"/": true}}
	c.total.Tenant, c.total.Problems, c.total.DefaultPath = cmp.Or(s.Tenant, wire.DefaultTenant), []string{}, []string{}
	for _, path := range s.ServicePaths {
		c.addScopes(strings.TrimSuffix(path, everywhere))
	}
	err := c.copyEntities(ctx)
	if err == nil {
		err = c.copyDocuments(ctx, "subscriptions", everywhere, &c.part.Subscriptions)
	}
	if err == nil {
		err = c.copyDocuments(ctx, "registrations", "/", &c.part.Registrations)
	}
	if err == nil {
		err = c.flush()
	}
	return c.total, err
}

type copier struct {
	*Source
	store  func(*ngsi.Import) (ngsi.ImportResult, error)
	part   ngsi.Import
	bytes  int
	total  Result
	scopes map[string]bool // those that a subscription or a registration may have
}

// item has the fields of an entity, a subscription or a registration that are needed here.
type item struct {
	ID   string
	Path string
	text json.RawMessage
}

func (it *item) UnmarshalJSON(text []byte) error {
	var fields map[string]json.RawMessage // A struct would also match an attribute named ID.
	if err := json.Unmarshal(text, &fields); err != nil {
		return err
	}
	var path struct {
		Value string `json:"value"`
	}
	_ = json.Unmarshal(fields["servicePath"], &path) // Only an entity has one.
	it.Path, it.text = path.Value, slices.Clone(text)
	return json.Unmarshal(fields["id"], &it.ID)
}

func (c *copier) addScopes(path string) {
	for ; strings.HasPrefix(path, "/") && path != "/"; path = path[:strings.LastIndexByte(path, '/')] {
		c.scopes[path], c.scopes[path+everywhere] = true, true
	}
}

// copyEntities reads each page twice, as ngsi.ImportedEntity needs. Pages are found by their offsets, so an entity
// that is deleted meanwhile, as one that expires is, makes another go missing. The count shows that.
func (c *copier) copyEntities(ctx context.Context) error {
	plain := url.Values{"attrs": {"*,dateExpires"}, "options": {"skipForwarding,count"}}
	withBuiltins := url.Values{
		"attrs": {"*,dateCreated,dateModified,dateExpires,servicePath"}, "metadata": {"*,dateCreated,dateModified"}, "options": {"skipForwarding"},
	}
	errChanged := errors.New("entities were created or deleted in Orion during the import: stop its writers, and run the import again")
	var firstCount string
	for offset := 0; ; offset += pageSize {
		entities, count, err := c.get(ctx, "entities", everywhere, plain, offset)
		if err != nil {
			return err
		}
		shown, _, err := c.get(ctx, "entities", everywhere, withBuiltins, offset)
		if err != nil {
			return err
		}
		firstCount = cmp.Or(firstCount, count)
		if count != firstCount || !slices.EqualFunc(entities, shown, func(a, b item) bool { return a.ID == b.ID }) {
			return errChanged
		}
		for i, entity := range shown {
			if _, err := wire.ParseScope(entity.Path); err == nil {
				c.addScopes(entity.Path)
			}
			c.part.Entities = append(c.part.Entities, ngsi.ImportedEntity{Entity: entities[i].text, WithBuiltins: entity.text})
			if err := c.added(len(entities[i].text) + len(entity.text)); err != nil {
				return err
			}
		}
		if len(entities) < pageSize {
			return nil
		}
	}
}

// copyDocuments copies subscriptions or registrations. Orion does not show their service paths, but lists them by
// path, so each likely path is asked for. What is under none of them gets the default one.
func (c *copier) copyDocuments(ctx context.Context, kind, defaultScope string, into *[]ngsi.ScopedDocument) error {
	var all []item
	var err error
	scopeOf := map[string]string{}
	for _, scope := range append([]string{""}, slices.Sorted(maps.Keys(c.scopes))...) {
		if err != nil || kind == "registrations" && strings.HasSuffix(scope, everywhere) {
			continue
		}
		err = c.each(ctx, kind, scope, func(document item) {
			if _, isKnown := scopeOf[document.ID]; !isKnown {
				all = append(all, document)
			}
			scopeOf[document.ID] = scope
		})
	}
	for i := 0; i < len(all) && err == nil; i++ {
		if scopeOf[all[i].ID] == "" {
			c.total.DefaultPath = append(c.total.DefaultPath, all[i].ID)
		}
		*into = append(*into, ngsi.ScopedDocument{ServicePath: cmp.Or(scopeOf[all[i].ID], defaultScope), Document: all[i].text})
		err = c.added(len(all[i].text))
	}
	return err
}

func (c *copier) added(bytes int) error {
	c.bytes += bytes
	if c.bytes < partBytes {
		return nil
	}
	return c.flush()
}

func (c *copier) flush() error {
	result, err := c.store(&c.part)
	c.total.Entities += result.Entities
	c.total.Subscriptions += result.Subscriptions
	c.total.Registrations += result.Registrations
	c.total.Problems = append(c.total.Problems, result.Problems...)
	c.part, c.bytes = ngsi.Import{Tenant: c.Tenant}, 0
	return err
}

// each visits every item of a list, page by page.
func (s *Source) each(ctx context.Context, kind, scope string, visit func(item)) error {
	for offset := 0; ; offset += pageSize {
		items, _, err := s.get(ctx, kind, scope, url.Values{}, offset)
		for _, next := range items {
			visit(next)
		}
		if err != nil || len(items) < pageSize {
			return err
		}
	}
}

// get returns one page of a list, and the length of the whole if the parameters ask for that.
func (s *Source) get(ctx context.Context, kind, scope string, parameters url.Values, offset int) (items []item, count string, err error) {
	parameters.Set("limit", strconv.Itoa(pageSize))
	parameters.Set("offset", strconv.Itoa(offset))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+"/v2/"+kind+"?"+parameters.Encode(), nil)
	if err != nil {
		return nil, "", err
	}
	for name, text := range map[string]string{wire.TenantHeader: s.Tenant, wire.PathHeader: scope, wire.TokenHeader: s.Token} {
		if text != "" {
			request.Header.Set(name, text)
		}
	}
	answer, err := s.HTTP.Do(request)
	if err != nil {
		return nil, "", fmt.Errorf("cannot reach Orion (%w): check that it runs, and its URL", err)
	}
	defer func() { _ = answer.Body.Close() }()
	if answer.StatusCode != http.StatusOK {
		detail, _ := io.ReadAll(io.LimitReader(answer.Body, 200))
		return nil, "", fmt.Errorf("%s answered %s (%q): check that it is an Orion, and that you may read it", request.URL.Redacted(), answer.Status, detail)
	}
	if err := json.NewDecoder(answer.Body).Decode(&items); err != nil {
		return nil, "", fmt.Errorf("%s does not answer as Orion does (%w): check the URL", request.URL.Redacted(), err)
	}
	return items, answer.Header.Get(wire.CountHeader), nil
}
