package httpx

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestProxyCarriesTheRequest(t *testing.T) {
	origin := httptest.NewServer(http.NotFoundHandler())
	defer origin.Close()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.RequestURI)
	}))
	defer proxy.Close()
	originURL, _ := url.Parse(origin.URL)
	proxyURL, _ := url.Parse(proxy.URL)
	c := New(Config{URL: originURL, Host: originURL.Host, Proxy: proxyURL, DialTimeout: time.Minute})
	defer c.Close()

	resp, _, err := c.Do(t.Context(), &Request{Method: http.MethodGet, Target: "/mcp?a=b"})
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Release()
	if body, _ := io.ReadAll(resp); string(body) != origin.URL+"/mcp?a=b" {
		t.Errorf("got %q from the proxy", body)
	}
}

// warmed returns a Client that keeps n connections to a server, whose other paths go to handler.
func warmed(t *testing.T, n int, handler http.HandlerFunc) *Client {
	var gathered sync.WaitGroup
	gathered.Add(n)
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/warm" {
			gathered.Done()
			gathered.Wait()
		}
		handler(w, r)
	}))
	t.Cleanup(origin.Close)
	originURL, _ := url.Parse(origin.URL)
	c := New(Config{URL: originURL, Host: originURL.Host, DialTimeout: time.Minute})
	t.Cleanup(c.Close)
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() {
			resp, _, err := c.Do(t.Context(), &Request{Method: http.MethodGet, Target: "/warm"})
			if err != nil {
				t.Error(err)
				return
			}
			resp.Release()
		})
	}
	calls.Wait()
	return c
}

func TestUploadThatIsCutOffIsSentOnce(t *testing.T) {
	var uploads atomic.Int64
	c := warmed(t, 10, func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			uploads.Add(1)
			panic(http.ErrAbortHandler)
		}
	})
	_, sent, err := c.Do(t.Context(), &Request{Method: http.MethodPost, Target: "/", Body: make([]byte, 32<<20)})
	if err == nil || !sent || uploads.Load() != 1 || c.Down() {
		t.Errorf("error %v, sent %t, %d uploads, down %t; want one lost upload and no outage", err, sent, uploads.Load(), c.Down())
	}
}

func TestACallWaitsOnFewOfTheStreamsThatStayOpen(t *testing.T) {
	const n = 20
	c := warmed(t, n, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/warm" {
			_, _ = io.WriteString(w, ": ping\n\n")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	})
	resp, _, err := c.Do(t.Context(), &Request{Method: http.MethodGet, Target: "/"})
	if err != nil {
		t.Fatal(err)
	}
	resp.Release()
	if tried := n - len(c.transport.(*lean).unended); tried > 2 {
		t.Errorf("one call waited on %d open streams", tried)
	}
}
