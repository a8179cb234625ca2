//go:build linux

package targets

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func addressOf(t *testing.T, server *httptest.Server) *url.URL {
	t.Helper()
	address, err := url.Parse(server.URL + "/mcp?key=secret")
	must(t, err)
	return address
}

func TestAPortThatAcceptsAndDropsIsNotReady(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI != "/mcp" {
			t.Errorf("asked for %s", r.RequestURI)
		}
		if requests.Add(1) <= 3 {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	must(t, WaitAnswering(t.Context(), addressOf(t, server), false, nil))
	if n := requests.Load(); n != 4 {
		t.Errorf("ready after %d requests, of which the fourth is the first with an answer", n)
	}
}

func TestTLSAndHTTP2AndSilenceCountAsThere(t *testing.T) {
	t.Parallel()
	secure := httptest.NewTLSServer(http.NotFoundHandler())
	defer secure.Close()
	must(t, WaitAnswering(t.Context(), addressOf(t, secure), false, nil))

	plain := httptest.NewUnstartedServer(http.NotFoundHandler())
	plain.Config.Protocols = new(http.Protocols)
	plain.Config.Protocols.SetUnencryptedHTTP2(true)
	plain.Start()
	defer plain.Close()
	must(t, WaitAnswering(t.Context(), addressOf(t, plain), true, nil))

	over := make(chan struct{})
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-over }))
	defer silent.Close()
	defer close(over)
	must(t, WaitAnswering(t.Context(), addressOf(t, silent), false, nil))
}

func TestWaitingEndsWithTheProcessOrTheContext(t *testing.T) {
	t.Parallel()
	port, err := FreePort()
	must(t, err)
	address := &url.URL{Scheme: "http", Host: "127.0.0.1:" + strconv.Itoa(port)}
	p, _ := shell(t, keeper(t), "", `echo bad flag >&2; exit 2`, 0)
	<-p.drained
	if err := WaitAnswering(t.Context(), address, false, p); err == nil || !strings.Contains(err.Error(), "exit status 2") || !strings.HasSuffix(err.Error(), "bad flag") {
		t.Errorf("a server that exits: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := WaitAnswering(ctx, address, false, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a server that never listens: %v", err)
	}
}
