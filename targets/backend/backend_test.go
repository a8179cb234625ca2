package backend

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/marker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a backend that only the user's own proxy and authority lead to, and a Proxy before it.
type world struct {
	*Proxy
	t        *testing.T
	api      *httptest.Server
	requests atomic.Int64
	client   *http.Client
	hidden   sync.Map
}

const api = "https://example.com"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newWorld(t *testing.T, options Options, handler http.HandlerFunc, prepare ...func(*httptest.Server)) *world {
	w := &world{t: t}
	w.api = httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		w.requests.Add(1)
		handler(out, r)
	}))
	w.api.Config.ErrorLog = quiet
	for _, each := range prepare {
		each(w.api)
	}
	w.api.StartTLS()
	t.Cleanup(w.api.Close)
	users := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		far := must(net.Dial("tcp", w.api.Listener.Addr().String()))
		near, _, _ := http.NewResponseController(out).Hijack()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near); far.Close() }()
		_, _ = io.Copy(near, far)
		near.Close()
	}))
	t.Cleanup(users.Close)
	bundle := filepath.Join(t.TempDir(), "own.pem")
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("the user's")})
	if err := os.WriteFile(bundle, append(key, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: w.api.Certificate().Raw})...), 0o600); err != nil {
		t.Fatal(err)
	}
	options.Secret = func(name string) bool {
		return name == "Authorization" || strings.Contains(strings.ToLower(name), "key")
	}
	w.Proxy = must(must(NewMemory(options)).Start([]string{"HTTPS_PROXY=" + users.URL, "SSL_CERT_FILE=" + bundle}, "", func(secrets ...string) { w.hidden.Store(secrets[0], true) }))
	t.Cleanup(func() { _ = w.Close() })
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(w.variable("SSL_CERT_FILE"))))
	w.client = w.clientWith(&tls.Config{RootCAs: roots})
	return w
}

func (w *world) variable(name string) string { return environment{pairs: w.Env()}.get(name) }

func (w *world) clientWith(trust *tls.Config) *http.Client {
	transport := &http.Transport{Proxy: http.ProxyURL(must(url.Parse(w.variable("HTTPS_PROXY")))), TLSClientConfig: trust}
	w.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// ask returns the status and the body, or "broken".
func (w *world) ask(method, address, body string, header ...string) string {
	request := must(http.NewRequest(method, address, strings.NewReader(body)))
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	reply, err := w.client.Do(request)
	if err != nil {
		return "broken"
	}
	defer reply.Body.Close()
	return fmt.Sprintf("%d %s", reply.StatusCode, must(io.ReadAll(reply.Body)))
}

func (w *world) call(tool, method, path string, header ...string) (string, Call) {
	end := w.Calling(tool)
	return w.ask(method, api+path, "", header...), end()
}

func (w *world) reach(tool string) string {
	r := w.Reach(tool)
	return fmt.Sprint(r.Hosts, r.Real, " real", map[bool]string{true: ", replayed"}[r.Replayed], map[bool]string{true: ", remote"}[r.Remote])
}

func (w *world) wantRequests(n int64) {
	w.t.Helper()
	if got := w.requests.Load(); got != n {
		w.t.Errorf("the backend got %d requests, want %d", got, n)
	}
}

func want[T comparable](t *testing.T, got, expected T) {
	t.Helper()
	if got != expected {
		t.Errorf("got %v, want %v", got, expected)
	}
}

func echoPath(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path) }

var replay = Options{Replay: true}

func TestAToolsLaterRequestsGetItsNearestReply(t *testing.T) {
	w := newWorld(t, replay, echoPath)
	got, first := w.call("user", "GET", "/users/1")
	want(t, got, "200 /users/1")
	want(t, first.Real && !first.Replayed, true)
	w.call("order", "GET", "/orders/1")
	got, second := w.call("user", "GET", "/users/2?q=x")
	want(t, got, "200 /users/1")
	want(t, second.Replayed && !second.Real, true)
	var load sync.WaitGroup
	for n := range 50 {
		load.Go(func() { want(t, w.ask("GET", fmt.Sprint(api, "/orders/", n), ""), "200 /orders/1") })
	}
	load.Wait()
	w.wantRequests(2)
	want(t, w.reach("user"), "[example.com] 1 real, replayed")
	use := w.memory.Uses()[0]
	want(t, fmt.Sprint(use.Host, use.Tools, use.Forwarded, use.Replayed), "example.com[order user] 2 51")
}

func TestAReplayHoldsNoOtherCallsMarker(t *testing.T) {
	w, prefix := newWorld(t, replay, echoPath), marker.New()
	for call, echo := range []int64{1, 0} {
		got, _ := w.call("echo", "GET", string(prefix.Append([]byte("/"), int64(call+1))))
		want(t, prefix.Find([]byte(got)), echo)
	}
}

func TestTheCapHoldsForEachToolAndInAll(t *testing.T) {
	w := newWorld(t, replay, http.NotFound)
	for n := range 10 {
		w.call("first", "POST", fmt.Sprint("/first/", n))
	}
	w.wantRequests(CallsOfTool)
	for n := range 100 {
		w.call(fmt.Sprint("tool", n), "POST", fmt.Sprint("/", n))
	}
	w.wantRequests(CallsInAll)
	got, call := w.call("late", "DELETE", "/x")
	want(t, strings.HasPrefix(got, "503") && call.Refused && w.Spent(), true)
	w.wantRequests(CallsInAll)
}

func TestAStormOfRetriesIsNotSentOn(t *testing.T) {
	w := newWorld(t, replay, http.NotFound)
	end := w.Calling("storm")
	for range 50 {
		w.ask("GET", api+"/x", "")
	}
	end()
	w.wantRequests(CallsOfTool)
}

func TestWhatIsFetchedAtTheStartIsForwardedOnceAndCostsNoCall(t *testing.T) {
	w := newWorld(t, replay, echoPath)
	for range 2 {
		for n := range 2 * CallsInAll {
			want(t, w.ask("GET", fmt.Sprint(api, "/package/", n), ""), fmt.Sprint("200 /package/", n))
		}
		w.Started()
	}
	w.wantRequests(2 * CallsInAll)
	want(t, w.Spent(), false)
}

func TestNoReplyCrossesCredentials(t *testing.T) {
	w := newWorld(t, replay, func(out http.ResponseWriter, r *http.Request) {
		fmt.Fprint(out, r.Header.Get("Authorization"), r.URL.Query().Get("key"))
	})
	for _, user := range []string{"ann", "bob", "ann"} {
		got, _ := w.call("me", "GET", "/me", "Authorization", user, "Idempotency-Key", fmt.Sprint(time.Now()))
		want(t, got, "200 "+user)
	}
	got, _ := w.call("me", "GET", "/me?key=cy")
	want(t, got, "200 cy")
	got, call := w.call("me", "GET", "/me?key=di")
	want(t, strings.HasPrefix(got, "503") && call.Refused, true)
	want(t, w.Reach("me").Remote, true)
	w.wantRequests(3)
}

func TestACredentialOnItsWayOutIsHidden(t *testing.T) {
	w := newWorld(t, replay, echoPath)
	w.call("me", "GET", "/me?api_key=from-a-file&topic=nothing-secret")
	_, key := w.hidden.Load("from-a-file")
	_, topic := w.hidden.Load("nothing-secret")
	want(t, key && !topic, true)
}

func TestOnlyWhatMayWriteLosesItsReply(t *testing.T) {
	w := newWorld(t, Options{}, echoPath)
	defer w.LoseWrites("").Lift()
	want(t, w.ask("GET", api+"/a", ""), "200 /a")
	want(t, w.ask("POST", api+"/b", `{"query":"query { me }"}`), "200 /b")
	want(t, w.ask("POST", api+"/c", `{"query":"mutation { pay }"}`), "broken")
	w.wantRequests(2)
}

func TestATokenEndpointIsAlwaysForwardedAndNeverFaulted(t *testing.T) {
	var tokens atomic.Int64
	w := newWorld(t, replay, func(out http.ResponseWriter, r *http.Request) {
		if r.Method == "POST" {
			fmt.Fprintf(out, `{"access_token":"t%d"}`, tokens.Add(1))
		}
	})
	w.Started()
	for n, trap := range []func() *Trap{
		func() *Trap { return w.Hang("") }, func() *Trap { return w.Reset("", true) }, func() *Trap { return w.Fail("", 500, nil) },
	} {
		set := trap()
		want(t, w.ask("POST", api+"/oauth", "grant_type=client_credentials"), fmt.Sprintf(`200 {"access_token":"t%d"}`, n+1))
		set.Lift()
		_, call := w.call("me", "GET", "/me", "Authorization", fmt.Sprint("Bearer t", n+1))
		want(t, call.Replayed, n > 0)
	}
}

func TestAToolThatFetchesATokenForEachCallStaysCapped(t *testing.T) {
	w := newWorld(t, replay, func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, `{"access_token":"t"}`) })
	call := func(tool string, fetches bool) Call {
		end := w.Calling(tool)
		if fetches {
			w.ask("POST", api+"/oauth", "grant_type=refresh_token")
		}
		w.ask("GET", api+"/"+tool, "")
		return end()
	}
	for n := range 2 {
		want(t, call("each", true).Real, true)
		want(t, w.reach("each"), "[example.com] 1 real, remote")
		want(t, call("once", n == 0).Real, n == 0)
		want(t, w.Reach("once").Renews, n == 0)
	}
	// As after a restart.
	want(t, call("once", true).Real, false)
	want(t, w.reach("once"), "[example.com] 1 real, replayed")

	_, minted := w.call("mint", "POST", "/projects/1/access_tokens")
	want(t, minted.Real && w.Reach("mint").Remote, true)
}

func TestAServerThatStartsGetsPastAFailureThatPasses(t *testing.T) {
	var up atomic.Bool
	w := newWorld(t, replay, func(out http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/down" || !up.Swap(true) {
			out.WriteHeader(http.StatusBadGateway)
		}
	})
	for _, status := range []string{"502 ", "200 ", "200 "} {
		want(t, w.ask("GET", api+"/schema", ""), status)
	}
	for range 10 {
		want(t, w.ask("GET", api+"/down", ""), "502 ")
	}
	w.wantRequests(2 + CallsOfTool)
}

func TestFaultsSendNothingOn(t *testing.T) {
	w := newWorld(t, Options{}, echoPath)
	sightings := make(chan Sighting, 10)
	w.Watch(func(s Sighting) { sightings <- s })

	trap := w.Fail("example.com", 429, nil)
	want(t, w.ask("GET", api, "")[:3], "429")
	want(t, trap.Lift(), 1)
	<-sightings

	trap = w.Reset("", false)
	want(t, w.ask("POST", api, `{"idempotency_key":"1"}`), "broken")
	trap.Lift()
	seen := <-sightings
	want(t, seen.Method == "POST" && seen.Key != 0, true)

	trap = w.Reset("", true)
	want(t, w.ask("POST", api, "a"), "broken")
	trap.Lift()
	want(t, (<-sightings).Method, "")

	trap = w.Hang("")
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-trap.Sprung(); cancel() }()
	if _, err := w.client.Do(must(http.NewRequestWithContext(ctx, "GET", api, nil))); err == nil {
		t.Error("a hung request was answered")
	}
	<-sightings
	want(t, (<-sightings).Left, true)
	trap.Lift()
	w.wantRequests(0)

	trap = w.Fail("other.example", 500, nil)
	want(t, w.ask("GET", api+"/back", ""), "200 /back")
	want(t, trap.Lift(), 0)
}

func TestAClientThatKeepsNoTunnelIsKnown(t *testing.T) {
	for _, header := range []string{"keep-alive", "close"} {
		w := newWorld(t, replay, echoPath)
		w.client.Transport.(*http.Transport).ProxyConnectHeader = http.Header{"Proxy-Connection": {header}}
		sightings := make(chan Sighting, 1)
		w.Watch(func(s Sighting) { sightings <- s })
		w.ask("GET", api, "")
		want(t, (<-sightings).Adapted, header == "close")
	}
}

func TestItServesOnlyWhoHasThePassword(t *testing.T) {
	w := newWorld(t, replay, echoPath)
	stranger := must(url.Parse(w.variable("HTTPS_PROXY")))
	want(t, stranger.Hostname(), "127.0.0.1")
	stranger.User = url.UserPassword("mcpquake", "guess")
	w.client.Transport.(*http.Transport).Proxy = http.ProxyURL(stranger)
	want(t, w.ask("GET", api, ""), "broken")
	want(t, w.ask("GET", "http://example.com", "")[:3], "407")
	w.wantRequests(0)
}

func TestNoKeyIsWrittenAndTheFilesGo(t *testing.T) {
	w := newWorld(t, replay, echoPath)
	for _, path := range must(filepath.Glob(filepath.Join(w.folder, "*"))) {
		want(t, strings.Contains(string(must(os.ReadFile(path))), "PRIVATE KEY"), false)
	}
	want(t, w.Close(), nil)
	_, err := os.Stat(w.folder)
	want(t, os.IsNotExist(err), true)
}

func TestWeStandAsideWhereWeAreTheCause(t *testing.T) {
	for why, prepare := range map[string]func(*httptest.Server){
		distrusted: func(*httptest.Server) {},
		identifies: func(s *httptest.Server) { s.TLS = &tls.Config{ClientAuth: tls.RequestClientCert} },
	} {
		w := newWorld(t, replay, echoPath, prepare)
		if why == distrusted {
			w.client = w.clientWith(w.api.Client().Transport.(*http.Transport).TLSClientConfig)
		}
		got, call := w.call("pinned", "GET", "/x")
		want(t, got, "broken")
		want(t, call.Hindered, true)
		got, call = w.call("pinned", "GET", "/x")
		want(t, got, "200 /x")
		want(t, call.Real && !call.Hindered, true)
		want(t, w.reach("pinned"), "[example.com] 1 real, remote")
		want(t, w.memory.Uses()[0].Aside, why)
	}
}

func TestAReplyWithNoEndIsPassedOnAndNotKept(t *testing.T) {
	w := newWorld(t, replay, func(out http.ResponseWriter, _ *http.Request) {
		for block := make([]byte, 1<<16); ; {
			if _, err := out.Write(block); err != nil {
				return
			}
		}
	})
	end := w.Calling("tail")
	reply := must(w.client.Get(api))
	must(io.CopyN(io.Discard, reply.Body, 2*replyBytes))
	w.memory.mu.Lock()
	want(t, w.memory.held, 0)
	recording := w.memory.hosts["example.com"].recordings[0]
	w.memory.mu.Unlock()
	reply.Body.Close()
	<-recording.done
	end()
	want(t, w.reach("tail"), "[example.com] 1 real, remote")
}

func TestAReplayIsNoFasterThanWhatWasSeen(t *testing.T) {
	const slow = 60 * time.Millisecond
	w := newWorld(t, replay, func(out http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(out, "a")
		_ = http.NewResponseController(out).Flush()
		time.Sleep(slow)
		fmt.Fprint(out, "b")
	})
	w.call("stream", "GET", "/")
	began := time.Now()
	got, call := w.call("stream", "GET", "/")
	want(t, got, "200 ab")
	want(t, call.Replayed && time.Since(began) >= slow-2*grain, true)
}

func echoLines(conn net.Conn) {
	defer conn.Close()
	_, _ = io.Copy(conn, conn)
}

func roundTrip(conn io.ReadWriter) string {
	_, _ = io.WriteString(conn, "ping\n")
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return line
}

func TestAWebSocketGoesThroughAndKeepsItsToolCapped(t *testing.T) {
	w := newWorld(t, replay, func(out http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(out).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		echoLines(conn)
	})
	request := must(http.NewRequest("GET", api, nil))
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	socket := must(w.client.Do(request)).Body.(io.ReadWriteCloser)
	defer socket.Close()
	end := w.Calling("live")
	want(t, roundTrip(socket), "ping\n")
	want(t, end().Real && w.Reach("live").Remote, true)
}

func TestRelays(t *testing.T) {
	w := newWorld(t, replay, func(out http.ResponseWriter, r *http.Request) { fmt.Fprint(out, r.Host, r.URL) })
	local := must(w.Relay(must(url.Parse(api + "/v1"))))
	want(t, w.ask("GET", local+"/x?a=1;b", ""), "200 example.com/v1/x?a=1;b")
	rebound := must(http.NewRequest("GET", local, nil))
	rebound.Host = "page.example"
	w.client.Transport.(*http.Transport).Proxy = nil
	reply := must(w.client.Do(rebound))
	reply.Body.Close()
	want(t, reply.StatusCode, http.StatusForbidden)

	database := must(net.Listen("tcp", "127.0.0.1:0"))
	defer database.Close()
	go func() {
		for conn, err := database.Accept(); err == nil; conn, err = database.Accept() {
			go echoLines(conn)
		}
	}()
	address := must(w.Relay(&url.URL{Scheme: "tcp", Host: database.Addr().String()}))
	conn := must(net.Dial("tcp", address))
	defer conn.Close()
	end := w.Calling("query")
	want(t, roundTrip(conn), "ping\n")
	want(t, end().Hosts[0], database.Addr().String())
	want(t, w.Reach("query").Remote, false)
	hang := w.Hang("")
	go func() { <-hang.Sprung(); hang.Lift() }()
	want(t, roundTrip(conn), "ping\n")
	w.Reset(database.Addr().String(), true).Lift()
	want(t, roundTrip(conn), "")
	again := must(net.Dial("tcp", address))
	defer again.Close()
	want(t, roundTrip(again), "ping\n")
}

func TestLoopbackIsLeftAlone(t *testing.T) {
	w := newWorld(t, replay, echoPath)
	neighbour := httptest.NewServer(http.HandlerFunc(echoPath))
	defer neighbour.Close()
	defer w.Hang("").Lift()
	want(t, w.ask("GET", neighbour.URL+"/plain", ""), "200 /plain")
	want(t, w.ask("GET", w.api.URL+"/secure", ""), "200 /secure")
	want(t, len(w.memory.Uses()), 0)
}

func TestNodesClientsComeThrough(t *testing.T) {
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("needs node")
	}
	w := newWorld(t, Options{}, echoPath)
	node := exec.CommandContext(t.Context(), "node", "-e", `
		const https = require("https");
		const get = (path, agent) => new Promise((ok) => https.get("`+api+`" + path, { agent }, (r) => r.on("data", ok)));
		(async () => console.log([await (await fetch("`+api+`/fetch")).text(), await get("/global"), await get("/own", new https.Agent()),
			await get("/ca", new https.Agent({ ca: require("fs").readFileSync(process.env.NODE_EXTRA_CA_CERTS) }))].join()))()`)
	node.Env = append(os.Environ(), w.Env()...)
	printed, err := node.Output()
	want(t, err, nil)
	want(t, string(printed), "/fetch,/global,/own,/ca\n")
}
