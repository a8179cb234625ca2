package capacity

import (
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
)

func TestOneUserBehindABalancerThatMayStickIsWarned(t *testing.T) {
	for _, c := range []struct {
		server scenario.Upstream
		users  int
		warned bool
	}{
		{scenario.Upstream{URL: "https://mcp.test"}, 1, true},
		{scenario.Upstream{URL: "https://mcp.test"}, 8, false},
		{scenario.Upstream{Replicas: 2, Balance: "cookie"}, 1, true},
		{scenario.Upstream{Replicas: 2, Balance: "round-robin"}, 1, false},
		{scenario.Upstream{}, 1, false},
	} {
		notes := balancing(&scenario.Scenario{Upstreams: []scenario.Upstream{c.server}, Arms: []string{scenario.Pooled}}, results.Workload{Users: c.users})
		if strings.Contains(strings.Join(notes, " "), "sticky") != c.warned {
			t.Errorf("%+v with %d users: %q", c.server, c.users, notes)
		}
	}
}
