package load

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/loadgen"
)

// journeysFor copies the scenario's journeys, and gives a built-in tool that was named without arguments its usual ones.
func journeysFor(servers *upstream.Set) scenario.Journeys {
	journeys := slices.Clone(servers.Scenario.Journeys)
	for i := range journeys {
		j := &journeys[i]
		j.Steps = slices.Clone(j.Steps)
		for k := range j.Steps {
			j.Steps[k].Parallel = slices.Clone(j.Steps[k].Parallel)
		}
		for step := range j.Requests() {
			if step.Args == nil {
				step.Args = servers.Servers[step.Upstream].DefaultArgs(step.Tool)
			}
		}
	}
	return journeys
}

// toolSteps lists their tool calls to an upstream, but for those whose tool a placeholder chooses.
func toolSteps(sc *scenario.Scenario, upstream int) (calls []scenario.Operation) {
	for _, j := range sc.Journeys {
		for step := range j.Requests() {
			if step.Upstream == upstream && step.Tool != "" && !strings.Contains(step.Tool, "{{") {
				calls = append(calls, step.Operation)
			}
		}
	}
	return calls
}

// admitAgents refuses a driver that has none, and says where they are less than they seem.
func (g *Generator) admitAgents(u *upstream.Server, found driver.Discovery) error {
	sc := g.servers.Scenario
	if !found.Journeys {
		return scenario.Usagef("this driver cannot play journeys; use a newer build, or a mix")
	}
	switch {
	case sc.Audit != nil && sc.Audit.Subject.URL == "":
		g.notes = append(g.notes, "The subject's front is stdio, so all agents share its one session: none shakes hands or vanishes.")
	case sc.Audit == nil && u.Stdio():
		g.notes = append(g.notes, fmt.Sprintf("On stdio each agent is a server process, so at most %d run at once; at a rate, one that finds no room is shed.", driver.MaxChildren()))
	}
	return nil
}

func describeJourneys(journeys scenario.Journeys) string {
	var parts []string
	for _, j := range journeys {
		var labels []string
		for step := range j.Requests() {
			labels = append(labels, step.Label())
		}
		part := j.Name + " (" + text.Line(strings.Join(labels, ", "), 200) + ")"
		if j.Weight != 1 {
			part += fmt.Sprintf(" ×%g", j.Weight)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

// Connections is the most that a stage's load holds at once, or 0 if only the server's speed can tell.
func Connections(sc *scenario.Scenario, stage loadgen.Stage) int {
	each := 1
	for _, j := range sc.Journeys {
		for _, step := range j.Steps {
			n := max(len(step.Parallel), 1)
			if j.Listen {
				n++
			}
			each = max(each, n)
		}
	}
	return each * cmp.Or(stage.Concurrency, int(stage.Rate*sc.Journeys.Pauses().Seconds()))
}
