package capacity

import (
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

func TestALoadThatThisMachineSpoiltHasNotHeld(t *testing.T) {
	o, err := parseObjective([]string{"p99<100ms"}, "pooled")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		p99         float64
		failed      int64
		generator   results.Generator
		how, excuse string
	}{
		"sound":       {p99: 50},
		"slow":        {p99: 500, how: "p99<100ms"},
		"we ran late": {p99: 500, generator: results.Generator{LagP99MS: 450}, how: "p99<100ms", excuse: "mcpquake itself ran"},
		"no ports":    {p99: 50, failed: 5000, generator: results.Generator{Shortage: "ports ran out"}, how: "errors<1%", excuse: "ports ran out"},
	} {
		how, excuse := o.broken(results.Arm{Name: "pooled", Calls: results.Calls{OK: 5000, Failed: c.failed},
			Latency: results.Latency{P50: 5, P99: c.p99, Samples: 5000}, Generator: &c.generator})
		if !strings.HasSuffix(how, c.how) || !strings.HasPrefix(excuse, c.excuse) || (how == "") != (c.how == "") || (excuse == "") != (c.excuse == "") {
			t.Errorf("%s: it broke by %q, with the excuse %q", name, how, excuse)
		}
	}
}
