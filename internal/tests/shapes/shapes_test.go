package shapes

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/goleak"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/internal/verbs/record"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets/tap"
)

func TestMain(m *testing.M) {
	run.Reexec()
	goleak.VerifyTestMain(m)
}

const prefix, said = marker.Prefix("mqtest-"), "mqtest-7x"

var arguments = map[string]any{"text": said, "n": 42}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eachShape(t *testing.T, test func(t *testing.T, shape Shape, address string)) {
	for _, shape := range All {
		t.Run(shape.Name, func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(&Server{Shape: shape})
			defer server.Close()
			test(t, shape, server.URL+"/mcp")
		})
	}
}

func callByPool(t *testing.T, server pool.Server) {
	ctx, p := patient(t), pool.New(pool.Options{})
	defer func() { must(t, p.Shutdown(ctx)) }()
	must(t, p.SetServer("", server))
	tools, err := p.Client("", "").ListTools(ctx)
	if err != nil || len(tools) != 1 {
		t.Fatalf("listed %v, %v", tools, err)
	}
	result, err := p.Client("", "").CallTool(ctx, Tool, arguments)
	if err != nil || result.Content[0].(mcp.TextContent).Text != said {
		t.Fatalf("got %v, %v", result, err)
	}
}

func callBare(t *testing.T, s *bare.Session, shape Shape) {
	tools, listed := s.List(patient(t), "tools")
	if !listed.OK() || len(tools) != 1 {
		t.Fatalf("listed %v, %+v", tools, listed)
	}
	a := s.Do(patient(t), bare.Request{Method: "tools/call", Params: bare.Object{"name": Tool, "arguments": arguments}, Schema: tools[0].Get("inputSchema").Raw})
	if !a.OK() || a.Result.Get("content.0.text").Str != said || (a.Resumed > 0) != (shape.Resumed != "") {
		t.Fatalf("got %+v", a)
	}
}

func callBareOverHTTP(t *testing.T, shape Shape, address string) {
	ctx, transport := patient(t), &http.Transport{DisableCompression: true}
	defer transport.CloseIdleConnections()
	s := bare.HTTP(transport, address, nil, bare.Hooks{})
	defer s.Close()
	a := s.Initialize(ctx, shape.Revision)
	if s.SpeaksSSE(ctx, a) {
		s, _ = bare.SSE(ctx, transport, address, nil, bare.Hooks{})
		defer s.Close()
		a = s.Initialize(ctx, shape.Revision)
	}
	if !a.OK() {
		t.Fatalf("the handshake got %+v", a)
	}
	callBare(t, s, shape)
}

func TestThePool(t *testing.T) {
	eachShape(t, func(t *testing.T, _ Shape, address string) {
		callByPool(t, pool.Server{URL: address})
		callByPool(t, pool.Server{URL: address, HTTP2: true})
	})
}

func TestTheProbesClient(t *testing.T) { eachShape(t, callBareOverHTTP) }

func TestTheTap(t *testing.T) {
	eachShape(t, func(t *testing.T, shape Shape, address string) {
		var mu sync.Mutex
		var last journal.Event
		behind, _ := url.Parse(address)
		wire, err := tap.HTTP(tap.Options{Marker: prefix, Inspect: true, Record: func(e journal.Event) {
			mu.Lock()
			defer mu.Unlock()
			if e.Kind == journal.Reply && e.Call == 7 {
				last = e
			} else if e.Kind == journal.Inspected && e.Outcome != journal.OK {
				t.Errorf("%s: %s", e.Method, e.Text)
			}
		}}, tap.Upstream{URL: behind})
		must(t, err)
		callBareOverHTTP(t, shape, wire.Address())
		wire.Close()
		if last.Outcome != journal.OK || last.Echo != 7 {
			t.Errorf("the call's last reply was recorded as %+v", last)
		}
	})
}

func TestTheRecorder(t *testing.T) {
	eachShape(t, func(t *testing.T, shape Shape, address string) {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		bound := scenario.Bind(flags, "init")
		must(t, flags.Parse([]string{"--url", address}))
		sc, err := bound.Scenario(scenario.Line{})
		must(t, err)
		ctx, stop := context.WithCancel(patient(t))
		path, front, done := filepath.Join(t.TempDir(), "s.yaml"), make(chan string, 10), make(chan struct{})
		go func() {
			_, err := record.Run(ctx, sc, record.Options{Path: path, Listen: "127.0.0.1:0", Say: func(line string) { front <- line },
				ServerKeys: func([]scenario.Flag) (scenario.Starter, error) { return scenario.Starter{}, nil }})
			if err != nil {
				t.Error(err)
			}
			close(front)
			close(done)
		}()
		func() {
			defer stop()
			callBareOverHTTP(t, shape, regexp.MustCompile(`http://[^,]*`).FindString(<-front))
		}()
		<-done
		written, err := os.ReadFile(path)
		must(t, err)
		// A call whose reply was not seen is written as one that was given up.
		if strings.Count(string(written), "tool: "+Tool) != 1 || regexp.MustCompile(`(?m)^[^#]*(cancel|expect|timeout)`).Match(written) {
			t.Errorf("recorded:\n%s", written)
		}
	})
}

// On stdio a message is a line, however that ends, and 2025-03-26 may batch.
func TestLines(t *testing.T) {
	for _, shape := range []Shape{
		{Revision: session, Body: "NOTE\r\n\nREPLY\r\n"},
		{Revision: mcpwire.Batching, Body: "[NOTE,NOTE]\n[REPLY]\n"},
		{Revision: mcpwire.Modern, Body: "REPLY\n", Rounds: 1},
	} {
		serve := func(in io.Reader, out io.WriteCloser) {
			defer out.Close()
			for lines := bufio.NewScanner(in); lines.Scan(); {
				if reply := shape.Answer(gjson.Parse(lines.Text())); reply != "" {
					_, _ = io.WriteString(out, Frame(shape.Body, reply))
				}
			}
		}
		callByPool(t, pool.Server{Connect: func(context.Context) (io.ReadWriteCloser, error) {
			ours, theirs := net.Pipe()
			go serve(theirs, theirs)
			return ours, nil
		}})
		theirIn, stdin, err := os.Pipe()
		stdout, theirOut, err2 := os.Pipe()
		must(t, errors.Join(err, err2))
		go serve(theirIn, theirOut)
		s := bare.Stdio(stdin, stdout, bare.Hooks{Noise: func(line string) { t.Errorf("%q was taken for noise", line) }})
		s.Initialize(patient(t), shape.Revision)
		callBare(t, s, shape)
		s.Close()
		must(t, theirIn.Close())
	}
}
