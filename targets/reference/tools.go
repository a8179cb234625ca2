package reference

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"golang.org/x/sync/semaphore"
)

const (
	maxWaitMillis = 3_600_000
	maxBytes      = 16 << 20
	maxName       = 1024
)

type tool struct {
	name, help string
	writes     bool
	parameters []parameter
	run        func(context.Context, arguments) (*mcp.CallToolResult, error)
}

func tools(o Options, effects *effects, changes *changes) []server.ServerTool {
	message := parameter{name: "message", kind: "string", help: "The text of the reply."}
	table := []tool{
		{name: "echo", help: "Replies with the message.", run: echo, parameters: []parameter{message}},
		{name: "wait", help: "Waits, then replies with the message.", run: wait, parameters: []parameter{
			{name: "ms", kind: "number", limit: maxWaitMillis, help: "Milliseconds to wait."},
			{name: "jitter_ms", kind: "number", limit: maxWaitMillis, help: "A random part of this is added."},
			{name: "stream", kind: "boolean", help: "On streamable HTTP, open the reply stream before waiting."},
			message,
		}},
		{name: "fail", help: "Fails with the message.", run: fail, parameters: []parameter{
			{name: "rpc", kind: "boolean", help: "Fail with a JSON-RPC error, not a result with isError."},
			message,
		}},
		{name: "bytes", help: "Replies with n bytes of text.", run: filler, parameters: []parameter{
			{name: "n", kind: "integer", limit: maxBytes, required: true, help: "The size of the reply."},
		}},
		{name: "effect", help: "Records the key, and replies with the times that this process has run it.", writes: true,
			run: effects.run, parameters: []parameter{
				{name: "key", kind: "string", limit: maxName, required: true, help: "One line that names the effect."},
			}},
		{name: "create-resource", help: "Makes a ticking resource that only this session sees, and replies with its URI.",
			run: createResource, parameters: []parameter{
				{name: "name", kind: "string", limit: maxName, required: true, help: "The same name gives the same resource."},
			}},
	}
	table = append(table, talkingTools(message, changes)...)
	if o.Edition > 0 {
		table = append(table, tool{name: "edition-" + strconv.Itoa(o.Edition), run: echo, parameters: []parameter{message},
			help: "Marks this edition of the tool list, and replies with the message."})
	}
	var workers *semaphore.Weighted
	if o.Workers > 0 {
		workers = semaphore.NewWeighted(int64(o.Workers))
	}
	served := make([]server.ServerTool, len(table))
	for i, t := range table {
		served[i] = t.serve(o, workers)
	}
	return served
}

// ToolNames lists the tools of a server that has no number.
func ToolNames() (names []string) {
	for _, t := range tools(Options{}, nil, nil) {
		names = append(names, t.Tool.Name)
	}
	return names
}

// Tag is the text by which a tool of a numbered server can be found, whatever a gateway calls it.
// It is in the tool's description, and in that of each of its parameters.
func Tag(tool string, number int) string { return fmt.Sprintf("(%s of server %d)", tool, number) }

func (t tool) serve(o Options, workers *semaphore.Weighted) server.ServerTool {
	if o.Number > 0 {
		tag := " " + Tag(t.name, o.Number)
		t.name, t.help, t.parameters = t.name+o.suffix(), t.help+tag, slices.Clone(t.parameters)
		for i := range t.parameters {
			t.parameters[i].help += tag
		}
	}
	return server.ServerTool{Tool: t.describe(), Handler: t.handler(workers, o.Delay)}
}

func (t tool) describe() mcp.Tool {
	described := mcp.NewTool(t.name, mcp.WithDescription(t.help),
		mcp.WithReadOnlyHintAnnotation(!t.writes), mcp.WithIdempotentHintAnnotation(!t.writes),
		mcp.WithDestructiveHintAnnotation(false), mcp.WithOpenWorldHintAnnotation(false))
	for _, p := range t.parameters {
		p.addTo(&described.InputSchema)
	}
	return described
}

func (t tool) handler(workers *semaphore.Weighted, delay time.Duration) server.ToolHandlerFunc {
	return func(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		args := arguments{request.GetArguments(), &request.Params}
		for _, p := range t.parameters {
			if err := p.check(args); err != nil {
				return refusal("invalid_argument", err.Error()), nil
			}
		}
		if workers != nil {
			if err := workers.Acquire(ctx, 1); err != nil {
				return nil, err
			}
			defer workers.Release(1)
		}
		if err := sleep(ctx, delay); err != nil {
			return nil, err
		}
		return t.run(ctx, args)
	}
}

// refusal is the one envelope of every tool's errors.
func refusal(code, reason string) *mcp.CallToolResult {
	result := mcp.NewToolResultError(reason)
	result.StructuredContent = map[string]any{"error": map[string]string{"code": code, "message": reason}}
	return result
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func echo(_ context.Context, args arguments) (*mcp.CallToolResult, error) {
	return mcp.NewToolResultText(args.text("message")), nil
}

func wait(ctx context.Context, args arguments) (*mcp.CallToolResult, error) {
	ms := args.number("ms") + rand.Float64()*args.number("jitter_ms")
	if err := sleep(ctx, time.Duration(ms*float64(time.Millisecond))); err != nil {
		return nil, err
	}
	return echo(ctx, args)
}

func fail(_ context.Context, args arguments) (*mcp.CallToolResult, error) {
	reason := cmp.Or(args.text("message"), "failed as asked")
	if args.flag("rpc") {
		return nil, errors.New(reason)
	}
	return refusal("failed", reason), nil
}

func filler(_ context.Context, args arguments) (*mcp.CallToolResult, error) {
	return mcp.NewToolResultText(strings.Repeat("x", int(args.number("n")))), nil
}

func (e *effects) run(_ context.Context, args arguments) (*mcp.CallToolResult, error) {
	if strings.ContainsAny(args.text("key"), "\r\n") {
		return refusal("invalid_argument", "key must be one line"), nil
	}
	times, err := e.record(args.text("key"))
	if err != nil {
		return nil, err
	}
	return mcp.NewToolResultText(strconv.Itoa(times)), nil
}

func createResource(ctx context.Context, args arguments) (*mcp.CallToolResult, error) {
	if server.IsModernRequest(ctx) {
		return refusal("no_session", "this revision has no session to hold a resource"), nil
	}
	uri := "quake://session/" + url.PathEscape(args.text("name"))
	if !sessionOf(ctx).addResource(tickingResource(uri, args.text("name"))) {
		return refusal("too_many", "a session may hold up to "+strconv.Itoa(maxResources)+" resources"), nil
	}
	return mcp.NewToolResultText(uri), nil
}
