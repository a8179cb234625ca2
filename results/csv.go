package results

import (
	"cmp"
	"encoding/csv"
	"io"
	"strconv"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// writeCSV writes a row for each arm, and then one for each of their operations and journeys.
// A figure that was not measured is an empty cell.
func writeCSV(w io.Writer, r *Result) error {
	rows := [][]string{strings.Fields(`arm verdict seed duration_ms scheduled ok failed cancelled shed peak_in_flight throughput_per_s
		p50_ms p90_ms p99_ms p999_ms max_ms initializes connections processes faults
		checks_passed checks_failed checks_inconclusive checks_skipped commonest_error checks_warned operation journey`)}
	whole := func(n int64) string { return strconv.FormatInt(n, 10) }
	decimal := func(v float64) string { return strconv.FormatFloat(v, 'f', 3, 64) }
	for _, a := range r.Arms {
		c := a.Calls
		row := []string{cell(a.Name), cell(string(r.Verdict)), whole(r.Seed), decimal(a.DurationMS), whole(c.Scheduled), whole(c.OK),
			whole(c.Failed), whole(c.Cancelled), whole(c.Shed), whole(a.PeakInFlight), decimal(a.ThroughputPerS)}
		for _, ms := range a.Latency.trusted() {
			row = append(row, when(ms > 0, decimal(ms)))
		}
		if a.Wire != nil {
			row = append(row, whole(a.Wire.Initializes), whole(a.Wire.Connections), whole(a.Wire.Processes))
		} else {
			row = append(row, "", "", "")
		}
		row = append(row, strconv.Itoa(len(a.Faults)))
		for _, v := range []Verdict{Pass, Fail, Inconclusive, Skipped} {
			row = append(row, strconv.Itoa(len(having(a.Checks, v))))
		}
		worded := ""
		for _, e := range commonest(a.Errors, 1) {
			worded = cell(e.Text)
		}
		rows = append(rows, append(row, worded, strconv.Itoa(len(having(a.Checks, Warn))), "", ""))
	}
	part := func(arm string, c Calls, l Latency, operation, journey string) {
		row := []string{cell(arm), cell(string(r.Verdict)), whole(r.Seed), "", whole(c.Scheduled), whole(c.OK), whole(c.Failed), whole(c.Cancelled), whole(c.Shed), "", ""}
		for _, ms := range l.trusted() {
			row = append(row, when(ms > 0, decimal(ms)))
		}
		row = append(row, make([]string, len(rows[0])-len(row)-2)...)
		rows = append(rows, append(row, cell(operation), cell(journey)))
	}
	for _, a := range r.Arms {
		if !a.brokenDown() {
			continue
		}
		for _, op := range a.Operations {
			part(a.Name, op.Calls, op.Latency, op.Name, "")
		}
		for _, j := range cmp.Or(a.Journeys, &Journeys{}).ByName {
			part(a.Name, j.AsCalls(), j.Duration, "", j.Name)
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// Where a spreadsheet's list separator is a semicolon, that begins a cell too.
var formulas = strings.NewReplacer(";=", ";'=", ";+", ";'+", ";-", ";'-", ";@", ";'@")

// cell keeps a spreadsheet from taking text for a formula.
func cell(s string) string {
	return formulas.Replace(";" + text.Line(s, 1000))[1:]
}
