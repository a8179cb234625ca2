package results

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// writeCSV writes a row for each arm. A figure that was not measured is an empty cell.
func writeCSV(w io.Writer, r *Result) error {
	rows := [][]string{strings.Fields(`arm verdict seed duration_ms scheduled ok failed cancelled shed peak_in_flight throughput_per_s
		p50_ms p90_ms p99_ms p999_ms max_ms initializes connections processes faults
		checks_passed checks_failed checks_inconclusive checks_skipped commonest_error checks_warned`)}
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
		rows = append(rows, append(row, worded, strconv.Itoa(len(having(a.Checks, Warn)))))
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// Where a spreadsheet's list separator is a semicolon, that begins a cell too.
var formulas = strings.NewReplacer(";=", ";'=", ";+", ";'+", ";-", ";'-", ";@", ";'@")

// cell keeps a spreadsheet from taking text for a formula.
func cell(s string) string {
	return formulas.Replace(";" + text.Line(s, 1000))[1:]
}
