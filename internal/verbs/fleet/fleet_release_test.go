//go:build linux && release

package fleet

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

func TestEveryProcessFaultStrikesOnce(t *testing.T) {
	// The quarter before the faults must hold enough calls for connections-reused to judge.
	r := newLab(t).fleet(nil, "run --workers 2 --rate 40 --duration 10s --arms pooled,chaos --tls --json --timeout 30s --recover-within 30s "+
		"--fault restart --fault flap --fault pause --fault upgrade --fault rotate-token").wantResult(t, 0)
	if pooled, chaos := r.Arms[0], r.Arms[1]; pooled.Calls.OK != 400 || chaos.Wire.Processes != 5 || checkNamed(t, chaos, "fresh-catalogue").Verdict != results.Pass {
		t.Errorf("pooled made %+v, and chaos saw %+v", pooled.Calls, chaos.Wire)
	}
}

func TestALostWorkerIsReportedAndNotReplaced(t *testing.T) {
	l, book := newLab(t).withTemporal(), newLedger(t)
	workers := l.workers(3, "--allow-commands")
	submitter := l.fleet(nil, "run --id r --workers 2 --rate 40 --duration 15s --arms chaos --fault none --lost-after 5s --json", book.owned()...)
	eventually(t, "the load is under way", func() bool { return book.count("call") > 160 })
	victim := l.workerOf(workers, "r", 2)
	victim.kill()

	r := submitter.wantResult(t, 3)
	counted := r.Arms[0].Calls.Scheduled - 300
	if want := fmt.Sprintf("%d of its 300 calls are missing", 300-counted); counted < 0 || counted >= 300 ||
		!strings.Contains(r.Reason, want) || !strings.Contains(r.Reason, fmt.Sprint("worker ", victim.Process.Pid, "@")) {
		t.Errorf("%d of its calls were counted, and the reason is: %s", counted, r.Reason)
	}
	if served := book.calls(t); served < r.Arms[0].Calls.OK || served >= 600 || book.count("initialize") != 2 {
		t.Errorf("the server counted %d calls and %d handshakes, and the report %+v", served, book.count("initialize"), r.Arms[0].Calls)
	}
	l.wantNoStrays(append(workers, l.server)...)
}

func TestTheLoadOutlivesItsSubmitterAndTemporal(t *testing.T) {
	l, book := newLab(t).withTemporal(), newLedger(t)
	l.workers(2, "--allow-commands")
	submitter := l.fleet(nil, "run --id r --workers 2 --rate 40 --duration 20s --arms chaos --fault none --lost-after 2m", book.owned()...)
	goesOn := func(calls int64) {
		t.Helper()
		goal := min(book.count("call")+calls, 800)
		eventually(t, "the load goes on", func() bool { return book.count("call") >= goal })
	}
	goesOn(20)
	submitter.kill()
	goesOn(20)
	second := l.fleet(nil, "attach r")
	eventually(t, "it shows progress", func() bool { return strings.Contains(second.said(), "chaos: ") })
	second.signal(t, syscall.SIGTERM)
	second.wantExit(t, 130, "The run goes on")

	last := l.fleet(nil, "attach r --json")
	eventually(t, "it shows progress", func() bool { return strings.Contains(last.said(), "chaos: ") })
	l.server.kill()
	// Longer than the heartbeats' timeout.
	goesOn(200)
	l.startTemporal()

	// Once the run is over, it gives the same again.
	for _, attached := range []func() *program{func() *program { return last }, func() *program { return l.fleet(nil, "attach r --json") }} {
		r := attached().wantResult(t, 0)
		if calls := r.Arms[0].Calls; calls != (results.Calls{Scheduled: 800, OK: 800}) || book.calls(t) != 800 || book.count("initialize") != 2 {
			t.Errorf("the server counted %d calls and %d handshakes, and the report %+v", book.calls(t), book.count("initialize"), calls)
		}
	}
}

func TestAFaultWaitsForTemporalWhileCallsFlow(t *testing.T) {
	l, book := newLab(t).withTemporal(), newLedger(t)
	l.workers(2, "--allow-commands")
	submitter := l.fleet(nil, "run --workers 2 --rate 60 --duration 8s --arms chaos --fault kill,at=6s --lost-after 2m --timeout 1m --recover-within 30s --json", book.owned()...)
	eventually(t, "the load is under way", func() bool { return book.count("call") > 30 })
	l.server.kill()
	eventually(t, "calls flow past the time of the fault", func() bool { return book.count("call") > 7*60 })
	l.startTemporal()

	r := submitter.wantResult(t, 0)
	if book.count("start") != 2 || book.count("initialize") != 4 || len(r.Arms[0].Faults) != 1 {
		t.Errorf("%d starts and %d handshakes, for %+v", book.count("start"), book.count("initialize"), r.Arms[0].Faults)
	}
}

func TestCancellingEndsEveryProcessAndFreesTheWorkers(t *testing.T) {
	l := newLab(t).withTemporal()
	workers := l.workers(2, "--allow-commands")
	for code, cancel := range map[int]func(*program){
		130: func(submitter *program) { submitter.signal(t, syscall.SIGINT) },
		3:   func(*program) { l.fleet(nil, "cancel r3").wantExit(t, 0) },
	} {
		book := newLedger(t)
		submitter := l.fleet(nil, fmt.Sprintf("run --id r%d --workers 2 --rate 40 --duration 10m --arms chaos --fault none --json", code), book.owned()...)
		eventually(t, "the load is under way", func() bool { return book.count("call") > 80 })
		cancel(submitter)
		r := submitter.wantResult(t, code)
		if calls, served := r.Arms[0].Calls, book.calls(t); r.Partial != "interrupted" || served < calls.OK || served > calls.Scheduled {
			t.Errorf("the run is %q with %+v, and the server counted %d", r.Partial, calls, served)
		}
		l.wantNoStrays(append(workers, l.server)...)
	}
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
