package pool_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool"
)

const (
	askRoots    = `"method":"roots/list"`
	askSampling = `"method":"sampling/createMessage","params":{"messages":[],"maxTokens":5}`
	askName     = `"method":"elicitation/create","params":{"message":"name?"}`
)

var helpful = pool.Handlers{
	Roots: func(_ context.Context, from pool.Peer) (*mcp.ListRootsResult, error) {
		return &mcp.ListRootsResult{Roots: []mcp.Root{{URI: "file:///" + from.Server}}}, nil
	},
	Sampling: func(context.Context, pool.Peer, mcp.CreateMessageParams) (*mcp.CreateMessageResult, error) {
		return nil, &pool.RPCError{Code: -1, Message: "the user said no"}
	},
	Elicitation: func(_ context.Context, _ pool.Peer, p mcp.ElicitationParams) (*mcp.ElicitationResult, error) {
		return &mcp.ElicitationResult{ElicitationResponse: mcp.ElicitationResponse{
			Action: mcp.ElicitationResponseActionAccept, Content: map[string]any{"answer": "re " + p.Message},
		}}, nil
	},
}

// ask has the server make a request, and returns a part of the answer that it got.
func (r *rig) ask(request, path string) string {
	r.t.Helper()
	answer, err := say(r.ctx, r.client, "ask", request)
	must(r.t, err)
	equal(r.t, "id", gjson.Get(answer, "id").Raw, `"q1"`)
	return gjson.Get(answer, path).String()
}

func TestHandlersAnswer(t *testing.T) {
	each(t, withSessions, pool.Options{Handlers: helpful}, func(t *testing.T, r *rig) {
		equal(t, "roots", r.ask(askRoots, "result.roots.0.uri"), "file:///up")
		equal(t, "declared", r.saw("initialize")[0].param("capabilities"), `{"elicitation":{},"roots":{},"sampling":{}}`)
		r.restart()
		equal(t, "sampling", r.ask(askSampling, "error.code"), "-1")
		r.restart()
		equal(t, "elicitation", r.ask(askName, "result.content.answer"), "re name?")
		eventually(t, "a stream for unasked requests", func() bool { return r.broadcast(`{"jsonrpc":"2.0","id":9,"method":"ping"}`) == 1 })
		r.await("reply", 4)
	})
}

func TestRequestsWithoutAHandlerAreRefused(t *testing.T) {
	each(t, withSessions, pool.Options{}, func(t *testing.T, r *rig) {
		equal(t, "ping", r.ask(`"method":"ping"`, "result"), "{}")
		for _, request := range []string{askRoots, askSampling, askName, `"method":"new/thing"`} {
			equal(t, request, r.ask(request, "error.code"), "-32601")
		}
		equal(t, "declared", r.saw("initialize")[0].param("capabilities"), "{}")
	})
}

func TestServerMayReuseAnAnsweredID(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		r.handle("reply", func(_ http.ResponseWriter, req *http.Request, m seen) {
			r.with(func() { r.sessions[m.session].answers <- m.message.Raw })
			<-req.Context().Done() // it has the answer, but the pool cannot know that
		})
		for range 2 {
			equal(t, "ping", r.ask(`"method":"ping"`, "result"), "{}")
		}
	})
}

func TestOldSessionsAnswerNeverReachesTheNewOne(t *testing.T) {
	t.Parallel()
	for _, k := range []kind{lean, standard, legacySSE[0], stdio} {
		asked, answered, renewed := make(chan struct{}), make(chan error, 1), make(chan struct{})
		r := newRig(t, k, pool.Options{Handlers: pool.Handlers{
			Roots: func(ctx context.Context, _ pool.Peer) (*mcp.ListRootsResult, error) {
				close(asked)
				<-renewed
				answered <- ctx.Err()
				return &mcp.ListRootsResult{}, nil
			},
		}})
		r.mustCall()
		eventually(t, "a stream", func() bool { return r.broadcast(`{"jsonrpc":"2.0","id":1,`+askRoots+`}`) == 1 })
		<-asked
		r.restart()
		err := r.call()
		close(renewed)
		must(t, err)
		is(t, <-answered, context.Canceled)
		must(t, r.pool.Shutdown(r.ctx))
		r.expect("reply", 0)
	}
}

func TestNotificationsReachTheHandler(t *testing.T) {
	t.Parallel()
	heard := make(chan string, 1)
	r := newRig(t, lean, pool.Options{Handlers: pool.Handlers{Notification: func(from pool.Peer, method string, params []byte) {
		heard <- from.User + " " + method + " " + string(params)
	}}})
	r.mustCall()
	eventually(t, "a stream", func() bool {
		return r.broadcast(`[{"jsonrpc":"2.0","method":"notifications/message","params":{"data":1}}]`) == 1
	})
	equal(t, "notification", <-heard, `ann notifications/message {"data":1}`)
}

func requireInput(m seen) string {
	switch {
	case m.method != "tools/call":
		return ""
	case m.param("requestState") == "step1":
		return text(m.param("arguments.text") + ": " + m.param("inputResponses.who.content.answer"))
	}
	return `"result":{"resultType":"input_required","requestState":"step1","inputRequests":{"who":{` + askName + `}}}`
}

func TestInputRequired(t *testing.T) {
	each(t, append(modernHTTP, stdio.speaking(modern)), pool.Options{Handlers: helpful}, func(t *testing.T, r *rig) {
		r.answerWith(requireInput)
		got, err := say(r.ctx, r.client, "echo", "hello")
		must(t, err)
		equal(t, "result", got, "hello: re name?")
		calls := r.saw("tools/call")
		equal(t, "id reused", calls[0].id == calls[1].id, false)

		r.answerWith(func(seen) string { return requireInput(seen{method: "tools/call"}) })
		equal(t, "bounded", strings.Contains(errors.Join(r.call()).Error(), "16 rounds"), true)
	})
}

func TestInputRequiredWithoutAHandler(t *testing.T) {
	each(t, modernHTTP, pool.Options{}, func(t *testing.T, r *rig) {
		r.answerWith(requireInput)
		equal(t, "code", as[*pool.RPCError](t, r.call()).Code, -32601)
		r.expect("tools/call", 1)
	})
}

func TestMarkedArgumentsGoIntoHeaders(t *testing.T) {
	each(t, modernHTTP, pool.Options{}, func(t *testing.T, r *rig) {
		for _, err := range launch(10, func(int) error {
			_, err := r.client.CallTool(r.ctx, "echo", map[string]string{"region": "north"})
			return err
		})() {
			must(t, err)
		}
		r.expect("tools/list", 2) // one walk, of two pages
	})
}
