package reference

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "__serve" {
		os.Exit(Main(os.Args[2:]))
	}
	goleak.VerifyTestMain(m)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A served is a running server, spoken to with no MCP library.
type served struct {
	testing.TB
	url    string // empty on stdio
	stdin  io.WriteCloser
	stdout *bufio.Reader
	client *http.Client
	stop   func()
}

func serve(t testing.TB, o Options) *served {
	t.Helper()
	stdin, toServer := io.Pipe()
	fromServer, stdout := io.Pipe()
	o.Stdin, o.Stdout, o.Stderr = stdin, stdout, io.Discard
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		err := Serve(ctx, o)
		stdout.CloseWithError(err)
		done <- err
	}()
	s := &served{TB: t, stdin: toServer, stdout: bufio.NewReader(fromServer),
		client: &http.Client{Transport: &http.Transport{}, Timeout: time.Minute}}
	s.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		s.client.CloseIdleConnections()
		s.stop()
		toServer.Close()
	})
	if o.Transport != "stdio" {
		_, err := fmt.Fscanln(s.stdout, &s.url)
		must(t, err)
	}
	return s
}

// do returns when the headers have come. headers are names and values in turn.
func (s *served) do(method, url, body string, headers ...string) *http.Response {
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), method, url, strings.NewReader(body))
	must(s, err)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.client.Do(request)
	must(s, err)
	s.Cleanup(func() { response.Body.Close() })
	return response
}

func (s *served) post(session, body string) *http.Response {
	s.Helper()
	return s.do("POST", s.url, body, "Mcp-Session-Id", session)
}

func (s *served) open(revision string) (session string) {
	s.Helper()
	response := s.post("", initialize(revision))
	read(s, response)
	return response.Header.Get("Mcp-Session-Id")
}

func read(t testing.TB, response *http.Response) string {
	t.Helper()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return string(body)
}

func nextData(t testing.TB, stream *bufio.Reader) string {
	t.Helper()
	for {
		line, err := stream.ReadString('\n')
		must(t, err)
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			return strings.TrimSpace(data)
		}
	}
}

func initialize(revision string) string {
	return request(0, "initialize", `"protocolVersion":"`+revision+`","capabilities":{},"clientInfo":{"name":"t","version":"1"}`)
}

func request(id int, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, id, method, params)
}

func call(id int, tool, args string) string {
	return request(id, "tools/call", fmt.Sprintf(`"name":%q,"arguments":{%s}`, tool, args))
}

func cancellation(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id)
}

const modernMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`

func expect(t testing.TB, message, path, want string) {
	t.Helper()
	if got := gjson.Get(message, path); !got.Exists() || got.String() != want {
		t.Errorf("%s is not %q in %.300s", path, want, message)
	}
}

func expectStatus(t testing.TB, response *http.Response, want int) string {
	t.Helper()
	if response.StatusCode != want {
		t.Fatalf("%s: status %d, want %d", response.Request.Method, response.StatusCode, want)
	}
	return read(t, response)
}
