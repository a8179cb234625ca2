package timed

import (
	"strings"
	"testing"
)

func TestTurnsDisagreeOnlyByMuch(t *testing.T) {
	for name, c := range map[string]struct {
		turns []turn
		want  string
	}{
		"one turn":                {[]turn{{p50: 20}}, ""},
		"alike":                   {[]turn{{p50: 20, p90: 25}, {p50: 30, p90: 45}}, ""},
		"the scheduler's":         {[]turn{{p50: 0.2, p90: 1}, {p50: 0.7, p90: 4}}, ""},
		"too few calls to tell":   {[]turn{{p50: 20}, {}}, ""},
		"the server slowed":       {[]turn{{p50: 20}, {p50: 200}}, "p50"},
		"it slowed at the end":    {[]turn{{p50: 20, p90: 22}, {p50: 20, p90: 200}}, "p90"},
		"it slowed at saturation": {[]turn{{throughput: 900}, {throughput: 300}, {p50: 5}, {p50: 5}}, "calls/s"},
	} {
		if got := disagreement(c.turns); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: %q", name, got)
		}
	}
}
