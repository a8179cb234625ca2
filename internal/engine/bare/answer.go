package bare

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/results/journal"
)

// Answer is what came of a message.
type Answer struct {
	// Outcome is OK, Errored (a JSON-RPC error or isError), Rejected (an HTTP status), InputRequired,
	// Lost (the exchange ended in good order, but without a reply), Broken, TimedOut or Cancelled.
	Outcome journal.Outcome
	Status  int
	Header  http.Header
	// Code is that of a JSON-RPC error.
	Code int64
	// Reply is the whole JSON-RPC response, and Result its result. A refusal's body stands in both.
	Reply, Result gjson.Result
	// Text is the server's or the transport's words for what went wrong. It is for people: decide by the other fields.
	Text string
	Took time.Duration
	// Progressed is how long after the request its last progress came, if any did.
	Progressed time.Duration
	// ToolError is true if the request was served, and its result is marked isError.
	ToolError bool
	// Stale is true of a 404 for the session id that the request carried.
	Stale bool
	// Replayed and Outside are for whoever stands behind the server to set: the content rests on a replay, or on another machine.
	Replayed, Outside bool
	// Unsent is true if the request is known not to have left.
	Unsent bool
	// FirstEvent is the first event id on the reply's stream, and Resumed how often that was taken up again.
	FirstEvent string
	Resumed    int
}

// Unanswered is the answer to a request that was never sent, because ctx had ended.
func Unanswered(ctx context.Context) Answer {
	a := Answer{Unsent: true}
	a.fail(ctx, nil)
	return a
}

// OK reports a success.
func (a Answer) OK() bool { return a.Outcome == journal.OK }

func (a *Answer) read(reply gjson.Result) {
	a.Outcome, a.Text, a.Reply, a.Result = journal.OK, "", reply, reply.Get("result")
	switch problem := reply.Get("error"); {
	case problem.IsObject():
		a.Outcome, a.Code, a.Text = journal.Errored, problem.Get("code").Int(), problem.Get("message").String()
	case !a.Result.Exists():
		a.Outcome, a.Text = journal.Lost, "the reply has neither a result nor an error"
	case a.Result.Get("resultType").Str == "input_required":
		a.Outcome, a.Text = journal.InputRequired, "the server asks for input in place of a result"
	case a.Result.Get("isError").Bool():
		a.Outcome, a.ToolError, a.Text = journal.Errored, true, a.Result.Get("content.0.text").String()
	}
}

func (a *Answer) fail(ctx context.Context, err error) {
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		a.Outcome = journal.TimedOut
	case ctx.Err() != nil:
		a.Outcome = journal.Cancelled
	default:
		// The outer error would repeat the URL, which may hold a key.
		a.Outcome, a.Text = journal.Broken, cmp.Or(errors.Unwrap(err), err).Error()
		failed, ok := errors.AsType[*net.OpError](err)
		a.Unsent = ok && failed.Op == "dial"
	}
}
