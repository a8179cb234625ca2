package driver

import (
	"context"
	"encoding/json"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/internal/base/template"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/pool"
)

// answers is scenario.Answers, made ready to give.
type answers map[string]answer

type answer struct {
	result template.Template
	after  scenario.Range[time.Duration]
}

func prepareAnswers(written scenario.Answers) answers {
	prepared := answers{}
	for kind, a := range written {
		prepared[kind] = answer{template.Parse(a.Result, true), a.After}
	}
	return prepared
}

// handlers has none for a kind that has no answer, so that the capability is not declared.
// draw gives numbers from [0, 1), and value what a placeholder stands for.
func (all answers) handlers(draw func() float64, value func(string) string) (h pool.Handlers) {
	give := func(ctx context.Context, a answer, into any) error {
		if !pause(ctx, a.after.At(draw())) {
			return ctx.Err()
		}
		return json.Unmarshal(a.result.Append(nil, value), into)
	}
	// Decoding into a RawMessage keeps the content's numbers exact.
	if a, ok := all[scenario.Elicitation]; ok {
		h.Elicitation = func(ctx context.Context, _ pool.Peer, _ mcp.ElicitationParams) (*mcp.ElicitationResult, error) {
			result, filled := new(mcp.ElicitationResult), new(json.RawMessage)
			result.Content = filled
			err := give(ctx, a, result)
			if len(*filled) == 0 {
				result.Content = nil
			}
			return result, err
		}
	}
	if a, ok := all[scenario.Sampling]; ok {
		h.Sampling = func(ctx context.Context, _ pool.Peer, _ mcp.CreateMessageParams) (*mcp.CreateMessageResult, error) {
			result := new(mcp.CreateMessageResult)
			result.Content = new(json.RawMessage)
			return result, give(ctx, a, result)
		}
	}
	if a, ok := all[scenario.Roots]; ok {
		h.Roots = func(ctx context.Context, _ pool.Peer) (*mcp.ListRootsResult, error) {
			result := new(mcp.ListRootsResult)
			return result, give(ctx, a, result)
		}
	}
	return h
}
