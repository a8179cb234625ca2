package reference

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/mark3labs/mcp-go/server"
)

func newHandler(t testing.TB) *streamable {
	effects, err := openEffects("")
	must(t, err)
	c := newCore(t.Context(), Options{Protocol: modern}, effects)
	t.Cleanup(c.abort)
	return &streamable{core: c}
}

func record(handle http.HandlerFunc, session, body string) *httptest.ResponseRecorder {
	r, _ := http.NewRequest("POST", "/mcp", strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Mcp-Session-Id", session)
	w := httptest.NewRecorder()
	handle(w, r)
	return w
}

func TestADeletedSessionIsFreed(t *testing.T) {
	h := newHandler(t)
	id := record(h.post, "", initialize(legacy)).Header().Get("Mcp-Session-Id")
	expect(t, record(h.post, id, call(1, "create-resource", `"name":"a"`)).Body.String(), text, "quake://session/a")
	expect(t, record(h.post, id, request(2, "resources/subscribe", `"uri":"quake://session/a"`)).Body.String(), "result", "{}")
	held := weak.Make(h.sessions.find(nil, id))
	record(h.delete, id, "")
	runtime.GC()
	if held.Value() != nil {
		t.Error("something still holds the session")
	}
}

func TestSSEAnswersBehindCallsThatNeverEnd(t *testing.T) {
	s := serve(t, Options{Transport: "sse"})
	events := s.do("GET", s.url, "").Body
	defer events.Close()
	stream := bufio.NewReader(events)
	endpoint := strings.TrimSuffix(s.url, "/sse") + nextData(t, stream)
	for id := 1; id <= 1000; id++ {
		expectStatus(t, s.do("POST", endpoint, call(id, "wait", forever)), 202)
	}
	expectStatus(t, s.do("POST", endpoint, call(0, "echo", `"message":"behind"`)), 202)
	expect(t, nextData(t, stream), text, "behind")
}

// BenchmarkCall compares our streamable transport with mcp-go's, before the same tools.
func BenchmarkCall(b *testing.B) {
	h := newHandler(b)
	stock := server.NewMCPServer("stock", "1")
	stock.AddTools(tools(Options{}, nil, nil)...)
	for name, post := range map[string]http.HandlerFunc{
		"ours":   h.post,
		"mcp-go": server.NewStreamableHTTPServer(stock, server.WithStateful(true)).ServeHTTP,
	} {
		b.Run(name, func(b *testing.B) {
			id := record(post, "", initialize(legacy)).Header().Get("Mcp-Session-Id")
			body := call(1, "echo", `"message":"m"`)
			expect(b, record(post, id, body).Body.String(), text, "m")
			b.ReportAllocs()
			for b.Loop() {
				_, _ = io.Copy(io.Discard, record(post, id, body).Body)
			}
		})
	}
}
