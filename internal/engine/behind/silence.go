package behind

import (
	"context"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	// promptly is how long a server gets to send a request, or to let go of one.
	promptly = 2 * time.Second
	// straggle is how long the other requests of a call may follow its first.
	straggle = 100 * time.Millisecond
	// The tools that wait, and those that should not, are a sample.
	mostWaiting, mostBystanders = 10, 3
)

// Silence has every backend answer nothing for up to HostsGiveUp.
func (s Stage) Silence(ctx context.Context) { s.play(ctx, (*scene).silence) }

type waiter struct {
	tool  Tool
	call  *call
	watch *watch
}

func (s *scene) silence() {
	bystanders := s.bystanders()
	defer s.Proxy.Hang("").Lift()
	var waiters, blocked []waiter
	for _, tool := range s.Tools {
		if len(tool.Hosts) == 0 || len(waiters) == mostWaiting {
			continue
		}
		w, reached := s.strand(tool)
		if reached {
			waiters = append(waiters, w)
		}
		if reached && len(waiters) == 1 {
			blocked = s.passBy(w, bystanders)
		}
		// More calls would queue behind these, and the wait would be of our making.
		if len(blocked) > 0 || !reached && !isClosed(w.call.done) {
			break
		}
	}
	if len(waiters) == 0 {
		s.untried("no call reached a backend while that was silent", "", waitsEnd)
		return
	}
	for _, w := range waiters {
		if len(blocked) == 0 && !w.tool.Writes && len(w.tool.Opaque) == 0 && s.Wants(waitsEnd) {
			s.abandon(w.tool)
		}
	}
	for _, w := range waiters {
		s.outwait(waitsEnd, journal.Trial, w)
	}
	for _, w := range blocked {
		s.outwait(recovers, journal.Bystander, w)
	}
}

// bystanders are tools that work on this copy, and that call no backend as they do.
func (s *scene) bystanders() (tools []Tool) {
	for _, tool := range s.Tools {
		if len(tool.Hosts) > 0 || tool.Writes || len(tools) == mostBystanders || !s.Wants(recovers) {
			continue
		}
		w := s.watchFor("")
		if answer, err := s.plain(tool, promptly); err == nil && answer.OK() && !isClosed(w.asked) {
			tools = append(tools, tool)
		}
	}
	return tools
}

// strand starts a call, and reports whether it came to ask a backend.
func (s *scene) strand(tool Tool) (w waiter, reached bool) {
	w = waiter{tool: tool, watch: s.watchFor("")}
	w.call = s.start(tool)
	s.await(5*promptly, w.watch.asked, w.call.done)
	s.await(straggle, nil, nil)
	return w, isClosed(w.watch.asked)
}

// passBy calls the bystanders while a call waits, and returns the first that has no answer yet.
func (s *scene) passBy(waiting waiter, bystanders []Tool) (blocked []waiter) {
	for _, tool := range bystanders {
		w := waiter{tool: tool, watch: s.watchFor("")}
		w.call = s.start(tool)
		s.await(promptly, w.call.done, nil)
		// One error may be chance.
		if w.call.sofar().Outcome == journal.Errored {
			w.call = s.start(tool)
			s.await(promptly, w.call.done, nil)
		}
		if isClosed(w.watch.asked) {
			continue
		}
		// The finding is about the tool that waits.
		w.watch, w.tool.Name, w.tool.Shown = waiting.watch, waiting.tool.Name, waiting.tool.Shown+"; and beside it "+tool.Shown
		if !isClosed(w.call.done) {
			return []waiter{w}
		}
		s.outwait(recovers, journal.Bystander, w)
	}
	return nil
}

// abandon cancels a call whose request is held, and watches whether the server lets go of that.
func (s *scene) abandon(tool Tool) {
	w, reached := s.strand(tool)
	waiting := reached && !isClosed(w.call.done)
	w.call.cancel()
	<-w.call.done
	if !waiting {
		return
	}
	began := time.Now()
	s.await(promptly, w.watch.left, nil)
	answer, behind := w.call.answer, s.seen(w.watch, tool, journal.Silent)
	answer.Outcome, answer.Took = journal.TimedOut, time.Since(began)
	if slices.ContainsFunc(behind.Requests, func(a journal.Asked) bool { return a.Left }) {
		answer.Outcome = journal.OK
	}
	s.note(waitsEnd, journal.Abandoned, tool, answer, behind, 1)
}

// outwait records how the call ends, or that it has not when a host would give up.
func (s *scene) outwait(check journal.Check, step journal.Step, w waiter) {
	if !s.Wants(check) {
		return
	}
	s.await(s.patience(w.call.began), w.call.done, nil)
	answer := w.call.sofar()
	switch {
	case answer.Outcome == journal.TimedOut && answer.Took < HostsGiveUp:
		s.outOfTime(check)
	case answer.Outcome == journal.TimedOut || w.call.barred == nil:
		s.note(check, step, w.tool, answer, s.seen(w.watch, w.tool, journal.Silent), 1)
	}
}

// patience is how much longer to wait for what began then.
func (s *scene) patience(began time.Time) time.Duration {
	left := time.Until(began.Add(HostsGiveUp))
	if s.Patient {
		return left
	}
	return min(left, time.Until(s.Until))
}

// outOfTime says that a wait was cut short, which keeps the check from passing.
func (s *scene) outOfTime(check journal.Check) {
	s.Record(journal.Event{Kind: journal.Untried, Outcome: journal.TimedOut, Text: "the budget ran out in the middle of a wait",
		Probe: &journal.Probe{For: string(check), Sent: "give a longer --budget"}})
}
