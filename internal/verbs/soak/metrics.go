package soak

import (
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

// exporter serves the latest snapshot as Prometheus metrics.
type exporter struct {
	address net.Addr
	server  http.Server
	serving sync.WaitGroup
	latest  atomic.Pointer[[]prometheus.Metric]
	// landed outlasts a snapshot, which lists only the latest faults.
	landed map[faultSeries]int64
}

type faultSeries struct{ arm, kind string }

func newExporter(address string) (*exporter, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w; choose another --metrics-addr", err)
	}
	e := &exporter{address: listener.Addr(), landed: map[faultSeries]int64{}}
	e.update(&results.Result{})
	registry := prometheus.NewRegistry()
	registry.MustRegister(e)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	e.server.Handler, e.server.ReadTimeout, e.server.WriteTimeout = mux, time.Minute, time.Minute
	e.serving.Go(func() { _ = e.server.Serve(listener) })
	return e, nil
}

func (e *exporter) close() {
	e.server.Close()
	e.serving.Wait()
}

// Describe says nothing, because the metrics vary with the run.
func (e *exporter) Describe(chan<- *prometheus.Desc) {}

func (e *exporter) Collect(out chan<- prometheus.Metric) {
	for _, metric := range *e.latest.Load() {
		out <- metric
	}
}

func (e *exporter) update(r *results.Result) {
	var p page
	p.gauge("elapsed_seconds", "How long the soak has run.", r.DurationMS/1000, nil)
	for _, arm := range r.Arms {
		p.calls(arm)
		p.verdicts(arm)
		for _, f := range arm.Faults {
			series := faultSeries{arm.Name, f.Kind}
			e.landed[series] = max(e.landed[series], f.Nth)
		}
		for _, series := range arm.Resources {
			if n := len(series.Samples); n > 0 {
				p.resources(series.Samples[n-1], prometheus.Labels{"arm": arm.Name, "who": series.Who})
			}
		}
	}
	for series, n := range e.landed {
		p.counter("faults_total", "Faults that have landed.", n, prometheus.Labels{"arm": series.arm, "kind": series.kind})
	}
	e.latest.Store(&p.metrics)
}

type page struct{ metrics []prometheus.Metric }

func (p *page) add(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	p.metrics = append(p.metrics, prometheus.MustNewConstMetric(prometheus.NewDesc("mcpquake_"+name, help, nil, labels), kind, value))
}

func (p *page) gauge(name, help string, value float64, labels prometheus.Labels) {
	p.add(prometheus.GaugeValue, name, help, value, labels)
}

func (p *page) counter(name, help string, value int64, labels prometheus.Labels) {
	p.add(prometheus.CounterValue, name, help, float64(value), labels)
}

func (p *page) calls(arm results.Arm) {
	ofArm := prometheus.Labels{"arm": arm.Name}
	for outcome, n := range outcomes(arm.Calls) {
		p.counter("calls_total", "Calls that have ended.", n, prometheus.Labels{"arm": arm.Name, "outcome": outcome})
	}
	if n := len(arm.Timeline); n > 0 && arm.Timeline[n-1].OK > 0 {
		p.gauge("latency_p50_seconds", "Median latency in the latest interval.", arm.Timeline[n-1].P50MS/1000, ofArm)
		p.gauge("latency_p99_seconds", "99th percentile of latency in the latest interval.", arm.Timeline[n-1].P99MS/1000, ofArm)
	}
	for _, op := range arm.Operations {
		p.operation(arm.Name, op)
	}
	if arm.Wire != nil {
		p.counter("initializes_total", "Handshakes seen on the wire.", arm.Wire.Initializes, ofArm)
		p.counter("connections_total", "Connections seen on the wire.", arm.Wire.Connections, ofArm)
	}
}

func outcomes(c results.Calls) map[string]int64 {
	return map[string]int64{"ok": c.OK, "failed": c.Failed, "cancelled": c.Cancelled, "shed": c.Shed}
}

func (p *page) operation(arm string, op results.Operation) {
	name := text.Plain(op.Name)
	for outcome, n := range outcomes(op.Calls) {
		p.counter("operation_calls_total", "Calls of one operation that have ended.", n, prometheus.Labels{"arm": arm, "operation": name, "outcome": outcome})
	}
	if labels := (prometheus.Labels{"arm": arm, "operation": name}); op.Latency.Samples > 0 {
		p.gauge("operation_latency_p50_seconds", "Median latency of one operation, since the start.", op.Latency.P50/1000, labels)
		p.gauge("operation_latency_p99_seconds", "99th percentile of one operation's latency, since the start.", op.Latency.P99/1000, labels)
	}
}

func (p *page) verdicts(arm results.Arm) {
	// A map, since an assertion may be given twice and a series may not.
	failing := map[string]float64{}
	for _, check := range arm.Checks {
		if failing[check.Name] = 0; check.Verdict == results.Fail {
			failing[check.Name] = 1
		}
	}
	for name, value := range failing {
		p.gauge("check_failing", "1 if the check fails as things stand.", value, prometheus.Labels{"arm": arm.Name, "check": name})
	}
}

func (p *page) resources(s results.Sample, labels prometheus.Labels) {
	p.gauge("rss_bytes", "Resident memory of the process tree.", float64(s.RSSBytes), labels)
	p.gauge("descriptors", "Open descriptors of the process tree.", float64(s.Descriptors), labels)
	p.gauge("threads", "Threads of the process tree.", float64(s.Threads), labels)
	p.gauge("children", "Descendants of the process.", float64(s.Children), labels)
	if s.Cores != nil {
		p.gauge("cpu_cores", "CPU of the process tree, since the reading before.", *s.Cores, labels)
	}
	if s.Goroutines > 0 {
		p.gauge("goroutines", "Goroutines, where they can be seen.", float64(s.Goroutines), labels)
		p.gauge("heap_bytes", "The Go heap, where it can be seen.", float64(s.HeapBytes), labels)
	}
}
