// Package metrics reads what a server uses from the standard series of its Prometheus page.
package metrics

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"regexp"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/mcpquake/mcpquake/targets"
)

const (
	timeout = 5 * time.Second
	largest = 64 << 20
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

// The series that give each figure, in the order of preference: those of the Prometheus clients, Micrometer and OpenTelemetry.
var (
	resident    = []string{"process_resident_memory_bytes", "process_working_set_bytes", "dotnet_process_memory_working_set_bytes", "process_memory_usage_bytes"}
	heap        = []string{"go_memstats_heap_alloc_bytes", "nodejs_heap_size_used_bytes", "jvm_memory_used_bytes", "jvm_memory_bytes_used", "dotnet_total_memory_bytes"}
	descriptors = []string{"process_open_fds", "process_files_open_files", "process_open_handles"}
	threads     = []string{"go_threads", "jvm_threads_current", "jvm_threads_live_threads", "jvm_thread_count", "process_num_threads"}
	goroutines  = []string{"go_goroutines"}
	started     = []string{"process_start_time_seconds"}
	cpuSeconds  = []string{"process_cpu_seconds_total", "jvm_cpu_time_seconds_total", "dotnet_process_cpu_time_seconds_total", "process_cpu_time_seconds_total"}
	cpuNanos    = []string{"process_cpu_time_ns_total"}

	wanted = slices.Concat(resident, heap, descriptors, threads, goroutines, started, cpuSeconds, cpuNanos)
)

// sample matches a series up to its value. What follows, a time or an exemplar, differs between Prometheus's format and OpenMetrics.
var sample = regexp.MustCompile(`^[a-zA-Z_:][\w:]*\s*(\{([^"}]|"([^"\\]|\\.)*")*\})?\s*[-+]?([\d.][\d.eE+-]*|NaN|Inf)`)

// ours keeps only the series that we read. A page may have megabytes of others, which are not ours to find fault with.
func ours(text io.Reader) (io.Reader, error) {
	var kept bytes.Buffer
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, largest)
	anySample := false
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		anySample = anySample || sample.Match(line)
		if end := bytes.IndexAny(line, "{ \t"); end > 0 && slices.Contains(wanted, string(line[:end])) {
			kept.Write(sample.Find(line))
			kept.WriteByte('\n')
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("its page broke off: %w", err)
	}
	if !anySample {
		return nil, errors.New("its page is not in Prometheus's text format")
	}
	return &kept, nil
}

type page map[string]*dto.MetricFamily

func parse(text io.Reader) (r Reading, err error) {
	if text, err = ours(text); err != nil {
		return r, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	var p page
	if p, err = parser.TextToMetricFamilies(text); err != nil {
		return r, fmt.Errorf("its page is not in Prometheus's text format: %w", err)
	}
	r.RSS, r.Heap, r.Started = int64(p.sum(resident)), int64(p.sum(heap)), p.sum(started)
	r.Descriptors, r.Threads, r.Goroutines = int64(p.sum(descriptors)), int64(p.sum(threads)), int64(p.sum(goroutines))
	r.CPU = time.Duration(cmp.Or(p.sum(cpuSeconds)*float64(time.Second), p.sum(cpuNanos)))
	if r.RSS == 0 && r.Heap == 0 {
		return Reading{}, errors.New("its page has neither process_resident_memory_bytes nor a heap; switch on the default collectors of the Prometheus client")
	}
	return r, nil
}

func outsideHeap(l *dto.LabelPair) bool {
	return (l.GetName() == "area" || l.GetName() == "jvm_memory_type") && l.GetValue() != "heap"
}

// sum adds up the series of the first name that has any: a cluster's workers each have one.
func (p page) sum(names []string) (total float64) {
	for _, name := range names {
		for _, m := range p[name].GetMetric() {
			value := m.GetUntyped().GetValue()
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
