package soak

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results"
)

// grown is a soak of two tools, in which the server's memory rose a little.
func grown() results.Arm {
	arm := results.Arm{Name: scenario.Chaos, DurationMS: 60_000, Calls: results.Calls{Scheduled: 120, OK: 120}, ThroughputPerS: 2,
		Resources: []results.Series{{Who: "upstream"}}}
	for _, name := range []string{"sound", "leak"} {
		arm.Operations = append(arm.Operations, results.Operation{Name: name, Calls: results.Calls{Scheduled: 60, OK: 60}})
	}
	for second := range int64(60) {
		arm.Resources[0].Samples = append(arm.Resources[0].Samples,
			results.Sample{AtMS: float64(1000 * second), RSSBytes: 20e6 + 400_000*second, Descriptors: 9 + second/3, Threads: 5})
	}
	return arm
}

func TestTheToolThatLeaksIsNamed(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	sc := soakOf(time.Minute)
	sc.Upstreams[0].Command, sc.Upstreams[0].Transport = []string{self, "leak"}, scenario.Stdio
	sc.Mix, sc.Soak.FollowUp = []scenario.Operation{{Tool: "sound", Weight: 1}, {Tool: "leak", Weight: 1}}, 10*time.Minute
	arm := grown()
	if arm.Apart, err = follow(t.Context(), sc, arm, nil); err != nil {
		t.Fatal(err)
	}
	c := verdictOf(Judged(&results.Result{Arms: []results.Arm{arm}}), "no-fd-leak")
	if c.Verdict != results.Fail || !slices.Equal(c.Tools, []string{"leak"}) || !strings.HasPrefix(c.Summary, "each call of leak leaves a descriptor") {
		t.Errorf("%+v", c)
	}
}

func TestAServerThatIsNotOursIsNotHurried(t *testing.T) {
	ours, theirs := scenario.Upstream{Command: []string{"server"}}, scenario.Upstream{URL: "http://127.0.0.1:1/mcp"}
	for _, c := range []struct {
		spec     scenario.Upstream
		backends string
		want     bool
	}{{ours, "", false}, {ours, "live", true}, {ours, "replay", true}, {theirs, "", true}} {
		servers := &upstream.Set{Servers: []*upstream.Server{{Spec: c.spec}}}
		if got := newBrake(&scenario.Scenario{Backends: c.backends}, servers).on; got != c.want {
			t.Errorf("%+v: the brake is on: %v", c, got)
		}
	}
}
