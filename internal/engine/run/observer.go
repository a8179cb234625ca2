package run

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/results/journal"
)

// observer merges the runner's events with the driver's, in time order, and folds them into the judge.
type observer struct {
	clock   driver.Clock
	secrets *secret.Set

	// intake is held only to stamp and append.
	intake sync.Mutex
	ours   []journal.Event

	mu     sync.Mutex // guards the fields below
	judge  *analysis.Judge
	saver  *saver
	theirs []journal.Event
	batch  []journal.Event
	// folded is the time before which the judge has seen everything. advanced is closed when it moves.
	folded   time.Duration
	advanced chan struct{}
	// loadBegan is 0 until the load has; loadEnded is true once it is drained.
	loadBegan time.Duration
	loadEnded bool
	started   int64
	faults    int
	// refusal is the latest reason that the tap had for not reaching the upstream.
	refusal string
}

func (o *observer) record(e journal.Event) {
	if e.Text != "" && e.Kind != journal.Request && (e.Kind != journal.Reply || e.Outcome != journal.OK) {
		e.Text = o.secrets.Scrub(e.Text)
	}
	o.intake.Lock()
	defer o.intake.Unlock()
	e.At = o.clock.Now()
	o.ours = append(o.ours, e)
}

// recorderFor returns a Record function that names the upstream.
func (o *observer) recorderFor(upstream int) func(journal.Event) {
	return func(e journal.Event) {
		e.Upstream = upstream
		o.record(e)
	}
}

func byTime(a, b journal.Event) int { return cmp.Compare(a.At, b.At) }

func before(events []journal.Event, until time.Duration) int {
	n, _ := slices.BinarySearchFunc(events, until, func(e journal.Event, t time.Duration) int { return cmp.Compare(e.At, t) })
	return n
}

// fold takes in a poll's answer, and judges all that happened before it.
func (o *observer) fold(news *driver.News) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.theirs = append(o.theirs, news.Events...)
	slices.SortStableFunc(o.theirs, byTime)
	o.started = max(o.started, news.Started)

	o.intake.Lock()
	n := before(o.ours, news.Until)
	o.batch = append(o.batch[:0], o.ours[:n]...)
	o.ours = slices.Delete(o.ours, 0, n)
	o.intake.Unlock()

	n = before(o.theirs, news.Until)
	for ours, theirs := o.batch, o.theirs[:n]; len(ours)+len(theirs) > 0; {
		if len(ours) == 0 || len(theirs) > 0 && theirs[0].At <= ours[0].At {
			o.judgeOne(&theirs[0])
			theirs = theirs[1:]
		} else {
			o.judgeOne(&ours[0])
			ours = ours[1:]
		}
	}
	o.theirs = slices.Delete(o.theirs, 0, n)
	o.folded = news.Until
	o.judge.Advance(o.folded)
	close(o.advanced)
	o.advanced = make(chan struct{})
	return o.saver.flush()
}

// foldAll is for when the driver has no more to say.
func (o *observer) foldAll() error { return o.fold(&driver.News{Until: o.clock.Now() + 1}) }

func (o *observer) judgeOne(e *journal.Event) {
	switch e.Kind {
	case journal.LoadBegan:
		o.loadBegan = e.At
	case journal.LoadEnded:
		o.loadEnded = true
	case journal.FaultBegan:
		o.faults++
	case journal.ConnRefused:
		o.refusal = cmp.Or(e.Text, o.refusal)
	}
	o.judge.Observe(*e)
	o.saver.offer(e, o.judge.Violations())
}

// look runs f with the observer's state held still.
func (o *observer) look(f func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f()
}

// until waits for a fold, later than now, after which met is true. It returns
// false if the load or the context ended first. met runs under the lock.
func (o *observer) until(ctx context.Context, met func() bool) bool {
	asked := o.clock.Now()
	for {
		o.mu.Lock()
		ended, advanced := o.loadEnded, o.advanced
		done := !ended && o.folded > asked && met()
		o.mu.Unlock()
		if done || ended {
			return done
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return false
		}
	}
}
