package tap

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results/journal"
)

// turn is one tools/call as an awkward server sees it.
type turn struct {
	http.ResponseWriter
	request *http.Request
	call    int64
	// id is the request's, and reply the right answer to it.
	id, reply string
	// later holds what a GET gets, by its Last-Event-ID.
	later *sync.Map
}

func (x turn) json() {
	x.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(x, x.reply)
}

func (x turn) events(text string) {
	x.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(x, text)
	x.ResponseWriter.(http.Flusher).Flush()
}

func (x turn) refuse(code int, message string) {
	http.Error(x, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, x.id, code, message), http.StatusBadRequest)
}

// sometimes makes every fourth call odd.
func sometimes(odd func(turn)) func(turn) {
	return func(x turn) {
		if x.call%4 == 0 {
			odd(x)
		} else {
			x.json()
		}
	}
}

type awkward struct {
	answer func(turn)
	// fails is true if the odd calls are meant to fail.
	fails bool
	// streams is the HTTP/2 stream limit, and 0 for HTTP/1.1.
	streams int
}

var awkwardServers = map[string]awkward{
	"400 about an argument": {fails: true, answer: sometimes(func(x turn) { x.refuse(-32602, "bad argument: session_name") })},
	"byte order mark":       {answer: func(x turn) { x.events("\uFEFFdata: " + x.reply + "\n\n") }},
	"carriage returns":      {answer: func(x turn) { x.events(": hi\r\rdata: " + x.reply + "\r\r") }},
	"answers twice":         {answer: func(x turn) { x.events(strings.Repeat("data: "+x.reply+"\n\n", 2)) }},
	"result on a later GET": {answer: func(x turn) {
		x.later.Store(x.id, "data: "+x.reply+"\n\n")
		x.events("id: " + x.id + "\nretry: 1\ndata:\n\n")
	}},
	"result after a broken stream": {answer: sometimes(func(x turn) {
		x.later.Store(x.id, "data: "+x.reply+"\n\n")
		x.events("id: " + x.id + "\nretry: 1\ndata:\n\n")
		panic(http.ErrAbortHandler)
	})},
	"stream never ends": {answer: func(x turn) {
		x.events("data: " + x.reply + "\n\n")
		<-x.request.Context().Done()
	}},
	"stream ends early": {fails: true, answer: sometimes(func(x turn) { x.events(": nothing\n\n") })},
	"closes each connection": {answer: func(x turn) {
		x.Header().Set("Connection", "close")
		x.json()
	}},
	"id as a float": {answer: func(x turn) {
		x.reply = strings.Replace(x.reply, x.id, x.id+".0", 1)
		x.json()
	}},
	"gzip unasked": {answer: func(x turn) {
		x.Header().Set("Content-Encoding", "gzip")
		zip := gzip.NewWriter(x)
		defer zip.Close()
		_, _ = io.WriteString(zip, x.reply)
	}},
	"HTTP/1.0": {answer: func(x turn) {
		conn, _, _ := x.ResponseWriter.(http.Hijacker).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n"+x.reply)
	}},
	"40 KB of headers": {answer: func(x turn) {
		x.Header().Set("X-Trace", strings.Repeat("t", 40_000))
		x.json()
	}},
	"h2 GOAWAY": {streams: 100, answer: sometimes(func(x turn) {
		x.Header().Set("Connection", "close")
		x.json()
	})},
	"h2 with 2 streams": {streams: 2, answer: func(x turn) {
		time.Sleep(5 * time.Millisecond) // the work that makes calls overlap
		x.json()
	}},
	"h2 resets a stream":     {streams: 100, fails: true, answer: sometimes(func(turn) { panic(http.ErrAbortHandler) })},
	"h2 resets in mid-reply": {streams: 100, fails: true, answer: sometimes(func(x turn) { x.events(": wait\n\n"); panic(http.ErrAbortHandler) })},
}

func (a awkward) start(t *testing.T, runs *atomic.Int64) *httptest.Server {
	var later sync.Map
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		x := turn{ResponseWriter: w, request: r, call: prefix.Find(body), id: gjson.GetBytes(body, "id").Raw, later: &later}
		x.reply = fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-11-25","capabilities":{},"text":"%s"}}`, x.id, prefix.Append(nil, x.call))
		w.Header().Set(sessionHeader, "s")
		switch rest, resumed := later.Load(r.Header.Get(resumeHeader)); {
		case resumed:
			x.events(rest.(string))
		case r.Method != http.MethodPost:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case x.id == "":
			w.WriteHeader(http.StatusAccepted)
		case x.call == 0:
			x.json()
		default:
			runs.Add(1)
			a.answer(x)
		}
	}))
	t.Cleanup(server.Close)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if server.EnableHTTP2 = a.streams > 0; server.EnableHTTP2 {
		server.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: a.streams}
		server.StartTLS()
	} else {
		server.Start()
	}
	return server
}

const callers, callsEach = 4, 6

// drive returns, for each call, whether the pool got its result.
func drive(t *testing.T, server pool.Server) map[int64]bool {
	p := pool.New(pool.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	defer func() { _ = p.Shutdown(ctx) }()
	if err := p.SetServer("s", server); err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	var wg sync.WaitGroup
	succeeded := map[int64]bool{}
	for caller := range int64(callers) {
		wg.Go(func() {
			for i := range int64(callsEach) {
				call := 1 + caller*callsEach + i
				result, err := p.Client("s", "").Do(ctx, pool.Request{Method: "tools/call", Params: fmt.Appendf(nil, `{"name":"%s"}`, prefix.Append(nil, call))}, nil)
				mu.Lock()
				succeeded[call] = err == nil && prefix.Find(result) == call
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	return succeeded
}

// With the tap and without it, the same calls succeed and the server runs as many. The journal agrees with the client.
func TestTheTapIsInvisible(t *testing.T) {
	for name, a := range awkwardServers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var runs atomic.Int64
			server := a.start(t, &runs)
			address, _ := url.Parse(server.URL)
			upstream := Upstream{URL: address, HTTP2: a.streams > 0}
			if upstream.HTTP2 {
				upstream.TLS = &tls.Config{RootCAs: server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
				upstream.Certificate = server.TLS.Certificates[0]
			}
			var mu sync.Mutex
			recorded := map[int64]bool{}
			tap, err := HTTP(Options{Marker: prefix, Record: func(e journal.Event) {
				mu.Lock()
				defer mu.Unlock()
				if e.Kind == journal.Reply && e.Call != 0 {
					recorded[e.Call] = e.Outcome == journal.OK && e.Echo == e.Call
				}
				if e.Outcome == journal.Stale {
					t.Errorf("no session was lost, yet: %+v", e)
				}
			}}, upstream)
			if err != nil {
				t.Fatal(err)
			}
			client := pool.Server{URL: server.URL, TLS: upstream.TLS, HTTP2: upstream.HTTP2, Protocol: "2025-11-25"}
			direct, directRuns := drive(t, client), runs.Swap(0)
			client.URL = tap.Address()
			tapped := drive(t, client)
			tap.Close()

			for call, ok := range direct {
				if ok == (a.fails && call%4 == 0) {
					t.Errorf("without the tap, call %d succeeded: %v", call, ok)
				}
			}
			if !maps.Equal(direct, tapped) || directRuns != runs.Load() {
				t.Errorf("%d runs and %v without the tap; %d runs and %v with it", directRuns, direct, runs.Load(), tapped)
			}
			if !maps.Equal(tapped, recorded) {
				t.Errorf("the client got %v, and the journal has %v", tapped, recorded)
			}
		})
	}
}

func TestACompressedReplyIsRead(t *testing.T) {
	onBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		if accepted := r.Header.Get("Accept-Encoding"); accepted != "gzip" {
			t.Errorf("the server was offered %q", accepted)
		}
		w.Header().Set("Content-Encoding", "gzip")
		zip := gzip.NewWriter(w)
		defer zip.Close()
		_, _ = io.WriteString(zip, `{"id":1,"result":{}}`)
	}, func(t *testing.T, b *bench) {
		if _, body := b.exchange("", callBody(1)); body != `{"id":1,"result":{}}` || b.next(journal.Reply).Outcome != journal.OK {
			t.Errorf("the client got %q, or the journal missed it", body)
		}
	})
}
