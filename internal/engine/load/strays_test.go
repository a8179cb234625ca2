package load

import (
	"testing"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
)

func TestOnlyALoadThatNobodyAskedForIsWatched(t *testing.T) {
	mix, users := []scenario.Operation{{Tool: "get"}}, []scenario.Upstream{{Command: []string{"server"}}}
	for name, c := range map[string]struct {
		sc   scenario.Scenario
		want string
	}{
		"a run's choice":    {scenario.Scenario{Upstreams: users}, "get"},
		"an audit's choice": {scenario.Scenario{Upstreams: users, Mix: mix, ChosenMix: true}, "get"},
		"a named tool":      {scenario.Scenario{Upstreams: users, Mix: mix}, ""},
		"a given rate":      {scenario.Scenario{Upstreams: users, LoadAsked: true}, ""},
	} {
		g := &Generator{servers: &upstream.Set{Scenario: &c.sc}, mix: mix}
		if got := g.unasked(); got != c.want {
			t.Errorf("%s: %q", name, got)
		}
	}
}
