// Command calibrate-server is an MCP server with known faults, against which
// scripts/calibrate measures how often gate and soak are right.
package main

import (
	"context"
	"crypto/sha256"
	"flag"
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"
	"slices"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

var (
	port      = flag.String("port", "", "the loopback port to serve /mcp and /debug/pprof on")
	work      = flag.Int("work", 0, "the hashes that each call computes")
	keep      = flag.Int("keep", 0, "the bytes that each call leaks")
	openEvery = flag.Int("open-every", 0, "leak a descriptor once in so many calls")
)

var leaks struct {
	sync.Mutex
	calls int
	held  []any
}

func call(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	var sum [sha256.Size]byte
	for range *work {
		sum = sha256.Sum256(sum[:])
	}
	leaks.Lock()
	defer leaks.Unlock()
	if *keep > 0 {
		leaks.held = append(leaks.held, slices.Repeat([]byte{sum[0] | 1}, *keep))
	}
	if leaks.calls++; *openEvery > 0 && leaks.calls%*openEvery == 0 {
		file, err := os.Open(os.DevNull)
		if err != nil {
			return nil, err
		}
		leaks.held = append(leaks.held, file)
	}
	return mcp.NewToolResultText("done"), nil
}

func main() {
	flag.Parse()
	s := server.NewMCPServer("calibrate-server", "1")
	s.AddTool(mcp.NewTool("work", mcp.WithReadOnlyHintAnnotation(true)), call)
	http.Handle("/mcp", server.NewStreamableHTTPServer(s, server.WithStateful(true)))
	log.Fatal(http.ListenAndServe("127.0.0.1:"+*port, nil))
}
