//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"

	"github.com/mcpquake/mcpquake/targets/reference"
)

// account is what the server writes as it ends.
type account struct {
	Calls int64
	CPU   time.Duration
}

func readAccount(path string) (a account) {
	data, err := os.ReadFile(path)
	must(err)
	must(json.Unmarshal(data, &a))
	return a
}

// server does the least that lets an MCP client call it, so that the generator is what is measured.
type server struct {
	calls atomic.Int64
	delay time.Duration
	sse   bool
	// streams makes it hold a GET stream open, rather than refuse it.
	streams bool
}

func serve(args []string) error {
	var s server
	f := flag.NewFlagSet("server", flag.ExitOnError)
	address, certs, path := f.String("addr", "", ""), f.String("certs", "", ""), f.String("account", "", "")
	stdio, h2, replies := f.Bool("stdio", false, ""), f.Bool("h2", false, ""), f.String("replies", "json", "")
	f.DurationVar(&s.delay, "delay", 0, "")
	f.BoolVar(&s.streams, "streams", false, "")
	must(f.Parse(args))
	s.sse = *replies == "sse"

	ended, end := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	go func() {
		defer end()
		switch {
		case *stdio:
			s.serveStdio()
		case *h2:
			must(s.serveHTTP2(*address, *certs))
		default:
			must((&fasthttp.Server{Handler: s.serveHTTP1, Logger: log.New(io.Discard, "", 0)}).ListenAndServe(*address))
		}
	}()
	<-ended.Done()
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	data, err := json.Marshal(account{s.calls.Load(), time.Duration(usage.Utime.Nano() + usage.Stime.Nano())})
	must(err)
	return os.WriteFile(*path, data, 0o600)
}

// answer appends the reply, if one is due, and says how long to hold it.
func (s *server) answer(out, request []byte) ([]byte, time.Duration) {
	id := gjson.GetBytes(request, "id").Raw
	if id == "" {
		return out, 0
	}
	result, delay := `{"content":[{"type":"text","text":"hello"}]}`, time.Duration(0)
	switch gjson.GetBytes(request, "method").Str {
	case "initialize":
		result = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"cheap","version":"1"}}`
	case "tools/list":
		result = `{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}`
	default:
		s.calls.Add(1)
		delay = s.delay
	}
	out = append(append(append(out, `{"jsonrpc":"2.0","id":`...), id...), `,"result":`...)
	return append(append(out, result...), '}'), delay
}

func (s *server) serveHTTP1(c *fasthttp.RequestCtx) {
	var room [256]byte
	reply, delay := s.answer(room[:0], c.PostBody())
	time.Sleep(delay)
	c.Response.Header.Set("Mcp-Session-Id", "session")
	switch {
	case c.IsGet() && s.streams:
		c.HijackSetNoResponse(true)
		c.Hijack(func(conn net.Conn) {
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
			_, _ = conn.Read(make([]byte, 1))
		})
	case c.IsGet():
		c.SetStatusCode(http.StatusMethodNotAllowed)
	case len(reply) == 0:
		c.SetStatusCode(http.StatusAccepted)
	case s.sse:
		c.SetContentType("text/event-stream")
		// Of unknown length, so that it is chunked as a real stream is.
		c.SetBodyStream(strings.NewReader("event: message\ndata: "+string(reply)+"\n\n"), -1)
	default:
		c.SetContentType("application/json")
		c.SetBody(reply)
	}
}

func (s *server) serveHTTP2(address, folder string) error {
	cert, key, err := reference.WriteCertificate(folder)
	must(err)
	listener := http.Server{Addr: address, HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 100_000}, ErrorLog: log.New(io.Discard, "", 0)}
	listener.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		reply, delay := s.answer(nil, request)
		time.Sleep(delay)
		w.Header().Set("Content-Type", "application/json")
		if len(reply) == 0 {
			w.WriteHeader(http.StatusAccepted)
		}
		_, _ = w.Write(reply)
	})
	return listener.ListenAndServeTLS(cert, key)
}

// serveStdio answers a burst of requests with one write.
func (s *server) serveStdio() {
	in, out := bufio.NewReaderSize(os.Stdin, 1<<16), bufio.NewWriterSize(os.Stdout, 1<<16)
	var writing sync.Mutex
	write := func(reply []byte, flush bool) {
		writing.Lock()
		defer writing.Unlock()
		if len(reply) > 0 {
			_, _ = out.Write(append(reply, '\n'))
		}
		if flush {
			_ = out.Flush()
		}
	}
	for {
		request, err := in.ReadSlice('\n')
		if err != nil {
			return
		}
		if reply, delay := s.answer(nil, request); delay > 0 {
			time.AfterFunc(delay, func() { write(reply, true) })
		} else {
			write(reply, in.Buffered() == 0)
		}
	}
}
