package analysis

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

var update = flag.Bool("update", false, "write docs/checks.md again")

const checksIntro = `<!-- Generated from the checks' definitions: go test ./analysis -run Manual -update -->

# Checks

Each check of an audit or of an arm with faults. [Verdicts](results.md) says what a skip or a doubt means. A
[soak](soak.md#leak-or-warm-up), a [gate or a trend](gate.md) and a [contract](contracts.md) add their own.
`

var checkSections = []struct {
	heading, intro string
	has            func(definition) bool
}{
	{"A server", "These judge [your server](servers.md), and a gateway's front.", func(d definition) bool {
		return d.judges == results.Server
	}},
	{"A client", "These judge whatever calls the server: an [audited](gateways.md) gateway or host, a client under `quaketest`, or\n" +
		"mcpquake's own pool. The **bound** is `--recover-within`, plus twice the start-up time on stdio. A **grace** is half of\n" +
		"`--timeout`, kept between 250 ms and 1 s. A check whose faults cut off nothing is inconclusive.", func(d definition) bool {
		return d.judges == results.Client && !d.probes
	}},
	{"A gateway", "These judge a gateway, by [its probes](gateways.md#what-happens).", func(d definition) bool {
		return d.judges == results.Client && d.probes
	}},
}

func manualEntry(d definition) string {
	about := []string{d.rule, d.note}
	if d.warnsIf != nil && d.warnsIf(Setup{Audit: ServerAudit}) {
		about = append(about, "It only warns.")
	} else if d.warnsIf != nil && d.warnsIf(Setup{}) {
		about = append(about, "Outside an audit it only warns.")
	}
	if d.anyTraffic {
		about = append(about, "`run` and `soak` make it too.")
	}
	entry := fmt.Sprintf("\n### %s\n\n%s\n\n- **Harm:** %s\n", d.name, strings.Join(strings.Fields(strings.Join(about, " ")), " "), d.harm)
	if d.clause != "" {
		entry += "- **Spec:** " + d.clause + "\n"
	}
	return entry + "- **Fix:** " + d.fix + "\n"
}

func TestTheManualsPageOfChecksIsCurrent(t *testing.T) {
	const path = "../docs/checks.md"
	want := checksIntro
	for _, section := range checkSections {
		want += "\n## " + section.heading + "\n\n" + section.intro + "\n"
		for _, d := range table {
			if section.has(d) {
				want += manualEntry(d)
			}
		}
	}
	for _, d := range table {
		if d.harm == "" || d.fix == "" || strings.Count(want, "\n### "+d.name+"\n") != 1 {
			t.Errorf("%s lacks its harm, its fix or its one section", d.name)
		}
	}
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if string(got) != want {
		t.Error("docs/checks.md is out of date; run: go test ./analysis -run Manual -update")
	}
}
