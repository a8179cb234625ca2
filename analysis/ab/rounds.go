package ab

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

const (
	// fewestRounds keeps a few lucky processes in a row from deciding.
	fewestRounds = 4
	// fewestDeadPairs is enough for a head that serves nothing, whose timeouts leave time for few.
	fewestDeadPairs = 2
	// thinTail is the calls in a sample below which its p99 rests on a handful.
	thinTail = 1000
	// A p50 needs so many calls, unless they last so many milliseconds in all. A lone quick call on a busy machine
	// takes a whole number of the scheduler's ticks, so a few such samples can agree far better than their noise.
	fewestCalls, enoughMS = 4, 200
	// farthest is how many times the rounds so far a forecast looks ahead.
	farthest = 50
)

// alphaAt is the one-sided error rate of the look after so many rounds. Looks share most of their
// data, so all of them together stay within 1 - confidence; the tests simulate that.
func alphaAt(rounds int) float64 { return 0.01 * min(1, 10/float64(rounds)) }

// Rounds compares two builds that are started again and again. A round is one sample, so
// the intervals hold what differs from one process to the next as well as the machine's noise.
type Rounds struct {
	margin float64
	tight  []string
	rounds int
	took   time.Duration
	series map[key][]sample
	// tail gathers rounds until they have calls enough for a p99.
	tail Pair
	// turns does that for each p50, by operation.
	turns map[string][]Pair
	// dead holds each pair's errors until a call of head's succeeds.
	dead  []sample
	alive bool
}

type key struct {
	operation string
	metric    metric
}

// NewRounds tolerates a slowdown of margin, a fraction. Errors and the tight metrics pass
// only when they are surely within it; the others, which are noisier, are held loosely.
func NewRounds(margin float64, tight ...string) *Rounds {
	series := map[key][]sample{{"", p50}: nil, {"", p99}: nil, {"", throughput}: nil, {"", errorShare}: nil}
	return &Rounds{margin: margin, tight: append([]string{string(errorShare)}, tight...), series: series, turns: map[string][]Pair{}}
}

// Add takes a round. It returns the outcome so far, and whether that is certain.
func (r *Rounds) Add(round Round) (Outcome, bool) {
	all := slices.Concat(round.Shared, round.Turns, round.Parallel)
	if len(all) == 0 {
		return Outcome{}, false
	}
	r.rounds++
	r.took += round.Took
	keep := func(operation string, m metric, s sample) {
		k := key{operation, m}
		r.series[k] = slices.Clip(r.series[k])
		if s.fewestCalls() > 0 {
			r.series[k] = append(r.series[k], s)
		}
	}

	main := sum(round.Shared...)
	if len(round.Shared) == 0 {
		main = sum(round.Turns...)
	}
	keep("", p50, r.median("", round.Turns))
	keep("", throughput, main.read(throughput))
	keep("", errorShare, errorsOf(all...))
	if main[0].CPU > 0 && main[1].CPU > 0 {
		keep("", cpu, main.read(cpu))
	}
	if len(round.Parallel) > 0 {
		keep("", parallel, sum(round.Parallel...).read(parallel))
	}
	r.tail = sum(r.tail, main)
	if min(r.tail[0].ok(), r.tail[1].ok()) >= hist.SamplesFor(99) {
		keep("", p99, r.tail.read(p99))
		r.tail = Pair{}
	}

	operations := map[string]Slice{}
	for _, pair := range all {
		maps.Copy(operations, pair[0].Operations)
		r.alive = r.alive || pair[1].ok() > 0
		if !r.alive && errorsOf(pair).fewestCalls() > 0 {
			r.dead = append(r.dead, errorsOf(pair))
		}
	}
	for name := range operations {
		keep(name, p50, r.median(name, only(name, round.Turns)))
		keep(name, errorShare, errorsOf(only(name, all)...))
	}
	outcome := r.judge(false)
	return outcome, outcome.Verdict() != results.Inconclusive
}

// median is a sample of p50, or has no calls while the turns are kept for the next round to add to.
func (r *Rounds) median(operation string, turns []Pair) sample {
	var calls int64
	for _, pair := range turns {
		if min(pair[0].ok(), pair[1].ok()) > 0 {
			r.turns[operation] = append(r.turns[operation], pair)
		}
	}
	for _, pair := range r.turns[operation] {
		calls += min(pair[0].ok(), pair[1].ok())
	}
	s := typicalMedian(r.turns[operation])
	if calls < fewestCalls && float64(calls)*max(s.value[0], s.value[1]) < enoughMS {
		return sample{}
	}
	delete(r.turns, operation)
	return s
}

// Finish is the last look, for when time has run out.
func (r *Rounds) Finish() Outcome { return r.judge(true) }

// keys lists the metrics to judge: those of all calls, then each operation's.
func (r *Rounds) keys() (whole, parts []key) {
	for _, m := range []metric{p50, p99, throughput, errorShare, cpu, parallel} {
		if _, taken := r.series[key{"", m}]; taken {
			whole = append(whole, key{"", m})
		}
	}
	for k, samples := range r.series {
		// Where nothing failed, the line for all errors says it.
		if k.operation != "" && (k.metric != errorShare || average(errorShare, samples).value[1] > 0) {
			parts = append(parts, k)
		}
	}
	slices.SortFunc(parts, func(a, b key) int {
		return cmp.Or(cmp.Compare(a.operation, b.operation), cmp.Compare(b.metric, a.metric))
	})
	return whole, parts
}

func (r *Rounds) judge(last bool) Outcome {
	o := Outcome{Comparison: results.Comparison{Margin: r.margin, Confidence: confidence, BaseSamples: r.rounds, HeadSamples: r.rounds}}
	whole, parts := r.keys()
	hopeless := false
	for _, k := range slices.Concat(whole, parts) {
		// One metric is enough to fail, so they split that error rate, and the operations
		// split a half of it however many they are. A pass needs them all, and so needs no split.
		ways := len(whole)
		if k.operation != "" {
			ways = len(parts)
		}
		if len(parts) > 0 {
			ways *= 2
		}
		t := r.trend(k, ways)
		e := t.after(len(t.samples))
		verdict, remark := e.judge(r.margin, last), ""
		if verdict == results.Inconclusive && last {
			needs := r.forecast(t)
			remark = "; more time is unlikely to settle it"
			if needs > 0 {
				remark = "; it needs about " + needs.String()
			}
			if why := r.excuse(t, e); why != "" {
				verdict, remark = results.Skipped, "; "+why+remark
			} else {
				o.Needs, hopeless = max(o.Needs, needs), hopeless || needs == 0
			}
		}
		o.add(e, verdict, remark)
	}
	if hopeless {
		o.Needs = 0
	}
	return o
}

// excuse says why a metric in doubt does not hold up the rest, or returns "". It must show no sign of being
// slower. Throughput is never excused, since whatever slows the calls at large shows in it too.
func (r *Rounds) excuse(t trend, e estimate) string {
	thin := t.operation != "" || t.metric == p99 && t.mean.fewestCalls() <= thinTail*int64(len(t.samples))
	switch {
	case r.rounds < fewestRounds || !e.loose || e.metric == throughput:
	case e.lacks != "" && thin:
		return "too few calls to judge"
	case e.lacks == "" && e.slowdown() <= min(e.worse, e.reach(r.margin)):
		return "too noisy to judge"
	}
	return ""
}

// trend is what one metric's samples show.
type trend struct {
	estimate
	samples []sample
	mean    sample
	// deviation is that of one sample's slowdown.
	deviation float64
	// fewest is the samples that an interval needs, and ways is how many metrics split the chance of a false failure.
	fewest, ways int
}

func (r *Rounds) trend(k key, ways int) trend {
	t := trend{samples: r.series[k], fewest: fewestRounds, ways: ways}
	if k == (key{"", errorShare}) && !r.alive {
		t.samples, t.fewest = r.dead, fewestDeadPairs
	}
	t.mean = average(k.metric, t.samples)
	t.estimate = estimate{metric: k.metric, operation: k.operation, base: t.mean.value[0], head: t.mean.value[1]}
	t.loose = !slices.Contains(r.tight, t.name())
	if k.metric == errorShare && t.head == 0 {
		t.clean = t.mean.calls[1]
	}
	var slowdowns []float64
	for _, s := range t.samples {
		slowdowns = append(slowdowns, k.metric.slowdown(s.value[0], s.value[1]))
	}
	if len(slowdowns) > 1 {
		t.deviation = max(stat.StdDev(slowdowns, nil), resolution)
	}
	return t
}

// after is the estimate as it stands, with the interval that n such samples give.
func (t trend) after(n int) estimate {
	e := t.estimate
	if n < t.fewest {
		unit := "rounds with successful calls enough on both sides"
		if e.metric == p99 {
			unit = "samples of " + text.Count(hist.SamplesFor(99), "successful call") + " a side"
		}
		e.lacks = fmt.Sprintf("an interval needs %d %s, and has %d", t.fewest, unit, n)
		return e
	}
	reach := func(alpha float64) float64 {
		reach := studentT(float64(n-1), alpha) * stat.StdErr(t.deviation, float64(n))
		if e.metric == errorShare {
			return max(reach, unseen(t.mean.calls[1]*int64(n)/int64(len(t.samples)), alpha))
		}
		return reach
	}
	e.worse, e.better = reach(alphaAt(n)), reach(alphaAt(n)/float64(t.ways))
	return e
}

// forecast is the time after which the metric would have a verdict if it went on as it has, or 0.
func (r *Rounds) forecast(t trend) time.Duration {
	have := float64(len(t.samples))
	if t.metric == p99 {
		have += float64(min(r.tail[0].ok(), r.tail[1].ok())) / float64(hist.SamplesFor(99))
	}
	if have == 0 {
		return 0
	}
	// A round cut short by the end of the budget makes them look quicker than they are.
	timeFor := func(n int) time.Duration {
		seconds := 1.25 * r.took.Seconds() * float64(n) / have
		unit := max(1, math.Pow(10, math.Floor(math.Log10(seconds/3))))
		return time.Duration(math.Ceil(seconds/unit)*unit) * time.Second
	}
	if len(t.samples) < t.fewest {
		return timeFor(2 * t.fewest)
	}
	// A change that noise alone can explain is unlikely to stay as it is, so a narrow interval is enough for it.
	chance := t.slowdown() <= t.after(len(t.samples)).worse
	for n := len(t.samples) + 1; n <= farthest*len(t.samples); n += 1 + n/10 {
		if e := t.after(n); e.judge(r.margin, false) != results.Inconclusive || chance && e.worse <= e.reach(r.margin)/2 {
			return timeFor(n)
		}
	}
	return 0
}
