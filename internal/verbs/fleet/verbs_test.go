//go:build linux

package fleet

import (
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

func TestASoakPublishesTheWholeFleetAsItGoes(t *testing.T) {
	l, book, out := newLab(t), newLedger(t), t.TempDir()
	submitter := l.fleet(nil, "soak --workers 2 --rate 40 --duration 10m --fault none --metrics-addr 127.0.0.1:0 --json --out "+out, book.owned()...)
	eventually(t, "a checkpoint has both shards, and the server's samples", func() bool {
		r, err := results.LoadOne(out)
		return err == nil && r.Partial == "still running" && r.Arms[0].Wire.Initializes == 2 &&
			slices.ContainsFunc(r.Arms[0].Resources, func(s results.Series) bool { return s.Who == "upstream, shard 1" })
	})
	once := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := once.Get(regexp.MustCompile(`http://\S+/metrics`).FindString(submitter.said()))
	must(t, err)
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); !strings.Contains(string(page), `mcpquake_initializes_total{arm="chaos"} 2`) {
		t.Errorf("the metrics are not of the whole:\n%s", page)
	}

	submitter.signal(t, syscall.SIGINT)
	r := submitter.wantResult(t, 130)
	checkNamed(t, r.Arms[0], "no-memory-growth")
	if notes := strings.Join(r.Notes, "\n"); strings.Contains(notes, "was not measured") {
		t.Errorf("the server was sampled, but: %s", notes)
	}
	l.wantNoStrays()
}

func TestACapacitySearchSumsItsWorkers(t *testing.T) {
	l, book := newLab(t), newLedger(t)
	// The cap keeps the search far below what the machine can do, but what holds still depends on the machine.
	submitter := l.fleet(nil, "capacity --workers 2 --duration 15s --concurrency 4 --slo p99<5s --fault kill --timeout 30s --recover-within 30s --json", book.owned()...)
	<-submitter.done
	code := submitter.ProcessState.ExitCode()
	r := submitter.wantResult(t, code)
	if code != r.Verdict.ExitCode() || r.Partial != "" || r.Shard != nil || r.Capacity == nil || len(r.Capacity.Curve) == 0 {
		t.Fatalf("exit %d, with %+v", code, r)
	}
	arm := r.Arms[0]
	if offered := float64(arm.Calls.Scheduled) / arm.Load.RatePerS; offered*1000 > arm.DurationMS+2000/arm.Load.RatePerS || arm.ThroughputPerS > 1.1*arm.Load.RatePerS+2 {
		t.Errorf("more than the rate was sent: %+v", arm.Calls)
	}
	// One shard alone would reach half of the rate.
	if r.Capacity.MaxRatePerS > 0 && (arm.ThroughputPerS < 0.7*arm.Load.RatePerS || r.Capacity.RecoveryMS == nil) {
		t.Errorf("%.0f calls/s held, at a throughput of %.0f and with recovery %v", arm.Load.RatePerS, arm.ThroughputPerS, r.Capacity.RecoveryMS)
	}
	if arm.Latency.Samples != arm.Calls.OK || book.calls(t) < arm.Calls.OK || book.count("initialize") < 2 {
		t.Errorf("%d samples for %+v, and the server counted %d handshakes", arm.Latency.Samples, arm.Calls, book.count("initialize"))
	}
}
