//go:build linux

package defects

import (
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

// A replay cannot show that events are still recorded. These runs do, on verdicts that rest on no deadline.
func TestQuickLiveRuns(t *testing.T) {
	t.Parallel()
	const light = "concurrency: 2\nduration: 500ms\n"
	t.Run("a fault on the wire", func(t *testing.T) {
		t.Parallel()
		tr, _ := runLive(t, resends, 1, light+"faults: ['reset,at=200ms']")
		suspect{check: duplicates, summary: "reached the server 2 times", evidence: "fault began reset"}.requireCaught(t, tr)
	})
	t.Run("a process that the OS shows", func(t *testing.T) {
		t.Parallel()
		tr, _ := runLive(t, killsOnlyWrapper, 1, light+wrapped)
		suspect{check: processes, summary: "was left behind: sleep", evidence: "process left pid="}.requireCaught(t, tr)
		if check := tr.check(crossed); check.Verdict != results.Pass {
			t.Error(show(check))
		}
	})
}
