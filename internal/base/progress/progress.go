// Package progress shows a run while it goes: live bars on a terminal, and
// occasional plain lines anywhere else.
package progress

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

const (
	// columns leaves the last of 80 free, where some terminals wrap.
	columns    = 79
	labelWidth = 24
	steps      = 1000
	// Plain lines are at least minGap apart, and a tenth of the time so far, up to maxGap.
	minGap = 2 * time.Second
	maxGap = 10 * time.Minute
)

// Status is the state of one stretch of work.
type Status struct {
	Elapsed time.Duration
	// Fraction is the share that is done. If it is 0, Elapsed over the total stands in.
	Fraction               float64
	RatePerS, P99MS        float64
	InFlight, Failed, Shed int64
	Faults                 int
	// RSSBytes is the server's.
	RSSBytes int64
}

// Display owns the writer until Close. A nil Display shows nothing. All its
// methods, and its bars', are safe for several goroutines.
type Display struct {
	w     io.Writer
	began time.Time

	mu       sync.Mutex
	live     *mpb.Progress // only while there are bars, so that at other times the terminal is free
	bars     map[*Bar]bool
	terminal bool
	lastLine time.Time
	closed   bool
}

// Bar is one stretch of work. A nil Bar shows nothing.
type Bar struct {
	display *Display
	label   string
	total   time.Duration
	live    *mpb.Bar
	status  atomic.Pointer[Status] // read by mpb's goroutines, which must not wait for display.mu
}

// New returns a Display that writes to w.
func New(w io.Writer, terminal bool) *Display {
	return &Display{w: w, terminal: terminal, began: time.Now(), bars: map[*Bar]bool{}}
}

// Begin shows a new bar. A total of 0 means that the length is unknown.
func (d *Display) Begin(label string, total time.Duration) *Bar {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil
	}
	b := &Bar{display: d, label: text.Line(label, labelWidth), total: total}
	b.status.Store(&Status{})
	d.bars[b] = true
	if !d.terminal {
		if d.lineIsDue() {
			fmt.Fprintf(d.w, "%s: starting\n", b.label)
		}
		return b
	}
	if d.live == nil {
		d.live = mpb.New(mpb.WithOutput(d.w), mpb.WithWidth(columns), mpb.WithAutoRefresh())
	}
	room := columns - len([]rune(b.label)) - 10
	b.live = d.live.New(steps, mpb.BarStyle().Lbound("").Filler("━").Tip("╸").Padding("·").Rbound(""),
		mpb.BarRemoveOnComplete(), mpb.BarWidth(20),
		mpb.PrependDecorators(decor.Name(b.label)),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string {
			return fmt.Sprintf("%-*s", min(room, 50), b.figures(min(room, 56)))
		})))
	return b
}

// lineIsDue reports whether a plain line may be written now, and books it.
func (d *Display) lineIsDue() bool {
	now := time.Now()
	if now.Sub(d.lastLine) < min(max(minGap, now.Sub(d.began)/10), maxGap) {
		return false
	}
	d.lastLine = now
	return true
}

// Update shows the latest status.
func (b *Bar) Update(s Status) {
	if b == nil {
		return
	}
	d := b.display
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.bars[b] {
		return
	}
	b.status.Store(&s)
	if b.live != nil {
		// Only Done ends a bar, so it stops one step short.
		b.live.SetCurrent(min(int64(b.fraction(s)*steps), steps-1))
	} else if d.lineIsDue() {
		fmt.Fprintf(d.w, "%s: %s\n", b.label, b.figures(columns-len([]rune(b.label))-2))
	}
}

func (b *Bar) fraction(s Status) float64 {
	switch {
	case s.Fraction > 0:
		return min(s.Fraction, 1)
	case b.total > 0:
		return min(max(float64(s.Elapsed)/float64(b.total), 0), 1)
	}
	return 0
}

// figures words the status in at most width columns, leaving out what matters least.
func (b *Bar) figures(width int) string {
	s := b.status.Load()
	line := s.Elapsed.Round(time.Second).String()
	if b.total > 0 && s.Elapsed <= b.total {
		line += "/" + b.total.Round(time.Second).String()
	}
	add := func(when bool, part string) {
		if when && len(line)+2+len(part) <= width {
			line += "  " + part
		}
	}
	add(s.RatePerS > 0 || s.Elapsed > 0, text.Number(int64(s.RatePerS+0.5))+"/s")
	add(s.P99MS > 0, "p99 "+text.Millis(s.P99MS))
	add(s.RSSBytes > 0, "RSS "+text.Figure(float64(s.RSSBytes)/1e6)+" MB")
	add(s.Faults > 0, text.Count(s.Faults, "fault"))
	add(s.Failed > 0, text.Number(s.Failed)+" failed")
	add(s.Shed > 0, text.Number(s.Shed)+" shed")
	add(s.InFlight > 0, text.Number(s.InFlight)+" in flight")
	return line
}

// Done takes the bar away.
func (b *Bar) Done() {
	if b == nil {
		return
	}
	b.display.mu.Lock()
	defer b.display.mu.Unlock()
	b.display.end(b)
}

func (d *Display) end(b *Bar) {
	if !d.bars[b] {
		return
	}
	delete(d.bars, b)
	if b.live == nil {
		return
	}
	b.live.Abort(true)
	if len(d.bars) == 0 {
		d.live.Wait()
		d.live = nil
	}
}

// Note writes a line that stays, above any bars.
func (d *Display) Note(line string) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	w := d.w
	if d.live != nil {
		w = d.live
	}
	fmt.Fprintln(w, text.Plain(strings.TrimRight(line, "\n")))
}

// Close takes all bars away and ends their goroutines.
func (d *Display) Close() {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	for b := range d.bars {
		d.end(b)
	}
}
