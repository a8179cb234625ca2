package soak

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/pprof"
	"runtime"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

func TestProfiler(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/page/", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") })
	server := httptest.NewServer(mux)
	defer server.Close()
	held := make([]byte, 32<<20)
	runtime.GC()

	for path, want := range map[string]string{
		"": "", "/": "", "/debug/pprof": "", "/debug/pprof/": "", "/debug/pprof/heap?debug=1": "",
		"/nothing": "HTTP 404", "/page": "not a pprof profile",
	} {
		p, err := newProfiler(server.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		goroutines, heap := p.probe(t.Context(), "")
		err = p.failure()
		if want == "" && (err != nil || goroutines < 3 || heap < int64(len(held))) || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: %d goroutines, a heap of %d, and %v", path, goroutines, heap, err)
		}
	}
	runtime.KeepAlive(held)
}

// leaking is a minute in which who leaks descriptors.
func leaking(who string) *results.Result {
	arm := results.Arm{
		Name: "chaos", Calls: results.Calls{Scheduled: 7, OK: 7},
		Checks: []results.Check{{Name: "no-fd-leak", Verdict: results.Pass, Summary: "back at the baseline"}},
	}
	for _, name := range []string{"driver", "upstream", "runner"} {
		series := results.Series{Who: name}
		for second := range int64(60) {
			s := results.Sample{AtMS: float64(1000 * second), RSSBytes: 1e7, Threads: 4, Descriptors: 10}
			if name == who {
				s.Descriptors += 25 * second
			}
			series.Samples = append(series.Samples, s)
			if name == "driver" {
				arm.Timeline = append(arm.Timeline, results.Point{AtMS: s.AtMS, ForMS: 1000, OK: 100, P50MS: 1})
			}
		}
		arm.Resources = append(arm.Resources, series)
	}
	return &results.Result{Arms: []results.Arm{arm}}
}

func TestTrendsFoldIntoTheRunnersChecks(t *testing.T) {
	own := leaking("upstream")
	got := Judged(own)
	if check := got.Arms[0].Checks[0]; got.Reason != "no-fd-leak failed" || !strings.Contains(check.Summary, "the server's descriptor count grows 90,000 an hour") {
		t.Errorf("%s: %+v", got.Reason, check)
	}
	if len(own.Arms[0].Checks) != 1 || own.Arms[0].Checks[0].Verdict != results.Pass {
		t.Errorf("the runner's snapshot was changed: %+v", own.Arms[0].Checks)
	}

	own = leaking("nobody")
	if got := Judged(own); got.Verdict != results.Pass || len(got.Arms[0].Checks) != 4 {
		t.Errorf("a sound run: %+v", got.Arms[0].Checks)
	}
	own.Arms[0].Checks[0].Verdict = results.Fail
	if got := Judged(own); got.Verdict != results.Fail {
		t.Errorf("a steady trend hid the runner's failure: %+v", got.Arms[0].Checks)
	}
}

func scrape(t *testing.T, url string) string {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestMetrics(t *testing.T) {
	e, err := newExporter("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer e.close()
	soaked := leaking("upstream")
	soaked.Arms[0].Operations = []results.Operation{{Name: `get "order"`, Calls: results.Calls{Scheduled: 7, OK: 7}}}
	e.update(Judged(soaked))
	page := scrape(t, "http://"+e.address.String()+"/metrics")
	for _, want := range []string{
		`mcpquake_calls_total{arm="chaos",outcome="ok"} 7`,
		`mcpquake_operation_calls_total{arm="chaos",operation="get \"order\"",outcome="ok"} 7`,
		`mcpquake_descriptors{arm="chaos",who="upstream"} 1485`,
		`mcpquake_check_failing{arm="chaos",check="no-fd-leak"} 1`,
		`mcpquake_check_failing{arm="chaos",check="no-memory-growth"} 0`,
		`mcpquake_latency_p50_seconds{arm="chaos"} 0.001`,
	} {
		if !strings.Contains(page, want+"\n") {
			t.Errorf("no %s in:\n%s", want, page)
		}
	}
	if _, err := newExporter(e.address.String()); err == nil || !strings.Contains(err.Error(), "--metrics-addr") {
		t.Errorf("a port in use gave %v", err)
	}
}
