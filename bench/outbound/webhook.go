package outbound

// This file posts numbered messages to a receiver in this process.

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/bench/scale"
)

const (
	// postsPerSecond sizes a run, so that it lasts about as long as --duration says.
	postsPerSecond = 15_000
	sampleInterval = 100 * time.Millisecond
	stallTimeout   = time.Minute
)

// receiver refuses every request until it is opened. Then it expects the bodies that scale.Fill sends, each once and in order.
type receiver struct {
	*httptest.Server
	open  atomic.Bool
	count int64
	next  atomic.Int64
	done  chan error
}

func startReceiver(count int) *receiver {
	rc := &receiver{count: int64(count), done: make(chan error, 1)}
	rc.Server = httptest.NewServer(rc)
	return rc
}

func body(n int64) []byte { return fmt.Appendf(nil, "%0*d", load.DefaultPayload, n) }

func (rc *receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	got, err := io.ReadAll(r.Body)
	if !rc.open.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	n := rc.next.Add(1) - 1
	if err == nil && !bytes.Equal(got, body(n)) {
		err = fmt.Errorf("request %d has the body %s", n, got)
	}
	if err != nil || n == rc.count-1 {
		select {
		case rc.done <- err:
		default:
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

func (rc *receiver) wait(ctx context.Context, sample func()) error {
	seen, progress := int64(0), time.Now()
	for tick := time.Tick(sampleInterval); time.Since(progress) < stallTimeout; {
		sample()
		select {
		case err := <-rc.done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
		}
		if n := rc.next.Load(); n > seen {
			seen, progress = n, time.Now()
		}
	}
	return fmt.Errorf("nothing was posted for %s, after %d messages", stallTimeout, seen)
}

func postsOfRun(r *rig.Rig) int { return int(r.Duration.Seconds()*postsPerSecond) + 1 }

func webhookRate(ctx context.Context, r *rig.Rig, dir string) (float64, error) {
	d, err := drainWebhook(ctx, r, dir, postsOfRun(r))
	return d.rate, err
}

func drainWebhook(ctx context.Context, r *rig.Rig, dir string, count int) (drained, error) {
	rc := startReceiver(count)
	defer rc.Close()
	if err := os.WriteFile(filepath.Join(dir, "secret"), []byte("whsec_"+strings.Repeat("A", 32)), 0o600); err != nil {
		return drained{}, err
	}
	node, err := r.Lone(ctx, dir, nil, fmt.Sprintf(`webhooks={name: bench, url: %q, secret_file: secret, retry_max: 50ms, topics: "#"}`, rc.URL))
	if err != nil {
		return drained{}, err
	}
	defer node.Stop()
	if err := scale.Fill(node.MQTT, count); err != nil {
		return drained{}, err
	}
	rc.open.Store(true)
	return measureDrain(node, count, func(sample func()) error { return rc.wait(ctx, sample) })
}

func bareClientRate(ctx context.Context, r *rig.Rig, _ string) (float64, error) {
	rc := startReceiver(postsOfRun(r))
	defer rc.Close()
	rc.open.Store(true)
	start := time.Now()
	for n := range rc.count {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, rc.URL, bytes.NewReader(body(n)))
		if err != nil {
			return 0, err
		}
		answer, err := rc.Client().Do(request)
		if err != nil {
			return 0, err
		}
		_ = answer.Body.Close()
	}
	return float64(rc.count) / time.Since(start).Seconds(), <-rc.done
}
