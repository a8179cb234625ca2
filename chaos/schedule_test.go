package chaos

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/results/journal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func slots(p Plan) (all []slot) {
	for _, track := range p.tracks() {
		all = slices.AppendSeq(all, track)
	}
	return all
}

func times(all []slot) (at []time.Duration) {
	for _, s := range all {
		at = append(at, s.at)
	}
	return at
}

func TestSharedScheduleIsSeededAndLeavesRoom(t *testing.T) {
	plan := Plan{Duration: 10 * time.Second, Specs: []Spec{{Kind: "kill", Count: 2}, {Kind: "cancel"}, {Kind: "reset"}}}
	orders := map[string]bool{}
	for plan.Seed = range 50 {
		all := slots(plan)
		if !reflect.DeepEqual(all, slots(plan)) {
			t.Fatalf("seed %d gave two schedules", plan.Seed)
		}
		if len(all) != 4 || all[0].at < 2500*time.Millisecond || all[3].at+all[3].room > 8*time.Second {
			t.Fatalf("seed %d: want 4 faults between 2.5 s and 8 s, got %v", plan.Seed, times(all))
		}
		order := ""
		for i, s := range all {
			order += s.spec.Kind
			if i > 0 && all[i-1].at+all[i-1].room > s.at {
				t.Fatalf("seed %d: faults overlap: %v", plan.Seed, times(all))
			}
		}
		orders[order] = true
	}
	if len(orders) < 8 {
		t.Errorf("50 seeds gave only %d orders", len(orders))
	}
}

func TestTimedFaults(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		spec Spec
		want []time.Duration
	}{
		{Spec{At: new(2 * s)}, []time.Duration{2 * s}},
		{Spec{At: new(0 * s)}, []time.Duration{0}},
		{Spec{Every: 3 * s}, []time.Duration{3 * s, 6 * s, 9 * s}},
		{Spec{Every: 5 * s}, []time.Duration{5 * s}},
		{Spec{At: new(s), Every: 2 * s, Count: 2}, []time.Duration{s, 3 * s}},
		{Spec{At: new(3 * s), Count: 3}, []time.Duration{3 * s, 5 * s, 7 * s}},
	} {
		if got := times(slots(Plan{Duration: 10 * s, Specs: []Spec{c.spec}})); !slices.Equal(got, c.want) {
			t.Errorf("%+v: due at %v, want %v", c.spec, got, c.want)
		}
	}
}

func TestACycleRepeatsFaultsButACountIsATotal(t *testing.T) {
	counts := map[string]int{}
	for _, s := range slots(Plan{Duration: time.Hour, Cycle: 5 * time.Minute, Specs: []Spec{{Kind: "cancel"}, {Kind: "kill", Count: 2}}}) {
		counts[s.spec.Kind]++
	}
	if counts["cancel"] != 12 || counts["kill"] != 2 {
		t.Errorf("got %v, want 12 cancels and 2 kills", counts)
	}
}

func TestFaultsThatTheLoadDidNotReachAreMissed(t *testing.T) {
	var seen []string
	err := Run(t.Context(), Plan{Duration: time.Second, Specs: []Spec{{Kind: "kill", Upstreams: []int{0}}}}, Arena{
		Targets: []Target{{}},
		Record:  func(e journal.Event) { seen = append(seen, fmt.Sprint(e.Kind, " ", e.Fault, " ", e.Outcome)) },
		Reach:   func(context.Context, time.Duration) bool { return false },
	})
	if want := []string{"fault-began kill ", "fault-ended kill missed"}; err != nil || !slices.Equal(seen, want) {
		t.Errorf("got %q, %v; want %q", seen, err, want)
	}
}

func TestEveryFaultButABackendsAppliesToTheBuiltInServerOverHTTP(t *testing.T) {
	for _, kind := range Kinds() {
		if why := Obstacle(kind.Name, Traits{BuiltIn: true, Owned: true, Restartable: true, Sessions: true, Tokens: true}); (why != "") != (kind.Family == backend) {
			t.Errorf("%s: %s", kind.Name, why)
		}
		if why := Obstacle(kind.Name, Traits{}); why == "" && kind.Family == process {
			t.Errorf("%s applies to a process that is not ours", kind.Name)
		}
	}
}
