package contract

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/pool"
)

type outcome int

const (
	unanswered outcome = iota // nothing came that says what the server made of the call
	accepted
	refused
	throttled // HTTP 429
	crashed   // HTTP 500
)

// inHTTPError is the carrier of a refusal that has no content.
const inHTTPError = "an HTTP error"

// A reply is what came of one call.
type reply struct {
	sent     string
	took     time.Duration
	ended    time.Time
	outcome  outcome
	timedOut bool
	content.Content
	whole string // all that the tool gave, to compare with another reply
}

func readReply(raw []byte, err error) reply {
	if failure, ok := errors.AsType[*pool.RPCError](err); ok {
		r := reply{outcome: refused, Content: content.OfError(failure)}
		if failure.Code == mcp.METHOD_NOT_FOUND {
			// The call never reached a tool.
			return reply{Content: content.Content{Text: r.Text}}
		}
		return r
	}
	if _, isToolError := errors.AsType[*pool.ToolError](err); err != nil && !isToolError {
		r := reply{Content: content.Content{Text: err.Error()}, timedOut: errors.Is(err, context.DeadlineExceeded)}
		if failure, ok := errors.AsType[*pool.TransportError](err); ok {
			r.Carrier = inHTTPError
			switch failure.Status {
			case http.StatusBadRequest, http.StatusUnprocessableEntity:
				r.outcome = refused
			case http.StatusTooManyRequests:
				r.outcome = throttled
			case http.StatusInternalServerError:
				r.outcome = crashed
			}
		}
		return r
	}
	return readResult(gjson.ParseBytes(raw))
}

func readResult(result gjson.Result) reply {
	parts, structured := result.Get("content"), result.Get("structuredContent")
	if !parts.IsArray() && !structured.Exists() {
		return reply{Content: content.Content{Text: "not a tool's result: " + result.Raw}}
	}
	r := reply{outcome: accepted, Content: content.Of("tools/call", result), whole: parts.Raw + structured.Raw}
	if result.Get("isError").Type == gjson.True {
		r.outcome = refused
	}
	return r
}

func (r reply) answered() bool { return r.outcome == accepted || r.outcome == refused }

// String is a line of evidence.
func (r reply) String() string {
	verb := "failed"
	switch {
	case r.timedOut:
		return fmt.Sprintf("%s had no reply after %s", r.sent, r.took.Round(time.Millisecond))
	case r.outcome == accepted:
		verb = "succeeded"
	case r.outcome == refused:
		verb = "was refused"
	}
	return fmt.Sprintf("%s %s: %s", r.sent, verb, r.Text)
}

func having(replies []reply, outcomes ...outcome) []reply {
	return slices.DeleteFunc(slices.Clone(replies), func(r reply) bool { return !slices.Contains(outcomes, r.outcome) })
}
