package pool_test

import (
	"context"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/oauth2"

	"github.com/mcpquake/mcpquake/pool"
)

func TestAPanicOfTheHostFailsOnlyItsCall(t *testing.T) {
	panicking := pool.Handlers{
		Elicitation:  func(context.Context, pool.Peer, mcp.ElicitationParams) (*mcp.ElicitationResult, error) { panic("oops") },
		Notification: func(pool.Peer, string, []byte) { panic("oops") },
	}
	each(t, []kind{{name: "lean", events: true}, stdio}, pool.Options{Handlers: panicking}, func(t *testing.T, r *rig) {
		answer, err := say(r.ctx, r.client, "ask", askName)
		must(t, err)
		equal(t, "the server is refused, and not told why", strings.Contains(answer, "-32603") && !strings.Contains(answer, "oops"), true)
		_, err = say(r.ctx, r.client, "ask", askName, pool.WithHandlers(panicking))
		is(t, err, pool.ErrPanic)
		_, err = say(r.ctx, r.client, "report", "", pool.WithProgress(func(mcp.ProgressNotificationParams) { panic("oops") }))
		is(t, err, pool.ErrPanic)
		r.mustCall()
	})
	r := newRig(t, lean, pool.Options{})
	r.pool.SetTokenSource("up", "ann", tokenFunc(func() (*oauth2.Token, error) { panic("oops") }))
	is(t, r.call(), pool.ErrPanic)
}
