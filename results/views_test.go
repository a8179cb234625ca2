package results

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/xml"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldhtml "github.com/yuin/goldmark/renderer/html"
	"golang.org/x/net/html"
)

var allViews = []string{"screen", "html", "markdown", "junit", "csv", "hgrm", "json"}

const hostile = "=1+1 </pre></svg><script>document.title='taken'</script><img src=x onerror=alert(1)> ]]> \"' | a | **b** `c` ``` " +
	"[d](http://e.test) www.f.test \x1b[2J\x00\x07\r\u009b\u202e\uffff\xff;=2+2\n# g\n```\n- h"

// withText returns a full run in which all text but verdicts and histograms is s.
func withText(s string) *Result {
	var fill func(v reflect.Value)
	fill = func(v reflect.Value) {
		switch {
		case v.Type() == reflect.TypeFor[string]():
			v.SetString(s)
		case v.Kind() == reflect.Pointer && !v.IsNil():
			fill(v.Elem())
		case v.Kind() == reflect.Slice:
			for i := range v.Len() {
				fill(v.Index(i))
			}
		case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[Histograms]():
			for _, field := range v.Fields() {
				if field.CanSet() {
					fill(field)
				}
			}
		}
	}
	r := fullRun()
	fill(reflect.ValueOf(r))
	return r
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	squeezed := strings.Join(strings.Fields(got), " ")
	for _, want := range wants {
		if !strings.Contains(squeezed, want) {
			t.Errorf("%q is missing from\n%.4000s", want, got)
		}
	}
}

// elements lists a page's elements outside its charts, and every attribute's name.
func elements(t *testing.T, page string) []string {
	root, err := html.Parse(strings.NewReader(page))
	must(t, err)
	var names []string
	for node := range root.Descendants() {
		if node.Type == html.ElementNode {
			names = appendNew(names, node.Data)
			for _, attribute := range node.Attr {
				names = appendNew(names, node.Data+" "+attribute.Key)
			}
		}
	}
	slices.Sort(names)
	return names
}

func markdownAsHTML(t *testing.T, r *Result) string {
	var page bytes.Buffer
	parser := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(goldhtml.WithUnsafe()))
	must(t, parser.Convert([]byte(view(t, r, "markdown")), &page))
	return page.String()
}

func TestScreenOfAPass(t *testing.T) {
	screen := view(t, typicalRun(), "screen")
	contains(t, screen, "seed 7", "built-in server", "pooled 0.33 ms 0.50 ms 0.73 ms 0.90 ms 1.20 ms 18,400",
		// 900 calls are too few for a p99.9.
		"per-call 1.58 ms 2.84 ms 4.19 ms – 6.45 ms 2,300", "pooling gains 4.86× 5.63× 5.74× – 5.35× 8.00×",
		"at 400 calls/s", "at saturation, 32 in flight", "2,048", "16 initializes", "2,000× connection reset by peer 100× connection refused",
		"kill at 2.10 s recovered in 48.0 ms", "1,840 calls raced", "no-memory-growth, no-latency-drift (only a soak judges trends)")
	if !strings.HasSuffix(screen, "\nPASS  2 of 2 checks passed, 3 skipped\n") {
		t.Errorf("the verdict is not last:\n%s", screen)
	}
}

func TestScreenExplainsAFailureAndTheJobs(t *testing.T) {
	contains(t, view(t, fullRun(), "screen"), "No call that began after a rotation", "call 811 sent with the old token", "mcpquake run --seed 7",
		"missed: no handshake came", "the generator ran 4 ms late", "where the spec says 404", "+25.0% +20.0% to +30.0% fail",
		"190 calls/s within p99<100ms", "at least 95.0 calls/s", "9 instances", "FAIL no-stale-token failed")
}

func TestErrorsAreComparedInPercentagePoints(t *testing.T) {
	r := &Result{Comparison: &Comparison{Metrics: []Difference{{Metric: "errors", Unit: "share", Base: 0.001, Head: 0.021, Change: 0.02, Low: new(0.015)}}}}
	contains(t, view(t, r, "screen"), "errors 0.1% 2.1% +2.00 pt +1.50 pt to –")
}

func TestCPUCostsTakeTheUnitThatFits(t *testing.T) {
	for us, want := range map[float64]string{140: "140 µs", 2500: "2.50 ms", 1.2e6: "1.20 s"} {
		if got := micros(us); got != want {
			t.Errorf("%v µs reads %q, want %q", us, got, want)
		}
	}
}

func TestScreenKeepsBothEndsOfLongEvidence(t *testing.T) {
	r := &Result{Arms: []Arm{{Checks: []Check{{Verdict: Fail, Evidence: []string{"the cause", strings.Repeat("noise\n", 112), "the violation"}}}}}}
	contains(t, view(t, r, "screen"), "Evidence the cause noise", "… 100 more lines in report.html", "noise the violation")
}

func TestScreenSummarizesManyFaults(t *testing.T) {
	r := typicalRun()
	r.Verb = "audit"
	chaos := r.arm("chaos")
	chaos.Faults = []Fault{{Kind: "kill"}, {Kind: "kill", Missed: true}}
	for i := range 999 {
		chaos.Faults = append(chaos.Faults, Fault{Kind: "kill", RecoveryMS: new(float64(i + 1))})
	}
	contains(t, view(t, r, "screen"), "kill 1,001 times recovery: median 500 ms, slowest 999 ms; 1 with no recovery seen; 1 missed", "Scorecard 2 of 2")
}

func TestHistogramsShareOneLogAxis(t *testing.T) {
	d := distribute([]Arm{armOf("a", []time.Duration{150e3, 150e3, 150e3, 15e6}), armOf("b", []time.Duration{15e5})}, 3)
	if want := (distribution{-1, 2, []binned{{"a", []float64{0.75, 0, 0.25}}, {"b", []float64{0, 1, 0}}}}); !reflect.DeepEqual(d, want) {
		t.Fatalf("got %+v", d)
	}
}

func TestScreenFits80ColumnsAndColourAddsOnlyColour(t *testing.T) {
	codes := regexp.MustCompile("\x1b\\[[0-9;]+m")
	for _, s := range []string{hostile, strings.Repeat("x", 5000), strings.Repeat("宽字 ", 300), ""} {
		r := withText(s)
		r.Repeat = "mcpquake run" + strings.Repeat(" --fault kill,count=2", 9)
		for _, arm := range r.Arms {
			for i := range arm.Checks {
				arm.Checks[i].Repeat = r.Repeat
			}
		}
		for _, capacity := range []*Capacity{r.Capacity, nil} {
			r.Capacity = capacity
			screen := view(t, r, "screen")
			for line := range strings.SplitSeq(screen, "\n") {
				if (&runewidth.Condition{}).StringWidth(line) > 80 {
					t.Errorf("too wide: %s", line)
				}
			}
			var coloured strings.Builder
			must(t, Screen(&coloured, r, true))
			if got := codes.ReplaceAllString(coloured.String(), ""); got == coloured.String() || !slices.Equal(strings.Fields(got), strings.Fields(screen)) {
				t.Errorf("with colour:\n%s", coloured.String())
			}
		}
	}
}

func TestNoViewCarriesControlCharacters(t *testing.T) {
	for _, format := range allViews {
		got := view(t, withText(hostile), format)
		control := func(r rune) bool { return r != '\n' && r != '\t' && (unicode.IsControl(r) || r == '\u202e') }
		if !utf8.ValidString(got) || strings.ContainsFunc(got, control) {
			t.Errorf("%s has a control character or invalid UTF-8", format)
		}
	}
}

func TestHostileTextMakesNoMarkup(t *testing.T) {
	tame := withText("tame")
	for _, s := range []string{hostile, "1. a", "- a", "+ a", "# a", "---", "> a", "    a", "a\\"} {
		r := withText(s)
		if got, want := elements(t, view(t, r, "html")), elements(t, view(t, tame, "html")); !slices.Equal(got, want) {
			t.Errorf("HTML of %q has %q, want %q", s, got, want)
		}
		got, want := markdownAsHTML(t, r), markdownAsHTML(t, tame)
		if strings.Count(got, "<") != strings.Count(want, "<") {
			t.Errorf("Markdown of %q has %q, want %q", s, elements(t, got), elements(t, want))
		}
	}
	contains(t, markdownAsHTML(t, withText(hostile)), "| a | **b** `c` ``` [d](http://e.test) www.f.test")
}

func TestCSV(t *testing.T) {
	rows, err := csv.NewReader(strings.NewReader(view(t, typicalRun(), "csv"))).ReadAll()
	must(t, err)
	at := func(row int, column string) string { return rows[row][slices.Index(rows[0], column)] }
	got := []string{at(1, "arm"), at(1, "p50_ms"), at(2, "p999_ms"), at(2, "initializes"), at(3, "initializes"), at(3, "checks_skipped"), at(3, "commonest_error")}
	if want := []string{"pooled", "0.325", "", "", "16", "3", "connection reset by peer"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	formula := regexp.MustCompile(`(?m)(^|[,;])"?\s*[-=+@]`)
	for _, s := range []string{hostile, "+1", "-1", "@SUM(A1)", "\t=1", " =1"} {
		if got := view(t, withText(s), "csv"); formula.MatchString(got) {
			t.Errorf("%q became a formula:\n%s", s, got)
		}
	}
}

func TestJUnitShowsOnlyAPassAsAPass(t *testing.T) {
	outcomes := func(r *Result) (got []string, counts junitCounts) {
		var report junitSuites
		must(t, xml.Unmarshal([]byte(view(t, r, "junit")), &report))
		for _, suite := range report.Suites {
			for _, c := range suite.Cases {
				got = append(got, cmp.Or(when(c.Failure != nil, "failure")+when(c.Error != nil, "error")+when(c.Skipped != nil, "skipped"), "pass"))
			}
		}
		return got, report.junitCounts
	}
	got, counts := outcomes(withText(hostile))
	if strings.Join(got, " ") != "failure pass pass skipped skipped skipped failure error" || counts != (junitCounts{8, 2, 1, 3, "21.400"}) {
		t.Errorf("got %q, %+v", got, counts)
	}
	partial := typicalRun()
	partial.Partial = "interrupted"
	partial.Decide()
	if got, _ := outcomes(partial); got[0] != "error" {
		t.Errorf("an interrupted run gave %q", got)
	}
}

func TestHGRMIsInMilliseconds(t *testing.T) {
	r := &Result{Arms: []Arm{armOf("pooled", []time.Duration{1e6, 2e6}), {Name: "idle"}}}
	contains(t, view(t, r, "hgrm"), "# pooled", "1.000 0.500000 1 2.00", "2.001 1.000000 2 inf", "# idle: latency in milliseconds of 0 successful calls")
}

func TestJSONListsAreNeverNull(t *testing.T) {
	contains(t, view(t, &Result{}, "json"), `"format": 1`, `"arms": []`)
	contains(t, view(t, &Result{Arms: []Arm{{Latency: LatencyOf(nil)}}}, "json"), `"faults": []`, `"checks": []`, `"p999": 0`)
}

func TestUnknownFormatListsTheKnown(t *testing.T) {
	refused(t, Render(io.Discard, &Result{}, "pdf"), "html, markdown, junit")
}
