package wire

// This file reads and writes registrations.

import (
	"cmp"
	"net/url"
	"slices"

	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

// Registration is a registration as clients write and read it. It is also the stored Spec, less its id.
type Registration struct {
	ID           string        `json:"id,omitzero"`
	Description  *string       `json:"description,omitzero"`
	Expires      *string       `json:"expires,omitzero"`
	DataProvided *DataProvided `json:"dataProvided,omitzero"`
	Provider     *Provider     `json:"provider,omitzero"`
	Status       *string       `json:"status,omitzero"`
}

// DataProvided says what a registration covers.
type DataProvided struct {
	Entities   []Selector  `json:"entities"`
	Attrs      []string    `json:"attrs"`
	Expression value.Value `json:"expression,omitzero"`
}

// Provider says where a registration's requests go.
type Provider struct {
	HTTP struct {
		URL string `json:"url"`
	} `json:"http"`
	Mode             *string `json:"supportedForwardingMode"`
	LegacyForwarding bool    `json:"legacyForwarding"`
}

// Prepare checks a registration, fills in its defaults, and returns its Spec and the URL of its provider.
func (r *Registration) Prepare() (spec []byte, provider *url.URL, err error) {
	if _, provider, err = r.compile(); err != nil {
		return nil, nil, err
	}
	r.ID = ""
	return Encode(r), provider, nil
}

// CompileRegistration reads a stored registration.
func CompileRegistration(d *entity.Document) (*entity.Provider, error) {
	r, err := DecodeSpec[Registration](d)
	if err != nil {
		return nil, err
	}
	provider, _, err := r.compile()
	return provider, err
}

func (r *Registration) compile() (*entity.Provider, *url.URL, error) {
	if r.DataProvided == nil || r.Provider == nil || len(r.DataProvided.Entities) == 0 {
		return nil, nil, Invalid("a registration needs dataProvided, with entities, and a provider")
	}
	r.Status, r.Provider.Mode = cmp.Or(r.Status, new("active")), cmp.Or(r.Provider.Mode, new("all"))
	mode, isActive := *r.Provider.Mode, *r.Status == "active"
	hasPattern := func(s Selector) bool { return s.TypePattern != nil || s.IDPattern != nil && *s.IDPattern != ".*" }
	switch {
	case !isActive && *r.Status != "inactive":
		return nil, nil, Invalid("the status must be active or inactive")
	case !slices.Contains([]string{"all", "query", "update", "none"}, mode):
		return nil, nil, Invalid("supportedForwardingMode must be all, query, update or none")
	case r.Provider.LegacyForwarding:
		return nil, nil, Errorf(NotImplemented, "legacyForwarding is NGSIv1, which is not supported")
	case r.DataProvided.Expression.Kind != value.Absent || slices.ContainsFunc(r.DataProvided.Entities, hasPattern):
		return nil, nil, Errorf(NotImplemented, "a registration can have no expression, and no pattern but the idPattern .*")
	}
	subjects, subjectsErr := CompileSelectors(r.DataProvided.Entities)
	attrs, attrsErr := CheckNames("attrs", r.DataProvided.Attrs)
	expires, expiresErr := compileExpiry(&r.Expires)
	address, urlErr := ParseURL(r.Provider.HTTP.URL, "http", "https")
	return &entity.Provider{
		Subjects: subjects, Attrs: attrs, URL: r.Provider.HTTP.URL, Expires: expires,
		Reads: isActive && (mode == "all" || mode == "query"), Writes: isActive && (mode == "all" || mode == "update"),
	}, address, cmp.Or(subjectsErr, attrsErr, expiresErr, urlErr, checkDescription(&r.Description))
}

// ShowRegistration returns a stored registration as clients read it.
func ShowRegistration(stored *entity.Registration) ([]byte, error) {
	r, err := DecodeSpec[Registration](&stored.Document)
	if err != nil {
		return nil, err
	}
	if r.ID = stored.ID; stored.Expired {
		r.Status = new(string(entity.Expired))
	}
	return Encode(r), nil
}
