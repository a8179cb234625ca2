package ab

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/mcpquake/mcpquake/results"
)

func scaled(d time.Duration, more float64) time.Duration {
	return time.Duration(float64(d) * (1 + more))
}

// slice has a histogram of a narrow range, which is quick to merge.
func slice(calls int64, each time.Duration, tail, errors float64) Slice {
	s := Slice{Latency: hdr.New(1e5, 1e7, 2), Errors: int64(errors * float64(calls)), Elapsed: time.Duration(calls) * each}
	ok := calls - s.Errors
	_ = s.Latency.RecordValues(int64(each), ok-ok/20)
	_ = s.Latency.RecordValues(int64(scaled(3*each, tail)), ok/20)
	return s
}

func (b build) stretch(calls int64, more float64) Stretch {
	const each = 4 * time.Millisecond
	s := Stretch{Slice: slice(calls, scaled(each/2, b.slower+more), b.tail, b.errors), CPU: scaled(time.Duration(calls)*each, b.slower+b.cpu)}
	if b.mix {
		s.Operations = map[string]Slice{"a": slice(calls/2, each, 0, 0), "e": slice(calls/2, scaled(each, b.last), 0, b.lastErrors)}
	}
	return s
}

func (b build) round(calls int64) Round {
	base := build{mix: b.mix}.stretch(calls, 0)
	plain := []Pair{{base, b.stretch(calls, 0)}}
	return Round{Shared: plain, Turns: plain, Parallel: []Pair{{base, b.stretch(calls, b.parallel)}}, Took: 4 * time.Second}
}

// unpassed lists the metrics that did not pass, and fails the test on a line that contradicts itself.
func unpassed(t *testing.T, o Outcome) string {
	t.Helper()
	verdicts(t, o)
	var words []string
	for _, d := range o.Comparison.Metrics {
		change := d.Head - d.Base
		if d.Unit != "share" && d.Base > 0 {
			change /= d.Base
		}
		if math.Abs(change-d.Change) > 1e-9 || d.Low != nil && (*d.Low > d.Change || *d.High < d.Change) {
			t.Errorf("%+v does not agree with itself", d)
		}
		if d.Verdict != results.Pass {
			words = append(words, d.Metric+":"+string(d.Verdict))
		}
	}
	return strings.Join(words, " ")
}

func TestRoundsNameTheMetric(t *testing.T) {
	for name, c := range map[string]struct {
		head   build
		calls  int64
		want   string
		rounds int
	}{
		"same":             {build{}, 1000, "", 4},
		"faster":           {build{slower: -0.3}, 1000, "", 4},
		"slower":           {build{slower: 0.2}, 1000, "p50:fail p99:fail throughput:fail cpu:fail parallel-throughput:fail", 4},
		"more CPU":         {build{cpu: 0.1}, 1000, "cpu:fail", 4},
		"a lock":           {build{parallel: 0.5}, 1000, "parallel-throughput:fail", 4},
		"tail":             {build{tail: 0.2}, 1000, "p99:fail", 4},
		"errors":           {build{errors: 0.02}, 1000, "errors:fail", 4},
		"one tool":         {build{mix: true, last: 0.3}, 1000, "e.p50:fail", 4},
		"one tool fails":   {build{mix: true, lastErrors: 1}, 1000, "e.p50:inconclusive e.errors:fail", 4},
		"few calls":        {build{}, 20, "p99:skipped", 10},
		"few calls, later": {build{}, 60, "", 8},
		"dead":             {build{errors: 1}, 1000, "p50:inconclusive p99:inconclusive throughput:inconclusive errors:fail cpu:inconclusive parallel-throughput:inconclusive", 1},
	} {
		r := NewRounds(0.05, "cpu", "throughput")
		var o Outcome
		for certain := false; !certain; {
			o, certain = r.Add(c.head.round(c.calls))
			if r.rounds == 10 {
				o, certain = r.Finish(), true
			}
		}
		if got := unpassed(t, o); got != c.want || r.rounds != c.rounds {
			t.Errorf("%s: %q after %d rounds, want %q after %d", name, got, r.rounds, c.want, c.rounds)
		}
	}
}

func TestASpoiledTurnDoesNotMoveTheMedian(t *testing.T) {
	plain, hit := build{}.stretch(10, 0), build{}.stretch(10, 1)
	if s := typicalMedian([]Pair{{plain, hit}, {plain, plain}, {hit, hit}, {plain, plain}}); s.value[0] != s.value[1] {
		t.Errorf("got %+v", s)
	}
}

// machine gives a gate's samples without histograms, which are too slow for thousands of gates.
type machine struct {
	*rand.Rand
	// spread is the deviation of a tight metric's change from round to round. A loose one has four times that.
	spread float64
	// unlucky is the share of processes that are a fifth slower all their life.
	unlucky    float64
	operations int
	// slower is how much worse head is, by metric.
	slower map[string]float64
}

func (m machine) gate(rounds int) Outcome {
	r := NewRounds(0.05, "cpu", "throughput")
	r.alive = true
	keys := []key{{"", p50}, {"", p99}, {"", throughput}, {"", cpu}, {"", parallel}}
	for i := range m.operations {
		keys = append(keys, key{fmt.Sprint(i), p50})
	}
	luck := func() float64 {
		if m.Float64() < m.unlucky {
			return 1.2
		}
		return 1
	}
	for range rounds {
		r.rounds, r.took = r.rounds+1, r.took+4*time.Second
		base, head, calls := luck(), luck(), [2]int64{5000, 5000}
		for _, k := range keys {
			spread := m.spread
			if k.metric != cpu && k.metric != throughput {
				spread *= 4
			}
			name := estimate{metric: k.metric, operation: k.operation}.name()
			value := [2]float64{base, head * (1 + m.slower[name] + m.slower["all"]) * math.Exp(spread*m.NormFloat64())}
			if k.metric.isRate() {
				value[0], value[1] = value[1], value[0]
			}
			r.series[k] = append(r.series[k], sample{value, calls})
		}
		r.series[key{"", errorShare}] = append(r.series[key{"", errorShare}], sample{calls: calls})
		if r.rounds >= fewestRounds {
			if o := r.judge(false); o.Verdict() != results.Inconclusive {
				return o
			}
		}
	}
	return r.Finish()
}

func TestRoundsErrorRates(t *testing.T) {
	const gates = 200
	type slower = map[string]float64
	for name, c := range map[string]struct {
		machine
		rounds       int
		verdict      results.Verdict
		fewest, most int
	}{
		"equal builds pass":                {machine{spread: 0.025}, 10, results.Pass, 184, gates},
		"with five operations too":         {machine{spread: 0.025, operations: 5}, 10, results.Pass, 180, gates},
		"10% more CPU fails":               {machine{spread: 0.02, slower: slower{"cpu": 0.1, "throughput": 0.05}}, 10, results.Fail, 190, gates},
		"one operation of five fails":      {machine{spread: 0.02, operations: 5, slower: slower{"4.p50": 0.3}}, 10, results.Fail, 194, gates},
		"a lock fails":                     {machine{spread: 0.03, slower: slower{"parallel-throughput": 0.5}}, 10, results.Fail, 196, gates},
		"a faster build passes":            {machine{spread: 0.05, slower: slower{"all": -0.3}}, 10, results.Pass, gates, gates},
		"at the margin, few fail":          {machine{spread: 0.03, slower: slower{"all": 0.05}}, 30, results.Fail, 0, 10},
		"nor with twenty operations":       {machine{spread: 0.03, operations: 20, slower: slower{"all": 0.05}}, 10, results.Fail, 0, 10},
		"at the margin, few pass":          {machine{spread: 0.01, slower: slower{"cpu": 0.05}}, 30, results.Pass, 0, 10},
		"lucky processes fail nothing":     {machine{spread: 0.005, unlucky: 0.3}, 10, results.Fail, 0, 2},
		"lucky processes hide no slowdown": {machine{spread: 0.005, unlucky: 0.3, slower: slower{"all": 0.15}}, 10, results.Pass, 0, 2},
	} {
		c.Rand = rand.New(rand.NewPCG(1, 1))
		found := 0
		for range gates {
			if c.gate(c.rounds).Verdict() == c.verdict {
				found++
			}
		}
		t.Log(name, found)
		if found < c.fewest || found > c.most {
			t.Errorf("%s: %d of %d gates were %s", name, found, gates, c.verdict)
		}
	}
}

// The figures are those of a gate on two cores that ten other programs wanted.
func TestANoisyViewDoesNotHoldUpTheRest(t *testing.T) {
	noisy := []float64{0.7, 1.4, 1.1, 0.75, 1.5, 1.05}
	for _, c := range []struct {
		metric metric
		slower float64
		want   string
	}{
		{p50, 1, "p50:skipped"},
		{parallel, 1, "parallel-throughput:skipped"},
		{p50, 1.3, "p50:inconclusive"},
		{throughput, 1, "throughput:inconclusive"},
		{cpu, 1, "cpu:inconclusive"},
	} {
		r := NewRounds(0.05, "cpu")
		for i, change := range noisy {
			r.Add(build{}.round(1000))
			if value := &r.series[key{"", c.metric}][i].value; c.metric.isRate() {
				value[1] /= change * c.slower
			} else {
				value[1] *= change * c.slower
			}
		}
		o := r.Finish()
		if got := unpassed(t, o); got != c.want || (o.Verdict() == results.Pass) != strings.HasSuffix(got, "skipped") {
			t.Errorf("%s: %s, want %s", o.Verdict(), got, c.want)
		}
		if said := fmt.Sprint(o.Checks); !strings.Contains(said, "it needs about") && c.metric != cpu {
			t.Errorf("no time is named: %s", said)
		}
	}
}

func TestDoubtSaysHowLongItNeeds(t *testing.T) {
	m := machine{Rand: rand.New(rand.NewPCG(1, 1)), spread: 0.07}
	var doubts, settled int
	for range 60 {
		o := m.gate(10)
		unpassed(t, o)
		if o.Verdict() != results.Inconclusive || o.Needs == 0 {
			continue
		}
		doubts++
		if o.Needs <= 40*time.Second || !strings.Contains(fmt.Sprint(o.Checks), "it needs about") {
			t.Errorf("after 40s: %+v", o)
		}
		if m.gate(int(o.Needs/(4*time.Second))).Verdict() == results.Pass {
			settled++
		}
	}
	if doubts < 20 || settled < doubts*2/3 {
		t.Errorf("the time that was named settled %d of %d doubts", settled, doubts)
	}
}

func TestLoneQuickCallsDoNotFailABuild(t *testing.T) {
	for latency, want := range map[time.Duration]results.Verdict{10 * time.Millisecond: results.Inconclusive, time.Second: results.Fail} {
		var pair Pair
		for i := range pair {
			pair[i].Latency = hdr.New(1e5, 1e10, 2)
			_ = pair[i].Latency.RecordValue(int64(latency) << i)
		}
		r := NewRounds(0.05, "p50")
		for range fewestRounds {
			r.Add(Round{Turns: []Pair{pair}})
		}
		if got := r.Finish().Comparison.Metrics[0]; got.Verdict != want {
			t.Errorf("one call of %s a round gave %+v", latency, got)
		}
	}
}
