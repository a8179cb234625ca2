// Package observe merges the events of an arm in time order, hands them to the
// judge and saves them. It starts no process and opens no socket.
package observe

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

// Options set an Observer up.
type Options struct {
	Setup analysis.Setup
	// Origin is the zero of the journal's clock.
	Origin  time.Time
	Secrets *secret.Set
	// Journal, if set, is the Observer's to close. It gets a sample of the events, or with Full all of them.
	Journal *journal.Writer
	Full    bool
}

// State is what is known of the arm so far. It is valid only inside Look and Until.
type State struct {
	*analysis.Judge
	// Folded is the time before which the judge has seen everything.
	Folded time.Duration
	// LoadBegan is 0 until the load has.
	LoadBegan time.Duration
	// Started is the number of the latest call, and Faults the number of faults that have begun.
	Started int64
	Faults  int
	// Refusal is the latest reason that the tap had for not reaching the upstream.
	Refusal string
}

// Observer is safe for several goroutines.
type Observer struct {
	clock   driver.Clock
	secrets *secret.Set

	// intake is held only to stamp and append.
	intake sync.Mutex
	ours   []journal.Event

	mu    sync.Mutex // guards the fields below
	state State
	saver *saver
	// theirs are pointers, since events are too large to move about in a sort.
	theirs []*journal.Event
	batch  []journal.Event
	// advanced is closed when state.Folded moves.
	advanced  chan struct{}
	loadEnded bool
}

// New returns an Observer that has seen nothing.
func New(opts Options) *Observer {
	return &Observer{clock: driver.NewClock(opts.Origin), secrets: opts.Secrets, advanced: make(chan struct{}),
		state: State{Judge: analysis.NewJudge(opts.Setup)},
		saver: newSaver(opts)}
}

// Now is the journal's time.
func (o *Observer) Now() time.Duration { return o.clock.Now() }

// Record stamps an event of this process.
func (o *Observer) Record(e journal.Event) {
	o.intake.Lock()
	defer o.intake.Unlock()
	e.At = o.clock.Now()
	o.ours = append(o.ours, e)
}

// RecorderFor returns a Record function that names the upstream.
func (o *Observer) RecorderFor(upstream int) func(journal.Event) {
	return func(e journal.Event) {
		e.Upstream = upstream
		o.Record(e)
	}
}

// Stalled says that our own processes have just gone that long without a CPU.
func (o *Observer) Stalled(late time.Duration) {
	o.Record(journal.Event{Kind: journal.Stalled, N: int64(late)})
}

func byTime(a, b *journal.Event) int { return cmp.Compare(a.At, b.At) }

func before(events []journal.Event, until time.Duration) int {
	n, _ := slices.BinarySearchFunc(events, until, func(e journal.Event, t time.Duration) int { return cmp.Compare(e.At, t) })
	return n
}

// Fold takes over a poll's events, and judges all that happened before it.
func (o *Observer) Fold(news *driver.News) error { return o.fold(news, true) }

// FoldAll is for when the driver has no more to say. It leaves the judge at the last event, where a replay would.
func (o *Observer) FoldAll() error { return o.fold(&driver.News{Until: o.clock.Now() + 1}, false) }

func (o *Observer) fold(news *driver.News, advance bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := range news.Events {
		e := &news.Events[i]
		// The driver does not know the secrets that were learnt since it started.
		if e.Kind == journal.CallEnded && e.Text != "" {
			e.Text = o.secrets.Scrub(e.Text)
		}
		o.theirs = append(o.theirs, e)
	}
	slices.SortStableFunc(o.theirs, byTime)
	o.state.Started = max(o.state.Started, news.Started)

	o.intake.Lock()
	n := before(o.ours, news.Until)
	o.batch = append(o.batch[:0], o.ours[:n]...)
	o.ours = slices.Delete(o.ours, 0, n)
	o.intake.Unlock()
	// Only now are the secrets known that agents had saved by then.
	for i, e := range o.batch {
		if e.Text != "" && e.Kind != journal.Request && (e.Kind != journal.Reply || e.Outcome != journal.OK) {
			o.batch[i].Text = o.secrets.Scrub(e.Text)
		}
	}

	n, _ = slices.BinarySearchFunc(o.theirs, &journal.Event{At: news.Until}, byTime)
	for ours, theirs := o.batch, o.theirs[:n]; len(ours)+len(theirs) > 0; {
		if len(ours) == 0 || len(theirs) > 0 && theirs[0].At <= ours[0].At {
			o.judgeOne(theirs[0])
			theirs = theirs[1:]
		} else {
			o.judgeOne(&ours[0])
			ours = ours[1:]
		}
	}
	o.theirs = slices.Delete(o.theirs, 0, n)
	o.state.Folded = max(o.state.Folded, news.Until)
	if advance {
		o.state.Advance(news.Until)
	}
	close(o.advanced)
	o.advanced = make(chan struct{})
	return o.saver.flush()
}

func (o *Observer) judgeOne(e *journal.Event) {
	// Two processes' clocks differ a little, and the journal must stay in order.
	e.At = max(e.At, o.state.Folded)
	switch e.Kind {
	case journal.LoadBegan:
		o.state.LoadBegan = e.At
	case journal.LoadEnded:
		o.loadEnded = true
	case journal.FaultBegan:
		// One that comes before the load was never injected.
		if o.state.LoadBegan > 0 {
			o.state.Faults++
		}
	case journal.ConnRefused:
		o.state.Refusal = cmp.Or(e.Text, o.state.Refusal)
	}
	o.state.Observe(*e)
	o.saver.offer(e, o.state.Violations(), o.state.Probing())
}

// Look runs f with the state held still.
func (o *Observer) Look(f func(*State)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f(&o.state)
}

// Until waits for a fold, later than now, after which met is true. It returns
// false if the load or the context ended first.
func (o *Observer) Until(ctx context.Context, met func(*State) bool) bool {
	asked := o.clock.Now()
	for {
		o.mu.Lock()
		ended, advanced := o.loadEnded, o.advanced
		done := !ended && o.state.Folded > asked && met(&o.state)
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

// Report is the judge's findings so far.
func (o *Observer) Report() (report analysis.Report) {
	o.mu.Lock()
	defer o.mu.Unlock()
	report = o.state.Report()
	if o.saver.overflowed {
		report.Notes = append(report.Notes, "The full journal "+overflowed+", so this run cannot be judged again.")
	}
	return report
}

// Close closes the journal.
func (o *Observer) Close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.saver.close()
}
