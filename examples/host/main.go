// Host calls one tool for two users at once, each with their own API key. It
// traces and logs to stderr, and puts a server's question to the right user.
//
//	mcpquake serve --addr 127.0.0.1:8931 &
//	go run ./examples/host http://127.0.0.1:8931/mcp elicit '{"message": "Your name?"}'
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/sync/errgroup"

	"github.com/mcpquake/mcpquake/pool"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: host URL TOOL ARGUMENTS")
	}
	if err := run(os.Args[1], os.Args[2], json.RawMessage(os.Args[3])); err != nil {
		log.Fatal(err)
	}
}

func run(url, tool string, args json.RawMessage) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	exporter, err := stdouttrace.New(stdouttrace.WithWriter(os.Stderr))
	if err != nil {
		return err
	}
	otel.SetTracerProvider(trace.NewTracerProvider(trace.WithSyncer(exporter)))
	otel.SetTextMapPropagator(propagation.TraceContext{})

	// This handler declares the capability, and declines a question that is no call's.
	p := pool.New(pool.Options{Logger: slog.Default(), Handlers: answer(mcp.ElicitationResponse{Action: "decline"})})
	defer func() { err = errors.Join(err, p.Shutdown(ctx)) }()
	if err := p.SetServer("tools", pool.Server{
		URL: url, RequireCredential: true, MaxCalls: 100,
		Transport: func(next http.RoundTripper) http.RoundTripper { return otelhttp.NewTransport(next) },
	}); err != nil {
		return err
	}

	var calls errgroup.Group
	for user, key := range map[string]string{"ann": "key-of-ann", "bob": "key-of-bob"} {
		calls.Go(func() error {
			if err := p.SetUser("tools", user, pool.User{Header: http.Header{"X-API-Key": {key}}}); err != nil {
				return err
			}
			ctx, span := otel.Tracer("host").Start(ctx, "call "+tool)
			defer span.End()
			own := answer(mcp.ElicitationResponse{Action: "accept", Content: map[string]any{"answer": user}})
			result, err := p.Client("tools", user).CallTool(ctx, tool, args, pool.WithHandlers(own))
			if err != nil {
				return err
			}
			for _, content := range result.Content {
				fmt.Printf("%s: %s\n", user, mcp.GetTextFromContent(content))
			}
			return nil
		})
	}
	return calls.Wait()
}

// answer stands for showing the question to a person.
func answer(response mcp.ElicitationResponse) pool.Handlers {
	return pool.Handlers{Elicitation: func(_ context.Context, from pool.Peer, p mcp.ElicitationParams) (*mcp.ElicitationResult, error) {
		slog.Info("question", "user", from.User, "message", p.Message)
		return &mcp.ElicitationResult{ElicitationResponse: response}, nil
	}}
}
