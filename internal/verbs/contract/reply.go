package contract

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/play"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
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

func readReply(a bare.Answer) reply {
	r := reply{Content: content.Content{Text: play.Refusal{Method: "tools/call", Answer: a}.Error(), Carrier: inHTTPError}, timedOut: a.Outcome == journal.TimedOut}
	switch {
	case a.OK() || a.ToolError:
		return readResult(a.Result)
	// The call never reached a tool.
	case a.Unsent || a.Code == mcpwire.MethodNotFound:
	// 2026-07-28 gives some JSON-RPC errors the status 400.
	case a.Outcome == journal.Errored || a.Status == http.StatusBadRequest && a.Code != 0:
		return reply{outcome: refused, Content: content.OfError(decode(a.Reply.Get("error").Raw))}
	case a.Status == http.StatusBadRequest || a.Status == http.StatusUnprocessableEntity:
		r.outcome = refused
	case a.Status == http.StatusTooManyRequests:
		r.outcome = throttled
	case a.Status == http.StatusInternalServerError:
		r.outcome = crashed
	}
	return r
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
