package record

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/secret"
)

func TestOnlyTheMCPPathsOfALocalHostGetTheToken(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodGet:
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "event: endpoint\ndata: /messages?session=1\n\n")
		case r.URL.Path == "/mcp":
			http.Redirect(w, r, "/mcp/", http.StatusTemporaryRedirect)
		}
	}))
	defer server.Close()
	address, _ := url.Parse(server.URL + "/mcp")
	p := &proxy{Recording: newRecording(new(secret.Set), time.Now), server: address, header: http.Header{}, transport: new(http.Transport),
		listenHost: "desk", byID: map[string]*session{}, paths: map[string]bool{"/mcp": true}}
	defer p.transport.CloseIdleConnections()
	for _, c := range []struct {
		method, url, origin string
		want                int
	}{
		{"POST", "http://127.0.0.1/admin/users", "", 404},
		{"POST", "http://127.0.0.1/mcp/../admin", "", 404},
		{"POST", "http://rebound.example/mcp", "", 403},
		{"POST", "http://127.0.0.1/mcp", "https://page.example", 403},
		{"POST", "http://127.0.0.1/mcp", "null", 403},
		{"POST", "http://127.0.0.1/messages", "", 404},
		{"POST", "http://localhost:8800/mcp", "http://localhost:6274", 307},
		{"POST", "http://[::1]:8800/mcp/", "", 200},
		{"GET", "http://desk/mcp", "", 200},
		{"POST", "http://127.0.0.1/messages?session=1", "", 200},
	} {
		request, reply := httptest.NewRequest(c.method, c.url, strings.NewReader("")), httptest.NewRecorder()
		if c.origin != "" {
			request.Header.Set("Origin", c.origin)
		}
		p.ServeHTTP(reply, request)
		if reply.Code != c.want {
			t.Errorf("%+v: got %d %s", c, reply.Code, reply.Body)
		}
	}
}
