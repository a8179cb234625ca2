package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/verbs/merge"
	"github.com/mcpquake/mcpquake/results"
)

// conclude makes one result of what is known of the shards.
func (w *watcher) conclude(failure error) (*results.Result, error) {
	var parts []*results.Result
	var losses, gaps []string
	var doubt string
	for i, s := range w.shards {
		if s.Result != nil {
			parts = append(parts, s.Result)
		}
		switch {
		case s.lost:
			losses = append(losses, w.describeLoss(i+1))
		case !s.ended:
			gaps = append(gaps, "still running")
		case s.Result != nil && s.Result.Partial != "":
			gaps = append(gaps, s.Result.Partial)
		case s.Result == nil && !w.job.searches():
			gaps = append(gaps, fmt.Sprintf("shard %d gave no result", i+1))
		}
		if failure == nil && s.Misused {
			failure = &scenario.UsageError{Message: s.Error}
		} else if failure == nil && s.Error != "" {
			failure = fmt.Errorf("shard %d, on worker %s: %s", i+1, s.worker, s.Error)
		}
		doubt = cmp.Or(doubt, s.Doubt)
	}
	loaded := slices.ContainsFunc(parts, func(part *results.Result) bool { return len(part.Arms) > 0 })
	if !loaded && failure == nil && len(losses) > 0 {
		failure = errors.New(abridge(losses))
	}
	if !loaded {
		return nil, failure
	}
	if w.shards[0].lost && w.job.hasOwner() {
		doubt = "the worker that owned the server was lost"
	}

	whole, err := w.sum(parts)
	if err != nil {
		return nil, errors.Join(failure, err)
	}
	slices.Sort(gaps)
	whole.Partial = abridge(slices.Concat(losses, slices.Compact(gaps)))
	whole.Notes = slices.Concat(whole.Notes, w.describeFleet())
	if len(losses) > shownAtMost {
		whole.Notes = append(whole.Notes, losses...)
	}
	if doubt != "" {
		whole.Excuse = doubt
		whole.Notes = append(whole.Notes, "A failed check counts as inconclusive in this run: "+doubt+".")
	}
	whole.Decide()
	return whole, failure
}

func (w *watcher) sum(parts []*results.Result) (*results.Result, error) {
	if w.job.searches() {
		// The first shard made the search, from the sums of all.
		return new(*parts[0]), nil
	}
	return merge.Results(parts)
}

const shownAtMost = 3

func abridge(lines []string) string {
	if len(lines) > shownAtMost {
		lines = append(lines[:shownAtMost:shownAtMost], fmt.Sprintf("and %d more", len(lines)-shownAtMost))
	}
	return strings.Join(lines, "; ")
}

// describeLoss says what became of a shard's load. What it sent after its last report is not known, and counts as missing.
func (w *watcher) describeLoss(shard int) string {
	s, sc, workers := w.shards[shard-1], &w.job.Scenario, w.job.Workers
	line := fmt.Sprintf("worker %s (shard %d of %d) was lost", text.Line(s.worker, 80), shard, workers)
	if s.Arm != "" {
		line += fmt.Sprintf(" %s into the %s arm", text.Duration(s.Status.Elapsed.Round(time.Second/10)), s.Arm)
	}
	var counted int64
	if s.Result != nil {
		for _, arm := range s.Result.Arms {
			counted += arm.Calls.Scheduled
		}
	}
	planned := cmp.Or(float64(sc.Calls), sc.Rate*sc.Duration.Seconds())
	for _, stage := range sc.Stages {
		if planned += stage.Rate * stage.Duration.Seconds(); stage.Rate == 0 {
			planned = 0
			break
		}
	}
	if planned == 0 || w.job.searches() {
		return fmt.Sprintf("%s, and its 1/%d of the load is missing after %s", line, workers, text.Count(counted, "call"))
	}
	share := int64(math.Round(planned * float64(len(sc.Arms)) / float64(workers)))
	return fmt.Sprintf("%s, and %s of its %s are missing", line, text.Number(max(share-counted, 0)), text.Count(share, "call"))
}

// describeFleet gives the widest spread of the shards' clocks at a common start.
func (w *watcher) describeFleet() []string {
	var spread time.Duration
	for stretch := 0; ; stretch++ {
		var starts []time.Time
		for _, s := range w.shards {
			if stretch < len(s.Starts) {
				starts = append(starts, s.Starts[stretch])
			}
		}
		if len(starts) > 1 {
			spread = max(spread, slices.MaxFunc(starts, time.Time.Compare).Sub(slices.MinFunc(starts, time.Time.Compare)))
			continue
		}
		line := fmt.Sprintf("Run %s had %s.", w.id, text.Count(w.job.Workers, "worker"))
		if stretch > 0 {
			line += fmt.Sprintf(" By their own clocks they started within %s of each other; each timed its own calls.", text.Duration(spread))
		}
		return []string{line}
	}
}
