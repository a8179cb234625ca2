package pool_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool"
)

// seen is one message, or one HTTP request without a message, as the server saw it.
type seen struct {
	method  string // of JSON-RPC, or "reply", or of HTTP
	id      string
	session string
	token   string
	header  http.Header
	message gjson.Result
}

func (s seen) param(path string) string { return s.message.Get("params." + path).String() }

// fake is a server that shares no code with the pool and records what reaches
// it. Its stdio form is a real child, which relays its pipes to this process.
type fake struct {
	t       testing.TB
	kind    kind
	address string
	http    *httptest.Server
	release chan struct{} // closed to let the tool "wait" return

	accepted, open atomic.Int64 // connections, or children
	resetting      atomic.Bool  // reset each connection as it is accepted
	// before may answer an HTTP request itself, and override may replace the
	// member ("result":… or "error":…) that answers a request.
	before   atomic.Pointer[func(http.ResponseWriter, *http.Request, seen) bool]
	override atomic.Pointer[func(seen) string]

	mu       sync.Mutex
	revision string
	toolName string
	log      []seen
	sessions map[string]*fakeSession
	issued   int
	pids     []int
}

// fakeSession's fields are guarded by fake.mu.
type fakeSession struct {
	id      string
	push    func(string) // sends a message unasked, while that is possible
	hangUp  func()
	created string
	watched map[string]func()
	answers chan string
}

func newFake(t testing.TB, k kind) *fake {
	f := &fake{
		t: t, kind: k, revision: cmp.Or(k.revision, "2025-11-25"), toolName: "echo",
		address: "127.0.0.1:0", sessions: map[string]*fakeSession{}, release: make(chan struct{}),
	}
	f.start()
	t.Cleanup(f.stop)
	return f
}

type fakeListener struct {
	net.Listener
	*fake
}

func (l fakeListener) Accept() (net.Conn, error) {
	for {
		c, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		tcp := c.(*net.TCPConn)
		if l.accepted.Add(1); !l.resetting.Load() {
			return fakeConn{tcp}, nil
		}
		_ = tcp.SetLinger(0)
		tcp.Close()
	}
}

type fakeConn struct{ *net.TCPConn }

// Close has told the client by the time it returns. A plain close would not, while
// the child of a parallel test holds a copy of the descriptor between fork and exec.
func (c fakeConn) Close() error {
	_ = c.CloseWrite()
	return c.TCPConn.Close()
}

func (f *fake) start() {
	l, err := net.Listen("tcp", f.address)
	must(f.t, err)
	f.address = l.Addr().String()
	if f.kind.stdio {
		f.t.Cleanup(func() { l.Close() })
		go f.acceptChildren(l)
		return
	}
	f.http = &httptest.Server{Listener: fakeListener{l, f}, EnableHTTP2: f.kind.tls && f.kind.standard, Config: &http.Server{
		Handler: f, ErrorLog: log.New(io.Discard, "", 0),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				f.open.Add(1)
			case http.StateClosed, http.StateHijacked:
				f.open.Add(-1)
			}
		},
	}}
	if f.kind.tls {
		f.http.StartTLS()
	} else {
		f.http.Start()
	}
}

func (f *fake) stop() {
	if f.http != nil {
		f.http.Listener.Close() // which Serve may not have taken over yet
		f.http.Config.Close()
	}
}

func (f *fake) server() pool.Server {
	if f.kind.stdio {
		return pool.Server{Command: []string{os.Args[0]}, Env: role("relay", f.address), Protocol: f.kind.protocol()}
	}
	s := pool.Server{URL: f.http.URL + "/mcp", SSE: f.kind.legacySSE, HTTP2: f.kind.standard, Protocol: f.kind.protocol()}
	if f.kind.tls {
		s.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		s.TLS.RootCAs.AddCert(f.http.Certificate())
	}
	return s
}

// forget loses every session, as a restart does; a child is killed.
func (f *fake) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.sessions {
		if s.hangUp != nil {
			s.hangUp()
		}
	}
	clear(f.sessions)
}

func (f *fake) intercept(hook func(http.ResponseWriter, *http.Request, seen) bool) {
	f.before.Store(&hook)
}

func (f *fake) answerWith(hook func(seen) string) { f.override.Store(&hook) }

func (f *fake) with(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fake) saw(methods ...string) []seen {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.log), func(s seen) bool { return !slices.Contains(methods, s.method) })
}

func (f *fake) count(methods ...string) int { return len(f.saw(methods...)) }

func (f *fake) handshakes() int { return f.count("initialize", "server/discover") }

func (f *fake) expect(method string, want int) {
	f.t.Helper()
	if got := f.count(method); got != want {
		f.t.Fatalf("the server saw %s %d times, want %d", method, got, want)
	}
}

func (f *fake) await(method string, want int) {
	f.t.Helper()
	eventually(f.t, fmt.Sprintf("%d × %s", want, method), func() bool { return f.count(method) >= want })
}

// live returns the sessions, or children, that the server still holds.
func (f *fake) live() (n int) {
	f.with(func() { n = len(f.sessions) })
	return n
}

func (f *fake) awaitLive(want int) {
	f.t.Helper()
	eventually(f.t, fmt.Sprint(want, " live sessions"), func() bool { return f.live() == want })
}

// publish announces an update, and returns how many subscriptions it went to.
func (f *fake) publish(uri string) (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.sessions {
		if notify := s.watched[uri]; notify != nil {
			notify()
			n++
		}
	}
	return n
}

func (f *fake) broadcast(message string) (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.sessions {
		if s.push != nil {
			s.push(message)
			n++
		}
	}
	return n
}

func (f *fake) newSession() *fakeSession {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.issued++
	s := &fakeSession{id: "s" + strconv.Itoa(f.issued), watched: map[string]func(){}, answers: make(chan string, 16)}
	f.sessions[s.id] = s
	return s
}

func (f *fake) record(m seen, body []byte) seen {
	m.message = gjson.ParseBytes(body)
	if m.id = m.message.Get("id").Raw; len(body) > 0 {
		m.method = cmp.Or(m.message.Get("method").Str, "reply")
		if !gjson.ValidBytes(body) {
			f.t.Errorf("the pool sent malformed JSON: %s", body)
		}
	}
	f.with(func() { f.log = append(f.log, m) })
	return m
}

func (f *fake) acceptChildren(l net.Listener) {
	for {
		c, err := l.Accept()
		if err != nil {
			return
		}
		f.accepted.Add(1)
		go f.serveChild(c)
	}
}

// pipeChild is a Server.Connect that needs no process and no socket.
func (f *fake) pipeChild(context.Context) (io.ReadWriteCloser, error) {
	ours, theirs := net.Pipe()
	go f.serveChild(theirs)
	_, err := fmt.Fprintln(ours, "no pid")
	return ours, err
}

func (f *fake) serveChild(c net.Conn) {
	defer c.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	in := bufio.NewScanner(c)
	in.Buffer(nil, 64<<20)
	in.Scan()
	pid, _ := strconv.Atoi(in.Text())
	s := f.newSession()
	send := func(message string) { _, _ = io.WriteString(c, message+"\n") }
	f.with(func() {
		f.pids = append(f.pids, pid)
		s.push, s.hangUp = send, func() {
			if p, err := os.FindProcess(pid); err == nil && pid > 0 {
				_ = p.Kill()
				_ = p.Release()
			}
		}
	})
	for in.Scan() {
		go f.respond(ctx, s, f.record(seen{session: s.id}, in.Bytes()), send)
	}
	f.with(func() { delete(f.sessions, s.id) })
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	m := f.record(seen{
		method: r.Method, header: r.Header, token: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
		session: cmp.Or(r.Header.Get("Mcp-Session-Id"), r.URL.Query().Get("session")),
	}, body)
	if hook := f.before.Load(); hook != nil && (*hook)(w, r, m) {
		return
	}
	var s *fakeSession
	var revision string
	f.with(func() { s, revision = f.sessions[m.session], f.revision })
	switch {
	case f.kind.legacySSE && m.method == "GET":
		s = f.newSession()
		f.stream(w, r, s, "event: endpoint\ndata: /message?session="+s.id+"\n\n")
		f.with(func() { delete(f.sessions, s.id) })
	case f.kind.legacySSE && r.URL.Path != "/message":
		w.WriteHeader(http.StatusMethodNotAllowed)
	case revision == modern:
		f.serveModern(w, r, m)
	case m.method == "initialize" && m.session == "":
		s = f.newSession()
		w.Header().Set("Mcp-Session-Id", s.id)
		f.reply(w, r, s, m)
	case m.session == "":
		http.Error(w, "Bad Request: Mcp-Session-Id header is required", http.StatusBadRequest)
	case s == nil:
		w.WriteHeader(http.StatusNotFound)
	case m.method == "GET":
		f.stream(w, r, s, ": open\n\n")
	case m.method == "DELETE":
		f.with(func() { delete(f.sessions, s.id) })
	case f.kind.legacySSE:
		w.WriteHeader(http.StatusAccepted)
		go f.respond(f.t.Context(), s, m, func(message string) {
			f.with(func() {
				if s.push != nil {
					s.push(message)
				}
			})
		})
	default:
		f.reply(w, r, s, m)
	}
}

func (f *fake) serveModern(w http.ResponseWriter, r *http.Request, m seen) {
	refuse := func(code int) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":"refused"}}`, cmp.Or(m.id, "null"), code)
	}
	switch {
	case r.Header.Get("Mcp-Protocol-Version") != modern:
		refuse(-32022)
	case r.Header.Get("Mcp-Method") != m.method, r.Header.Get("Mcp-Name") != m.param("name")+m.param("uri")+m.param("taskId"),
		r.Header.Get("Mcp-Param-Region") != m.param("arguments.region"):
		refuse(-32020)
	default:
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		s := f.newSession()
		f.with(func() { s.hangUp = cancel })
		f.reply(w, r.WithContext(ctx), s, m)
		f.with(func() { delete(f.sessions, s.id) })
	}
}

func event(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, text)
	w.(http.Flusher).Flush()
}

func (f *fake) stream(w http.ResponseWriter, r *http.Request, s *fakeSession, opening string) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	f.with(func() {
		event(w, opening)
		s.push, s.hangUp = func(message string) { event(w, "event: message\ndata: "+message+"\n\n") }, cancel
	})
	<-ctx.Done()
	f.with(func() { s.push = nil })
}

func (f *fake) reply(w http.ResponseWriter, r *http.Request, s *fakeSession, m seen) {
	if m.id == "" || m.method == "reply" {
		w.WriteHeader(http.StatusAccepted)
	}
	f.respond(r.Context(), s, m, func(message string) {
		if f.kind.events || m.param("name") == "ask" || m.method == "subscriptions/listen" {
			event(w, "data: "+message+"\r\n\r\n")
		} else {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, message)
		}
	})
}

func (f *fake) respond(ctx context.Context, s *fakeSession, m seen, send func(string)) {
	if m.method == "reply" {
		s.answers <- m.message.Raw
		return
	}
	if m.id == "" {
		return
	}
	member := ""
	if hook := f.override.Load(); hook != nil {
		member = (*hook)(m)
	}
	if member == "" {
		member = f.answer(ctx, s, m, send)
	}
	if member != "" && member != silence {
		send(envelope(m.id, member))
	}
}

const (
	silence       = "-"
	unknownMethod = `"error":{"code":-32601,"message":"no such method"}`
)

func envelope(id, member string) string { return `{"jsonrpc":"2.0",` + member + `,"id":` + id + `}` }

func text(s string) string {
	return `"result":{"content":[{"type":"text","text":` + strconv.Quote(s) + `}]}`
}

func (f *fake) answer(ctx context.Context, s *fakeSession, m seen, send func(string)) string {
	if m.method == "tools/call" {
		return f.tool(ctx, s, m, send)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	const capabilities = `"capabilities":{"tools":{"listChanged":true},"resources":{"subscribe":true},"logging":{}}`
	const info = `{"name":"fake","version":"1"}`
	updated := `{"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":%q}}`
	switch uri := m.param("uri"); {
	case m.method == "initialize" && f.revision != modern:
		return fmt.Sprintf(`"result":{"protocolVersion":%q,%s,"serverInfo":%s}`, f.revision, capabilities, info)
	case m.method == "server/discover" && f.revision == modern:
		return fmt.Sprintf(`"result":{"supportedVersions":[%q],%s,"_meta":{"io.modelcontextprotocol/serverInfo":%s}}`, modern, capabilities, info)
	case m.method == "tools/list" && m.param("cursor") == "":
		return `"result":{"tools":[{"name":"` + f.toolName + `","inputSchema":{"type":"object",` +
			`"properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}],"nextCursor":"2"}`
	case m.method == "tools/list":
		return `"result":{"tools":[{"name":"wait","inputSchema":{"type":"object"}}]}`
	case m.method == "resources/subscribe" && strings.HasPrefix(uri, "made://") && uri != s.created:
		return `"error":{"code":-32002,"message":"no such resource"}`
	case m.method == "resources/subscribe" && s.push == nil:
		return `"error":{"code":-32000,"message":"subscribed before opening the stream"}`
	case m.method == "resources/subscribe":
		s.watched[uri] = func() {
			if s.push != nil {
				s.push(fmt.Sprintf(updated, uri))
			}
		}
	case m.method == "resources/unsubscribe":
		delete(s.watched, uri)
	case m.method == "subscriptions/listen":
		uri = m.param("notifications.resourceSubscriptions.0")
		send(`{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{"notifications":` +
			m.param("notifications") + `,"_meta":{"io.modelcontextprotocol/subscriptionId":` + m.id + `}}}`)
		s.watched[uri] = func() { send(fmt.Sprintf(updated, uri)) }
		f.mu.Unlock()
		<-ctx.Done()
		f.mu.Lock()
		delete(s.watched, uri)
		return silence
	case m.method != "ping" && m.method != "logging/setLevel":
		return unknownMethod
	}
	return `"result":{}`
}

func (f *fake) tool(ctx context.Context, s *fakeSession, m seen, send func(string)) string {
	argument := m.param("arguments.text")
	switch m.param("name") {
	case "wait":
		select {
		case <-f.release:
		case <-ctx.Done():
			return silence
		}
	case "fail":
		return `"result":{"content":[{"type":"text","text":"out of paper"}],"isError":true}`
	case "refuse":
		return `"error":{"code":-32602,"message":"bad arguments","data":{"field":"x"}}`
	case "big":
		n, _ := strconv.Atoi(argument)
		return text(strings.Repeat("x", n))
	case "create":
		f.with(func() { s.created = argument })
	case "report":
		const progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":%d,"total":2,"message":%q}}`
		for i, token := range []string{"7", m.param("_meta.progressToken"), m.param("_meta.progressToken")} { // the first is nobody's
			send(fmt.Sprintf(progress, token, i, argument))
		}
	case "ask":
		send(`{"jsonrpc":"2.0","id":"q1",` + argument + `}`)
		select {
		case answer := <-s.answers:
			return text(answer)
		case <-ctx.Done():
			return silence
		}
	}
	return text(argument)
}
