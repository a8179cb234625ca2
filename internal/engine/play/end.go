package play

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// newcomer names the session that is opened after a history.
const newcomer = "new"

// End is Finish and then Seal.
func (r *Run) End() {
	r.Finish()
	r.Seal()
}

// Finish waits for what is under way, looks whether the server still works, and ends what the history began. Another may then begin.
func (r *Run) Finish() {
	r.drain()
	r.lookOver()
	r.stop()
	r.helpers.Wait()
	for _, s := range r.sessions {
		if s.name == First && s.Client != nil && !s.spoiled && !r.Broke && r.parent.Err() == nil {
			r.kept = s
		} else {
			r.release(s)
		}
	}
	r.down, r.lastWords = r.down || r.Broke || r.shaken, cmp.Or(r.lately(), r.lastWords)
	r.current.Store(nil)
}

// Seal tells the judge that it has all there is to know of the history.
func (r *Run) Seal() {
	ended := journal.Event{Kind: journal.HistoryEnded, Outcome: journal.OK, Probe: &journal.Probe{History: r.Number}}
	if r.parent.Err() != nil {
		ended.Outcome = journal.Cancelled
	}
	r.Record(ended)
}

// Stop gives up on all that is under way. The server is then not looked over.
func (r *Run) Stop() { r.stop() }

// Abandon is End for a measurement that knows what has become of the server, which is then not looked over.
func (r *Run) Abandon() {
	r.stop()
	r.End()
}

// Mention says that a measurement is about to call the tool, so that a crash is put down to that.
func (r *Run) Mention(tool, words string) {
	if r.tool == tool && r.moves[len(r.moves)-1].words == words {
		return
	}
	mention := &move{words: words, done: make(chan struct{})}
	close(mention.done)
	r.tool, r.moves = tool, append(r.moves, mention)
}

// Spoil keeps a later history from using a session that a measurement has changed.
func (r *Run) Spoil(name string) { r.sessions[name].spoiled = true }

func (r *Run) release(s *session) {
	if s.Client == nil {
		return
	}
	if released := s.Released; released != nil && s.over {
		s.Released = func(bool) { released(true) }
	}
	s.Release()
	delete(r.stderr, s.Process)
	s.Client = nil
}

func (r *Run) drain() {
	var quiet time.Time
	for _, m := range r.moves {
		// The server need not answer on a session that has been ended.
		if m.id != 0 && m.session.over {
			m.cancelled = true
		}
		r.awaitMove(m)
		// A reply that has nowhere to go does its harm when it is due.
		if due := m.began.Add(r.usualEnd(m)); m.id != 0 && !m.answer.OK() && m.answer.Outcome != journal.Rejected && due.After(quiet) {
			quiet = due
		}
	}
	Pause(r.ctx, time.Until(quiet))
}

func (r *Run) lookOver() {
	if r.ctx.Err() != nil || len(r.sessions) == 0 {
		return
	}
	var processes []*targets.Process
	for _, s := range r.sessions {
		<-s.opened
		if s.Client != nil && s.Process != nil {
			processes = append(processes, s.Process)
			if s.over {
				r.asked = append(r.asked, s.Process)
			}
		}
	}
	if r.overwhelmed.Load() {
		r.endSessions(true)
		r.down = true
	}
	var afterwards []bare.Answer
	launcher := r.listener != nil && r.listener.Exit() != ""
	first := r.usable(First)
	if first != nil && !first.over {
		afterwards = append(afterwards, r.play(On(First, journal.DoPing).In(journal.Afterwards)))
		first.spoiled = first.spoiled || afterwards[0].Outcome == journal.Rejected
	}
	if r.Newcomer && !r.down && !slices.ContainsFunc(afterwards, dead) {
		afterwards = append(afterwards, r.play(On(newcomer, journal.DoOpen).In(journal.Afterwards)))
	}
	r.Broke = r.Broke || slices.ContainsFunc(afterwards, dead)
	// If it is served all the same, what exited had only launched the server.
	if launcher && len(afterwards) > 0 && !r.Broke {
		r.listener, r.serving = nil, nil
	}
	// A process that is dying may not have been reaped yet.
	var patience time.Duration
	if r.Broke || len(afterwards) == 0 && slices.ContainsFunc(r.moves, func(m *move) bool { return m.answer.Outcome == journal.Broken }) {
		patience = time.Second
	}
	for _, process := range append(processes, r.listener) {
		r.lookForExit(process, patience)
		if log := r.newStderr(process); process != nil && !r.refused.Load() {
			r.Record(journal.Event{Kind: journal.Logged, Text: stackTrace(r.Scrub(log)), Probe: &journal.Probe{History: r.Number, Sent: r.lately()}})
		}
	}
}

func dead(answer bare.Answer) bool {
	return answer.Outcome == journal.Broken || answer.Outcome == journal.TimedOut || answer.Outcome == journal.Lost ||
		answer.Status == http.StatusInternalServerError
}

func (r *Run) lookForExit(process *targets.Process, patience time.Duration) {
	if r.recordExit(process, patience, journal.Probe{History: r.Number, Sent: r.lately(), Tool: r.tool}) {
		r.Broke = true
	}
}

// recordLateExit is for a process that died between two histories.
func (r *Run) recordLateExit(process *targets.Process) {
	if !r.rehearsal {
		r.recordExit(process, Settle, journal.Probe{Sent: r.lastWords})
	}
}

func (r *Run) recordExit(process *targets.Process, patience time.Duration, after journal.Probe) bool {
	if process == nil || slices.Contains(r.asked, process) {
		return false
	}
	Watch(r.ctx, patience, process.Done())
	if process.Exit() == "" {
		return false
	}
	r.asked = append(r.asked, process)
	r.Record(journal.Event{Kind: journal.ServerExited, PID: process.PID(), Text: process.Exit() + "\n" + process.Stderr(), Probe: &after})
	return true
}

// newStderr returns what a process has written there since this was last asked.
func (r *Run) newStderr(process *targets.Process) string {
	if process == nil {
		return ""
	}
	if r.stderr == nil {
		r.stderr = map[*targets.Process]string{}
	}
	before, now := r.stderr[process], process.Stderr()
	r.stderr[process] = now
	// Only a tail is kept, so what was read before may have lost its start.
	for before != "" && !strings.HasPrefix(now, before) {
		_, before, _ = strings.Cut(before, "\n")
	}
	return now[len(before):]
}

// frame matches a line of a stack trace of Python, Node, Java, .NET, Go or Rust, also one inside a line of JSON, or Node's warning of a leak.
var frame = regexp.MustCompile(`Traceback \(most recent call last\)|^\s+File ".+", line \d+, in |^\s+at .+:(line )?\d+\)?\s*$|goroutine \d+ \[running|^goroutine \d+ \[|\\n +at .+?:\d+:\d+|panicked at |MaxListenersExceededWarning|❱ +\d+ `)

// stackTrace returns the lines around the first frames in a log, or "".
func stackTrace(log string) string {
	const before, most, last = 2, 10, 3
	lines := strings.Split(strings.TrimRight(log, "\n"), "\n")
	i := slices.IndexFunc(lines, frame.MatchString)
	if i < 0 {
		return ""
	}
	lines = lines[max(0, i-before):]
	// Python's rich draws source code in a box, which would crowd out the error.
	if plain := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return strings.ContainsAny(line, "│╰") }); strings.TrimSpace(strings.Join(plain, "")) != "" {
		lines = plain
	}
	if len(lines) > most {
		// Python names the error at the end.
		lines = slices.Concat(lines[:most-last], []string{"…"}, lines[len(lines)-last:])
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}
