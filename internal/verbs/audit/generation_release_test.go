//go:build linux && release

package audit

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/probe"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
)

// This is a calibration, of a goal that has not been reached. It needs a quiet machine and up to a minute for each flaw.
func TestGenerationAloneFindsFourInFiveOfTheFlaws(t *testing.T) {
	if os.Getenv("MCPQUAKE_REACH") == "" {
		t.Skip("MCPQUAKE_REACH is not set")
	}
	flawed := buildFlawed(t)
	listing, err := exec.Command(flawed, "-list").Output()
	if err != nil {
		t.Fatal(err)
	}
	var all, found atomic.Int64
	t.Run("flaws", func(t *testing.T) {
		for line := range strings.Lines(string(listing)) {
			flaw, check, _ := strings.Cut(strings.TrimSpace(line), " ")
			t.Run(flaw, func(t *testing.T) {
				t.Parallel()
				flags, command := twoUsersOverHTTP, []string{flawed, "-listen", "127.0.0.1:{port}", flaw}
				if slices.Contains([]string{"greets", "ignores-eof", "drops-replies", "dies-of-discover"}, flaw) {
					flags, command = nil, []string{flawed, flaw}
				}
				sc := scenarioOf(t, "audit", append([]string{"--seed", "1", "--only", check, "--budget", "150s", "--timeout", "8s"}, flags...), command...)
				result := load.NewResult(sc)
				_, err := probeServer(t.Context(), sc, nil, run.Options{}, result, func(ctx context.Context, opts probe.Options) (probe.Met, error) {
					opts.NoScenes = true
					return probe.Run(ctx, opts)
				})
				if err != nil {
					t.Fatal(err)
				}
				all.Add(1)
				verdict := result.Arms[0].Checks[0]
				if verdict.Verdict == results.Fail || verdict.Verdict == results.Warn {
					found.Add(1)
				}
				t.Log(flaw, verdict.Verdict, verdict.Summary, result.Notes)
			})
		}
	})
	if t.Logf("%d of %d", found.Load(), all.Load()); 5*found.Load() < 4*all.Load() {
		t.Error("that is under four in five")
	}
}
