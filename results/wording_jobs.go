package results

// This file words the answers of gate, compare and capacity.

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

func (c *Comparison) words() string {
	return fmt.Sprintf("margin %s; %s of base, %d of head", percent(c.Margin), text.Count(c.BaseSamples, "sample"), c.HeadSamples)
}

func (c *Comparison) table() table {
	t := table{Head: []string{"metric", "base", "head", "change", percent(c.Confidence) + " interval", "verdict"}}
	for _, d := range c.Metrics {
		interval := absent
		if d.Low != nil || d.High != nil {
			interval = optional(d.Low, d.change) + " to " + optional(d.High, d.change)
		}
		change := absent
		if d.Unit == "share" || d.Base > 0 && d.Head > 0 {
			change = d.change(d.Change)
		}
		t.Rows = append(t.Rows, []string{d.Metric, d.value(d.Base), d.value(d.Head), change, interval, string(d.Verdict)})
	}
	return t
}

func (d Difference) value(v float64) string {
	if v == 0 && d.Unit != "share" {
		return absent
	}
	switch d.Unit {
	case "bytes":
		return size(v)
	case "ms":
		return text.Millis(v)
	case "share":
		return percent(v)
	case "calls/s":
		return text.Figure(v) + "/s"
	}
	return join(" ", text.Figure(v), d.Unit)
}

// change is in percentage points for errors, whose change is a share of all calls.
func (d Difference) change(fraction float64) string {
	if d.Unit == "share" {
		return fmt.Sprintf("%+.2f pt", fraction*100)
	}
	return fmt.Sprintf("%+.1f%%", fraction*100)
}

func optional(v *float64, word func(float64) string) string {
	if v == nil {
		return absent
	}
	return word(*v)
}

// all lists the answer for each arm.
func (c *Capacity) all() []Capacity {
	if c == nil {
		return nil
	}
	return append([]Capacity{*c}, c.Others...)
}

// loadOf words a number of agents if there is one, or else the rate.
func loadOf(agents int, perS float64) string {
	if agents > 0 {
		return text.Count(agents, "agent") + " at once"
	}
	return rate(perS)
}

func (c *Capacity) inAgents() bool { return len(c.Curve) > 0 && c.Curve[0].Agents > 0 }

func (c *Capacity) isLowerBound() bool {
	return c.LimitedBy == "generator" || c.FailsAtPerS <= 0 && c.FailsAtAgents <= 0
}

func (c *Capacity) headline() string {
	if c.MaxRatePerS <= 0 {
		return "no load that was tried holds " + c.SLO
	}
	if !c.Confirmed {
		return c.span() + " within " + c.SLO + ", not confirmed"
	}
	return when(c.isLowerBound(), "at least ") + loadOf(c.MaxAgents, c.MaxRatePerS) + " within " + c.SLO
}

func (c *Capacity) tiles() []fact {
	if c.MaxRatePerS <= 0 {
		return nil
	}
	tiles := []fact{{c.unit() + when(c.isLowerBound(), " or more") + " within the SLO, " + c.Arm + when(!c.Confirmed, ", not confirmed"), c.figure()}}
	if c.Confirmed {
		tiles = append(tiles, stated(fact{"cores at that load", when(c.Cores > 0, text.Figure(c.Cores))},
			fact{"of memory at that load", when(c.RSSBytes > 0, size(float64(c.RSSBytes)))})...)
	}
	if p := c.Plan; p != nil && c.Confirmed {
		tiles = append(tiles, fact{"instances for " + loadOf(p.Agents, p.RatePerS) + ", " + c.Arm, text.Number(p.Instances)})
	}
	return tiles
}

func (c *Capacity) facts() []fact {
	found := c.MaxRatePerS > 0
	facts := []fact{
		{"Size", c.size()},
		{"Gave out", c.GaveOut},
		{"CPU", c.costs()},
		{"Range", join("; ",
			when(found, "holds at "+loadOf(c.MaxAgents, c.MaxRatePerS)+when(c.Confirmed, " (confirmed)")+when(!c.Confirmed, " (not confirmed)")),
			when(c.FailsAtPerS > 0 || c.FailsAtAgents > 0, "fails at "+loadOf(c.FailsAtAgents, c.FailsAtPerS)))},
		{"Rate", when(c.MaxAgents > 0, "they make "+rate(c.MaxRatePerS))},
		{"Limit", when(c.LimitedBy == "generator" && c.GaveOut == "" && c.FailsAtPerS > 0, "the generator or a CPU that it shares; the server may serve more")},
		{"Knee", when(c.KneePerS > 0, "latency turns upward at "+rate(c.KneePerS))},
		{"Call", cost(c.CPUMicrosPerCall, c.BytesPerCall, "while in flight")},
		{"Session", cost(c.CPUMicrosPerSession, c.BytesPerSession, "while open")},
		{cmp.Or(when(c.BackendFault != "", "Backend"), "Kill"), when(c.RecoveryMS != nil, when(c.BackendFault != "", c.BackendFault+": ")+"recovered in "+optional(c.RecoveryMS, text.Millis)+" at that load")},
	}
	for _, other := range c.Others {
		if c.Arm == "pooled" && found && other.MaxRatePerS > 0 {
			facts = append(facts, fact{"Pooling", "holds " + ratio(c.MaxRatePerS, other.MaxRatePerS) + " the rate of " + other.Arm})
		}
	}
	if p := c.Plan; p != nil && c.Confirmed {
		facts = append(facts, fact{"Plan", fmt.Sprintf("%s for %s, with %s headroom", text.Count(p.Instances, "instance"), loadOf(p.Agents, p.RatePerS), percent(p.Headroom))})
		for i, assumption := range p.Assumptions {
			facts = append(facts, fact{when(i == 0, "Assumes"), assumption})
		}
	}
	return stated(facts...)
}

func cost(cpuMicros, bytes *float64, held string) string {
	return join(", ", when(cpuMicros != nil, optional(cpuMicros, micros)+" of the server's CPU"),
		when(bytes != nil, optional(bytes, size)+" "+held))
}

func micros(us float64) string {
	if us >= 1000 {
		return text.Millis(us / 1000)
	}
	return text.Figure(us) + " µs"
}

func size(bytes float64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

func (c *Capacity) table() table {
	t := table{Head: []string{"offered/s", "served/s", "p50", "p99", "errors", "cores", "SLO"}}
	if c.inAgents() {
		t.Head[0] = "agents"
	}
	for _, s := range c.steps() {
		t.Rows = append(t.Rows, []string{cmp.Or(when(s.Agents > 0, text.Number(s.Agents)), text.Figure(s.RatePerS)), text.Figure(s.ThroughputPerS), millisOrAbsent(s.P50MS),
			millisOrAbsent(s.P99MS), percent(s.ErrorShare), cmp.Or(when(s.Cores > 0, text.Figure(s.Cores)), absent), s.outcome()})
	}
	return t
}

// steps is the curve in the order of its rates, not of the search.
func (c *Capacity) steps() []Step {
	return slices.SortedStableFunc(slices.Values(c.Curve), func(a, b Step) int { return cmp.Compare(a.load(), b.load()) })
}

func (s Step) load() float64 { return cmp.Or(float64(s.Agents), s.RatePerS) }
