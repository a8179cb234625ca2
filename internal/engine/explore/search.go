package explore

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Reach is how far a search got.
type Reach struct {
	Histories, Steps int
}

// search remembers what the histories so far have reached.
type search struct {
	Repertoire
	random *rand.Rand
	// situations, outcomes and the moves that have been made are sets.
	situations   map[situation]bool
	outcomes     map[string]bool
	made         map[int]bool
	lastRevision string
	// overhead is what a history has lately cost beyond its steps. The more that is, the more each history should do.
	overhead time.Duration
	// listing is the player's.
	listing time.Duration
	// fertile has the choices of the histories that reached a new outcome.
	fertile [][]uint64
	// avoided has the kinds of step that are known to break the server, and found the checks that need no more evidence.
	avoided map[string]bool
	found   map[journal.Check]bool
	// spent is true once the server cannot take more.
	spent bool
}

const leastOverhead = 300 * time.Millisecond

func newSearch(r Repertoire, seed uint64) *search {
	return &search{Repertoire: r, random: rand.New(rand.NewPCG(seed, 0)),
		situations: map[situation]bool{}, made: map[int]bool{}, lastRevision: r.Revisions[0], overhead: leastOverhead,
		outcomes: map[string]bool{}, avoided: map[string]bool{}, found: map[journal.Check]bool{}}
}

// Search plays generated histories for that long, shrinking not counted, or until every check in Setup.Only has a finding.
// A later search goes on where the first stopped.
func (e *Explorer) Search(ctx context.Context, r Repertoire, seed uint64, length time.Duration) {
	// A server that is not ours gets a taste, and no load.
	const gentleHistories = 12
	if e.search == nil {
		e.search = newSearch(r, seed)
	}
	s, reach := e.search, &e.Reach
	s.listing = e.Player.Listing
	if len(r.Upsets) > 0 {
		s.Upsets, s.spent = r.Upsets, false
	}
	e.Aims = nil
	var following time.Duration
	deadline := time.Now().Add(length - e.Shrinking)
	for ctx.Err() == nil && !s.spent && time.Until(deadline)+e.Shrinking > 0 && (!r.Gentle || reach.Histories < gentleHistories) {
		s.heed(e.Findings())
		if s.found[analysis.SecondClientWorks] {
			s.Several, e.Player.Newcomer = false, false
		}
		if len(e.Setup.Only) > 0 && !slices.ContainsFunc(e.Setup.Only, func(name string) bool { return !s.found[journal.Check(name)] }) {
			break
		}
		began, shrinking := time.Now(), e.Shrinking
		h, choices := s.next()
		run, more := e.Player.Begin(ctx, h.Revision), false
		// A server that takes a moment to let go must not use up the search.
		if r.Ours && !s.found[analysis.ResourcesComeBack] && following < length/8 {
			more = playCounting(run, h.Steps, func() { e.End(ctx, run) })
		} else {
			run.PlayAll(h.Steps...)
			e.End(ctx, run)
		}
		reach.Histories, reach.Steps = reach.Histories+1, reach.Steps+len(run.Played().Steps)
		s.spent = !s.learn(run.Events(), choices)
		_, foreseen := s.foresee(h)
		s.overhead = max((2*s.overhead+time.Since(began)-(e.Shrinking-shrinking)-foreseen)/3, leastOverhead)
		if more && !s.spent {
			began, shrinking = time.Now(), e.Shrinking
			e.followUp(ctx, run.Played())
			following += time.Since(began) - (e.Shrinking - shrinking)
		}
	}
}

func (s *search) lingers() bool { return s.found[analysis.ExitsWhenAsked] }

// heed keeps the search from spending its time on what has been found.
func (s *search) heed(findings map[string]Finding) {
	for name, f := range findings {
		if f.Story.Repeats == 0 {
			continue
		}
		s.found[journal.Check(name)] = true
		if !slices.Contains(breakages, journal.Check(name)) {
			continue
		}
		if tool := f.GuiltyTool(); tool != "" {
			s.Calls = slices.DeleteFunc(slices.Clone(s.Calls), func(call play.Step) bool { return call.Tool == tool })
		}
		// The last step that is anything special is taken for the cause.
		for i, step := range slices.Backward(f.Steps) {
			if !ordinary(step) && (i > 0 || step.Manner != "") {
				s.avoided[kindOf(step)] = true
				break
			}
		}
	}
}

func ordinary(step play.Step) bool {
	return slices.Contains([]string{"ping", "list", "call", "await", "idle"}, kindOf(step))
}

// GuiltyTool is the one tool whose calls, with nothing else to speak of, show the finding again; or "".
func (f Finding) GuiltyTool() (tool string) {
	for _, step := range f.Steps[min(1, len(f.Steps)):] {
		if f.Story.Repeats == 0 || step.Do != journal.DoCall && !ordinary(step) || step.Tool != "" && tool != "" && step.Tool != tool {
			return ""
		}
		tool = cmp.Or(tool, step.Tool)
	}
	return tool
}

func kindOf(step play.Step) string {
	if step.Manner == "" || step.Manner == journal.Steady {
		return string(step.Do)
	}
	return string(step.Do) + " " + string(step.Manner)
}

// next draws many histories, and returns the one whose new situations are worth the most for its time.
func (s *search) next() (play.History, []uint64) {
	const candidates, mostMoves = 80, 7
	var best *draft
	var bestChoices []uint64
	var reached map[situation]int
	bestWorth := -1.0
	for range candidates {
		choices := []uint64{s.random.Uint64()}
		if len(s.fertile) > 0 && s.random.IntN(4) == 0 {
			parent := s.fertile[s.random.IntN(len(s.fertile))]
			choices = slices.Clone(parent[:1+s.random.IntN(min(len(parent), mostMoves))])
		}
		for range 1 + s.random.IntN(mostMoves) {
			choices = append(choices, s.random.Uint64())
		}
		d := s.draw(choices)
		situations, lasts := s.foresee(d.History)
		news := 0
		for each, worth := range situations {
			if !s.situations[each] {
				news += worth
			}
		}
		for _, i := range slices.Compact(slices.Sorted(slices.Values(d.moves))) {
			if !s.made[i] {
				news += forMove
			}
		}
		if worth := float64(news) / (s.overhead + lasts).Seconds(); worth > bestWorth {
			best, bestChoices, reached, bestWorth = d, choices, situations, worth
		}
	}
	for each := range reached {
		s.situations[each] = true
	}
	for _, i := range best.moves {
		s.made[i] = true
	}
	s.lastRevision = best.Revision
	return best.History, bestChoices
}

// learn notes a history's outcomes. It returns false if the server cannot take more, or has asked us to slow down.
func (s *search) learn(events []journal.Event, choices []uint64) bool {
	fertile := false
	for _, e := range events {
		if e.Kind != journal.Answered {
			continue
		}
		move := e.Probe.Move
		if e.Outcome != journal.OK && (move.Index == 1 && move.Manner == "" && e.Outcome != journal.Cancelled || journal.Refusal(e.Status, e.Text) == journal.Throttled) {
			return false
		}
		outcome := fmt.Sprint(move.Op, move.Manner, move.Tool, e.Outcome, e.Status, e.Probe.Code)
		fertile = fertile || !s.outcomes[outcome]
		s.outcomes[outcome] = true
	}
	if fertile {
		s.fertile = append(s.fertile, choices)
	}
	return true
}
