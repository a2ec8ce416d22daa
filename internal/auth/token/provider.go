package token

// This file fetches what an identity provider publishes, and keeps it while the provider is down.

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"
	"golang.org/x/time/rate"
)

const (
	// refreshInterval bounds how long a key is still accepted after the provider has withdrawn it.
	refreshInterval = 5 * time.Minute
	// minFetchInterval is the least time between two fetches that clients cause, and between two attempts to refresh.
	minFetchInterval = 10 * time.Second
	requestTimeout   = 5 * time.Second
	maxKeySetSize    = 1 << 20
)

// KeyCache keeps a provider's key set across restarts and reloads. source names where the keys came from.
type KeyCache interface {
	// Load returns nil unless the last Save was for the same source.
	Load(source string) []byte
	Save(source string, keySet []byte)
}

type provider struct {
	issuer, jwksURL string
	publishesKeys   bool // false if all keys are in the file
	discovers       bool
	client          *http.Client
	cache           KeyCache // may be nil
	log             *slog.Logger
	codeExchanges   *rate.Limiter

	published atomic.Pointer[[]jose.JSONWebKey]
	endpoint  atomic.Pointer[oauth2.Endpoint]

	fetching    sync.Mutex // held during a fetch; guards the rest
	nextRefresh time.Time
	nextDemand  time.Time
	failing     bool
}

func newProvider(s Settings) *provider {
	discoversKeys := s.JWKSURL == "" && len(s.FileKeys) == 0
	return &provider{
		issuer: s.Issuer, jwksURL: s.JWKSURL, publishesKeys: discoversKeys || s.JWKSURL != "", discovers: discoversKeys || s.ClientID != "",
		client: &http.Client{Timeout: requestTimeout}, log: slog.New(slog.DiscardHandler),
		codeExchanges: rate.NewLimiter(codeExchangesPerSecond, codeExchangeBurst),
	}
}

func (p *provider) source() string { return p.issuer + " " + p.jwksURL }

func (p *provider) keys() []jose.JSONWebKey {
	if keys := p.published.Load(); keys != nil {
		return *keys
	}
	return nil
}

// Start gives the verifier a log, and the keys that it knew before. Call it before the first use.
func (v *Verifier) Start(cache KeyCache, log *slog.Logger) {
	p := v.provider
	p.cache, p.log = cache, log
	if keys, err := parsePublishedKeys(cache.Load(p.source())); err == nil && p.publishesKeys {
		p.published.Store(&keys)
	}
}

// RefreshIfDue fetches the provider's keys if they are old. Call it every few seconds.
func (v *Verifier) RefreshIfDue(ctx context.Context) {
	p := v.provider
	p.fetching.Lock()
	defer p.fetching.Unlock()
	if !time.Now().Before(p.nextRefresh) {
		p.fetch(ctx)
	}
}

// fetchOnDemand is for a client that needs what the provider may have published since the last fetch. It waits for a
// fetch that is under way. However many clients ask, the provider is asked once in minFetchInterval.
func (p *provider) fetchOnDemand(ctx context.Context) {
	p.fetching.Lock()
	defer p.fetching.Unlock()
	if !time.Now().Before(p.nextDemand) {
		p.fetch(context.WithoutCancel(ctx)) // Others wait for it too.
		p.nextDemand = time.Now().Add(minFetchInterval)
	}
}

// fetch keeps what is known if it fails. The caller holds fetching.
func (p *provider) fetch(ctx context.Context) {
	err := p.download(ctx)
	switch {
	case err != nil && !p.failing && ctx.Err() == nil:
		p.log.Warn("cannot fetch the identity provider's keys; those that are known keep working", "known", len(p.keys()), "error", err)
	case err == nil && p.failing:
		p.log.Info("the identity provider answers again")
	}
	p.failing, p.nextRefresh = err != nil, time.Now().Add(refreshInterval)
	if p.failing {
		p.nextRefresh = time.Now().Add(minFetchInterval)
	}
}

func (p *provider) download(ctx context.Context) error {
	if p.jwksURL != "" {
		if err := p.downloadKeys(ctx, p.jwksURL); err != nil {
			return err
		}
	}
	if !p.discovers {
		return nil
	}
	discovered, err := oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.issuer)
	if err != nil {
		return fmt.Errorf("discovery at auth.jwt.issuer: %w", err)
	}
	p.endpoint.Store(new(discovered.Endpoint()))
	if p.jwksURL != "" || !p.publishesKeys {
		return nil
	}
	var metadata struct {
		JWKSURL string `json:"jwks_uri"`
	}
	if err := discovered.Claims(&metadata); err != nil {
		return err
	}
	return p.downloadKeys(ctx, metadata.JWKSURL)
}

func (p *provider) downloadKeys(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	keySet, err := io.ReadAll(io.LimitReader(response.Body, maxKeySetSize))
	if err != nil {
		return err
	}
	keys, err := parsePublishedKeys(keySet)
	if err != nil {
		return fmt.Errorf("%s: %w", url, err)
	}
	p.published.Store(&keys)
	if p.cache != nil {
		p.cache.Save(p.source(), keySet)
	}
	return nil
}
