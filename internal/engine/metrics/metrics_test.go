package metrics

import (
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mcpquake/mcpquake/targets"
)

func TestGosOwnClientIsRead(t *testing.T) {
	server := httptest.NewServer(promhttp.Handler())
	defer server.Close()
	r, err := Read(t.Context(), http.DefaultTransport, server.URL)
	if err != nil || r.Goroutines == 0 || r.Heap == 0 || r.Threads == 0 || runtime.GOOS == "linux" && (r.RSS == 0 || r.Descriptors == 0 || r.Started == 0) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestOtherRuntimesAreRead(t *testing.T) {
	for text, want := range map[string]Reading{
		`process_resident_memory_bytes{worker="1"} 3e3;process_resident_memory_bytes{worker="2"} 4000;nodejs_heap_size_used_bytes 9;process_open_fds NaN`: {
			Usage: targets.Usage{RSS: 7000}, Heap: 9},
		`# TYPE process_cpu_seconds_total counter;process_cpu_seconds_total 1.5;process_resident_memory_bytes 1.0;process_open_fds 6.0`: {
			Usage: targets.Usage{RSS: 1, CPU: 1500 * time.Millisecond, Descriptors: 6}},
		`jvm_memory_used_bytes{area="heap",id="a"} 2;jvm_memory_used_bytes{area="heap",id="b"} 3;jvm_memory_used_bytes{area="nonheap"} 50;jvm_threads_live_threads 4;process_files_open_files 8`: {
			Usage: targets.Usage{Threads: 4, Descriptors: 8}, Heap: 5},
		`jvm_memory_used_bytes{jvm_memory_type="heap",pool="G1 } Old"} 100;jvm_memory_used_bytes{jvm_memory_type="non_heap"} 80;jvm_thread_count 40;jvm_cpu_time_seconds_total 12`: {
			Usage: targets.Usage{Threads: 40, CPU: 12 * time.Second}, Heap: 100},
		`process_working_set_bytes 90;dotnet_total_memory_bytes 9;process_open_handles 200`: {
			Usage: targets.Usage{RSS: 90, Descriptors: 200}, Heap: 9},
		`process_resident_memory_bytes 90 1767000000.1;process_cpu_seconds_total 3 # {trace_id="a"} 1 1767000000.1;# EOF`: {
			Usage: targets.Usage{RSS: 90, CPU: 3 * time.Second}},
		`# TYPE calls_total counter;calls_total{a="1"} 3;# TYPE calls_total counter;calls_total{a="2"} 3;process_resident_memory_bytes 90`: {
			Usage: targets.Usage{RSS: 90}},
		strings.Repeat(`calls_total{route="/some/path"} 3;`, 10<<20/34) + "process_resident_memory_bytes 90": {
			Usage: targets.Usage{RSS: 90}},
	} {
		if got, err := parse(strings.NewReader(strings.ReplaceAll(text, ";", "\n") + "\n")); got != want || err != nil {
			t.Errorf("%.200s: got %+v, %v", text, got, err)
		}
	}
}

func TestAPageThatCannotBeReadSaysWhyAndKeepsItsURLSecret(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/html":
			_, _ = io.WriteString(w, "<html>\n")
		case "/own":
			_, _ = io.WriteString(w, "orders_total 3\n")
		case "/cut":
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	for path, want := range map[string]string{"/html": "text format", "/own": "default collectors", "/cut": "EOF", "/": "HTTP 403"} {
		_, err := Read(t.Context(), http.DefaultTransport, server.URL+path+"?key=hush")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
