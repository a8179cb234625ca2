// Command calibrate-server is an MCP server with known faults, against which
// scripts/calibrate measures how often gate and soak are right. Its five tools do the same.
package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"flag"
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

var (
	port      = flag.String("port", "", "the loopback port to serve /mcp and /debug/pprof on")
	work      = flag.Int("work", 0, "the hashes that each call computes")
	lastWork  = flag.Int("last-work", 0, "the hashes that the tool e computes instead")
	ranking   = flag.Int("rank", 0, "the hashes that each call computes besides, in a function of its own")
	wait      = flag.Duration("wait", 0, "how long each call waits, as for a database")
	lock      = flag.Bool("lock", false, "serve one call at a time")
	keep      = flag.Int("keep", 0, "the bytes that each call leaks")
	keepIn    = flag.String("keep-in", "", "the one tool that leaks them (default: all)")
	openEvery = flag.Int("open-every", 0, "leak a descriptor once in so many calls")
)

var leaks struct {
	sync.Mutex
	calls int
	held  []any
}

var oneAtATime sync.Mutex

func rank(sum [sha256.Size]byte) [sha256.Size]byte {
	for range *ranking {
		sum = sha256.Sum256(sum[:])
	}
	return sum
}

func call(_ context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	if *lock {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
	}
	hashes := *work
	if request.Params.Name == "e" {
		hashes = cmp.Or(*lastWork, hashes)
	}
	var sum [sha256.Size]byte
	for range hashes {
		sum = sha256.Sum256(sum[:])
	}
	sum = rank(sum)
	time.Sleep(*wait)
	leaks.Lock()
	defer leaks.Unlock()
	if *keep > 0 && cmp.Or(*keepIn, request.Params.Name) == request.Params.Name {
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
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		s.AddTool(mcp.NewTool(name, mcp.WithReadOnlyHintAnnotation(true), mcp.WithOpenWorldHintAnnotation(false)), call)
	}
	http.Handle("/mcp", server.NewStreamableHTTPServer(s, server.WithStateful(true)))
	log.Fatal(http.ListenAndServe("127.0.0.1:"+*port, nil))
}
