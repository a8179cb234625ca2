package tap

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/results/journal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const prefix = marker.Prefix("mqtest-")

// bench is a tap before a handler, and a client of the tap.
type bench struct {
	*Tap
	t      *testing.T
	client *http.Client
	events chan journal.Event
}

// onBothVersions runs the test over HTTP/1.1 and over HTTP/2.
func onBothVersions(t *testing.T, handler http.HandlerFunc, test func(*testing.T, *bench)) {
	for _, h2 := range []bool{false, true} {
		t.Run(fmt.Sprint("h2=", h2), func(t *testing.T) {
			server := httptest.NewUnstartedServer(handler)
			server.EnableHTTP2 = h2
			server.StartTLS()
			defer server.Close()
			transport := server.Client().Transport.(*http.Transport)
			b := &bench{t: t, client: &http.Client{Transport: transport.Clone()}, events: make(chan journal.Event, 1000)}
			address, _ := url.Parse(server.URL + "/mcp")
			var err error
			b.Tap, err = HTTP(Options{Record: func(e journal.Event) { b.events <- e }, Marker: prefix},
				Upstream{URL: address, TLS: &tls.Config{RootCAs: transport.TLSClientConfig.RootCAs}, Certificate: server.TLS.Certificates[0], HTTP2: h2})
			if err != nil {
				t.Fatal(err)
			}
			defer b.Close()
			defer b.client.CloseIdleConnections()
			test(t, b)
		})
	}
}

func callBody(call int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"arguments":{"m":"%s%dx"}}}`, call, prefix, call)
}

func (b *bench) post(session, body string) (*http.Response, error) {
	req, _ := http.NewRequest(http.MethodPost, b.Address(), strings.NewReader(body))
	if session != "" {
		req.Header.Set(sessionHeader, session)
	}
	return b.client.Do(req)
}

func (b *bench) exchange(session, body string) (status int, reply string) {
	b.t.Helper()
	r, err := b.post(session, body)
	if err != nil {
		b.t.Fatal(err)
	}
	defer r.Body.Close()
	data, err := io.ReadAll(r.Body)
	if err != nil {
		b.t.Fatal(err)
	}
	return r.StatusCode, string(data)
}

func (b *bench) next(kind journal.Kind) journal.Event {
	for e := range b.events {
		if e.Kind == kind {
			return e
		}
	}
	return journal.Event{}
}

func TestRepliesAreClassifiedAndPassedOnUnchanged(t *testing.T) {
	cases := []struct {
		status  int
		body    string
		outcome journal.Outcome
		echo    int64
	}{
		{200, `{"jsonrpc":"2.0","id":1,"result":{"text":"an \"error\" in ` + string(prefix) + `9x","isError":false}}`, journal.OK, 9},
		{200, `{"result":{"content":[{"text":"no"}],"isError":true},"jsonrpc":"2.0","id":2}`, journal.Errored, 0},
		{200, `{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"parse"}}`, journal.Errored, 0},
		{200, `{"jsonrpc":"2.0","id":99,"result":{}}`, journal.Lost, 0},
		{200, `{"jsonrpc":"2.0","id":5.0,"result":{"resultType":"input_required"}}`, journal.InputRequired, 0},
		{404, `<html>gone</html>`, journal.Stale, 0},
		{400, `{"error":{"code":-32000,"message":"No valid session ID provided"}}`, journal.Stale, 0},
		{400, `{"error":{"code":-32602,"message":"bad argument"}}`, journal.Errored, 0},
		{401, ``, journal.Unauthorized, 0},
	}
	onBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c := cases[prefix.Find(body)-1]
		w.WriteHeader(c.status)
		_, _ = io.WriteString(w, c.body)
	}, func(t *testing.T, b *bench) {
		for i, c := range cases {
			status, body := b.exchange("s", callBody(i+1))
			e := b.next(journal.Reply)
			if status != c.status || body != c.body || e.Outcome != c.outcome || e.Echo != c.echo || e.Call != int64(i+1) || e.Conn != 1 {
				t.Errorf("%d %s: the client got %d %s, and the journal %+v; want %s", c.status, c.body, status, body, e, c.outcome)
			}
		}
	})
}

func TestABatchIsOneEventForEachMessage(t *testing.T) {
	onBothVersions(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `[{"id":2,"error":{"message":"no"}},{"id":1,"result":{}}]`)
	}, func(t *testing.T, b *bench) {
		b.exchange("", "["+callBody(1)+","+callBody(2)+"]")
		if second, first := b.next(journal.Reply), b.next(journal.Reply); first.Call != 1 || first.Outcome != journal.OK || second.Outcome != journal.Errored {
			t.Errorf("got %+v and %+v", first, second)
		}
	})
}

func streaming(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, "id: 1\ndata:\n\n")
	w.(http.Flusher).Flush()
	_, _ = fmt.Fprintf(w, "data: {\"id\":%d,\"result\":{}}\n\n", prefix.Find(body))
}

func TestAnAmbushHoldsAResultInMidStreamAndAResetLosesIt(t *testing.T) {
	onBothVersions(t, streaming, func(t *testing.T, b *bench) {
		midStream := b.newTrap()
		midStream.keep = func(_ *exchange, at moment) bool { return at == inStream }
		defer midStream.set().Lift()
		r, err := b.post("", callBody(1))
		if err != nil {
			t.Fatal(err)
		}
		defer r.Body.Close()
		stream := bufio.NewReader(r.Body)
		if line, _ := stream.ReadString('\n'); line != "id: 1\n" {
			t.Fatalf("the stream began with %q", line)
		}
		<-midStream.Sprung()
		if n := b.Reset(0); n != 1 {
			t.Errorf("reset %d connections, want the one that was held", n)
		}
		if rest, err := io.ReadAll(stream); err == nil || strings.Contains(string(rest), "result") {
			t.Errorf("the client went on to read %q, %v", rest, err)
		}
		if e := b.next(journal.Reply); e.Outcome != journal.Lost {
			t.Errorf("the reply was recorded as %+v", e)
		}
	})
}

func TestExpiryAndOutage(t *testing.T) {
	deleted := make(chan string, 2)
	onBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			deleted <- r.Header.Get(sessionHeader)
		}
		w.Header().Set(sessionHeader, "abc")
		_, _ = io.WriteString(w, `{"id":1,"result":{"protocolVersion":"2025-11-25"}}`)
	}, func(t *testing.T, b *bench) {
		b.exchange("", `{"id":1,"method":"initialize"}`)
		if e := b.next(journal.Reply); e.Session != 1 || e.Text != "2025-11-25" {
			t.Errorf("the handshake was recorded as %+v", e)
		}
		if n := b.Expire(true); n != 1 {
			t.Errorf("expired %d sessions, want 1", n)
		}
		if status, _ := b.exchange("abc", callBody(1)); status != http.StatusNotFound || b.next(journal.Reply).Outcome != journal.Stale {
			t.Errorf("an expired session got %d", status)
		}
		b.Expire(false)
		if id := <-deleted; id != "abc" {
			t.Errorf("the server was told to delete %q", id)
		}

		b.client.CloseIdleConnections()
		b.Down()
		b.Reset(1)
		if r, err := b.post("", callBody(1)); err == nil {
			_ = r.Body.Close()
			t.Error("a call went through during an outage")
		}
		b.Up()
		if status, _ := b.exchange("", callBody(1)); status != http.StatusOK {
			t.Errorf("after the outage: %d", status)
		}
	})
}

func TestRedirectsStayBehindTheTap(t *testing.T) {
	onBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/mcp" {
			http.Redirect(w, r, "https://"+r.Host+"/mcp/", http.StatusTemporaryRedirect)
			return
		}
		_, _ = io.WriteString(w, `{"id":1,"result":{}}`)
	}, func(t *testing.T, b *bench) {
		b.exchange("", callBody(1))
		got := []journal.Outcome{b.next(journal.Reply).Outcome, b.next(journal.Reply).Outcome}
		if want := []journal.Outcome{journal.Rejected, journal.OK}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
