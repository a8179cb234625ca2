package loadgen

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/mcpquake/mcpquake/internal/base/hist"
)

type outcome uint8

const (
	succeeded outcome = iota
	failed
	cancelled
)

type sample struct {
	due, sent, ended time.Duration
	reason           string
	operation        int32
	outcome          outcome
	way              uint8
	paced            bool
	// afterPause means that a late send lengthened a pause, and is no part of the latency.
	afterPause bool
}

// recorder keeps one set of histograms, which are large, behind shards that
// are small. A call takes only its shard's lock; the recorder's is taken once a batch.
type recorder struct {
	shards []shard
	turn   atomic.Uint64

	mu              sync.Mutex // taken after a shard's
	totals          Totals
	recent          *hdr.Histogram
	firstOK, lastOK time.Duration
	window          window
}

type shard struct {
	recorder  *recorder
	lastError atomic.Pointer[wording]

	mu    sync.Mutex
	used  int
	batch [128]sample
}

func newRecorder(operations []string, w window) *recorder {
	r := &recorder{
		shards:  make([]shard, 2*runtime.GOMAXPROCS(0)),
		recent:  hist.New(),
		firstOK: never,
		window:  w,
		totals: Totals{
			Latency: hist.New(), Service: hist.New(), FailedLatency: hist.New(), Lag: hist.New(),
			Errors: map[string]int64{}, Breakdown: Breakdown{Operations: talliesOf(operations)},
		},
	}
	for i := range r.shards {
		r.shards[i].recorder = r
	}
	return r
}

func (r *recorder) nextShard() *shard { return &r.shards[r.turn.Add(1)%uint64(len(r.shards))] }

func (s *shard) add(one sample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batch[s.used] = one
	if s.used++; s.used == len(s.batch) {
		s.flush()
	}
}

// flush needs the shard's lock.
func (s *shard) flush() {
	r, t := s.recorder, &s.recorder.totals
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, one := range s.batch[:s.used] {
		if one.paced {
			hist.Record(t.Lag, (one.sent - one.due).Abs())
			if one.afterPause || one.sent < one.due {
				one.due = one.sent
			}
		}
		timed := r.window.meets(one)
		if len(t.Operations) > 0 {
			t.Operations[one.operation].count(one, one.ended-one.due, timed, r.window.holds(one.ended))
		}
		switch one.outcome {
		case succeeded:
			t.OK++
			hist.Record(r.recent, one.ended-one.due)
			if timed {
				hist.Record(t.Latency, one.ended-one.due)
				hist.Record(t.Service, one.ended-one.sent)
			}
			r.firstOK, r.lastOK = min(r.firstOK, one.ended), max(r.lastOK, one.ended)
		case failed:
			t.Failed++
			hist.Record(t.FailedLatency, one.ended-one.due)
			countError(t.Errors, one.reason)
		case cancelled:
			t.Cancelled++
		}
	}
	s.used = 0
}

func (r *recorder) flush() {
	for i := range r.shards {
		s := &r.shards[i]
		s.mu.Lock()
		s.flush()
		s.mu.Unlock()
	}
}

// edit is for what is too rare to need a shard.
func (r *recorder) edit(change func(*Totals)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.totals)
}

func (r *recorder) succeeded() int64 {
	r.flush()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.totals.OK
}

// cut returns the counts so far and the latencies since the last cut, which it replaces with empty.
func (r *recorder) cut(empty *hdr.Histogram) Interval {
	r.flush()
	r.mu.Lock()
	defer r.mu.Unlock()
	sums := Interval{OK: r.totals.OK, Failed: r.totals.Failed, Cancelled: r.totals.Cancelled, Shed: r.totals.Shed, Latency: r.recent}
	r.recent = empty
	return sums
}

// finish is for when every worker has left.
func (r *recorder) finish() Totals {
	r.flush()
	return r.totals
}
