//go:build linux

package main

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/sync/errgroup"
)

// stock calls through mcp-go's own client. Its idle limit is raised, or it would spend its time dialling.
func stock(server []string) (err error) {
	var wire transport.Interface = transport.NewStdio(server[0], nil, server[1:]...)
	if strings.HasPrefix(server[0], "http://") {
		wire, err = transport.NewStreamableHTTP(server[0],
			transport.WithHTTPBasicClient(&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}))
		must(err)
	}
	ctx := context.Background()
	c := client.NewClient(wire, client.WithProtocolVersion("2025-11-25"))
	must(c.Start(ctx))
	defer c.Close()
	_, err = c.Initialize(ctx, mcp.InitializeRequest{})
	must(err)

	request := mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "echo", Arguments: map[string]any{"message": "hello"}}}
	var callers errgroup.Group
	end := time.Now().Add(4 * time.Second)
	for range 64 {
		callers.Go(func() (err error) {
			for err == nil && time.Now().Before(end) {
				_, err = c.CallTool(ctx, request)
			}
			return err
		})
	}
	return callers.Wait()
}
