package results

// This file words what a capacity means to someone who did not run it.

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// costsShown is how many operations a line names.
const costsShown = 5

// lead is the answer in one sentence that stands by itself, or "" for a run that sought none.
func (r *Result) lead() string {
	c := r.Capacity
	if c == nil {
		return ""
	}
	server := cmp.Or(r.Workload.Server, "the server")
	switch {
	case c.MaxRatePerS <= 0:
		return fmt.Sprintf("No load that was tried on %s was seen to hold %s.", server, c.SLO)
	case !c.Confirmed:
		return fmt.Sprintf("The capacity of %s within %s was not confirmed: short trials suggest %s, which is not enough to plan with.", server, c.SLO, c.span())
	}
	holder := "One instance of " + server + " holds"
	if c.Replicas > 1 {
		holder = fmt.Sprintf("%d instances of %s together hold", c.Replicas, server)
	}
	sentence := fmt.Sprintf("%s %s%s within %s%s", holder, when(c.isLowerBound(), "at least "),
		loadOf(c.MaxAgents, c.MaxRatePerS), c.SLO, when(c.size() != "", ", using "+c.size()))
	if p := c.Plan; p != nil {
		sentence += fmt.Sprintf("; for %s, run %s", loadOf(p.Agents, p.RatePerS), text.Count(p.Instances, "instance"))
	}
	return sentence + "."
}

// figure is the load that holds or, if that was not confirmed, the range that the trials left open.
func (c *Capacity) figure() string {
	holds, fails := text.Figure(c.MaxRatePerS), text.Figure(c.FailsAtPerS)
	if c.inAgents() {
		holds, fails = text.Number(c.MaxAgents), text.Number(c.FailsAtAgents)
	}
	if c.Confirmed || c.isLowerBound() || c.MaxRatePerS <= 0 {
		return holds
	}
	return holds + " to " + fails
}

func (c *Capacity) unit() string { return cmp.Or(when(c.inAgents(), "agents at once"), "calls/s") }

func (c *Capacity) span() string {
	return when(c.isLowerBound(), "at least ") + c.figure() + " " + c.unit()
}

func (c *Capacity) size() string {
	return join(" and ", when(c.Cores > 0, text.Figure(c.Cores)+" cores"), when(c.RSSBytes > 0, size(float64(c.RSSBytes))+" of memory"))
}

func (c *Capacity) costs() string {
	var each []string
	for _, cost := range c.Costs[:min(len(c.Costs), costsShown)] {
		each = append(each, fmt.Sprintf("%s %.0f%% (%s each)", cost.Name, 100*cost.Share, micros(cost.CPUMicros)))
	}
	return strings.Join(each, ", ")
}

func (s Step) outcome() string {
	switch {
	case s.Held:
		return "held"
	case s.Unsettled:
		return "unsettled"
	}
	return "broken"
}
