package tap

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

func TestA400MeansTheSessionOnlyOnceThatIsKnownLost(t *testing.T) {
	onBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(sessionHeader) == "" {
			w.Header().Set(sessionHeader, "abc")
			_, _ = io.WriteString(w, `{"id":1,"result":{}}`)
			return
		}
		http.Error(w, `{"error":{"code":-32000,"message":"that session has expired"}}`, http.StatusBadRequest)
	}, func(t *testing.T, b *bench) {
		for proof, lose := range map[string]func(){
			"a refused ping": func() { b.exchange("abc", `{"id":2,"method":"ping"}`); b.next(journal.Reply) },
			"a fault":        b.Forget,
		} {
			b.exchange("", `{"id":1,"method":"initialize"}`)
			b.next(journal.Reply)
			b.exchange("abc", callBody(1))
			before := b.next(journal.Reply).Outcome
			lose()
			b.exchange("abc", callBody(2))
			if after := b.next(journal.Reply).Outcome; before != journal.Errored || after != journal.Stale {
				t.Errorf("a call was %s before %s, and %s after", before, proof, after)
			}
		}
	})
}

func TestAResumedCallIsNoSecondDelivery(t *testing.T) {
	onBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, map[string]string{"": "id: a\nretry: 3000\ndata:\n\n", "a": "id: b\ndata:\n\n",
			"b": "data: {\"id\":7,\"result\":{}}\n\n"}[r.Header.Get(resumeHeader)])
	}, func(t *testing.T, b *bench) {
		b.exchange("", callBody(7))
		for _, after := range []string{"a", "b"} {
			if e := b.next(journal.Reply); e.Call != 7 || e.Text != journal.Resumable || time.Duration(e.N) != 3*time.Second {
				t.Fatalf("the stream's end was recorded as %+v", e)
			}
			req, _ := http.NewRequest(http.MethodGet, b.Address(), nil)
			req.Header.Set(resumeHeader, after)
			r, err := b.client.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			_, _ = io.Copy(io.Discard, r.Body)
			_ = r.Body.Close()
			if e := b.next(journal.Resumed); e.Call != 7 {
				t.Fatalf("resumed %+v", e)
			}
			if after == "a" {
				b.next(journal.Reply) // the GET's own
			}
		}
		if e := b.next(journal.Reply); e.Call != 7 || e.Outcome != journal.OK {
			t.Errorf("the result was recorded as %+v", e)
		}
	})
}

func neverEnding(w http.ResponseWriter, r *http.Request) {
	streaming(w, r)
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

func TestAStreamThatOutlivesItsAnswerIsRecorded(t *testing.T) {
	onBothVersions(t, neverEnding, func(t *testing.T, b *bench) {
		r, err := b.post("", callBody(1))
		if err != nil {
			t.Fatal(err)
		}
		defer r.Body.Close()
		if e := b.next(journal.LeftOpen); e.Call != 1 || e.Outcome != "" || time.Duration(e.N) < lateEnd {
			t.Errorf("got %+v", e)
		}
	})
}

func TestAQuietConnectionIsSilencedAndResetWhenNextUsed(t *testing.T) {
	onBothVersions(t, streaming, func(t *testing.T, b *bench) {
		b.exchange("", callBody(1))
		cut := b.WatchIdle()
		b.exchange("", callBody(2))
		if n := cut(); n != 0 {
			t.Fatalf("%d busy connections were silenced", n)
		}
		for b.WatchIdle()() == 0 { // HTTP/2 may still be acknowledging the last reply.
		}
		if e := b.next(journal.Silenced); e.Conn != 1 {
			t.Errorf("got %+v", e)
		}
		if r, err := b.post("", callBody(3)); err == nil {
			_ = r.Body.Close()
		}
		if e := b.next(journal.ConnDropped); e.Conn != 1 {
			t.Errorf("got %+v", e)
		}
	})
}

// nginx speaks HTTP/1.0 to its upstreams unless told otherwise, and buffers by a reply's framing.
func TestRepliesAreFramedAsTheServerFramesThem(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Date"] = nil
		w.Header().Set("Content-Type", r.URL.Query().Get("type"))
		_, _ = io.WriteString(w, "data: 1\n\n")
		if r.URL.Query().Has("flush") {
			w.(http.Flusher).Flush()
		}
	}))
	defer server.Close()
	address, _ := url.Parse(server.URL)
	tap, err := HTTP(Options{Record: func(journal.Event) {}, Marker: prefix}, Upstream{URL: address})
	if err != nil {
		t.Fatal(err)
	}
	defer tap.Close()
	fetch := func(origin, request string) string {
		conn, err := net.Dial("tcp", strings.TrimPrefix(origin, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, request+"\r\nHost: h\r\n\r\n")
		r, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(r.Body)
		return fmt.Sprintln(r.Proto, r.TransferEncoding, r.ContentLength, r.Close, string(body), err)
	}
	for _, version := range []string{"1.0", "1.1"} {
		for _, query := range []string{"type=text/event-stream&flush", "type=application/json&flush", "type=application/json"} {
			request := "GET /?" + query + " HTTP/" + version
			if direct, tapped := fetch(server.URL, request), fetch(tap.Address(), request); direct != tapped {
				t.Errorf("%s: the server sends %q, and the tap %q", request, direct, tapped)
			}
		}
	}
}
