package driver

import (
	"context"
	"errors"

	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results/journal"
)

// marked is an error whose Failure only the place that made it knows.
type marked struct {
	error
	failure journal.Failure
}

func (m marked) Unwrap() error { return m.error }

// failureOf goes by an error's type. An observed arm has the wire to go by instead.
func failureOf(err error) journal.Failure {
	mark, isMarked := errors.AsType[marked](err)
	tool, isTool := errors.AsType[*pool.ToolError](err)
	transport, isTransport := errors.AsType[*pool.TransportError](err)
	rpc, isRPC := errors.AsType[*pool.RPCError](err)
	switch {
	case isMarked:
		return mark.failure
	case shortageIn(err) != 0, errors.Is(err, pool.ErrFull):
		return journal.Starved
	case isTool:
		return journal.Refusal(0, tool.Text)
	case isTransport && transport.Status >= 300:
		return journal.Refusal(transport.Status, "")
	case isRPC:
		return journal.Refusal(0, rpc.Message)
	case errors.Is(err, context.DeadlineExceeded):
		return journal.Late
	case errors.Is(err, pool.ErrRevoked), errors.Is(err, pool.ErrNoCredential):
		return journal.Denied
	case isTransport:
		return journal.Cut
	}
	return journal.Unexplained
}
