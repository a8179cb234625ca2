// Package explore generates histories, and cuts each that shows a finding down to the fewest steps that still do.
// It asks the checks about one history at a time to steer by. The run's verdict still comes from the journal.
package explore

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Finding is the shortest history that is known to show what a check found.
type Finding struct {
	Check results.Check
	play.History
	Story results.Story
	// attempts counts the histories that were tried again for it.
	attempts int
}

// Explorer plays histories with one player, and keeps their findings.
type Explorer struct {
	Player *play.Player
	// Setup is that of the judge which has the checks to steer by.
	Setup analysis.Setup
	// Restartable is true if the server can be started afresh.
	Restartable bool
	// Aims are the checks that the next histories would be played for, if they alone were asked for.
	Aims []journal.Check
	// Began, if set, hears of each finding that is being shrunk.
	Began func(what string)
	// Shrinking is the time that has gone into that.
	Shrinking time.Duration

	Reach Reach

	search   *search
	recent   []past
	mu       sync.Mutex // guards findings
	findings map[string]Finding
}

// Findings has the findings so far, by the name of their check.
func (e *Explorer) Findings() map[string]Finding {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.findings)
}

// Play plays a history, and shrinks what it finds. Its error says why some of it could not be played.
func (e *Explorer) Play(ctx context.Context, h play.History) (*play.Run, error) {
	run := e.Player.Begin(ctx, h.Revision)
	run.PlayAll(h.Steps...)
	e.End(ctx, run)
	return run, run.Obstacle()
}

// End ends a history that was played step by step, and shrinks what it finds.
func (e *Explorer) End(ctx context.Context, run *play.Run) {
	const mostAttempts, mostRecent = 3, 20
	run.Finish()
	defer run.Seal()
	ended := time.Now()
	e.recent = append(e.recent[max(0, len(e.recent)-mostRecent):], past{run.Played(), ended})
	for _, check := range e.judge(run) {
		known, seen := e.Findings()[check.Name]
		if ctx.Err() != nil || seen && known.Story.Repeats > 0 && !graver(check, known.Check) {
			continue
		}
		if known.attempts >= mostAttempts {
			run.Record(repeated(run, check, 0))
			continue
		}
		if e.Began != nil {
			e.Began("shrinking " + check.Name)
		}
		began := time.Now()
		found := e.shrink(ctx, findingOf(check, run))
		if found.Story.Repeats == 0 && check.Name == string(analysis.ServerStaysUp) {
			found = e.traceBack(ctx, found, ended)
		}
		e.Shrinking += time.Since(began)
		found.Story.Incidental = !slices.Contains(e.Aims, journal.Check(check.Name))
		if ctx.Err() == nil {
			run.Record(repeated(run, check, found.Story.Repeats))
		}
		if seen && found.Story.Repeats == 0 {
			found = known
		}
		found.attempts = known.attempts + 1
		e.keep(found)
	}
}

// Keep ends a history of any player's, and keeps it as it is if it shows something new. It is for those that take too long to try again.
// aims are the checks that would have it played if they alone were asked for.
func (e *Explorer) Keep(run *play.Run, aims ...journal.Check) {
	run.Finish()
	defer run.Seal()
	for _, check := range e.judge(run) {
		if check.Verdict == results.Fail && !e.Setup.Replay {
			run.Record(repeated(run, check, journal.NotTried))
		}
		if _, seen := e.Findings()[check.Name]; !seen {
			found := findingOf(check, run)
			found.Story.Incidental = !slices.Contains(aims, journal.Check(check.Name))
			e.keep(found)
		}
	}
}

func (e *Explorer) keep(found Finding) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.findings == nil {
		e.findings = map[string]Finding{}
	}
	e.findings[found.Check.Name] = found
}

func (e *Explorer) judge(run *play.Run) []results.Check {
	events := run.Events()
	if len(events) == 0 {
		return nil
	}
	ended := journal.Event{At: events[len(events)-1].At, Kind: journal.HistoryEnded, Outcome: journal.OK, Probe: &journal.Probe{History: run.Number}}
	// A server that died before the history began was not killed by it.
	events = slices.DeleteFunc(events, func(e journal.Event) bool {
		return e.Kind == journal.HistoryEnded || e.Kind == journal.ServerExited && e.Probe.History == 0
	})
	return analysis.Findings(e.Setup, append(events, ended))
}

func graver(a, b results.Check) bool {
	return a.Verdict != b.Verdict && results.Worse(b, a).Verdict == a.Verdict
}

func findingOf(check results.Check, run *play.Run) Finding {
	events := run.Events()
	for i := range events {
		events[i].Text = run.Scrub(events[i].Text)
	}
	h := run.Played()
	return Finding{Check: check, History: h, Story: results.Story{Turns: analysis.Tell(events), Steps: len(h.Steps)}}
}

func repeated(run *play.Run, check results.Check, times int) journal.Event {
	return journal.Event{Kind: journal.Repeated, N: int64(times), Text: check.Summary, Probe: &journal.Probe{For: check.Name, History: run.Number}}
}
