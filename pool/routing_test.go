package pool_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool"
)

type nameKey struct{}

// byContext answers with the name in its context.
var byContext = pool.WithHandlers(pool.Handlers{
	Elicitation: func(ctx context.Context, _ pool.Peer, _ mcp.ElicitationParams) (*mcp.ElicitationResult, error) {
		return &mcp.ElicitationResult{ElicitationResponse: mcp.ElicitationResponse{
			Action: mcp.ElicitationResponseActionAccept, Content: map[string]any{"answer": ctx.Value(nameKey{})},
		}}, nil
	},
})

// askAs has the server ask during a call whose own handler answers with name.
func (r *rig) askAs(name, request, path string) string {
	r.t.Helper()
	answer, err := say(context.WithValue(r.ctx, nameKey{}, name), r.client, "ask", request, byContext)
	must(r.t, err)
	return gjson.Get(answer, path).String()
}

func TestRequestGoesToTheCallThatCausedIt(t *testing.T) {
	each(t, []kind{lean, h2, legacySSE[0], stdio}, pool.Options{Handlers: helpful}, func(t *testing.T, r *rig) {
		const path = "result.content.answer"
		equal(t, "alone", r.askAs("Ann", askName, path), "Ann")
		equal(t, "a kind that it has no handler for", r.askAs("Ann", askRoots, "result.roots.0.uri"), "file:///up")

		want := "Bob"
		if r.kind.stdio || r.kind.legacySSE {
			want = "re name?" // nothing says whose it is, so no call gets it
		}
		ctx, cancel := context.WithCancel(context.WithValue(r.ctx, nameKey{}, "Cy"))
		other := launch(1, func(int) error { _, err := say(ctx, r.client, "wait", "", byContext); return err })
		r.await("tools/call", 3)
		equal(t, "beside another call", r.askAs("Bob", askName, path), want)
		cancel()
		is(t, other()[0], context.Canceled)
		equal(t, "after a call that was given up", r.askAs("Bob", askName, path), want)
	})
}

func TestInputRequiredGoesToItsCall(t *testing.T) {
	each(t, []kind{modernHTTP[0], stdio.speaking(modern)}, pool.Options{}, func(t *testing.T, r *rig) {
		r.answerWith(requireInput)
		must(t, cmp.Or(launch(10, func(i int) error {
			name := fmt.Sprint(i)
			got, err := say(context.WithValue(r.ctx, nameKey{}, name), r.client, "echo", name, byContext)
			if err == nil && got != name+": "+name {
				err = fmt.Errorf("call %s got %q", name, got)
			}
			return err
		})()...))
		equal(t, "declared", r.saw("tools/call")[0].param(`_meta.io\.modelcontextprotocol/clientCapabilities`), `{"elicitation":{}}`)
	})
}

func TestProgressGoesToItsCall(t *testing.T) {
	each(t, []kind{{name: "lean", events: true}, h2.speaking(modern), legacySSE[0], stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		must(t, cmp.Or(launch(10, func(i int) error {
			var heard []string
			name := fmt.Sprint(i)
			_, err := say(r.ctx, r.client, "report", name, pool.WithMeta(map[string]any{"trace": "t"}), pool.WithProgress(func(p mcp.ProgressNotificationParams) {
				heard = append(heard, fmt.Sprint(p.Message, " ", p.Progress, "/", p.Total))
			}))
			if want := []string{name + " 1/2", name + " 2/2"}; err == nil && !slices.Equal(heard, want) {
				err = fmt.Errorf("heard %s, want %s", strings.Join(heard, ", "), want)
			}
			return err
		})()...))
		_, err := say(r.ctx, r.client, "report", "", pool.WithMeta(map[string]any{"progressToken": 1}), pool.WithProgress(func(mcp.ProgressNotificationParams) {}))
		mentions(t, err, "has its own")
	})
}

func TestProgressOnAnotherCallsStreamFindsItsCall(t *testing.T) {
	r := newRig(t, lean, pool.Options{})
	heard := make(chan float64, 1)
	waiting := launch(1, func(int) error {
		_, err := say(r.ctx, r.client, "wait", "", pool.WithProgress(func(p mcp.ProgressNotificationParams) { heard <- p.Progress }))
		return err
	})
	r.await("tools/call", 1)
	r.intercept(func(w http.ResponseWriter, _ *http.Request, m seen) bool {
		event(w, `data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"progress":3,"progressToken":`+r.saw("tools/call")[0].param("_meta.progressToken")+"}}\n\n")
		event(w, "data: "+envelope(m.id, text("hi"))+"\n\n")
		return true
	})
	_, err := say(r.ctx, r.client, "echo", "hi", pool.WithProgress(func(mcp.ProgressNotificationParams) { t.Error("it got another call's progress") }))
	must(t, err)
	equal(t, "notifications heard", len(heard), 1)
	close(r.release)
	must(t, waiting()[0])
}
