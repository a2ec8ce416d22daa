package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
)

// slowNode takes an op without a quorum, and answers the nth question about its result with ask.
func slowNode(t *testing.T, ask func(n int64, w http.ResponseWriter)) *client.Client {
	var posts, asks atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && r.URL.Path == "/v1/ops/x" {
			ask(asks.Add(1), w)
			return
		}
		if count := posts.Add(1); count > 1 {
			t.Errorf("the op was sent %d times, want once", count)
		}
		w.Header().Set("Location", "/v1/ops/x")
		w.WriteHeader(http.StatusAccepted)
	}))
	t.Cleanup(server.Close)
	return &client.Client{URL: server.URL}
}

func TestSubmitWaitsThroughALostQuorumAndARestart(t *testing.T) {
	c := slowNode(t, func(n int64, w http.ResponseWriter) {
		switch n {
		case 1:
			w.WriteHeader(http.StatusAccepted)
		case 2:
			panic(http.ErrAbortHandler)
		default:
			fmt.Fprint(w, `{"ok":false,"code":"not_holder"}`)
		}
	})
	if _, err := c.Submit(t.Context(), op.Op{Op: op.Close, Asset: "a"}); client.Code(err) != op.NotHolder {
		t.Fatalf("got the error %v, want the code %s", err, op.NotHolder)
	}
}

func TestAnOpWithoutAResultIsNeverCalledRefused(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	for _, ask := range []func(int64, http.ResponseWriter){
		func(_ int64, w http.ResponseWriter) {
			http.Error(w, `{"code":"unauthenticated"}`, http.StatusUnauthorized)
		},
		func(int64, http.ResponseWriter) { giveUp(); panic(http.ErrAbortHandler) },
	} {
		_, err := slowNode(t, ask).Submit(ctx, op.Op{Op: op.Close, Asset: "a"})
		if unsettled, ok := errors.AsType[*client.UnsettledError](err); !ok || !unsettled.Journalled || unsettled.OpID == "" || client.Code(err) != "" {
			t.Errorf("%#v", err)
		}
	}
}
