//go:build linux

package defects

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/tests/recorded"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

const modern = "2026-07-28"

var streamable = []string{"2025-03-26", "2025-06-18", "2025-11-25", modern}

var transports = []struct {
	name, settings string
	revisions      []string
}{
	{"http", "transport: http", streamable},
	{"https", "transport: http\ntls: true", streamable},
	{"h2", "transport: http\ntls: true\nhttp2: true", streamable},
	{"stdio", "transport: stdio", append([]string{"2024-11-05"}, streamable...)},
	{"sse", "transport: sse", []string{"2024-11-05"}},
}

// replayedSupport is the rows that have a recording. The others give a journal of the same shape.
var replayedSupport = []string{"http/2025-11-25", "http/" + modern, "stdio/2025-11-25", "sse/2024-11-05"}

// applicable is the faults that apply to the built-in server.
func applicable(transport, revision string) (apply []string) {
	traits := chaos.Traits{Stdio: transport == "stdio", BuiltIn: true, Owned: true, Restartable: true, Tokens: true, Sessions: revision != modern}
	for _, kind := range chaos.Kinds() {
		// These take too long to share a run, and have tests of their own.
		if (chaos.Spec{Kind: kind.Name}).Effects().Has(journal.Deploys | journal.CutsIdle) {
			continue
		}
		if chaos.Obstacle(kind.Name, traits) == "" {
			apply = append(apply, kind.Name)
		}
	}
	return apply
}

func TestSupport(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= recorded.Seeds(t); seed++ {
		for _, transport := range transports {
			for i, revision := range transport.revisions {
				name := transport.name + "/" + revision
				if (!recorded.Live() || recorded.Recording()) && !slices.Contains(replayedSupport, name) {
					continue
				}
				t.Run(fmt.Sprintf("%s/seed=%d", name, seed), func(t *testing.T) {
					t.Parallel()
					faults := applicable(transport.name, revision)
					// Each revision gets another order of faults, so one seed already covers several.
					tr := try(t, "support/"+name, soundPool, 10*seed+i, fmt.Sprintf(
						"%s\nprotocol: %s\nconcurrency: 8\nusers: 2\nduration: 8s\nsubscriptions: [quake://ticks]\nfaults: [%s]",
						transport.settings, revision, strings.Join(faults, ", ")))
					tr.requireSound(t, recovers, callsEnd, needless, goroutines, processes, descriptors, crossed, duplicates,
						cancels, subscriptions, catalogue, drains)
					tr.requireFaults(t, faults)
					tr.requireRevision(t, revision)
				})
			}
		}
	}
}

func (tr trial) requireFaults(t *testing.T, kinds []string) {
	t.Helper()
	for _, kind := range kinds {
		if !slices.ContainsFunc(tr.Faults, func(f results.Fault) bool { return f.Kind == kind && !f.Missed && f.RecoveryMS != nil }) {
			t.Errorf("no %s landed and was recovered from", kind)
		}
	}
}

func (tr trial) requireRevision(t *testing.T, revision string) {
	t.Helper()
	if recorded.Live() && tr.protocol != revision {
		t.Errorf("the run spoke %s", tr.protocol)
	}
	check := tr.check(oneInitialize)
	switch {
	case revision != modern && check.Verdict == results.Skipped:
		t.Error(show(check))
	case revision == modern && (tr.Wire.Initializes != 0 || check.Verdict != results.Skipped || !strings.Contains(check.Summary, "zero is right")):
		t.Errorf("%d initializes, and %s", tr.Wire.Initializes, show(check))
	}
}

func TestTheManualHasARowForEveryFault(t *testing.T) {
	page, err := os.ReadFile("../../../docs/faults.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range chaos.Kinds() {
		if !strings.Contains(string(page), "\n| `"+kind.Name+"` |") {
			t.Errorf("no row for the fault %s", kind.Name)
		}
	}
}
