package play

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// Why a step on a process cannot be played.
var (
	ErrNotOurs  = errors.New("mcpquake did not start the server")
	ErrExited   = errors.New("the server had exited already")
	ErrNotStdio = errors.New("this is about stdio")
)

// watchListener leaves out a launcher that has already exited, and left the real server behind.
func (r *Run) watchListener() {
	r.listener = r.Listener()
	if r.listener != nil && r.listener.Exit() != "" && r.listener != r.serving {
		r.listener = nil
	}
	r.serving = r.listener
}

// toExit is how long the server gets to finish its calls and exit.
func (r *Run) toExit() time.Duration {
	limit := journal.ExitWithin
	for _, m := range r.moves {
		if m.id != 0 && (!m.over() || m.answer.Outcome == journal.Cancelled) {
			limit += 2 * time.Duration(m.Usual)
		}
	}
	return limit
}

func (r *Run) closePipe(m *move, pipe *os.File, words string) bool {
	if pipe == nil {
		r.skip(m, ErrNotStdio)
		return false
	}
	m.session.spoiled, m.session.over = true, true
	r.begin(m, words)
	_ = pipe.Close() // it fails only if it is closed already
	return true
}

func (r *Run) closeStdin(m *move) {
	if process := m.session.Process; process != nil && process.Exit() != "" {
		r.skip(m, ErrExited)
		return
	}
	endOrphans := func(time.Duration) int { return 0 }
	if m.session.Process != nil {
		endOrphans = targets.Orphans(m.session.Process.PID())
	}
	if !r.closePipe(m, m.session.Stdin, "the end of stdin") {
		return
	}
	m.session.gone = true
	exit := bare.Answer{Outcome: journal.OK}
	if _, ended := Watch(r.ctx, r.toExit(), m.session.Process.Done()); !ended {
		exit.Outcome = journal.TimedOut
	}
	exit.Took = time.Since(m.began)
	r.finish(m, exit, func(e *journal.Event) {
		if exit.OK() && r.ctx.Err() == nil {
			e.Probe.Children = int64(endOrphans(journal.ExitWithin))
		}
	})
}

func (r *Run) closeStdout(m *move) {
	if r.closePipe(m, m.session.Stdout, "a close of stdout") {
		r.done(m)
	}
}

func (r *Run) closeStderr(m *move) {
	if m.session.Process == nil {
		r.skip(m, ErrNotStdio)
		return
	}
	m.session.spoiled, m.session.over = true, true
	r.begin(m, "a close of stderr")
	m.session.Process.CloseStderr()
	r.done(m)
}

// signal ends the server as a host or an orchestrator would.
func (r *Run) signal(m *move) {
	process, words := m.session.Process, "SIGTERM, with stdin open"
	err := ErrNotOurs
	if ours := cmp.Or(process, r.listener); ours != nil {
		err = targets.CanTerminate(ours.PID())
	}
	switch {
	case err != nil:
		r.skip(m, err)
		return
	case process != nil:
		m.session.spoiled, m.session.over, m.session.gone = true, true, true
	default:
		process, words, m.On = r.listener, "SIGTERM", ""
		if r.streaming() {
			words += ", with a stream open"
		}
		r.endSessions(true)
		r.asked, r.down = append(r.asked, process), true
	}
	// Finding the descendants can take as long as a call does.
	begin := sync.OnceFunc(func() { r.begin(m, words) })
	forced, err := targets.TerminateAfter(begin, process.PID(), r.toExit())
	begin()
	exit := bare.Answer{Outcome: journal.OK, Took: time.Since(m.began)}
	if err != nil {
		exit.Outcome, exit.Text = journal.Missed, err.Error()
	} else if forced {
		exit.Outcome = journal.TimedOut
	}
	r.finish(m, exit)
}

func (r *Run) streaming() bool {
	for _, m := range r.moves {
		if m.heard != nil && !m.session.dropped || m.Do == journal.DoOpen && r.usable(m.On) != nil && !m.session.Streamable() {
			return true
		}
	}
	return false
}

// endSessions notes that the listener is about to go. Only an id can be tried on the next one.
func (r *Run) endSessions(forGood bool) {
	for _, s := range r.sessions {
		<-s.opened
		s.spoiled, s.over = true, true
		s.gone = s.gone || forGood || s.Client == nil || s.ID == ""
	}
}

func (r *Run) restart(m *move) {
	if r.Listener() == nil {
		r.skip(m, ErrNotOurs)
		return
	}
	r.endSessions(false)
	// A crash must not be lost in the restart.
	r.lookForExit(r.listener, 0)
	m.On = ""
	r.begin(m, "a restart of the server")
	answer := bare.Answer{Outcome: journal.OK}
	err := r.Restart(r.ctx)
	r.down = err != nil
	if err != nil {
		answer, r.obstacle = bare.Answer{Outcome: journal.Missed, Text: err.Error()}, cmp.Or(r.obstacle, err)
		r.asked = append(r.asked, r.Listener())
		r.endSessions(true)
	}
	r.watchListener()
	r.newStderr(r.listener)
	answer.Took = time.Since(m.began)
	r.finish(m, answer)
}

// upset lets the gateway off the calls that it has, but not off living.
func (r *Run) upset(m *move) {
	if r.Upset == nil {
		r.skip(m, errors.New("only a gateway has a server behind it"))
		return
	}
	m.On, r.shaken = "", true
	for _, s := range r.sessions {
		s.spoiled = true
	}
	for _, earlier := range r.moves {
		earlier.cancelled = earlier.cancelled || earlier.id != 0 && !earlier.over()
	}
	words := "the fault " + text.Line(m.Method, 40) + ", behind it"
	if m.Method == journal.Linger {
		words = "from here on, the servers behind it outlive the end of their stdin"
	}
	r.begin(m, words)
	answer := bare.Answer{Outcome: journal.OK}
	if err := r.Upset(r.ctx, m.Method); err != nil {
		answer, r.obstacle = bare.Answer{Outcome: journal.Missed, Text: err.Error()}, cmp.Or(r.obstacle, err)
	}
	answer.Took = time.Since(m.began)
	r.finish(m, answer)
}

func (r *Run) idle(m *move) {
	m.On = ""
	r.begin(m, "nothing for "+text.Duration(time.Duration(m.For)))
	var exited <-chan struct{}
	if r.listener != nil {
		exited = r.listener.Done()
	}
	Watch(r.ctx, time.Duration(m.For), exited)
	r.done(m)
}

func (r *Run) rest(m *move) {
	process := cmp.Or(m.session.Process, r.listener)
	if process == nil {
		r.skip(m, ErrNotOurs)
		return
	}
	r.begin(m, "nothing at all")
	used, err := Rest(r.ctx, process, time.Duration(m.For), m.Manner == journal.Long)
	answer := bare.Answer{Outcome: journal.OK, Took: used.Took}
	if errors.Is(err, os.ErrProcessDone) {
		err = ErrExited
	}
	if err != nil {
		answer.Outcome, r.obstacle = journal.Missed, cmp.Or(r.obstacle, err)
	}
	r.finish(m, answer, func(e *journal.Event) { e.N, e.Probe.Bytes = int64(used.CPU), used.Written })
}

// Used is what a server took in some time.
type Used struct {
	Took, CPU time.Duration
	Written   int64
}

// Rest reads what a server uses with nothing to do. Unless that is for the whole length, the first quiet moment ends it, and is all that counts.
func Rest(ctx context.Context, process *targets.Process, length time.Duration, whole bool) (Used, error) {
	const moment, quiet = 100 * time.Millisecond, 10
	began := time.Now()
	first, err := targets.Measure(process.PID())
	since, last := began, first
	for err == nil && time.Since(began) < length && ctx.Err() == nil {
		before, from := last, time.Now()
		Pause(ctx, max(moment, length/20))
		last, err = targets.Measure(process.PID())
		if !whole && last.CPU-before.CPU < time.Since(from)/quiet && last.Written <= before.Written {
			first, since = before, from
			break
		}
	}
	if err == nil && last.CPU == 0 {
		err = errors.New("the server's CPU time cannot be read")
	}
	return Used{time.Since(since), last.CPU - first.CPU, last.Written - first.Written}, err
}
