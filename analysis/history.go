package analysis

import (
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Findings judges the events of one history by themselves, and returns what fails or warns.
func Findings(setup Setup, events []journal.Event) []results.Check {
	setup.Replay = true
	j := NewJudge(setup)
	j.Observe(journal.Event{Kind: journal.ProbeBegan})
	for _, e := range events {
		j.Observe(e)
	}
	return slices.DeleteFunc(j.Report().Checks, func(c results.Check) bool { return c.Verdict != results.Fail && c.Verdict != results.Warn })
}

// Tell words the events of one history, in order. What was looked at afterwards is told only if it went wrong.
func Tell(events []journal.Event) (turns []results.Turn) {
	told := false
	for _, e := range events {
		move := moveOf(e)
		// Of many requests at once, the first is told, and the first that went wrong.
		if move.Copy && (told || e.Kind == journal.Played || e.Outcome == journal.OK) {
			continue
		}
		told = told || move.Copy
		turn := results.Turn{Session: move.On, FromServer: true}
		x := exchange{Event: e, Move: move}
		switch afterwards := move.Manner == journal.Afterwards; {
		case e.Kind == journal.Played && !afterwards && move.Op != journal.DoAwait:
			turn.FromServer, turn.Words = false, strings.TrimSuffix(e.Probe.Sent, ", on session "+move.On)
		case e.Kind == journal.Answered && afterwards && e.Outcome != journal.OK:
			turns = append(turns, results.Turn{Session: move.On, Words: strings.TrimSuffix(e.Probe.Sent, ", on session "+move.On)})
			turn.Words = got(e)
		case e.Kind == journal.Answered && !afterwards:
			turn.Words = x.reply()
		case e.Kind == journal.Misplaced:
			turn.Words = e.Text
		case e.Kind == journal.Notified:
			turn.Words = e.Method
		case e.Kind == journal.Noise:
			turn.Words = "on stdout: " + e.Text
		case e.Kind == journal.Logged && e.Text != "":
			turn.Words = "a stack trace on stderr"
		case e.Kind == journal.ServerExited:
			status, _, _ := strings.Cut(e.Text, "\n")
			turn.Words = "the server exited: " + status
		}
		if turn.Words != "" {
			turn.Words = text.Line(turn.Words, 160)
			turns = append(turns, turn)
		}
	}
	return turns
}

// reply words a step's answer, or is "" if there is nothing to say.
func (x *exchange) reply() string {
	took, ok := text.Duration(x.Probe.Took), x.Outcome == journal.OK
	switch exit := x.Op == journal.DoSignal || x.Op == journal.DoCloseStdin; {
	case exit && ok && x.Probe.Children > 0:
		return "it exited, and left " + orphans(x.Event) + " running"
	case exit && ok:
		return "it exited, after " + took
	case exit:
		return "it still ran, after " + took
	case x.Op == journal.DoRest:
		return usedAtRest(x.Event)
	case x.Op == journal.DoRepeat:
		return gained(x.Event)
	case x.Op == journal.DoListen && ok:
		return "an event stream"
	case x.Op == journal.DoDelete && ok:
		return "accepted"
	case x.Outcome == journal.Cancelled, ok && !x.asks() && x.Op != journal.DoResume:
		return ""
	}
	return got(x.Event)
}
