package observe

import (
	"fmt"
	"slices"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/results/journal"
)

// window is the number of routine events saved on each side of a fault or a violation.
const window = 200

// saver writes the lifecycle events, and the routine ones only around something of interest.
type saver struct {
	// writer is nil if nothing is saved.
	writer *journal.Writer
	// lately is a ring of the routine events that were not saved, whose oldest is at next once it is full.
	lately []journal.Event
	next   int
	// owed is how many more routine events to save.
	owed       int
	violations int
	// perCall makes handshakes routine.
	perCall bool
	// full saves every event, until the journal has overflowed.
	full, overflowed bool
	dirty            bool
	err              error
}

var overflowed = fmt.Sprintf("passed its limit of %d GiB and went on as a sample", journal.FullLimit>>30)

func newSaver(opts Options) *saver {
	s := &saver{writer: opts.Journal, perCall: opts.Setup.Policy == analysis.PerCall || opts.Setup.Agents, full: opts.Full}
	if s.writer != nil {
		s.err = s.writer.Begin(opts.Setup, opts.Full)
	}
	return s
}

func (s *saver) routine(e *journal.Event) bool {
	switch e.Kind {
	case journal.ConnOpened, journal.ConnDropped, journal.ConnRefused, journal.Backlogged, journal.Stalled, journal.Updated,
		journal.AgentBegan, journal.AgentLeft, journal.Noise, journal.StreamOpened, journal.LeftOpen:
		return true
	case journal.Request, journal.Reply:
		return s.perCall || e.Method != "initialize" && e.Method != "DELETE" && e.Method != "EOF"
	case journal.Spawned, journal.SessionOpened, journal.SessionEnded:
		return s.perCall
	}
	return e.Call != 0
}

func (s *saver) offer(e *journal.Event, violations int, probing bool) {
	if s.writer == nil {
		return
	}
	if e.Kind == journal.FaultBegan || e.Kind == journal.FaultEnded || e.Kind == journal.SessionsLost || violations > s.violations {
		s.violations, s.owed = violations, window
		for _, earlier := range slices.Concat(s.lately[s.next:], s.lately[:s.next]) {
			s.write(&earlier)
		}
		s.lately, s.next = s.lately[:0], 0
	}
	switch {
	case s.full || probing || !s.routine(e):
		// What came before it can no longer be saved in order.
		s.lately, s.next = s.lately[:0], 0
		s.write(e)
	case s.owed > 0:
		s.owed--
		s.write(e)
	case len(s.lately) < window:
		s.lately = append(s.lately, *e)
	default:
		s.lately[s.next] = *e
		s.next = (s.next + 1) % window
	}
}

func (s *saver) write(e *journal.Event) {
	if s.err == nil {
		s.err, s.dirty = s.writer.Write(*e), true
	}
}

func (s *saver) flush() error {
	if s.dirty && s.err == nil {
		s.err, s.dirty = s.writer.Flush(), false
		if s.full && !s.writer.Full() {
			s.full, s.overflowed = false, true
		}
	}
	return s.err
}

func (s *saver) close() error {
	if s.writer == nil {
		return nil
	}
	return s.writer.Close()
}
