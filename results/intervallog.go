package results

import (
	"errors"
	"fmt"
	"os"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/mcpquake/mcpquake/internal/base/hist"
)

// linesPerAge keeps each line at least 1/300 as long as the run before it. No
// sample is dropped, yet a week takes about 2,600 lines and a year 3,800.
const linesPerAge = 300

// shortestLine makes lines of about a second, since compressing one takes CPU from the calls that are being timed.
const shortestLine = 900 * time.Millisecond

// IntervalLog is an HDR interval log of nanoseconds, which standard HDR tools
// read. It is for one goroutine.
type IntervalLog struct {
	file *os.File
	log  *hdr.HistogramLogWriter
	// offset is the part of the start time that the header's whole seconds leave out.
	offset time.Duration
	// pending gathers the intervals from `from` to `to` into the next line, while open.
	pending  *hdr.Histogram
	from, to time.Duration
	open     bool
}

// IntervalLog opens ARM.hlog, to add to it.
func (f *Folder) IntervalLog(arm string, started time.Time) (*IntervalLog, error) {
	file, err := os.OpenFile(f.armFile(arm, hlogSuffix), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot save the interval log: %w", err)
	}
	log := hdr.NewHistogramLogWriter(file)
	err = errors.Join(log.OutputLogFormatVersion(), log.OutputStartTime(started.UnixMilli()),
		log.OutputBaseTime(started.UnixMilli()), log.OutputLegend())
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("cannot save the interval log: %w", err)
	}
	return &IntervalLog{file: file, log: log, offset: time.Duration(started.Nanosecond()), pending: hist.New()}, nil
}

// Append adds the interval that begins at, after the start. It does not keep h.
func (l *IntervalLog) Append(at, length time.Duration, h *hdr.Histogram) error {
	if !l.open {
		l.from, l.open = at, true
	}
	l.to = at + length
	if h != nil {
		l.pending.Merge(h)
	}
	if l.to-l.from < max(shortestLine, l.from/linesPerAge) {
		return nil
	}
	return l.flush()
}

func (l *IntervalLog) flush() error {
	if !l.open {
		return nil
	}
	l.pending.SetStartTimeMs((l.offset + l.from).Milliseconds())
	l.pending.SetEndTimeMs((l.offset + l.to).Milliseconds())
	err := l.log.OutputIntervalHistogram(l.pending)
	l.pending.Reset()
	l.open = false
	if err != nil {
		return fmt.Errorf("cannot save the interval log: %w", err)
	}
	return nil
}

// Close writes the last line.
func (l *IntervalLog) Close() error { return errors.Join(l.flush(), l.file.Close()) }
