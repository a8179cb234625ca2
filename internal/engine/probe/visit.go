package probe

import (
	"context"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Visit is a connection to a server, for a caller that has probes of its own.
type Visit struct {
	*play.Line
	Revision string
	// About is the server's name and version.
	About  gjson.Result
	prober *prober
}

// Enter opens a session with the set's one server, on the revision that an audit would begin with. The caller closes it.
func Enter(ctx context.Context, set *upstream.Set, record func(journal.Event)) (*Visit, error) {
	p, err := newProber(Options{Set: set, Record: record})
	if err != nil {
		return nil, err
	}
	v := &Visit{prober: p}
	asked := p.server.Spec.Protocol
	auto := asked == "auto"
	if auto {
		asked = mcpwire.NewestSession
	}
	answer := v.open(ctx, asked)
	if !answer.OK() && p.speaksSSE(ctx, answer) {
		p.server.Spec.Transport = scenario.SSE
		answer = v.open(ctx, asked)
	}
	if refused := answer.Outcome == journal.Errored || answer.Outcome == journal.Rejected; refused && auto && v.open(ctx, bare.Modern).OK() {
		return v, nil
	}
	if !answer.OK() {
		defer v.Close()
		return nil, fmt.Errorf("%s: %s%s", p.server.Title, answer.Text, upstream.StderrOf(p.Listener()))
	}
	return v, nil
}

func (v *Visit) open(ctx context.Context, revision string) bare.Answer {
	v.Line = v.prober.player.Line(revision, 0)
	v.Opened = func(c *play.Client, greeting gjson.Result) {
		if v.Revision == "" {
			v.Revision, v.About = c.Revision, mcpwire.ServerInfo(greeting)
		}
	}
	_, answer := v.Session(ctx, nil)
	return answer
}

// Close ends the session, and a stdio server.
func (v *Visit) Close() {
	v.Line.Close()
	v.prober.close()
}
