package reference

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/tidwall/gjson"
)

const maxNotices = 1000 // from one call

// talkingTools are those that send something before their reply, or whose reply is hard to carry.
func talkingTools(message parameter, changes *changes) []tool {
	pause := parameter{name: "ms", kind: "number", limit: maxWaitMillis, help: "Milliseconds to wait."}
	return []tool{
		{name: "progress", help: "Reports progress and waits, at each step; then replies with the message.", run: progress, parameters: []parameter{
			{name: "steps", kind: "integer", limit: maxNotices, help: "The number of steps (default 3)."},
			{name: "total", kind: "integer", limit: 1 << 30, help: "The total that each report names (default: the steps)."},
			pause, message,
		}},
		{name: "elicit", help: "Puts the message to the user, and replies with their answer.", writes: true, run: elicit, parameters: []parameter{message}},
		{name: "sample", help: "Puts the message to the client's model, and replies with its answer.", writes: true, run: sample, parameters: []parameter{message}},
		{name: "resume", help: "On 2025-11-25 over HTTP, ends its stream early, and replies with the message on a resumed one.", run: wait,
			parameters: []parameter{pause, message}},
		{name: "unicode", help: "Replies with the message and n characters that are not ASCII, as text and as structured content.", run: unicode,
			parameters: []parameter{{name: "n", kind: "integer", limit: maxBytes / 8, help: "The number of characters."}, message}},
		{name: "region", help: "Replies with the message. On 2026-07-28 the region must also travel in a header.", run: echo,
			parameters: []parameter{{name: "region", kind: "string", limit: maxName, header: regionHeader, help: "Any name."}, message}},
		{name: "change-tools", help: "Changes the tool list, and tells every client that listens each time.", writes: true, run: changes.run,
			parameters: []parameter{{name: "times", kind: "integer", limit: maxNotices, help: "How often (default 1)."}, pause, message}},
	}
}

const regionHeader = "Region"

// notifyKey holds, in a tool call's context, the function that sends a message ahead of the reply.
type notifyKey struct{}

func notify(ctx context.Context, message any) { ctx.Value(notifyKey{}).(func(any))(message) }

func notification(method string, meta, params map[string]any) mcp.JSONRPCNotification {
	return mcp.JSONRPCNotification{JSONRPC: mcp.JSONRPC_VERSION, Notification: mcp.Notification{
		Method: method, Params: mcp.NotificationParams{Meta: meta, AdditionalFields: params}}}
}

func progress(ctx context.Context, args arguments) (*mcp.CallToolResult, error) {
	steps := cmp.Or(args.number("steps"), 3)
	for step := range int(steps) {
		if meta := args.params.Meta; meta != nil && meta.ProgressToken != nil {
			notify(ctx, notification("notifications/progress", nil, map[string]any{"progressToken": meta.ProgressToken,
				"progress": step + 1, "total": max(args.number("total"), steps), "message": args.text("message")}))
		}
		if err := sleep(ctx, args.millis("ms")); err != nil {
			return nil, err
		}
	}
	return echo(ctx, args)
}

// elicit and sample ask in the way of 2026-07-28. For an older client, mcp-go
// turns that into a request on the session, and calls the tool again.
func elicit(ctx context.Context, args arguments) (*mcp.CallToolResult, error) {
	if got := server.ElicitationResponse(args.params.InputResponses, "answer"); got != nil {
		return answered(args, map[string]any{"action": got.Action, "content": got.Content}), nil
	}
	if declared(ctx).Elicitation == nil {
		return refusal("undeclared", "the client did not declare elicitation"), nil
	}
	return server.NewInputRequestBuilder("").Elicit("answer", mcp.ElicitationParams{Message: cmp.Or(args.text("message"), "Go on?"),
		RequestedSchema: json.RawMessage(`{"type":"object","properties":{"ok":{"type":"boolean"},"answer":{"type":"string"}}}`)}).ToolResult(), nil
}

func sample(ctx context.Context, args arguments) (*mcp.CallToolResult, error) {
	if got := server.SamplingResponse(args.params.InputResponses, "answer"); got != nil {
		return answered(args, map[string]any{"model": got.Model, "content": got.Content}), nil
	}
	if declared(ctx).Sampling == nil {
		return refusal("undeclared", "the client did not declare sampling"), nil
	}
	return server.NewInputRequestBuilder("").Sample("answer", mcp.CreateMessageParams{MaxTokens: 100,
		Messages: []mcp.SamplingMessage{{Role: mcp.RoleUser, Content: mcp.NewTextContent(args.text("message"))}}}).ToolResult(), nil
}

func answered(args arguments, answer map[string]any) *mcp.CallToolResult {
	answer["message"] = args.text("message")
	return mcp.NewToolResultStructured(answer, string(encode(answer)))
}

func declared(ctx context.Context) mcp.ClientCapabilities {
	if server.IsModernRequest(ctx) {
		return *server.RequestProtocolInfoFromContext(ctx).ClientCapabilities
	}
	s := sessionOf(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.declared
}

func (s *session) RequestElicitation(ctx context.Context, request mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	return ask[mcp.ElicitationResult](ctx, s, request.Method, request.Params)
}

func (s *session) RequestSampling(ctx context.Context, request mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	return ask[mcp.CreateMessageResult](ctx, s, request.Method, request.CreateMessageParams)
}

// ask sends a request on the stream of the call that ctx belongs to, and waits as long as that call lives.
func ask[Result any](ctx context.Context, s *session, method string, params any) (*Result, error) {
	number, answer := s.lastAsked.Add(1), make(chan []byte, 1)
	id := strconv.FormatInt(number, 10)
	s.asked.Store(id, answer)
	defer s.asked.Delete(id)
	notify(ctx, map[string]any{"jsonrpc": mcp.JSONRPC_VERSION, "id": number, "method": method, "params": params})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case raw := <-answer:
		if problem := gjson.GetBytes(raw, "error"); problem.IsObject() {
			return nil, errors.New("the client refused: " + problem.Get("message").String())
		}
		result := new(Result)
		return result, json.Unmarshal([]byte(gjson.GetBytes(raw, "result").Raw), result)
	}
}

// hear takes a client's response. One that nobody waits for is dropped.
func (s *session) hear(m message) {
	if answer, waiting := s.asked.LoadAndDelete(m.id); waiting {
		answer.(chan []byte) <- m.raw
	}
}

// unicode mixes characters of two, three and four bytes, so that most cuts fall inside one.
func unicode(_ context.Context, args arguments) (*mcp.CallToolResult, error) {
	alphabet := []rune("é世🌍界ж𝄞語")
	var text strings.Builder
	text.WriteString(args.text("message"))
	for i := range int(args.number("n")) {
		text.WriteRune(alphabet[i%len(alphabet)])
	}
	return mcp.NewToolResultStructured(map[string]any{"text": text.String(), "clé": "a \"quote\", a \\, <&>\r\n\u2028data: x",
		"nested": []any{0, -1.5, false, nil, "", []any{}, map[string]any{}}}, text.String()), nil
}

func prompts(suffix string) []server.ServerPrompt {
	return []server.ServerPrompt{{
		Prompt: mcp.NewPrompt("summary"+suffix, mcp.WithPromptDescription("Asks for a summary of the topic."),
			mcp.WithArgument("topic", mcp.ArgumentDescription("Any text."))),
		Handler: func(_ context.Context, request mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			words := fmt.Sprintf("Summarize %s.", cmp.Or(request.Params.Arguments["topic"], "this"))
			return mcp.NewGetPromptResult("", []mcp.PromptMessage{mcp.NewPromptMessage(mcp.RoleUser, mcp.NewTextContent(words))}), nil
		},
	}}
}

func (a arguments) millis(name string) time.Duration {
	return time.Duration(a.number(name) * float64(time.Millisecond))
}
