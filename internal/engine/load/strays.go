package load

import (
	"slices"
	"sync"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

// unasked names a tool of a user's server that gets the load though the user asked for neither, or returns "".
func (g *Generator) unasked() string {
	sc := g.servers.Scenario
	if sc.LoadAsked || sc.Audit != nil || len(sc.Journeys) > 0 || len(sc.Mix) > 0 && !sc.ChosenMix {
		return ""
	}
	i := slices.IndexFunc(g.mix, func(op scenario.Operation) bool { return op.Tool != "" && !sc.Upstreams[op.Upstream].BuiltIn() })
	if i < 0 {
		return ""
	}
	return g.mix[i].Tool
}

// watchStrays gives a Halt if, under a load that nobody asked for, a server connects to another machine past the proxy.
// The calls that are in flight by then have been made.
func (g *Generator) watchStrays() (strayed <-chan error, stop func()) {
	tool := g.unasked()
	if tool == "" {
		return nil, func() {}
	}
	halt := make(chan error, 1)
	saw := sync.OnceFunc(func() {
		halt <- &Halt{"the load on " + text.Line(tool, 60) + " was stopped, as the server connected to another machine, which may cost money; to load it anyway, name it with --tool"}
	})
	var stops []func()
	for _, u := range g.servers.Servers {
		if lookout := u.Lookout(g.PID()); lookout != nil {
			stops = append(stops, lookout.Watch(true, saw))
		}
	}
	return halt, func() {
		for _, stop := range stops {
			stop()
		}
	}
}
