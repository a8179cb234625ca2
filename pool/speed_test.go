//go:build unix

package pool_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"

	"github.com/mcpquake/mcpquake/pool"
)

func init() { roles["cheap"] = serveCheaply }

func cheapReply(request []byte) string {
	id := gjson.GetBytes(request, "id").Raw
	switch {
	case id == "":
		return ""
	case gjson.GetBytes(request, "method").Str == "initialize":
		return envelope(id, `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"cheap","version":"1"}}`)
	}
	return envelope(id, `"result":{"content":[{"type":"text","text":"hi"}]}`)
}

// serveCheaply gives a fixed reply, from a process whose work is not counted.
func serveCheaply(mode string) error {
	if mode == "stdio" {
		in, out := bufio.NewReaderSize(os.Stdin, 64<<10), bufio.NewWriterSize(os.Stdout, 64<<10)
		for {
			line, err := in.ReadSlice('\n')
			if err != nil {
				return nil
			}
			if reply := cheapReply(line); reply != "" {
				fmt.Fprintln(out, reply)
			}
			if in.Buffered() == 0 {
				out.Flush()
			}
		}
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(l.Addr())
	go func() {
		_ = fasthttp.Serve(l, func(c *fasthttp.RequestCtx) {
			c.Response.Header.Set("Mcp-Session-Id", "0123456789abcdef")
			switch reply := cheapReply(c.PostBody()); {
			case c.IsGet():
				c.HijackSetNoResponse(true)
				c.Hijack(func(stream net.Conn) {
					_, _ = io.WriteString(stream, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
					_, _ = io.Copy(io.Discard, stream)
				})
			case reply == "":
				c.SetStatusCode(http.StatusAccepted)
			case mode == "events":
				c.SetContentType("text/event-stream")
				c.SetBodyStream(strings.NewReader("event: message\ndata: "+reply+"\n\n"), -1)
			default:
				c.SetContentType("application/json")
				c.SetBodyString(reply)
			}
		})
	}()
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

var cheapModes = []string{"json", "events", "stdio"}

func cheapServer(t testing.TB, mode string) pool.Server {
	s := pool.Server{Protocol: "2025-11-25"}
	if mode == "stdio" {
		s.Command, s.Env = []string{os.Args[0]}, role("cheap", mode)
		return s
	}
	cmd := exec.Command(os.Args[0])
	cmd.Env = role("cheap", mode)
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = stdin.Close(), cmd.Wait() })
	_, err = fmt.Fscanln(stdout, &s.URL)
	must(t, err)
	s.URL = "http://" + s.URL + "/mcp"
	return s
}

var prepared = pool.Request{Method: "tools/call", Name: "echo", Params: []byte(`{"name":"echo","arguments":{"text":"hi"}}`)}

func TestPreparedCallDoesNotAllocate(t *testing.T) {
	for _, mode := range cheapModes {
		ctx, c := patient(t), newPool(t, pool.Options{}, cheapServer(t, mode)).Client("up", "")
		var buf []byte
		allocations := testing.AllocsPerRun(300, func() {
			var err error
			buf, err = c.Do(ctx, prepared, buf[:0])
			must(t, err)
		})
		atMost(t, mode+" allocations", int(allocations), allocationSlack)
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// cpuPerCall makes n calls from several callers, and returns this process's CPU µs for each.
func cpuPerCall(b *testing.B, callers, n int, call func(ctx context.Context, n int, buf []byte) ([]byte, error)) float64 {
	var next atomic.Int64
	start := cpuTime()
	must(b, cmp.Or(launch(callers, func(int) (err error) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		var buf []byte
		for i := next.Add(1); i <= int64(n) && err == nil; i = next.Add(1) {
			buf, err = call(ctx, int(i), buf[:0])
		}
		return err
	})()...))
	return float64((cpuTime() - start).Microseconds()) / float64(n)
}

func pooled(b *testing.B, s pool.Server, users int) func(context.Context, int, []byte) ([]byte, error) {
	p := newPool(b, pool.Options{}, s)
	clients := make([]*pool.Client, users)
	for i := range clients {
		clients[i] = p.Client("up", fmt.Sprint(i))
	}
	return func(ctx context.Context, n int, buf []byte) ([]byte, error) {
		return clients[n%users].Do(ctx, prepared, buf)
	}
}

func stock(b *testing.B, s pool.Server) func(context.Context, int, []byte) ([]byte, error) {
	var t transport.Interface = transport.NewStdio(os.Args[0], s.Env)
	if s.URL != "" {
		roomy := &http.Transport{MaxIdleConnsPerHost: 1024}
		b.Cleanup(roomy.CloseIdleConnections)
		var err error
		t, err = transport.NewStreamableHTTP(s.URL, transport.WithHTTPBasicClient(&http.Client{Transport: roomy}))
		must(b, err)
	}
	c := client.NewClient(t, client.WithProtocolVersion(s.Protocol))
	must(b, c.Start(context.Background()))
	b.Cleanup(func() { c.Close() })
	_, err := c.Initialize(b.Context(), mcp.InitializeRequest{})
	must(b, err)
	request := mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "echo", Arguments: map[string]any{"text": "hi"}}}
	return func(ctx context.Context, _ int, buf []byte) ([]byte, error) {
		_, err := c.CallTool(ctx, request)
		return buf, err
	}
}

// BenchmarkAgainstStockClient takes turns between the two, with 64 calls in flight.
func BenchmarkAgainstStockClient(b *testing.B) {
	for _, mode := range cheapModes {
		b.Run(mode, func(b *testing.B) {
			s := cheapServer(b, mode)
			ours, theirs := pooled(b, s, 1), stock(b, s)
			var poolCPU, stockCPU float64
			for b.Loop() {
				poolCPU += cpuPerCall(b, 64, 10000, ours)
				stockCPU += cpuPerCall(b, 64, 10000, theirs)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(poolCPU/float64(b.N), "pool-µs/call")
			b.ReportMetric(stockCPU/float64(b.N), "stock-µs/call")
			b.ReportMetric(poolCPU/stockCPU, "ratio")
		})
	}
}

// BenchmarkIdlePool reports the memory of a pool that has made a call and holds its GET stream.
func BenchmarkIdlePool(b *testing.B) {
	const pools = 2000
	memory := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapInuse + m.StackInuse)
	}
	s := cheapServer(b, "json")
	for b.Loop() {
		before := memory()
		all := make([]*pool.Pool, pools)
		for i := range all {
			all[i] = pool.New(pool.Options{Handlers: helpful})
			must(b, all[i].SetServer("up", s))
			_, err := all[i].Client("up", "").Do(b.Context(), prepared, nil)
			must(b, err)
		}
		b.ReportMetric((memory()-before)/pools/1024, "KiB/pool")
		for _, p := range all {
			p.Abandon()
		}
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkScaling reports what ten times the callers, or the keys, do to the CPU of a call.
func BenchmarkScaling(b *testing.B) {
	compare := func(b *testing.B, small, large func() float64) {
		small()
		large()
		var smallCPU, largeCPU float64
		for b.Loop() {
			smallCPU += small()
			largeCPU += large()
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(largeCPU/float64(b.N), "µs/call")
		b.ReportMetric(largeCPU/smallCPU, "ratio")
	}
	b.Run("stdio-50000-callers", func(b *testing.B) {
		call := pooled(b, cheapServer(b, "stdio"), 1)
		compare(b, func() float64 { return cpuPerCall(b, 5000, 100000, call) }, func() float64 { return cpuPerCall(b, 50000, 1000000, call) })
	})
	b.Run("http-10000-keys", func(b *testing.B) {
		s := cheapServer(b, "json")
		few, many := pooled(b, s, 1000), pooled(b, s, 10000)
		compare(b, func() float64 { return cpuPerCall(b, 64, 30000, few) }, func() float64 { return cpuPerCall(b, 64, 30000, many) })
	})
}
