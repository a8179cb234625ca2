package upstream

import (
	"testing"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

func TestTheDefaultCrowdFitsAShortListenQueue(t *testing.T) {
	for _, c := range []struct {
		transport     string
		backlog, want int
	}{{scenario.HTTP, 4096, 2048}, {scenario.HTTP, 1024, 2048}, {scenario.HTTP, 128, 128}, {scenario.HTTP, 0, 32}, {scenario.Stdio, 128, 2048}} {
		if got := crowd(c.transport, c.backlog); got != c.want {
			t.Errorf("on %s with a backlog of %d: %d calls in flight, want %d", c.transport, c.backlog, got, c.want)
		}
	}
}
