//go:build linux && release

package audit

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/probe"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/tests/recorded"
	"github.com/mcpquake/mcpquake/results"
)

// Each flaw gets the quarter of the budget that generation has in a default audit, with no scene, hold or measurement.
// The server mostly waits, so a high -parallel does no harm.
func TestGenerationAloneFindsFourInFiveOfTheFlaws(t *testing.T) {
	for seed := 1; seed <= recorded.Seeds(t); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { generateAlone(t, seed) })
	}
}

func generateAlone(t *testing.T, seed int) {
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
				// That is the check which names a leak that a history shows.
				if check == string(analysis.SessionsAreFreed) {
					check = string(analysis.ResourcesComeBack)
				}
				sc := scenarioOf(t, "audit", append([]string{"--seed", fmt.Sprint(seed), "--only", check}, flags...), command...)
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
