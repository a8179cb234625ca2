package soak

import (
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

func TestTheCountOfFaultsOnlyGrows(t *testing.T) {
	e, err := newExporter("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer e.close()
	for _, listed := range [][]results.Fault{
		{{Kind: "pause", Nth: 1}, {Kind: "kill", Nth: 10_000}},
		{{Kind: "kill", Nth: 10_001}, {Kind: "kill", Missed: true}, {Kind: "kill"}},
	} {
		e.update(&results.Result{Arms: []results.Arm{{Name: "chaos", Faults: listed}}})
	}
	page := scrape(t, "http://"+e.address.String()+"/metrics")
	for _, want := range []string{`faults_total{arm="chaos",kind="kill"} 10001`, `faults_total{arm="chaos",kind="pause"} 1`} {
		if !strings.Contains(page, want+"\n") {
			t.Errorf("no %s in:\n%s", want, page)
		}
	}
}
