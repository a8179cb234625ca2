package scenario

import (
	"iter"
	"slices"
	"sync"
	"time"
)

// Grace is how long after the load's duration the journeys under way may go on.
const Grace = 10 * time.Second

// The placeholders that need no save: one unique to each call, and one to each agent.
const (
	CallID  = "id"
	AgentID = "agent"
)

// Journeys replace the mix. The load's rate, concurrency and calls then count agents.
type Journeys []Journey

// Journey is what one agent does between its handshake and leaving. Its strings may hold placeholders.
type Journey struct {
	Name   string
	Weight float64
	Data   Data
	// Vanish is the share of its agents that leave with no DELETE.
	Vanish float64
	// Listen holds the GET stream.
	Listen  bool
	Answers Answers `json:",omitempty"`
	Steps   []Step
	// Secret names the placeholders that stand for secrets.
	Secret []string `json:",omitempty"`
}

// Data is the part of a data file that a journey uses.
type Data struct {
	File string
	// Each row has the JSON for each of the placeholders in Names.
	Names []string
	Rows  [][]string
}

// RowCount is how many rows of each data file a run has used, so that its next arm goes on from there. A nil one counts nothing.
type RowCount struct {
	mu    sync.Mutex
	taken map[string]int
}

// Taken returns the counts by file.
func (c *RowCount) Taken() map[string]int {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.taken
}

// Advance replaces the counts, and keeps the map.
func (c *RowCount) Advance(taken map[string]int) {
	if c == nil || taken == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.taken = taken
}

// Step is a request, or several in Parallel, or with neither only a pause.
type Step struct {
	Operation
	Parallel []Step `json:",omitempty"`
	// Think follows each repeat.
	Think  Range[time.Duration]
	Repeat Range[int]
	// Save maps names to paths into the reply's content.
	Save map[string]string `json:",omitempty"`
	// Expect and Contains are JSON, or empty: values that the content has, and a string that its text holds.
	Expect, Contains string
	ExpectError      bool
	Answers          Answers `json:",omitempty"`
}

// Range includes both of its ends.
type Range[N ~int | ~int64] struct{ Min, Max N }

// At maps a draw from [0, 1) to a value.
func (r Range[N]) At(draw float64) N { return min(r.Min+N(draw*float64(r.Max-r.Min+1)), r.Max) }

func (r Range[N]) mean() float64 { return (float64(r.Min) + float64(r.Max)) / 2 }

// Answers holds what to answer a server with, under the keys below.
type Answers map[string]Answer

// The requests that a server can make.
const (
	Elicitation = "elicitation"
	Sampling    = "sampling"
	Roots       = "roots"
)

// Answer is the JSON of a result, and how long it takes to give.
type Answer struct {
	Result string
	After  Range[time.Duration]
}

// Requests ranges over the steps that send something, also inside parallel ones.
func (j *Journey) Requests() iter.Seq[*Step] {
	return func(yield func(*Step) bool) {
		for i := range j.Steps {
			steps := j.Steps[i].Parallel
			if steps == nil {
				steps = j.Steps[i : i+1]
			}
			for k := range steps {
				if steps[k].Label() != "" && !yield(&steps[k]) {
					return
				}
			}
		}
	}
}

// Vanish reports whether any agent may leave with no DELETE.
func (all Journeys) Vanish() bool {
	return slices.ContainsFunc(all, func(j Journey) bool { return j.Vanish > 0 })
}

// Pauses is the mean time that an agent spends between its calls.
func (all Journeys) Pauses() time.Duration {
	var sum, weights float64
	for _, j := range all {
		weights += j.Weight
		for _, step := range j.Steps {
			sum += j.Weight * step.pauses()
		}
	}
	if weights == 0 {
		return 0
	}
	return time.Duration(min(sum/weights, 1<<62))
}

func (s Step) pauses() (longest float64) {
	for _, branch := range s.Parallel {
		longest = max(longest, branch.pauses())
	}
	return s.Repeat.mean() * (longest + s.Think.mean())
}
