package contract

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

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

// The ways in which a reply can carry its content.
const (
	inStructured = "structuredContent"
	inJSONText   = "JSON in the text"
	inPlainText  = "plain text"
	inRPCError   = "a JSON-RPC error"
	inHTTPError  = "an HTTP error"
)

// A reply is what came of one call.
type reply struct {
	sent     string
	took     time.Duration
	ended    time.Time
	outcome  outcome
	timedOut bool
	carrier  string
	content  string // JSON; a string if it is plain text
	text     string // for people
	whole    string // all that the tool gave, to compare with another reply
}

func readReply(raw []byte, err error) reply {
	if failure, ok := errors.AsType[*pool.RPCError](err); ok {
		content := string(encode(failure))
		if failure.Code == mcp.METHOD_NOT_FOUND {
			// The call never reached a tool.
			return reply{text: "JSON-RPC error " + content}
		}
		return reply{outcome: refused, carrier: inRPCError, content: content, text: "JSON-RPC error " + content}
	}
	if _, isToolError := errors.AsType[*pool.ToolError](err); err != nil && !isToolError {
		r := reply{text: err.Error(), timedOut: errors.Is(err, context.DeadlineExceeded)}
		if failure, ok := errors.AsType[*pool.TransportError](err); ok {
			r.carrier = inHTTPError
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
	content, structured := result.Get("content"), result.Get("structuredContent")
	if !content.IsArray() && !structured.Exists() {
		return reply{text: "not a tool's result: " + result.Raw}
	}
	var texts []string
	for _, part := range content.Get(`#(type=="text")#.text`).Array() {
		texts = append(texts, part.Str)
	}
	r := reply{outcome: accepted, text: strings.Join(texts, "\n"), whole: content.Raw + structured.Raw}
	if result.Get("isError").Type == gjson.True {
		r.outcome = refused
	}
	switch {
	case structured.Type != gjson.Null:
		r.carrier, r.content = inStructured, structured.Raw
		r.text = strings.TrimSpace(r.text + " " + structured.Raw)
	case gjson.Valid(r.text):
		r.carrier, r.content = inJSONText, r.text
	default:
		r.carrier, r.content = inPlainText, string(encode(r.text))
	}
	return r
}

// at reads a path of the content. "" and "." are the whole of it.
func (r reply) at(path string) gjson.Result {
	if path == "" || path == "." {
		return gjson.Parse(r.content)
	}
	return gjson.Get(r.content, path)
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
	return fmt.Sprintf("%s %s: %s", r.sent, verb, r.text)
}

func having(replies []reply, outcomes ...outcome) []reply {
	return slices.DeleteFunc(slices.Clone(replies), func(r reply) bool { return !slices.Contains(outcomes, r.outcome) })
}
