package analysis

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

var update = flag.Bool("update", false, "write the manual's tables of checks afresh")

func ruleRow(d definition) string {
	finding := "fail"
	if d.warnsIf != nil && d.warnsIf(Setup{Audit: ServerAudit}) {
		finding = "warn"
	} else if d.warnsIf != nil && d.warnsIf(Setup{}) {
		finding = "fail in an audit, otherwise warn"
	}
	return fmt.Sprintf("| `%s` | %s | %s |\n", d.name, strings.TrimSpace(d.rule+" "+d.note), finding)
}

func adviceRow(d definition) string {
	return fmt.Sprintf("| `%s` | %s | %s |\n", d.name, d.harm, d.fix)
}

func TestTheManualsTablesOfChecksAreCurrent(t *testing.T) {
	const rules, advice = "| Check | Rule | Finding |\n", "| Check | Who gets hurt | What to change |\n"
	for _, c := range []struct {
		page, mark, head string
		has              func(definition) bool
		row              func(definition) string
	}{
		{"servers.md", "checks of any traffic", rules, func(d definition) bool { return d.anyTraffic }, ruleRow},
		{"servers.md", "checks that need a probe", rules, func(d definition) bool { return d.judges == results.Server && d.probes && !d.anyTraffic }, ruleRow},
		{"findings.md", "advice for a server", advice, func(d definition) bool { return d.judges == results.Server }, adviceRow},
	} {
		path, begin, end := "../docs/"+c.page, "<!-- "+c.mark+" -->\n", "<!-- end -->"
		page, err := os.ReadFile(path)
		before, rest, began := strings.Cut(string(page), begin)
		is, after, ended := strings.Cut(rest, end)
		if err != nil || !began || !ended {
			t.Fatalf("%s has no table %q: %v", c.page, c.mark, err)
		}
		want := "\n" + c.head + "|---|---|---|\n"
		for _, d := range table {
			if !c.has(d) {
				continue
			}
			want += c.row(d)
			if d.harm == "" || d.fix == "" {
				t.Errorf("%s lacks its harm or its fix", d.name)
			}
		}
		want += "\n"
		if *update {
			if err := os.WriteFile(path, []byte(before+begin+want+end+after), 0o666); err != nil {
				t.Fatal(err)
			}
		} else if is != want {
			t.Errorf("the table %q in %s is out of date; run: go test ./analysis -run Manual -update", c.mark, c.page)
		}
	}
}
