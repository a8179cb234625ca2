//go:build linux

package defects

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/tests/recorded"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var update = flag.Bool("update", false, "rewrite the support table in the docs")

const (
	page   = "../../../docs/faults-and-checks.md"
	modern = "2026-07-28"
)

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

// applicable splits the faults into those that apply to the built-in server and those that do not.
func applicable(transport, revision string) (apply, not []string) {
	traits := chaos.Traits{Stdio: transport == "stdio", BuiltIn: true, Owned: true, Restartable: true, Tokens: true, Sessions: revision != modern}
	for _, kind := range chaos.Kinds() {
		// These take too long to share a run, and have tests of their own.
		if (chaos.Spec{Kind: kind.Name}).Effects().Has(journal.Deploys | journal.CutsIdle) {
			continue
		}
		if chaos.Obstacle(kind.Name, traits) == "" {
			apply = append(apply, kind.Name)
		} else {
			not = append(not, kind.Name)
		}
	}
	return apply, not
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
					faults, _ := applicable(transport.name, revision)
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

func supportTable() string {
	table := "| Transport | Revision | Faults passed | Faults that do not apply |\n|---|---|---|---|\n"
	for _, transport := range transports {
		for _, revision := range transport.revisions {
			apply, not := applicable(transport.name, revision)
			absent := "none"
			if not != nil {
				absent = "`" + strings.Join(not, "`, `") + "`"
			}
			table += fmt.Sprintf("| %s | %s | %d | %s |\n", transport.name, revision, len(apply), absent)
		}
	}
	return table
}

func readPage(t *testing.T) string {
	t.Helper()
	content, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestDocsHoldTheSupportTable(t *testing.T) {
	const begin, end = "<!-- support table -->\n", "<!-- end of support table -->"
	before, rest, _ := strings.Cut(readPage(t), begin)
	table, after, found := strings.Cut(rest, end)
	switch {
	case !found:
		t.Fatalf("%s lacks the table's markers", page)
	case *update:
		if err := os.WriteFile(page, []byte(before+begin+supportTable()+end+after), 0o644); err != nil {
			t.Fatal(err)
		}
	case table != supportTable():
		t.Errorf("%s is stale; run: go test ./internal/tests/defects -run TestDocs -update", page)
	}
}

func TestDocsNameEveryFaultCheckAndDefect(t *testing.T) {
	content := readPage(t)
	for _, kind := range chaos.Kinds() {
		if !strings.Contains(content, "\n| `"+kind.Name+"` |") {
			t.Errorf("no row for the fault %s", kind.Name)
		}
	}
	for _, name := range recorded.ClientChecks {
		_, section, found := strings.Cut(content, "\n### "+name+"\n")
		section, _, _ = strings.Cut(section, "\n#")
		if !found {
			t.Errorf("no section for the check %s", name)
		}
		for _, d := range caughtBy(name) {
			if !strings.Contains(section, "`"+string(d)+"`") {
				t.Errorf("the section on %s does not name %s", name, d)
			}
		}
	}
}

func TestTheManualNamesEveryCheck(t *testing.T) {
	pages, _ := filepath.Glob(filepath.Join(filepath.Dir(page), "*.md"))
	var manual strings.Builder
	for _, each := range pages {
		content, err := os.ReadFile(each)
		if err != nil {
			t.Fatal(err)
		}
		manual.Write(content)
	}
	for _, check := range analysis.Checks() {
		if !strings.Contains(manual.String(), check.Name) {
			t.Errorf("no page names the check %s", check.Name)
		}
	}
}
