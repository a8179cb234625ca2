package pool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

const (
	// maxServerRequests bounds one session's unanswered requests; more are dropped.
	maxServerRequests = 16384
	// maxRounds bounds how often one call is sent to satisfy input_required.
	maxRounds = 16
)

func (h *Handlers) any() bool {
	return h.Roots != nil || h.Sampling != nil || h.Elicitation != nil || h.Notification != nil
}

func (h *Handlers) capabilities() object {
	declared := object{}
	if h.Roots != nil {
		declared["roots"] = object{}
	}
	if h.Sampling != nil {
		declared["sampling"] = object{}
	}
	if h.Elicitation != nil {
		declared["elicitation"] = object{}
	}
	return declared
}

// answer returns the encoded result of a server's request.
func (h *Handlers) answer(ctx context.Context, from Peer, method, params string) (json.RawMessage, error) {
	switch {
	case method == "ping":
		return json.RawMessage("{}"), nil
	case method == "roots/list" && h.Roots != nil:
		return handle(ctx, from, "{}", func(ctx context.Context, from Peer, _ struct{}) (*mcp.ListRootsResult, error) {
			result, err := h.Roots(ctx, from)
			if result != nil && result.Roots == nil {
				result = &mcp.ListRootsResult{Result: result.Result, Roots: []mcp.Root{}} // null is not a list
			}
			return result, err
		})
	case method == "sampling/createMessage" && h.Sampling != nil:
		return handle(ctx, from, params, h.Sampling)
	case method == "elicitation/create" && h.Elicitation != nil:
		return handle(ctx, from, params, h.Elicitation)
	}
	return nil, &RPCError{Code: rpc.CodeMethodNotFound, Message: fmt.Sprintf("the client has no handler for %.80q", method)}
}

func handle[P, R any](ctx context.Context, from Peer, raw string, handler func(context.Context, Peer, P) (*R, error)) (json.RawMessage, error) {
	var params P
	if err := json.Unmarshal([]byte(raw), &params); err != nil {
		return nil, &RPCError{Code: rpc.CodeInvalidParams, Message: err.Error()}
	}
	var result *R
	err := guarded(func() (err error) {
		result, err = handler(ctx, from, params)
		return err
	})
	if err != nil {
		return nil, err
	} else if result == nil {
		return nil, errors.New("the handler returned no result")
	}
	return json.Marshal(result)
}

// receive handles a message of the server's. from is the call that caused it, or nil.
func (s *session) receive(m rpc.Message, from *caller) {
	if m.ID != "" {
		s.serve(strings.Clone(m.ID), strings.Clone(m.Method), strings.Clone(m.Params), from)
		return
	}
	switch m.Method {
	case "notifications/tools/list_changed", "notifications/resources/list_changed", "notifications/prompts/list_changed":
		s.catalog.forget()
	case "notifications/resources/updated":
		s.publish(m.Params)
	case "notifications/subscriptions/acknowledged":
		s.acknowledge(m.Params)
	case "notifications/cancelled":
		id := gjson.Get(m.Params, "requestId")
		s.mu.Lock()
		if cancel := s.requests[id.Raw]; cancel != nil {
			cancel()
		} else if l := s.listens[id.Int()]; l != nil {
			l.cancel()
		}
		s.mu.Unlock()
	}
	if from != nil {
		s.notePanic(guarded(func() error {
			from.notify(strings.Clone(m.Method), []byte(m.Params))
			return nil
		}), from)
	}
	if notify := s.entry.pool.opts.Handlers.Notification; notify != nil {
		s.notePanic(guarded(func() error {
			notify(s.entry.key, strings.Clone(m.Method), []byte(m.Params))
			return nil
		}), nil)
	}
}

// serve answers a server's request, on the session that it came from or not at all.
func (s *session) serve(id, method, params string, from *caller) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.requests[id] != nil || s.serving >= maxServerRequests {
		return
	}
	s.serving++
	if s.requests == nil {
		s.requests = map[string]context.CancelFunc{}
	}
	ctx, cancel := context.WithCancel(s.life)
	s.requests[id] = cancel
	s.workers.Go(func() {
		defer cancel()
		answer := s.entry.pool.opts.Handlers.answer
		if from != nil {
			answer = from.answer
		}
		result, err := answer(ctx, s.entry.key, method, params)
		s.notePanic(err, from)
		if errors.Is(err, ErrPanic) {
			err = errors.New("the client's handler failed") // a panic's value is not for the server
		}
		reply := rpc.Reply(id, "result", result)
		if err != nil {
			refusal, ok := errors.AsType[*RPCError](err)
			if !ok || len(refusal.Data) > 0 && !json.Valid(refusal.Data) {
				refusal = &RPCError{Code: rpc.CodeInternal, Message: err.Error()}
			}
			reply = rpc.Reply(id, "error", encode(refusal))
		}
		// A server may use the id again as soon as it has the answer, before Send returns.
		s.mu.Lock()
		delete(s.requests, id)
		s.mu.Unlock()
		<-s.wired
		if ctx.Err() == nil && s.entry.pool.cleanup.Err() == nil {
			_ = s.wire.Send(ctx, reply) // if it is lost, the server's own timeout takes over
		}
		s.mu.Lock()
		s.serving--
		s.mu.Unlock()
	})
}

// supplyInput returns the params for the next round of a call whose result is input_required.
func (s *session) supplyInput(ctx context.Context, h *Handlers, params []byte, result gjson.Result, round int) ([]byte, error) {
	ctx, cancel := retry.Either(ctx, s.entry.pool.abort)
	defer cancel()
	responses := object{}
	for key, request := range result.Get("inputRequests").Map() {
		response, err := h.answer(ctx, s.entry.key, request.Get("method").String(), request.Get("params").Raw)
		if err != nil {
			s.notePanic(err, nil)
			return nil, fmt.Errorf("pool: the server asks for input: %w", err)
		}
		responses[key] = response
	}
	next := object{}
	for key, value := range gjson.ParseBytes(params).Map() {
		next[key] = json.RawMessage(value.Raw)
	}
	if state := result.Get("requestState"); state.Exists() {
		next["requestState"] = json.RawMessage(state.Raw)
	}
	if len(responses) > 0 {
		next["inputResponses"] = responses
	} else if err := retry.Sleep(ctx, time.Duration(round)*25*time.Millisecond); err != nil { // the server only wants time
		return nil, &wire.Failure{MayHaveRun: true, Err: err}
	}
	return encode(next), nil
}
