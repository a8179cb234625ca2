package trend

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

// curve gives a value from the seconds since the process started.
type curve func(age float64) float64

// sampled reads a process that restarts every life seconds, with a little noise.
func sampled(random *rand.Rand, seconds, life float64, c curve) []results.Series {
	s := results.Series{Who: "upstream"}
	for at := 0.0; at < seconds; at += max(1, seconds/500) {
		v := c(math.Mod(at, life))
		s.Samples = append(s.Samples, results.Sample{
			AtMS: 1000 * at, Lifetime: int(at / life),
			RSSBytes: int64((v + random.Float64()) * megabyte), Descriptors: int64(v) + random.Int64N(4),
		})
	}
	return []results.Series{s}
}

// collected is the RSS of a heap that keeps some megabytes a second, and is collected whenever it has doubled.
func collected(kept, garbage float64) curve {
	return func(age float64) float64 {
		heap, peak, goal := 0.0, 0.0, 4.0
		for t := 0.0; t < age; t += 0.05 {
			heap += (kept + garbage) * 0.05
			if peak = max(peak, heap); heap > goal {
				heap = 2 + kept*t
				goal = 2 * heap
			}
		}
		return 15 + peak
	}
}

func TestMemory(t *testing.T) {
	const pass, fail, unsure, forever = results.Pass, results.Fail, results.Inconclusive, 1e9
	for name, c := range map[string]struct {
		seconds, life float64
		curve         curve
		want          results.Verdict
	}{
		"flat":                   {30, forever, func(float64) float64 { return 40 }, pass},
		"20 kB a call":           {30, forever, collected(10, 5), fail},
		"the same, more garbage": {30, forever, collected(10, 40), fail},
		"garbage alone":          {30, forever, collected(0, 40), pass},
		"leak behind restarts":   {60, 20, func(t float64) float64 { return 20 + 10*t }, fail},
		"settling":               {30, forever, func(t float64) float64 { return 200 - 150*math.Exp(-t/4) }, pass},
		"settling slowly":        {30, forever, func(t float64) float64 { return 500 - 450*math.Exp(-t/10) }, unsure},
		"settling each life":     {600, 20, func(t float64) float64 { return 150 - 100*math.Exp(-t/4) }, pass},
		"a cache that fills":     {60, forever, func(t float64) float64 { return 20 + 10*min(t, 35) }, pass},
		"one step":               {60, forever, func(t float64) float64 { return 50 + 100*math.Floor(t/33) }, pass},
		"two steps":              {30, forever, func(t float64) float64 { return 50 + 100*math.Floor(t/13) }, unsure},
		"young heap":             {30, forever, func(t float64) float64 { return 80 + t }, unsure},
		"saw-teeth":              {3600, forever, func(t float64) float64 { return 80 + math.Mod(t, 90) }, pass},
		"slow leak under teeth":  {7200, forever, func(t float64) float64 { return 80 + math.Mod(t, 47) + t*41/3600 }, fail},
		"late leak":              {3600, forever, func(t float64) float64 { return 80 + max(0, t-3000) }, unsure},
		"V8 warming each life":   {60, 20, func(t float64) float64 { return 91 + 6*t }, unsure},
		"straight, on 1 GB":      {60, forever, func(t float64) float64 { return 1050 + t }, unsure},
		"warming at a low rate":  {600, forever, func(t float64) float64 { return 90 + t/10 }, unsure},
		"too short":              {8, forever, func(t float64) float64 { return 20 + 50*t }, unsure},
		"lives too short":        {60, 3, func(float64) float64 { return 20 }, unsure},
	} {
		for seed := range uint64(20) {
			got := Memory(sampled(rand.New(rand.NewPCG(seed, 0)), c.seconds, c.life, c.curve))
			if got.Verdict != c.want {
				t.Errorf("%s, seed %d: %s (%s), want %s", name, seed, got.Verdict, got.Summary, c.want)
				break
			}
		}
	}
}

func TestFailureNamesWhoAndHowFast(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	driver := sampled(random, 7200, 1e9, func(float64) float64 { return 30 })
	driver[0].Who = "driver"
	got := Memory(append(driver, sampled(random, 7200, 1e9, func(t float64) float64 { return 80 + t*41/3600 })...))
	if !strings.HasPrefix(got.Summary, "the server's RSS grows 41.") || !strings.Contains(got.Summary, "MB an hour, ± ") || strings.Contains(got.Summary, "client") || got.Judges != results.Server {
		t.Errorf("got %q", got.Summary)
	}
	if got := Memory(nil); got.Verdict != results.Skipped {
		t.Errorf("no samples gave %s", got.Verdict)
	}
}

func TestDescriptors(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	if got := Descriptors(sampled(random, 30, 1e9, func(t float64) float64 { return 10 + 25*t })); got.Verdict != results.Fail {
		t.Errorf("one descriptor in 20 calls: %+v", got)
	}
	if got := Descriptors(sampled(random, 30, 1e9, func(t float64) float64 { return 10 + 200*math.Floor(t/16) })); got.Verdict != results.Pass {
		t.Errorf("connections kept from one burst: %+v", got)
	}
}

func TestConnectionsNeitherHideNorFakeAnUpstreamLeak(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	both := func(connections, leaked curve) results.Check {
		driver := sampled(random, 30, 1e9, func(t float64) float64 { return 10 + connections(t) })
		driver[0].Who = "driver"
		return Descriptors(append(driver, sampled(random, 30, 1e9, func(t float64) float64 { return 10 + connections(t) + leaked(t) })...))
	}
	steady, none := func(t float64) float64 { return 25 * t }, func(float64) float64 { return 0 }
	if got := both(func(t float64) float64 { return 2000 * math.Floor(t/14) }, steady); got.Verdict != results.Fail || !strings.HasPrefix(got.Summary, "the server's") {
		t.Errorf("a leak behind bursts: %+v", got)
	}
	if got := both(steady, none); got.Verdict != results.Fail || strings.Contains(got.Summary, "server") {
		t.Errorf("the driver's leak: %+v", got)
	}
}

func TestConnectionsThatEachOutageLeavesAreNoLeak(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	burst := func(t float64) float64 { return 15 + 80*math.Floor(t/21) }
	driver, server := sampled(random, 60, 1e9, burst), sampled(random, 60, 1e9, burst)
	driver[0].Who = "driver"
	for i := range server[0].Samples {
		server[0].Samples[i].Lifetime = i / 21
	}
	if got := Descriptors(append(driver, server...)); got.Verdict != results.Pass {
		t.Errorf("%+v", got)
	}
}

func TestLatency(t *testing.T) {
	for name, c := range map[string]struct {
		life  float64
		curve curve
		want  results.Verdict
	}{
		"steady":                {1e9, func(float64) float64 { return 5 }, results.Pass},
		"warming up":            {1e9, func(t float64) float64 { return 5 + 50/(1+t) }, results.Pass},
		"drifting":              {1e9, func(t float64) float64 { return 5 + t/10 }, results.Fail},
		"drift behind restarts": {30, func(t float64) float64 { return 5 + t }, results.Fail},
	} {
		for seed := range uint64(20) {
			random := rand.New(rand.NewPCG(seed, 0))
			arm := results.Arm{
				Resources: sampled(random, 300, c.life, c.curve),
				Faults:    []results.Fault{{AtMS: 270_000, ForMS: 30_000}},
			}
			for at := 0.0; at < 300; at++ {
				p50 := c.curve(math.Mod(at, c.life)) * math.Exp(0.1*random.NormFloat64())
				if at >= 270 {
					p50 += 500
				}
				arm.Timeline = append(arm.Timeline, results.Point{AtMS: 1000*at - 500, ForMS: 1000, OK: 100, P50MS: p50})
			}
			if got := Latency(arm); got.Verdict != c.want {
				t.Errorf("%s, seed %d: %s (%s), want %s", name, seed, got.Verdict, got.Summary, c.want)
				break
			}
		}
	}
	if got := Latency(results.Arm{}); got.Verdict != results.Inconclusive {
		t.Errorf("no timeline gave %s", got.Verdict)
	}
}

func TestALateStepIsInDoubtOnlyInTheServer(t *testing.T) {
	series := sampled(rand.New(rand.NewPCG(1, 0)), 60, 1e9, func(t float64) float64 { return 40 + 30*math.Floor(t/50) })
	if got := Memory(series); got.Verdict != results.Inconclusive {
		t.Errorf("in the server: %+v", got)
	}
	series[0].Who = "driver"
	if got := Memory(series); got.Verdict != results.Pass {
		t.Errorf("in the client: %+v", got)
	}
}

func TestADoubtAboutTheClientAloneIsTheClients(t *testing.T) {
	rising := func(who string) results.Series {
		s := sampled(rand.New(rand.NewPCG(1, 0)), 60, 1e9, func(t float64) float64 { return 80 + t })[0]
		s.Who = who
		return s
	}
	alone, both := Memory([]results.Series{rising("driver")}), Memory([]results.Series{rising("driver"), rising("upstream")})
	if alone.Verdict != results.Inconclusive || alone.Judges != results.Client || both.Judges != "" {
		t.Errorf("%+v, and with the server %+v", alone, both)
	}
}
