//go:build linux && release

package soak

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
)

func TestSoakCatchesALeakingUpstream(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	sc := soakOf(22 * time.Second)
	sc.Upstreams[0].Command, sc.Upstreams[0].Transport = []string{self, "leak"}, scenario.Stdio
	got, err := Run(t.Context(), sc, run.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"no-memory-growth", "no-fd-leak"} {
		if c := verdictOf(got, name); c.Verdict != results.Fail || !strings.Contains(c.Summary, "the server's") || strings.Contains(c.Summary, "client") {
			t.Errorf("%+v", c)
		}
	}
}
