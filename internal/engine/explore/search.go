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
	// pairs and outcomes are sets.
	pairs, outcomes map[string]bool
	// fertile has the choices of the histories that reached a new outcome.
	fertile [][]uint64
	// avoided has the kinds of step that are known to break the server, and found the checks that need no more evidence.
	avoided map[string]bool
	found   map[journal.Check]bool
	// spent is true once the server cannot take more.
	spent bool
}

func newSearch(r Repertoire, seed uint64) *search {
	return &search{Repertoire: r, random: rand.New(rand.NewPCG(seed, 0)),
		pairs: map[string]bool{}, outcomes: map[string]bool{}, avoided: map[string]bool{}, found: map[journal.Check]bool{}}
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
	if len(r.Upsets) > 0 {
		s.Upsets, s.spent = r.Upsets, false
	}
	e.Aims = nil
	deadline := time.Now().Add(length - e.Shrinking)
	for ctx.Err() == nil && !s.spent && time.Until(deadline)+e.Shrinking > 0 && (!r.Gentle || reach.Histories < gentleHistories) {
		s.heed(e.Findings())
		if s.found[analysis.SecondClientWorks] {
			s.Several, e.Player.Newcomer = false, false
		}
		if len(e.Setup.Only) > 0 && !slices.ContainsFunc(e.Setup.Only, func(name string) bool { return !s.found[journal.Check(name)] }) {
			break
		}
		h, choices := s.next()
		run, _ := e.Play(ctx, h) // a step that does not apply is simply left out
		reach.Histories, reach.Steps = reach.Histories+1, reach.Steps+len(run.Played().Steps)
		s.spent = !s.learn(run.Events(), choices)
	}
}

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
		for _, step := range slices.Backward(f.Steps[1:]) {
			if !ordinary(step) {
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

// next draws a few histories, and returns the one that has the most unseen pairs of steps for its time.
func (s *search) next() (best play.History, bestChoices []uint64) {
	const candidates, fewestMoves, mostMoves = 4, 2, 9
	var bestPairs []string
	bestWorth := -1.0
	for range candidates {
		var choices []uint64
		if len(s.fertile) > 0 && s.random.IntN(3) == 0 {
			parent := s.fertile[s.random.IntN(len(s.fertile))]
			choices = slices.Clone(parent[:1+s.random.IntN(min(len(parent), mostMoves))])
		}
		for range fewestMoves + s.random.IntN(mostMoves-fewestMoves) {
			choices = append(choices, s.random.Uint64())
		}
		h, lasts := s.draw(choices)
		unseen := slices.DeleteFunc(pairsOf(h), func(pair string) bool { return s.pairs[pair] })
		if worth := float64(len(unseen)) / (1 + lasts.Seconds()); worth > bestWorth {
			best, bestChoices, bestPairs, bestWorth = h, choices, unseen, worth
		}
	}
	for _, pair := range bestPairs {
		s.pairs[pair] = true
	}
	return best, bestChoices
}

// pairsOf tells apart steps that follow one another on one session, and on two.
func pairsOf(h play.History) (pairs []string) {
	sessionOf := map[string]string{}
	var lastKind, lastSession string
	for _, step := range h.Steps {
		session, kind := step.On, kindOf(step)
		if step.Of != "" {
			session = sessionOf[step.Of]
		}
		if step.Name != "" {
			sessionOf[step.Name], kind = session, kind+" begun"
		}
		if step.Do == journal.DoIdle || step.Do == journal.DoAwait {
			continue
		}
		pairs = append(pairs, fmt.Sprint(h.Revision, lastKind, ">", kind, session == lastSession))
		lastKind, lastSession = kind, session
	}
	slices.Sort(pairs)
	return slices.Compact(pairs)
}

// learn notes a history's outcomes. It returns false if the server cannot take more, or has asked us to slow down.
func (s *search) learn(events []journal.Event, choices []uint64) bool {
	fertile := false
	for _, e := range events {
		if e.Kind != journal.Answered {
			continue
		}
		move := e.Probe.Move
		if e.Outcome != journal.OK && (move.Index == 1 && e.Outcome != journal.Cancelled || journal.Refusal(e.Status, e.Text) == journal.Throttled) {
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
