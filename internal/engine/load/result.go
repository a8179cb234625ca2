package load

import (
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/version"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
)

// NewResult describes a run of the scenario that starts now.
func NewResult(sc *scenario.Scenario) *results.Result {
	r := &results.Result{Format: results.Format, Seed: sc.Seed, Verb: sc.Verb, Version: version.String(), Repeat: sc.Repeat,
		Started: time.Now().UTC(), Machine: results.ThisMachine(), Notes: slices.Clone(sc.Notes)}
	if sc.Shard.Count > 1 {
		r.Shard = &results.Shard{Index: sc.Shard.Index, Count: sc.Shard.Count}
	}
	return r
}

// Result returns a result that describes the run, and has no arms yet.
func (g *Generator) Result() *results.Result {
	result := NewResult(g.servers.Scenario)
	result.Workload, result.Notes = g.workload, append(result.Notes, g.notes...)
	return result
}

// Outcome is what some arms add to a result.
type Outcome struct {
	Arms     []results.Arm
	Workload results.Workload
	Notes    []string
	// Overhead and Depth are an audited gateway's.
	Overhead *results.Overhead
	Depth    *results.Depth
}

// Outcome has what discovery found, and no arms yet.
func (g *Generator) Outcome() Outcome {
	return Outcome{Workload: g.workload, Notes: slices.Clone(g.notes)}
}
