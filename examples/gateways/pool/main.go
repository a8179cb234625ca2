// A gateway around mcpquake's pool, which renews its sessions by itself.
//
//	gateway [-listen HOST:PORT] [NAME=]URL|PROGRAM...
//
// A NAME goes before the names of that server's tools. The front is stdio or, with -listen,
// HTTP; there each client gets sessions of its own, and its bearer token goes upstream.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpquake/mcpquake/pool"
)

func main() {
	listen := flag.String("listen", "", "serve HTTP at this `HOST:PORT`")
	if flag.Parse(); flag.NArg() == 0 {
		log.Fatalf("usage: %s [-listen HOST:PORT] [NAME=]URL|PROGRAM...", os.Args[0])
	}
	g := newGateway()
	for _, word := range flag.Args() {
		parts := regexp.MustCompile(`^(?:([[:alnum:]-]+)=)?(.*)$`).FindStringSubmatch(word)
		name, server := parts[1], pool.Server{Command: parts[2:]}
		if strings.HasPrefix(parts[2], "http://") || strings.HasPrefix(parts[2], "https://") {
			server = pool.Server{URL: parts[2]}
		}
		if name == "" && flag.NArg() > 1 {
			log.Fatalf("with several servers, each needs a NAME=: %s has none", word)
		}
		if err := g.add(name, server); err != nil {
			log.Fatal(err)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := serve(ctx, g, *listen); err != nil {
		log.Fatal(err)
	}
}

// serve returns once stdin or ctx has ended, and the calls in flight with it.
func serve(ctx context.Context, g *gateway, address string) error {
	front := g.front()
	if address == "" {
		if err := front.Run(ctx, &mcp.StdioTransport{}); err != nil && ctx.Err() == nil {
			return errors.Join(err, g.close())
		}
		return g.close()
	}
	server := &http.Server{Addr: address, ReadHeaderTimeout: time.Minute,
		Handler: mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return front }, &mcp.StreamableHTTPOptions{SessionTimeout: time.Hour})}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return errors.Join(err, g.close())
	case <-ctx.Done():
	}
	err := g.close()
	// This is for the last replies to leave: a client's listening stream never ends by itself.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = server.Shutdown(ctx)
	return err
}
