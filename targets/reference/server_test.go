package reference

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/targets/issuer"
)

const (
	legacy  = "2025-11-25"
	modern  = "2026-07-28"
	forever = `"ms":3600000,"stream":true`
	text    = "result.content.0.text"
)

func TestAStockClientWorksOnEveryTransportAndRevision(t *testing.T) {
	for _, kind := range []string{"http", "http+streams", "sse", "stdio"} {
		for _, revision := range mcp.ValidProtocolVersions {
			t.Run(kind+" "+revision, func(t *testing.T) {
				name, streams := strings.CutSuffix(kind, "+streams")
				s := serve(t, Options{Transport: name, SSEReplies: streams, Edition: 2})
				var wire transport.Interface
				var err error
				switch name {
				case "http":
					wire, err = transport.NewStreamableHTTP(s.url, transport.WithHTTPBasicClient(s.client))
				case "sse":
					wire, err = transport.NewSSE(s.url, transport.WithHTTPClient(s.client))
				default:
					wire = transport.NewIO(s.stdout, s.stdin, nil)
				}
				must(t, err)
				c := client.NewClient(wire, client.WithProtocolVersion(revision))
				must(t, c.Start(t.Context()))
				defer c.Close()
				_, err = c.Initialize(t.Context(), mcp.InitializeRequest{})
				must(t, err)
				list, err := c.ListTools(t.Context(), mcp.ListToolsRequest{})
				must(t, err)
				result, err := c.CallTool(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{
					Name: "edition-2", Arguments: map[string]any{"message": "a\nb"}}})
				must(t, err)
				if got := mcp.GetTextFromContent(result.Content[0]); got != "a\nb" || c.ProtocolVersion() != revision {
					t.Errorf("got %q on %s", got, c.ProtocolVersion())
				}
				var writers []string
				for _, tool := range list.Tools {
					if !*tool.Annotations.ReadOnlyHint {
						writers = append(writers, tool.Name)
					}
				}
				if !slices.Equal(writers, []string{"change-tools", "effect", "elicit", "sample"}) {
					t.Errorf("not read-only: %v", writers)
				}
			})
		}
	}
}

func TestLostSessionsGet404(t *testing.T) {
	s, other := serve(t, Options{}), serve(t, Options{})
	deleted := s.open(legacy)
	waiting := s.post(deleted, call(1, "wait", forever))
	expectStatus(t, s.do("DELETE", s.url, "", "Mcp-Session-Id", deleted), 200)
	if body := read(t, waiting); body != "" {
		t.Errorf("a call of a deleted session got %q", body)
	}
	for _, session := range []string{deleted, other.open(legacy)} {
		for _, method := range []string{"POST", "GET", "DELETE"} {
			expectStatus(t, s.do(method, s.url, call(1, "echo", ""), "Mcp-Session-Id", session), 404)
		}
		expectStatus(t, s.post(session, initialize(legacy)), 404)
	}
	expectStatus(t, s.post("", call(1, "echo", "")), 400)
	expect(t, expectStatus(t, s.post(s.open(legacy), "{"), 400), "error.code", "-32700")

	sse := serve(t, Options{Transport: "sse"})
	expectStatus(t, sse.do("POST", strings.TrimSuffix(sse.url, "sse")+"message?sessionId=old", call(1, "echo", "")), 404)
}

func TestAnOlderServerOffersItsRevisionAndKnowsNoNewerOne(t *testing.T) {
	s := serve(t, Options{Protocol: "2025-03-26"})
	expect(t, read(t, s.post("", initialize(legacy))), "result.protocolVersion", "2025-03-26")
	expect(t, read(t, s.post("", initialize("2024-11-05"))), "result.protocolVersion", "2024-11-05")
	discover := request(1, "server/discover", modernMeta)
	if body := expectStatus(t, s.do("POST", s.url, discover, "Mcp-Protocol-Version", modern), 400); gjson.Valid(body) {
		t.Errorf("%s could pass for a modern error", body)
	}
	session := s.open(legacy)
	expectStatus(t, s.do("POST", s.url, call(1, "echo", ""), "Mcp-Session-Id", session, "Mcp-Protocol-Version", legacy), 400)
	batch := "[" + call(1, "echo", `"message":"a"`) + "," + cancellation(9) + "," + call(2, "echo", `"message":"b"`) + "]"
	replies := expectStatus(t, s.post(session, batch), 200)
	expect(t, replies, "#", "2")
	expect(t, replies, "#(id==2)."+text, "b")
	expectStatus(t, s.post(s.open("2024-11-05"), batch), 400)

	stdio := serve(t, Options{Transport: "stdio", Protocol: legacy})
	fmt.Fprintln(stdio.stdin, discover)
	line, _ := stdio.stdout.ReadString('\n')
	expect(t, line, "error.code", "-32601")
}

func TestModernRequests(t *testing.T) {
	s := serve(t, Options{})
	post := func(revision, header, method, params string) *http.Response {
		body := strings.Replace(request(1, method, modernMeta+params), modern, revision, 1)
		return s.do("POST", s.url, body, "Mcp-Protocol-Version", revision, "Mcp-Method", header)
	}
	expect(t, expectStatus(t, post(modern, "tools/list", "tools/list", ""), 200), "result.ttlMs", "0")
	expect(t, expectStatus(t, post(modern, "ping", "ping", ""), 404), "error.code", "-32601")
	expect(t, expectStatus(t, post(modern, "ping", "tools/list", ""), 400), "error.code", "-32020")
	expect(t, expectStatus(t, post("2099-01-01", "tools/list", "tools/list", ""), 400), "error.code", "-32022")
	expectStatus(t, s.do("GET", s.url, "", "Mcp-Protocol-Version", modern), 405)

	const listen, id = "subscriptions/listen", `._meta.io\.modelcontextprotocol/subscriptionId`
	stream := bufio.NewReader(post(modern, listen, listen, `,"notifications":{"resourceSubscriptions":["quake://ticks"]}`).Body)
	expect(t, nextData(t, stream), "method", "notifications/subscriptions/acknowledged")
	update := nextData(t, stream)
	expect(t, update, "params.uri", ticksURI)
	expect(t, update, "params"+id, "1")
	s.stop()
	for !gjson.Get(update, "id").Exists() {
		update = nextData(t, stream)
	}
	expect(t, update, "result"+id, "1")
}

func TestUpdatesGoOnlyToSubscribers(t *testing.T) {
	s := serve(t, Options{})
	owner, bystander := s.open(legacy), s.open(legacy)
	quiet := s.do("GET", s.url, "", "Mcp-Session-Id", bystander)
	stream := bufio.NewReader(s.do("GET", s.url, "", "Mcp-Session-Id", owner).Body)
	const uri, params = "quake://session/a%20b", `"uri":"quake://session/a%20b"`
	expect(t, read(t, s.post(owner, call(1, "create-resource", `"name":"a b"`))), text, uri)
	for _, method := range []string{"resources/read", "resources/subscribe"} {
		expect(t, read(t, s.post(bystander, request(2, method, params))), "error.code", "-32002")
	}
	expect(t, read(t, s.post(owner, request(2, "resources/read", params))), "result.contents.0.uri", uri)
	read(t, s.post(owner, request(3, "resources/subscribe", params)))
	read(t, s.post(owner, request(4, "resources/subscribe", `"uri":"quake://ticks"`)))
	for seen := map[string]bool{}; !seen[uri] || !seen[ticksURI]; {
		seen[gjson.Get(nextData(t, stream), "params.uri").Str] = true
	}
	read(t, s.do("DELETE", s.url, "", "Mcp-Session-Id", bystander))
	if body := read(t, quiet); body != "" {
		t.Errorf("the bystander got %q", body)
	}
}

func TestACancelledCallGetsNoReplyAndFreesItsWorker(t *testing.T) {
	s := serve(t, Options{Workers: 1})
	session := s.open(legacy)
	waiting := s.post(session, call(1, "wait", forever))
	expectStatus(t, s.post(session, cancellation(1)), 202)
	if body := read(t, waiting); body != "" {
		t.Errorf("got %q", body)
	}

	began := time.Now()
	first, second := s.post(session, call(2, "wait", `"ms":50,"stream":true`)), s.post(session, call(3, "wait", `"ms":50,"stream":true`))
	expect(t, nextData(t, bufio.NewReader(first.Body)), "id", "2")
	expect(t, nextData(t, bufio.NewReader(second.Body)), "id", "3")
	if time.Since(began) < 100*time.Millisecond {
		t.Error("one worker ran two calls at once")
	}
}

// The calls never end by themselves, so the echo behind them is answered only
// if they are all in flight at once.
func TestStdioHoldsTenThousandCalls(t *testing.T) {
	s := serve(t, Options{Transport: "stdio"})
	var calls, cancellations strings.Builder
	for id := 1; id <= 10_000; id++ {
		fmt.Fprintln(&calls, call(id, "wait", forever))
		fmt.Fprintln(&cancellations, cancellation(id))
	}
	fmt.Fprintln(s.stdin, calls.String()+call(0, "echo", `"message":"behind"`))
	line, _ := s.stdout.ReadString('\n')
	expect(t, line, text, "behind")
	fmt.Fprint(s.stdin, cancellations.String())
	s.stdin.Close()
	if rest, err := io.ReadAll(s.stdout); len(rest) > 0 || err != nil {
		t.Errorf("after the cancellations: %.200q, %v", rest, err)
	}
}

func TestOneTLSConnectionCarriesMoreThanTheUsualStreams(t *testing.T) {
	dir := t.TempDir()
	o := Options{TLS: true, Cert: filepath.Join(dir, "c.pem"), Key: filepath.Join(dir, "k.pem")}
	s := serve(t, o)
	authority, err := os.ReadFile(o.Cert)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	s.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true,
		MaxConnsPerHost: 1, HTTP2: &http.HTTP2Config{StrictMaxConcurrentRequests: true}}
	session := s.open(legacy)
	for id := range 1100 {
		if response := s.post(session, call(id, "wait", forever)); response.ProtoMajor != 2 || response.StatusCode != 200 {
			t.Fatal(response.Proto, response.Status)
		}
	}

	restarted := serve(t, o)
	restarted.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	if response := restarted.post(session, call(1, "echo", "")); response.ProtoMajor != 1 || response.StatusCode != 404 {
		t.Error(response.Proto, response.Status)
	}
}

func TestTools(t *testing.T) {
	file := filepath.Join(t.TempDir(), "effects")
	s := serve(t, Options{Effects: file})
	session := s.open(legacy)
	const code = "result.structuredContent.error.code"
	for _, c := range [][4]string{
		{"wait", `"ms":1.5,"jitter_ms":1,"message":"m"`, text, "m"},
		{"wait", `"ms":"1"`, code, "invalid_argument"},
		{"bytes", `"n":3`, text, "xxx"},
		{"bytes", `"n":-1`, code, "invalid_argument"},
		{"bytes", `"n":1e12`, text, "n must be from 0 to 16777216"},
		{"bytes", ``, text, "n is required"},
		{"fail", `"message":"no"`, code, "failed"},
		{"fail", `"message":"no","rpc":true`, "error.message", "no"},
		{"effect", `"key":"a"`, text, "1"},
		{"effect", `"key":"b"`, text, "1"},
		{"effect", `"key":"a"`, text, "2"},
		{"effect", `"key":"a\nb"`, code, "invalid_argument"},
	} {
		expect(t, read(t, s.post(session, call(1, c[0], c[1]))), c[2], c[3])
	}
	if recorded, _ := os.ReadFile(file); string(recorded) != "a\nb\na\n" {
		t.Errorf("recorded %q", recorded)
	}
}

func TestTokensAndOrigins(t *testing.T) {
	t.Setenv(secretEnv, "secret")
	t.Setenv("STATIC", "static")
	s := serve(t, Options{TokenEnv: "STATIC", OAuth: true})
	signed, _ := issuer.Signer("secret")(t.Context(), 0)
	foreign, _ := issuer.Signer("another")(t.Context(), 0)
	base := strings.TrimSuffix(s.url, "mcp")
	grant := expectStatus(t, s.do("POST", base+"grant?user=2", ""), 200)
	refreshed := expectStatus(t, s.do("POST", base+"token", "grant_type=refresh_token&refresh_token="+gjson.Get(grant, "refresh_token").Str,
		"Content-Type", "application/x-www-form-urlencoded"), 200)
	for token, want := range map[string]int{"static": 200, signed: 200, gjson.Get(refreshed, "access_token").Str: 200, foreign: 401, "": 401} {
		response := s.do("POST", s.url, initialize(legacy), "Authorization", "Bearer "+token)
		if expectStatus(t, response, want); want == 401 && !strings.HasPrefix(response.Header.Get("WWW-Authenticate"), "Bearer") {
			t.Error("a 401 has no challenge")
		}
	}
	for origin, want := range map[string]int{"http://localhost:3000": 200, "http://[::1]": 200, "http://localhost.invalid": 403, "null": 403} {
		expectStatus(t, s.do("POST", s.url, initialize(legacy), "Authorization", "Bearer static", "Origin", origin), want)
	}
}

func TestSIGTERMDrainsShortCallsAndCutsLongOnes(t *testing.T) {
	cmd := exec.Command(os.Args[0], "__serve", "--transport", "sse")
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	wait := sync.OnceValue(cmd.Wait)
	defer func() { _, _ = cmd.Process.Kill(), wait() }()
	s := &served{TB: t, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}}
	_, err = fmt.Fscanln(stdout, &s.url)
	must(t, err)
	stream := bufio.NewReader(s.do("GET", s.url, "").Body)
	endpoint := strings.TrimSuffix(s.url, "/sse") + nextData(t, stream)
	expectStatus(t, s.do("POST", endpoint, call(1, "wait", forever)), 202)
	expectStatus(t, s.do("POST", endpoint, call(2, "wait", `"ms":100`)), 202)

	must(t, cmd.Process.Signal(syscall.SIGTERM))
	expect(t, nextData(t, stream), "id", "2")
	must(t, wait())
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, o := range map[string]Options{
		"--transport":  {Transport: "ws"},
		"--protocol":   {Protocol: "2025"},
		"negative":     {Workers: -1},
		"together":     {TLS: true, Cert: "c"},
		"http or sse":  {Transport: "stdio", TLS: true},
		"is not set":   {TokenEnv: "MCPQUAKE_TEST_UNSET"},
		"--addr":       {Addr: "no port"},
		"--effects":    {Effects: t.TempDir()},
		"no such file": {TLS: true, Cert: "server_test.go", Key: "absent.pem"},
	} {
		if err := Serve(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
