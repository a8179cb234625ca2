// Package metrics reads what a server uses from the standard series of its Prometheus page.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/mcpquake/mcpquake/targets"
)

const (
	timeout = 2 * time.Second
	largest = 32 << 20
)

// Reading is 0 wherever the page has no series.
type Reading struct {
	targets.Usage
	Goroutines, Heap int64
	// Started is when the process began, in seconds since 1970.
	Started float64
}

// Restarted reports whether r is of another process than before was.
func (r Reading) Restarted(before Reading) bool {
	// A start time that is worked out from the uptime wobbles.
	return math.Abs(r.Started-before.Started) > 1 || r.CPU < before.CPU
}

// Read fetches the page once. Its errors never repeat the URL, which may hold a secret.
func Read(ctx context.Context, transport http.RoundTripper, address string) (Reading, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return Reading{}, errors.New("it is not a URL")
	}
	request.Header.Set("Accept", "text/plain; version=0.0.4")
	// A kept connection would count among the server's descriptors.
	request.Close = true
	response, err := (&http.Client{Transport: transport, Timeout: timeout}).Do(request)
	if err != nil {
		return Reading{}, errors.Unwrap(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return Reading{}, fmt.Errorf("it answers HTTP %d", response.StatusCode)
	}
	body := &io.LimitedReader{R: response.Body, N: largest}
	reading, err := parse(body)
	if body.N == 0 {
		return Reading{}, fmt.Errorf("its page is over %d MiB", largest>>20)
	}
	return reading, err
}

type page map[string]*dto.MetricFamily

func parse(text io.Reader) (r Reading, err error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	var p page
	if p, err = parser.TextToMetricFamilies(text); err != nil {
		return r, fmt.Errorf("its page is not in Prometheus's text format: %w", err)
	}
	r.RSS = int64(p.sum("process_resident_memory_bytes"))
	r.Descriptors = int64(p.sum("process_open_fds", "process_files_open_files"))
	r.Threads = int64(p.sum("go_threads", "jvm_threads_current", "jvm_threads_live_threads"))
	r.Goroutines = int64(p.sum("go_goroutines"))
	r.Heap = int64(p.sum("go_memstats_heap_alloc_bytes", "nodejs_heap_size_used_bytes", "jvm_memory_used_bytes", "jvm_memory_bytes_used"))
	r.Started = p.sum("process_start_time_seconds")
	if r.CPU = time.Duration(p.sum("process_cpu_seconds_total") * float64(time.Second)); r.CPU == 0 {
		r.CPU = time.Duration(p.sum("process_cpu_time_ns_total"))
	}
	if r.RSS == 0 && r.Heap == 0 {
		return Reading{}, errors.New("its page has neither process_resident_memory_bytes nor a heap; switch on the default collectors of the Prometheus client")
	}
	return r, nil
}

// sum adds up the series of the first name that has any: a cluster's workers each have one.
func (p page) sum(names ...string) (total float64) {
	outsideHeap := func(l *dto.LabelPair) bool { return l.GetName() == "area" && l.GetValue() != "heap" }
	for _, name := range names {
		for _, m := range p[name].GetMetric() {
			value := m.GetGauge().GetValue() + m.GetCounter().GetValue() + m.GetUntyped().GetValue()
			if value > 0 && !math.IsInf(value, 0) && !slices.ContainsFunc(m.GetLabel(), outsideHeap) {
				total += value
			}
		}
		if total > 0 {
			break
		}
	}
	return total
}
