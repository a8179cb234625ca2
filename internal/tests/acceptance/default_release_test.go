//go:build linux && release

package acceptance

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

func TestTheDefaultRun(t *testing.T) {
	for _, transport := range []string{"http", "stdio"} {
		t.Run(transport, func(t *testing.T) {
			i := mcpquake(t, 0, "run", "--transport", transport, "--seed", "1", "--timeout", "30s", "--recover-within", "30s")
			arms := i.result().Arms
			if len(arms) != 3 || arms[0].Name != "pooled" || arms[1].Name != "per-call" || arms[0].Wire != nil {
				t.Fatalf("want two arms with no tap, then chaos: %+v", arms)
			}
			chaos := arms[2]
			var kinds []string
			for _, f := range chaos.Faults {
				if !f.Missed && f.RecoveryMS != nil {
					kinds = append(kinds, f.Kind)
				}
			}
			if slices.Sort(kinds); chaos.PeakInFlight < 2000 || !slices.Equal(kinds, words("cancel kill restart rotate-token")) {
				t.Errorf("%d in flight, and recovered from %v", chaos.PeakInFlight, kinds)
			}
			requireVerdict(t, chaos, results.Pass, "one-initialize-per-restart", "no-goroutine-leak", "no-process-leak", "no-fd-leak",
				"every-call-ends", "recovers", "cancel-isolated")
			if want := map[string]int64{"http": 4, "stdio": 3}[transport]; chaos.Wire.Initializes != want || chaos.Wire.Processes != 3 {
				t.Errorf("the wire shows %+v, want %d initializes and 3 processes", chaos.Wire, want)
			}
			for _, name := range words("result.json report.html pooled.hlog per-call.hlog chaos.hlog") {
				if info, err := os.Stat(filepath.Join(i.out, name)); err != nil || info.Size() == 0 {
					t.Errorf("%s was not saved: %v", name, err)
				}
			}
			requireOrderedJournal(t, filepath.Join(i.out, "chaos.journal.jsonl"))
		})
	}
}
