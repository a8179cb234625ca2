package results

import (
	"strings"
	"testing"
)

func TestAComparisonShowsWholeNamesAndOnlyWhatWasMeasured(t *testing.T) {
	const operation = "search_customer_orders_by_region_and_quarter.p50"
	spot := Hotspot{Function: "<b>rank", File: "app/search.js", Line: 7, BaseMS: 1, HeadMS: 3}
	r := &Result{Verb: "gate", Verdict: Fail, Comparison: &Comparison{
		Metrics:  []Difference{{Metric: operation, Unit: "ms", Verdict: Inconclusive}},
		Hotspots: []Hotspot{spot}, Profile: &Profile{BaseMS: 2, HeadMS: 4, Flame: []Flame{{Hotspot: spot}}},
	}}
	var screen, page strings.Builder
	if err := Screen(&screen, r, false); err != nil {
		t.Fatal(err)
	}
	if got := screen.String(); !strings.Contains(got, operation) || !strings.Contains(got, "rank, app/search.js:7") || strings.Contains(got, "0.00 ms") || strings.Contains(got, "+0.0%") {
		t.Errorf("the screen is\n%s", got)
	}
	if err := Render(&page, r, "html"); err != nil {
		t.Fatal(err)
	}
	if got := page.String(); !strings.Contains(got, "width: 75%") || strings.Contains(got, "<b>rank") {
		t.Errorf("the page is\n%s", got)
	}
}
