package ledger

// What privacy costs: ops with a private value beside plain ones, and a file beside a plain TLS copy.

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
)

const attachmentBytes = 100 << 20

// privateCreates is Creates with a price that the subscriber's member may read.
func privateCreates(publisher int, n uint64, stamp string) (topic, payload string) {
	topic, payload = Creates("order")(publisher, n, stamp)
	return topic, fmt.Sprintf(`%s,"private":{"price":{"value":{"eur":%d},"readers":["m3"]}}}`, strings.TrimSuffix(payload, "}"), n)
}

func privateValues(ctx context.Context, r *rig.Rig) error {
	var rates [2]float64
	for i, ops := range []compose{Creates("order"), privateCreates} {
		var runs []float64
		for range r.Runs {
			rate, err := rateOf(ctx, r, ops)
			if err != nil {
				return err
			}
			runs = append(runs, rate)
		}
		rates[i] = rig.Median(runs, func(rate float64) float64 { return rate })
	}
	r.Printf("Ops with one private value commit at %s a second, and plain ones at %s: a ratio of %.2f.",
		rig.Count(rates[1]), rig.Count(rates[0]), rates[1]/rates[0])
	return nil
}

// rateOf counts the time until the reader's node has fetched every value, too.
func rateOf(ctx context.Context, r *rig.Rig, ops compose) (float64, error) {
	n, err := startNetwork(ctx, r)
	if err != nil {
		return 0, err
	}
	defer n.Stop()
	var result load.Result
	err = n.drive(ctx, ops, busy, func(g *load.Generator) (err error) {
		if _, err = g.Run(ctx, time.Second); err == nil {
			result, err = g.Run(ctx, max(minRun, r.Duration))
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = awaitFetched(ctx, n.to)
	return float64(result.Delivered) / (result.Elapsed + time.Since(began)).Seconds(), err
}

// awaitFetched waits until a node lacks nothing.
func awaitFetched(ctx context.Context, s *rig.Server) error {
	for {
		values, err := s.Metrics(ctx, "waybill_private_missing")
		if err != nil || values[0] == 0 {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// awaitFile waits for the start of a download, which a node answers once it has the whole file on disk.
func awaitFile(ctx context.Context, s *rig.Server, name string) error {
	for {
		file, err := clientOf(s).File(ctx, "order", name, 0)
		if err == nil {
			return file.Close()
		}
		if client.Code(err) != op.NotFound { // The node may be a block behind.
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

// fileTimes are those of one run.
type fileTimes struct{ plain, upload, fetch time.Duration }

func privateFile(ctx context.Context, r *rig.Rig) error {
	n, err := startNetwork(ctx, r)
	if err != nil {
		return err
	}
	defer n.Stop()
	dir, err := r.Dir()
	if err != nil {
		return err
	}
	content := make([]byte, attachmentBytes)
	_, _ = rand.Read(content) // It never fails.
	source, writer := filepath.Join(dir, "source"), clientOf(n.from)
	if err := errors.Join(saveSynced(source, bytes.NewReader(content)), n.settle(ctx)); err != nil {
		return err
	}
	if _, err := writer.Submit(ctx, op.Op{Op: op.Create, Asset: "order"}); err != nil {
		return err
	}
	runs := make([]fileTimes, r.Runs)
	for i := range runs {
		run, name := &runs[i], fmt.Sprint("file-", i)
		if run.plain, err = timeTLSCopy(ctx, source, filepath.Join(dir, name)); err != nil {
			return err
		}
		began := time.Now()
		_, err = writer.Attach(ctx, client.Attachment{Asset: "order", Name: name, Content: bytes.NewReader(content), Readers: []string{"m3"}})
		run.upload = time.Since(began)
		if err == nil {
			err = awaitFile(ctx, n.to, name)
		}
		if err != nil {
			return err
		}
		run.fetch = time.Since(began) - run.upload
		r.Logf("%+v", *run)
	}
	t := rig.Median(runs, func(t fileTimes) float64 { return t.plain.Seconds() / t.fetch.Seconds() })
	r.Printf("A file of 100 MiB is on a reader's disk %s after its commit, and a plain TLS copy takes %s: a ratio of speeds of %.2f. "+
		"Uploading and committing it first takes %s.", rig.Delay(t.fetch), rig.Delay(t.plain), t.plain.Seconds()/t.fetch.Seconds(), rig.Delay(t.upload))
	return nil
}

// timeTLSCopy copies a file over HTTPS on loopback, and syncs the copy.
func timeTLSCopy(ctx context.Context, from, to string) (time.Duration, error) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, from) }))
	defer server.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	response, err := server.Client().Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	err = saveSynced(to, response.Body)
	return time.Since(began), err
}

func saveSynced(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}
