package pool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

// CallTool calls a tool with args, which is nil or marshals to a JSON object.
// A result marked isError is returned together with a *ToolError.
func (c *Client) CallTool(ctx context.Context, name string, args any, opts ...CallOption) (*mcp.CallToolResult, error) {
	var o callOptions
	for _, opt := range opts {
		opt(&o)
	}
	arguments, err := json.Marshal(args)
	if err != nil {
		return nil, fmt.Errorf("pool: the arguments of %q: %w", name, err)
	}
	if string(arguments) == "null" {
		arguments = []byte("{}")
	} else if arguments[0] != '{' {
		return nil, fmt.Errorf("pool: the arguments of %q are not a JSON object", name)
	}
	params, err := json.Marshal(struct {
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
		Meta      map[string]any  `json:"_meta,omitempty"`
	}{name, arguments, o.meta})
	if err != nil {
		return nil, fmt.Errorf("pool: the _meta of %q: %w", name, err)
	}
	o.Method, o.Name, o.Params = "tools/call", name, params
	raw, err := c.Do(ctx, o.Request, nil)
	if _, ran := errors.AsType[*ToolError](err); err != nil && !ran {
		return nil, err
	}
	result := new(mcp.CallToolResult)
	if bad := result.UnmarshalJSON(raw); bad != nil {
		return nil, malformed("tools/call", bad)
	}
	return result, err
}

func malformed(method string, err error) error {
	return &TransportError{MayHaveRun: true, Err: fmt.Errorf("the result of %s is malformed: %w", method, err)}
}

// ReadResource reads a resource.
func (c *Client) ReadResource(ctx context.Context, uri string) (*mcp.ReadResourceResult, error) {
	return read(ctx, c, "resources/read", uri, object{"uri": uri}, mcp.ParseReadResourceResult)
}

// GetPrompt renders a prompt.
func (c *Client) GetPrompt(ctx context.Context, name string, args map[string]string) (*mcp.GetPromptResult, error) {
	params := object{"name": name}
	if len(args) > 0 {
		params["arguments"] = args
	}
	return read(ctx, c, "prompts/get", name, params, mcp.ParseGetPromptResult)
}

func read[T any](ctx context.Context, c *Client, method, name string, params object, parse func(*json.RawMessage) (*T, error)) (*T, error) {
	raw, err := c.Do(ctx, Request{Method: method, Name: name, Params: encode(params)}, nil)
	if err != nil {
		return nil, err
	}
	result, err := parse((*json.RawMessage)(&raw))
	if err != nil {
		return nil, malformed(method, err)
	}
	return result, nil
}

// ListTools returns the tools on all pages: at most 1,000 pages, and
// MaxMessageBytes in all. The caller owns the result.
func (c *Client) ListTools(ctx context.Context) ([]mcp.Tool, error) {
	return list[mcp.Tool](ctx, c, toolList)
}

// ListResources is ListTools for resources.
func (c *Client) ListResources(ctx context.Context) ([]mcp.Resource, error) {
	return list[mcp.Resource](ctx, c, resourceList)
}

// ListPrompts is ListTools for prompts.
func (c *Client) ListPrompts(ctx context.Context) ([]mcp.Prompt, error) {
	return list[mcp.Prompt](ctx, c, promptList)
}

func list[T any](ctx context.Context, c *Client, kind listing) ([]T, error) {
	var raw []json.RawMessage
	err := c.run(ctx, false, nil, func(s *session) (err error) {
		raw, err = s.list(ctx, kind)
		return err
	})
	if err != nil {
		return nil, err
	}
	items := make([]T, len(raw))
	for i := range raw {
		if err := json.Unmarshal(raw[i], &items[i]); err != nil {
			return nil, malformed(string(kind)+"/list", err)
		}
	}
	return items, nil
}

// SetLogLevel asks for log messages of this level and above, on this session
// and on those that replace it. They go to Handlers.Notification.
func (c *Client) SetLogLevel(ctx context.Context, level mcp.LoggingLevel) error {
	if !level.ShouldSendTo(mcp.LoggingLevelDebug) {
		return fmt.Errorf("pool: %q is not a log level", level)
	}
	return c.run(ctx, false, nil, func(s *session) error {
		if err := s.setLevel(ctx, string(level)); err != nil {
			return err
		}
		c.pool.mu.Lock()
		defer c.pool.mu.Unlock()
		c.pool.levels[s.entry.key] = string(level)
		return nil
	})
}

// Info describes the current session. It opens one if need be, and sends nothing
// else but a server/discover that Server.Cache had spared.
func (c *Client) Info(ctx context.Context) (Info, error) {
	var info Info
	err := c.run(ctx, false, nil, func(s *session) error {
		raw := s.greeting
		if raw == nil {
			var err error
			if raw, err = s.call(ctx, wire.Call{Method: "server/discover"}, nil); err != nil {
				return err
			}
		}
		greeting := gjson.ParseBytes(raw)
		server := greeting.Get("serverInfo")
		if !server.Exists() {
			server = greeting.Get("_meta." + gjson.Escape(metaPrefix+"serverInfo"))
		}
		info.Protocol, info.Instructions = s.protocol, greeting.Get("instructions").String()
		// A member that is missing or of the wrong type stays zero; the session works all the same.
		_ = json.Unmarshal([]byte(server.Raw), &info.Server)
		_ = json.Unmarshal([]byte(greeting.Get("capabilities").Raw), &info.Capabilities)
		return nil
	})
	return info, err
}
