package load

import (
	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Judge judges a timed arm, which is the saved form of sum.
func (g *Generator) Judge(arm results.Arm, sum Slice) analysis.Report {
	figures := sum.figures(arm)
	figures.Exits = g.Crashes()
	var setup analysis.Setup
	for _, server := range g.servers.Servers {
		setup.Upstreams = append(setup.Upstreams, analysis.Upstream{BuiltIn: server.Traits.BuiltIn})
		figures.Watched = figures.Watched || server.Stdio() || len(server.Replicas()) > 0
	}
	return analysis.Timed(g.servers.Scenario.Judging(g.name, setup), figures)
}

func (s Slice) figures(arm results.Arm) analysis.Figures {
	f := analysis.Figures{Arm: arm, Queued: s.Queued, Failed: map[string][journal.Failures]int64{}}
	for _, op := range s.Operations {
		var failed [journal.Failures]int64
		copy(failed[:], op.Ways[:])
		f.Failed[op.Name] = failed
	}
	return f
}
