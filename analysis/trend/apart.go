package trend

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

// warmingUp is the longest stretch, in seconds, in which growth may be put down to warm-up.
const warmingUp = 600

// Grew reports whether running the load's parts apart could tell more of the server than the soak did.
func Grew(series []results.Series) bool {
	for _, s := range withoutConnections(series) {
		for _, g := range []gauge{rss, heap, descriptors, processes} {
			growth := g.over(s)
			noise, _ := g.Tolerance(growth)
			// In a short life, a leak in a rare operation hides behind warm-up, or fills the room that this left.
			hides := growth.Span <= warmingUp && (growth.Added() > noise/8 || growth.Net > noise)
			if isServer(s) && (growth.Shape >= leak.Unsure || growth.Shape == leak.Level && hides) {
				return true
			}
		}
	}
	return false
}

func isServer(s results.Series) bool { return strings.HasPrefix(s.Who, "upstream") }

func isClient(s results.Series) bool { return strings.HasPrefix(s.Who, "driver") }

// part is a part of the load, and what it alone did to one gauge.
type part struct {
	results.Apart
	left leak.Leftover
	leak.Growth
}

func (p part) noun() string {
	if p.Part == results.PartSessions {
		return "session"
	}
	return "call of " + p.Name
}

func (p part) line() string {
	if p.Part == results.PartOther {
		return p.Name + " cannot be run apart"
	}
	_, words := p.left.Judge(p.noun())
	if words == "" {
		words = "no " + p.noun() + " could be measured"
	}
	if p.left.Shape() == leak.Leaks {
		words = fmt.Sprintf("%s, over %s: %s", words, text.Number(p.left.N), p.left.Evidence())
	}
	if p.Error != "" {
		words += "; it ended with: " + p.Error
	}
	return "alone, " + words
}

// follow corrects what the soak showed of a gauge of the server by what each part of its load did alone.
func (g gauge) follow(f finding, soaked leak.Growth, apart []results.Apart) finding {
	var parts []part
	var rest []results.Held
	for _, a := range apart {
		if a.Part == results.PartRest {
			rest = a.Readings
			continue
		}
		p := part{Apart: a, left: leak.Kept(a.Readings)}
		p.Growth = g.each(p.left)
		parts, f.evidence = append(parts, p), append(f.evidence, p.line())
	}
	noise, _ := g.Tolerance(soaked)
	var guilty, doubtful []string
	var warmUp float64
	measured, idly := len(parts) > 0, g.atRest(rest)
	for _, p := range parts {
		// What is held for a while piles up at full speed, and did not at the soak's pace.
		seen := (soaked.Rate+soaked.Reach)*soaked.Span+noise >= p.Rate*p.SoakedPerS*soaked.Span/3
		words := fmt.Sprintf("each %s leaves %s", p.noun(), g.amount(p.Rate))
		switch {
		case p.Idle > 0:
			idly = g.idling(p.Idle)
			if p.Shape == leak.Leaks && soaked.Shape != leak.Level {
				f.verdict = results.Fail
			}
		// A leak of something else ends a part early.
		case p.Shape == leak.TooFew, p.Shape == leak.Unsure && p.left.Shape() == leak.Leaks:
			measured = false
		// It never levelled off, so it explains nothing as warm-up.
		case p.Shape == leak.Leaks && !seen:
		case p.Shape == leak.Level || !seen || p.ledTo(parts):
			warmUp += p.Net
		case p.Shape == leak.Leaks:
			guilty = append(guilty, words)
			if p.Tool != "" && !slices.Contains(f.tools, p.Tool) {
				f.tools = append(f.tools, p.Tool)
			}
		default:
			doubtful = append(doubtful, fmt.Sprintf("%s so far, after %s", words, text.Number(p.left.N)))
		}
	}
	switch {
	case guilty != nil:
		f.verdict, f.words = results.Fail, strings.Join(guilty, "; ")+"; in the soak, "+f.figures
	case idly != "":
		f.words = f.figures + "; " + idly
		if f.verdict == results.Pass {
			f.verdict = results.Inconclusive
		}
	case f.verdict == results.Fail && measured && doubtful == nil:
		f.words += "; no part of the load does that alone"
	case f.verdict == results.Fail:
	case doubtful != nil:
		f.verdict, f.words = results.Inconclusive, f.figures+", and "+strings.Join(doubtful, "; ")+"; raise --duration and --follow-up to tell that from warm-up"
	case soaked.Shape == leak.Unsure && measured && soaked.Span <= warmingUp && soaked.Added() <= 1.5*warmUp+noise:
		f.verdict, f.words = results.Pass, f.figures+", which was warm-up: run on alone, the parts of the load added as much and levelled off"
	}
	return f
}

// ledTo is true of growth that the earlier steps of the part's agents explain.
func (p part) ledTo(all []part) bool {
	return slices.ContainsFunc(all, func(other part) bool {
		return other.Shape == leak.Leaks && other.noun() != p.noun() && p.Rate*float64(p.left.N) <= 2*other.Rate*float64(p.Agents)
	})
}

// atRest words growth in both halves of a time with no call, or returns "".
func (g gauge) atRest(readings []results.Held) string {
	if len(readings) < 3 {
		return ""
	}
	first, middle, last := readings[0], readings[len(readings)/2], readings[len(readings)-1]
	noise, _ := g.Tolerance(leak.Growth{Span: 1, Life: 1})
	if float64(min(g.held(middle)-g.held(first), g.held(last)-g.held(middle))) < max(noise/12, 2) {
		return ""
	}
	return g.idling(1000 * float64(g.held(last)-g.held(first)) / float64(last.AtMS-first.AtMS))
}

func (g gauge) idling(perS float64) string {
	return "with no call at all, it adds " + g.amount(perS) + " a second"
}
