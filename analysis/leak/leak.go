// Package leak tells a leak from garbage and warm-up, in growth over time and in growth for each call or session.
//
// No shape tells them apart: a sound heap, too, rises in a straight line for thousands of calls. But
// warm-up is bounded. So growth is a leak once it is sure, goes on to the end, and is more than a sound
// process may add. Until it has passed that allowance or levelled off, only more readings can tell.
package leak

import (
	"math"
	"slices"
)

// Reading is a value at a time in seconds. Lifetime changes when the process does.
type Reading struct {
	At, Value float64
	Lifetime  int
}

// Shape is what readings show.
type Shape int

const (
	// TooFew readings show nothing.
	TooFew Shape = iota
	// Level is a series that does not grow, or no longer does.
	Level
	// Unsure is growth that warm-up or garbage could explain.
	Unsure
	// Leaks is growth that they cannot.
	Leaks
)

// Growth is how a series moves after warm-up. Its axis is seconds, or the count of what was done.
type Growth struct {
	Shape Shape
	// Rate is for each unit of the axis, and Reach is the half-width of its 95% interval.
	Rate, Reach float64
	// Lately is the rate over the second half of what was judged.
	Lately float64
	// Span is the longest stretch that was judged, and Life the whole of that lifetime. Warm-up begins
	// anew with each lifetime, so lifetimes make a rate surer but do not add up to more growth.
	Span, Life float64
	Lifetimes  int
	// Start is the value before warm-up, and Level the one after it.
	Start, Level float64
	// Rising is true of growth that is sure and is not dying away, however small.
	Rising bool
	// Idle is the rate a second at which it went on growing once nothing more was done, if that explains the growth.
	Idle float64
	// Net is the most by which a lifetime's last reading exceeds its first.
	Net float64

	early, late slope
}

// Added is the growth after warm-up.
func (g Growth) Added() float64 { return g.Rate * g.Span }

const (
	// warmUp is the share of each lifetime that is left out, up to longestWarmUp seconds.
	warmUp        = 1.0 / 3
	longestWarmUp = 1800
	// FewestSeconds of readings after warm-up, over all lifetimes, are needed to say anything.
	FewestSeconds = 10
	// shortestLife is the seconds under which a lifetime is all start-up, and is not fitted.
	shortestLife = 8
)

// OverTime judges readings that were taken under a steady load.
func OverTime(gauge Gauge, readings []Reading) Growth {
	lives := slices.DeleteFunc(lifetimesOf(readings), func(life []Reading) bool { return life[len(life)-1].At-life[0].At < shortestLife })
	g, seconds := estimate(lives, gauge.Quantile, longestWarmUp)
	if seconds < FewestSeconds {
		return Growth{}
	}
	noise, settling := gauge.Tolerance(g)
	// Either the whole stretch or its second half must rule out more than settling.
	most := min((g.Rate+g.Reach)*g.Span, (g.late.rate+g.late.reach)*g.Span/2)
	lateRise := g.Lately*g.Span > max(4*noise, 0.02*g.Level)
	switch {
	case g.exceeds(settling):
		g.Shape = Leaks
	case g.Added() > noise && (g.Rising || lateRise), most > settling:
		g.Shape = Unsure
	default:
		g.Shape = Level
	}
	return g
}

// estimate fits one slope to all lifetimes. judged is the length of all that it fitted, or 0 if it could not.
func estimate(lives [][]Reading, quantile, longestWarmUp float64) (g Growth, judged float64) {
	var whole, early, late [][]Reading
	for _, life := range lives {
		first, last := life[0], life[len(life)-1]
		warm := first.At + min(warmUp*(last.At-first.At), longestWarmUp)
		from := slices.IndexFunc(life, func(r Reading) bool { return r.At >= warm })
		if from < 0 || len(life)-from < fewestBlocks {
			continue
		}
		blocks := blocksOf(life[from:], quantile)
		half := len(blocks) / 2
		whole, early, late = append(whole, blocks), append(early, blocks[:half]), append(late, blocks[half:])
		span := last.At - life[from].At
		g.Span, g.Life, judged = max(g.Span, span), max(g.Life, last.At-first.At), judged+span
		// A restarted process may be read before it has loaded, so the largest start stands for all.
		g.Start, g.Net = max(g.Start, first.Value), max(g.Net, last.Value-first.Value)
		g.Level += blocks[0].Value
	}
	if len(whole) == 0 {
		return Growth{}, 0
	}
	all := fit(whole)
	g.Rate, g.Reach, g.early, g.late = all.rate, all.reach, fit(early), fit(late)
	if math.IsNaN(g.Rate + g.early.rate + g.late.rate) {
		return Growth{}, 0
	}
	g.Lately, g.Lifetimes, g.Level = g.late.rate, len(whole), g.Level/float64(len(whole))
	g.Rising = gradual(whole) && g.Rate > g.Reach && g.Lately > g.Rate/2 && g.Lately > 0.6*g.early.rate
	return g, judged
}

// exceeds is true of growth that has gone on all along, and has added more than the allowance.
func (g Growth) exceeds(allowance float64) bool {
	// A leak leaks during warm-up too.
	added := min((g.Rate-g.Reach)*g.Life, g.Net)
	return g.Rising && g.early.rate > g.Rate/4 && added > allowance
}
