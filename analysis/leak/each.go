package leak

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

// Held is what a server's processes hold once something has been done N times.
type Held = results.Held

// Leftover is what each of many calls or sessions leaves behind. The rates of its growths are for each.
type Leftover struct {
	// N is how many were made.
	N                            int64
	Bytes, Descriptors, Children Growth

	first, last Held
}

const (
	// Each may leave harmless bytes without a warning, and tolerable ones without a failure.
	harmless, tolerable = 1_000, 50_000
	// promoted is what a sound V8 heap goes on adding for each call, between full collections.
	promoted = 4_000
	// fewest must be made to see a leak, and enough to rule one out.
	fewest, enough = 32, 2000
	// grid is the evenly spaced points to which readings are brought.
	grid = 54
)

// Kept judges readings in the order in which they were taken, from before the first was made.
// Of two with the same N the later counts, since sockets take a moment to close.
// If the last three have the same N and are some time apart, they are a control in which nothing was done.
func Kept(readings []Held) (l Leftover) {
	if len(readings) == 0 {
		return l
	}
	var idle []Held
	if n := len(readings); n > 3 && readings[n-3].N == readings[n-1].N && readings[n-1].AtMS-readings[n-3].AtMS >= 1000 {
		readings, idle = readings[:n-2], readings[n-3:]
	}
	l.first, l.last = readings[0], readings[len(readings)-1]
	l.N = l.last.N - l.first.N
	if l.N < fewest {
		return l
	}
	l.Descriptors = countsKept(readings, fewDescriptors, func(h Held) int64 { return h.Descriptors })
	l.Children = countsKept(readings, fewChildren, func(h Held) int64 { return h.Children })
	if len(readings) > 2*fewestBlocks && l.first.Bytes > 0 {
		l.Bytes = bytesKept(readings)
	} else if quadrupled(readings) {
		added := float64(l.last.Bytes - l.first.Bytes)
		l.Bytes = forEach(readings, func(h Held) int64 { return h.Bytes })
		l.Bytes.Shape, l.Bytes.Rate = Leaks, added/float64(l.N)
	}
	if idle != nil {
		busyMS := readings[slices.IndexFunc(readings, func(h Held) bool { return h.N == l.last.N })].AtMS - l.first.AtMS
		l.Bytes.control(idle, busyMS, megabyte/4, func(h Held) int64 { return h.Bytes })
		l.Descriptors.control(idle, busyMS, 1, func(h Held) int64 { return h.Descriptors })
		l.Children.control(idle, busyMS, 1, func(h Held) int64 { return h.Children })
	}
	return l
}

// quadrupled is true of a few readings, as in the first release's journals, between all of which a process gained more than is tolerable.
func quadrupled(readings []Held) bool {
	first, last := readings[0], readings[len(readings)-1]
	for i, h := range readings[1:] {
		if before := readings[i]; h.N > before.N && h.Bytes-before.Bytes < tolerable*(h.N-before.N) {
			return false
		}
	}
	return len(readings) > 5 && last.N-first.N >= enough/4 && first.Bytes > 0 && last.Bytes > 4*first.Bytes
}

// control sets Idle if both halves of the idle time added at least so much, at a third of the busy pace or more.
func (g *Growth) control(idle []Held, busyMS int64, least float64, of func(Held) int64) {
	if g.Shape < Unsure {
		return
	}
	busy := g.Rate * g.Life / float64(max(busyMS, 1))
	for i, h := range idle[1:] {
		if added := float64(of(h) - of(idle[i])); added < max(least, busy*float64(h.AtMS-idle[i].AtMS)/3) {
			return
		}
	}
	g.Idle = 1000 * float64(of(idle[2])-of(idle[0])) / float64(idle[2].AtMS-idle[0].AtMS)
}

// WithTime is true if the server grows whether or not anything is done, so that what was done is not to blame.
func (l Leftover) WithTime() bool {
	all := []Growth{l.Bytes, l.Descriptors, l.Children}
	return slices.ContainsFunc(all, func(g Growth) bool { return g.Idle > 0 }) &&
		!slices.ContainsFunc(all, func(g Growth) bool { return g.Shape == Leaks && g.Idle == 0 })
}

func (l Leftover) judgeTime() (results.Verdict, string) {
	added := Size(l.Bytes.Idle)
	switch {
	case l.Descriptors.Idle > 0:
		added = Share(l.Descriptors.Idle, "descriptor")
	case l.Children.Idle > 0:
		added = Share(l.Children.Idle, "child process")
	}
	words := "it grows with time: left alone, it adds " + added + " a second"
	if l.Shape() == Leaks {
		return results.Fail, words
	}
	return results.Skipped, words
}

func forEach(readings []Held, of func(Held) int64) Growth {
	first, last := readings[0].N, readings[len(readings)-1].N
	var even []Reading
	for i := range grid + 1 {
		at := float64(first) + float64(last-first)*float64(i)/grid
		after := slices.IndexFunc(readings, func(h Held) bool { return float64(h.N) > at })
		value := float64(of(readings[len(readings)-1]))
		if after > 0 {
			a, b := readings[after-1], readings[after]
			value = float64(of(a)) + float64(of(b)-of(a))*(at-float64(a.N))/float64(b.N-a.N)
		}
		even = append(even, Reading{At: at, Value: value})
	}
	g, _ := estimate([][]Reading{even}, 0, math.Inf(1))
	return g
}

// bytesAllowed is at least the start, since a collector may let a heap double before it runs.
func bytesAllowed(g Growth) float64 { return max(young(g.Start)*hasty(g.Life, enough/4), g.Start) }

// HalfShown is true of memory that is still rising, and is half-way to being a leak.
func (l Leftover) HalfShown() bool {
	return l.Bytes.Shape == Unsure && l.Bytes.exceeds(bytesAllowed(l.Bytes)/2)
}

func bytesKept(readings []Held) Growth {
	g := forEach(readings, func(h Held) int64 { return h.Bytes })
	// So little cannot be told from garbage once the rise has slowed, or has stayed that small for long.
	slight := g.Lately < promoted && (g.Lately < g.Net/g.Life/2 || g.Life >= 5*enough)
	switch {
	case g.Rate >= harmless && g.exceeds(bytesAllowed(g)):
		g.Shape = Leaks
	case g.Lately >= harmless && !slight:
		g.Shape = Unsure
	case g.Life >= enough/4:
		g.Shape = Level
	}
	return g
}

// countsKept is for what no collector holds on to for long, and whose last reading is exact.
func countsKept(readings []Held, few float64, of func(Held) int64) Growth {
	g := forEach(readings, of)
	switch {
	case g.exceeds(few*hasty(g.Life, enough/10)) && g.Net > g.Added()/2:
		g.Shape = Leaks
	case g.Rising && g.Net > few/4:
		g.Shape = Unsure
	default:
		g.Shape = Level
	}
	return g
}

// Shape is the worst of the three.
func (l Leftover) Shape() Shape {
	if worst := max(l.Bytes.Shape, l.Descriptors.Shape, l.Children.Shape); worst > Level {
		return worst
	}
	return l.Bytes.Shape
}

// Settled reports whether making more would add nothing.
func (l Leftover) Settled() bool {
	if l.Shape() == Leaks {
		// A pool or a cache of a usual size must have had the chance to fill.
		return l.Bytes.Shape == Leaks || l.N >= enough/8
	}
	return l.Shape() == Level && l.N >= enough && l.Bytes.Lately < harmless/2
}

// Judge words the finding for a noun such as "deleted session". The verdict is Skipped where more
// would have to be made to tell, and "" where next to none were.
func (l Leftover) Judge(noun string) (results.Verdict, string) {
	if l.WithTime() {
		return l.judgeTime()
	}
	var left []string
	if l.Descriptors.Shape == Leaks {
		left = append(left, Share(l.Descriptors.Rate, "descriptor")+" open")
	}
	if l.Children.Shape == Leaks {
		left = append(left, Share(l.Children.Rate, "child process")+" running")
	}
	verdict := results.Fail
	if l.Bytes.Shape == Leaks {
		if left == nil && l.Bytes.Rate < tolerable {
			verdict = results.Warn
		}
		left = append(left, Size(l.Bytes.Rate))
	}
	switch {
	case left != nil:
		return verdict, "each " + noun + " leaves " + strings.Join(left, " and ")
	case l.N <= 2*fewestBlocks:
		return "", ""
	case l.Shape() == TooFew && float64(l.last.Bytes-l.first.Bytes) > young(float64(l.first.Bytes)):
		return results.Skipped, fmt.Sprintf("%s took %s", counting(l.N, noun), Size(float64(l.last.Bytes-l.first.Bytes)))
	case l.Shape() == TooFew:
		return results.Skipped, "only " + counting(l.N, noun)
	case l.Bytes.Shape == Unsure:
		return results.Skipped, fmt.Sprintf("%s took %s each", counting(l.N, noun), Size(max(l.Bytes.Rate, l.Bytes.Lately)))
	case l.Shape() == Unsure:
		return results.Skipped, fmt.Sprintf("%s left %s and %s", counting(l.N, noun),
			text.Count(int64(l.Descriptors.Net), "descriptor"), text.Count(int64(l.Children.Net), "child process"))
	case l.Bytes.Lately >= harmless:
		return results.Pass, fmt.Sprintf("at most %s a %s", Size(l.Bytes.Lately), noun)
	case l.Bytes.Rate < harmless:
		return results.Pass, Size(l.Bytes.Rate) + " a " + noun
	}
	return results.Pass, fmt.Sprintf("%s a %s once it had levelled off", Size(l.Bytes.Lately), noun)
}

// counting also takes a noun such as "call of search".
func counting(n int64, noun string) string {
	if head, rest, ok := strings.Cut(noun, " of "); ok {
		return text.Count(n, head) + " of " + rest
	}
	return text.Count(n, noun)
}

// Share words how many of something each leaves: "a descriptor", "0.05 of a descriptor".
func Share(each float64, noun string) string {
	switch {
	case each < 0.9:
		return fmt.Sprintf("%.2g of a %s", each, noun)
	case each < 1.5:
		return "a " + noun
	}
	return text.Count(int64(each+0.5), noun)
}

// Evidence is the figures behind the verdict, on one line.
func (l Leftover) Evidence() string {
	var figures []string
	if l.Bytes.Lifetimes > 0 {
		figures = append(figures, fmt.Sprintf("%s each after warm-up, and %s in all, from %s", Size(l.Bytes.Rate), Size(float64(l.last.Bytes)), Size(float64(l.first.Bytes))))
	}
	// A count of 0 was not measured.
	if l.last.Descriptors > 0 {
		figures = append(figures, fmt.Sprintf("%d descriptors, from %d", l.last.Descriptors, l.first.Descriptors))
	}
	if l.last.Children != l.first.Children {
		figures = append(figures, fmt.Sprintf("%s, from %d", text.Count(l.last.Children, "child process"), l.first.Children))
	}
	return strings.Join(figures, "; ")
}

// Size words an amount of memory. One that shrank is 0 B.
func Size(bytes float64) string { return humanize.Bytes(uint64(max(bytes, 0) + 0.5)) }
