package httpx

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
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
