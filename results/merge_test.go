package results

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func shardOf(index, count int, arms ...Arm) *Result {
	r := &Result{Verb: "run", Shard: &Shard{index, count}, Workload: Workload{Transport: "http", Protocol: "2025-11-25", Users: 1}, Arms: arms}
	r.Decide()
	return r
}

func oneCall() Arm { return armOf("chaos", []time.Duration{time.Millisecond}) }

// mergeArms merges one shard for each arm.
func mergeArms(t *testing.T, arms ...Arm) *Result {
	t.Helper()
	var parts []*Result
	for i, arm := range arms {
		parts = append(parts, shardOf(i+1, len(arms), arm))
	}
	slices.Reverse(parts)
	merged, err := Merge(parts)
	must(t, err)
	return merged
}

func TestMergedPercentilesEqualThoseOfOneHistogram(t *testing.T) {
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var all []time.Duration
		arms := make([]Arm, 1+rng.IntN(5))
		for i := range arms {
			// The spread reaches below the histogram's resolution and beyond its range.
			latencies := logNormal(rng, rng.IntN(3000), time.Duration(1e4+rng.Int64N(1e9)), 4*rng.Float64())
			arms[i], all = armOf("pooled", latencies), append(all, latencies...)
		}
		got, want := mergeArms(t, arms...).Arms[0], armOf("pooled", all)
		if got.Latency != want.Latency || got.Histograms != want.Histograms || got.Calls != want.Calls {
			t.Fatalf("seed %d: got %+v, want %+v", seed, got.Latency, want.Latency)
		}
	}
}

func TestMergeAddsCountersAndLeavesItsPartsAlone(t *testing.T) {
	a, b := typicalRun(), typicalRun()
	a.Shard, b.Shard = &Shard{1, 2}, &Shard{2, 2}
	merged, err := Merge([]*Result{a, b})
	must(t, err)
	chaos := merged.arm("chaos")
	got := []any{merged.Verdict, merged.Shard == nil, chaos.Calls, *chaos.Wire, chaos.Load, chaos.ThroughputPerS, chaos.Errors[0], len(chaos.Faults)}
	want := []any{Pass, true, Calls{Scheduled: 22600, OK: 18000, Failed: 4200, Cancelled: 400, FailedBy: Causes{Unknown: 4200}}, Wire{32, 12300, 6}, Load{Concurrency: 4096}, 3600.0, ErrorCount{"connection reset by peer", 4000}, 3}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	contains(t, merged.arm("pooled").LatencyBasis, "from 2 generators, each at 400 calls/s")
	if a.Shard = nil; !reflect.DeepEqual(a, typicalRun()) {
		t.Error("a part was changed")
	}
}

func TestMergeListsASharedFaultOnceWithItsSlowestRecovery(t *testing.T) {
	a, b := oneCall(), oneCall()
	a.Faults = []Fault{{Kind: "kill", AtMS: 1000, RecoveryMS: new(40.0)}, {Kind: "kill", AtMS: 2000, RecoveryMS: new(50.0)}, {Kind: "cancel", AtMS: 3000, Missed: true}}
	b.Faults = []Fault{{Kind: "kill", AtMS: 990, RecoveryMS: new(90.0)}, {Kind: "kill", AtMS: 2030}, {Kind: "cancel", AtMS: 3010, RecoveryMS: new(1.0)},
		{Kind: "kill", AtMS: 9000, RecoveryMS: new(5.0)}}
	var got []string
	for _, f := range mergeArms(t, a, b).Arms[0].Faults {
		got = append(got, f.Kind+" "+f.recovery())
	}
	if want := []string{"kill recovered in 90.0 ms", "kill no recovery seen", "cancel recovered in 1.00 ms", "kill recovered in 5.00 ms"}; !slices.Equal(got, want) {
		t.Fatalf("got %q", got)
	}
}

func TestMergedCheckTakesTheWorstVerdict(t *testing.T) {
	order := []Verdict{Skipped, Pass, Inconclusive, Fail}
	for i, first := range order {
		for j, second := range order {
			a, b := oneCall(), oneCall()
			a.Checks = []Check{{Name: "recovers", Verdict: first, Summary: "it was " + string(first)}}
			b.Checks = []Check{{Name: "recovers", Verdict: second, Summary: "it was " + string(second)}}
			got, want := mergeArms(t, a, b).Arms[0].Checks, order[max(i, j)]
			if len(got) != 1 || got[0].Verdict != want || !strings.HasSuffix(got[0].Summary, "it was "+string(want)) ||
				(j > i) != strings.Contains(got[0].Summary, "shard 2") {
				t.Errorf("%s and %s gave %+v", first, second, got)
			}
		}
	}
}

func TestMergedTimelinesLineUp(t *testing.T) {
	fine, coarse := oneCall(), oneCall()
	for i := range 4 {
		fine.Timeline = append(fine.Timeline, Point{AtMS: float64(i)*500 + 3, ForMS: 500, OK: 10, P99MS: float64(i)})
	}
	coarse.Timeline = []Point{{AtMS: 0, ForMS: 1000, OK: 1, P99MS: 2}, {AtMS: 1000, ForMS: 1000, Failed: 5, Handshakes: 1}}
	want := []Point{{AtMS: 0, ForMS: 1000, OK: 21, P99MS: 2}, {AtMS: 1000, ForMS: 1000, OK: 20, Failed: 5, P99MS: 3, Handshakes: 1}}
	if got := mergeArms(t, fine, coarse).Arms[0].Timeline; !slices.Equal(got, want) {
		t.Fatalf("got %+v", got)
	}
}

func TestMergeCannotPassUnlessEveryPartDidItsWork(t *testing.T) {
	interrupted, broken := shardOf(2, 2, oneCall()), shardOf(2, 2)
	interrupted.Partial, broken.Obstacle = "interrupted", "connection refused"
	for want, parts := range map[string][]*Result{
		"2 of 4 shards missing (2, 4)": {shardOf(3, 4, oneCall()), shardOf(1, 4, oneCall())},
		"shard 2: interrupted":         {shardOf(1, 2, oneCall()), interrupted},
		"shard 2: connection refused":  {shardOf(1, 2, oneCall()), broken},
		"shard 2: no successful call":  {shardOf(1, 2, oneCall()), shardOf(2, 2, armOf("chaos", nil))},
	} {
		merged, err := Merge(parts)
		must(t, err)
		if merged.Decide(); merged.Verdict != Inconclusive || !strings.Contains(merged.Reason, want) {
			t.Errorf("got %s (%q), want %q", merged.Verdict, merged.Reason, want)
		}
	}
}

func TestMergeNotesPartsThatRanInTurn(t *testing.T) {
	a, b := typicalRun(), typicalRun()
	b.Started = a.Started.Add(time.Minute)
	merged, err := Merge([]*Result{a, b})
	must(t, err)
	if len(merged.Notes) != 1 || !strings.Contains(merged.Notes[0], "did not all run at once") {
		t.Fatalf("notes: %q", merged.Notes)
	}
}

func TestMergeNamesWhatItRefuses(t *testing.T) {
	for want, change := range map[string]func(*Result){
		`transport: shard 1 has "http", and shard 2 has "stdio"`: func(r *Result) { r.Workload.Transport = "stdio" },

		"protocol":                     func(r *Result) { r.Workload.Protocol = "2024-11-05" },
		"number of users":              func(r *Result) { r.Workload.Users = 9 },
		"calls of arm chaos":           func(r *Result) { r.Arms[0].Calling = "wait" },
		"their arms":                   func(r *Result) { r.Arms[0].Name = "pooled" },
		"number of shards":             func(r *Result) { r.Shard.Count = 3 },
		"shard 1 of 2 is given twice":  func(r *Result) { r.Shard.Index = 1 },
		"cannot be summed":             func(r *Result) { r.Capacity = &Capacity{} },
		"latency histogram is missing": func(r *Result) { r.Arms[0].Histograms.Latency = "" },
	} {
		second := shardOf(2, 2, oneCall())
		change(second)
		_, err := Merge([]*Result{shardOf(1, 2, oneCall()), second})
		refused(t, err, want)
	}
	_, err := Merge([]*Result{typicalRun(), typicalRun()})
	refused(t, err, "the same run, given twice")
	_, err = Merge(nil)
	refused(t, err, "no results")
}
