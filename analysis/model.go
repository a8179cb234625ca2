package analysis

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

// model follows the sessions and requests of one history, and says what each was owed.
type model struct {
	// only names the checks that can be blamed, unless it is empty.
	only     []string
	sessions map[string]*visit
	// underWay has the steps that have not been answered, by their index.
	underWay map[int]*exchange
	// provoked has the checks whose subject the history has touched. ServerAnswers stands for any other provocation.
	provoked []journal.Check
	// lastProvocation describes the latest.
	lastProvocation string
	// called is true once a tool may have changed the server, and refused once the server has been given cause to complain.
	called, refused bool
	// interrupted is true once a request has been cut off.
	interrupted bool
}

// visit is the state of one session.
type visit struct {
	state sessionState
	since time.Duration
	// stateful is true if it has an id, and pestered once one of its own steps has provoked the server.
	stateful, pestered bool
	// listening is true while it may hold a stream, and dropped once it has dropped one.
	listening, dropped bool
	// listed is the hash of its latest list of tools, and notices counts the list_changed since that was asked for.
	listed  uint32
	notices int64
}

type sessionState int

const (
	// unsure is a session whose handshake is not complete, or which one side may have ended. It is owed nothing.
	unsure sessionState = iota
	live
	// deleted follows a DELETE that was accepted, and lost a restart.
	deleted
	lost
)

// exchange is a step with its answer, and with the state in which it was played.
type exchange struct {
	journal.Event
	journal.Move
	// visit is its session's, as the step began.
	visit
	began time.Duration
	// owed is true if the server had to answer. excused is true if a later step let it off.
	owed, excused bool
	// told and signalled are when the server got its cancellation, or SIGTERM, while it ran.
	told, signalled time.Duration
	// cancelledAt is when the first cancellation left.
	cancelledAt time.Duration
	// beside is true if another request ran at some time during it, and crowded if one of its own session did.
	beside, crowded bool
	// firstBeside is the earliest call among them and itself. behind is the usual length of one that had just begun.
	firstBeside int64
	behind      time.Duration
	// relisted is true of a list that no call, and nothing in the list, tells from the session's last.
	relisted bool
	// blame is the check that names the cause if it breaks, and provocation the step that excused it, or else the latest.
	blame       journal.Check
	provoked    bool
	provocation string
	// refused and interrupted are the model's, as it ended.
	refused, interrupted bool
	// evicted is true of a 404 for a session that had done nothing. Any server may give one, when its table is full.
	evicted bool
}

func newModel(only []string) *model {
	return &model{only: only, sessions: map[string]*visit{}, underWay: map[int]*exchange{}}
}

// moveOf is blank for an event that is about no step.
func moveOf(e journal.Event) journal.Move {
	if e.Probe == nil || e.Probe.Move == nil {
		return journal.Move{}
	}
	return *e.Probe.Move
}

// take returns what there is to judge in an event, or nil.
func (m *model) take(e *journal.Event) *exchange {
	move := moveOf(*e)
	if m.sessions[move.On] == nil {
		m.sessions[move.On] = &visit{}
	}
	s := m.sessions[move.On]
	switch e.Kind {
	case journal.Played:
		m.begin(&exchange{Event: *e, Move: move, visit: *s, began: e.At, firstBeside: e.Call}, s)
	case journal.Notified:
		s.notices++
	case journal.Answered:
		x := m.underWay[move.Index]
		if x != nil {
			delete(m.underWay, move.Index)
			x.Event, x.Move = *e, move
			m.end(x, s)
		}
		return x
	case journal.Misplaced, journal.Logged, journal.Redirected:
		return &exchange{Event: *e, refused: m.refused}
	}
	return nil
}

func (m *model) begin(x *exchange, s *visit) {
	for _, other := range m.underWay {
		if x.asks() && other.asks() {
			x.meet(other)
			other.meet(x)
		}
		own := other.On == x.On || x.On == ""
		switch x.Op {
		case journal.DoRest:
			x.beside = x.beside || other.asks() && other.Manner != journal.Long
		case journal.DoPing:
			if age := x.began - other.began; !other.excused && other.plain() && age > other.Usual/10 && age < other.Usual/3 {
				x.behind = max(x.behind, other.Usual)
			}
		case journal.DoCancel, journal.DoHangUp:
			if other.Index == x.Of && !other.excused {
				other.cancelledAt = x.began
				other.excuse(x)
			}
		}
		if x.unsettles() {
			if x.Op == journal.DoSignal && x.On == "" && other.state == live && !other.excused {
				other.signalled = x.began
			}
			if own && !other.excused {
				other.excuse(x)
			}
		}
	}
	for _, other := range m.underWay {
		m.interrupted = m.interrupted || other.excused
	}
	m.underWay[x.Index] = x
	m.provoke(x, s)
	switch x.Op {
	case journal.DoCall:
		m.called = true
	case journal.DoList:
		s.notices = 0
	case journal.DoDrop:
		s.listening, s.dropped = false, true
	case journal.DoResume:
		s.listening = true
	}
	if x.unsettles() {
		for name, each := range m.sessions {
			if name == x.On || x.On == "" {
				each.state = unsure
			}
		}
	}
}

// unsettles is true of a step after which nothing is owed on its session or, if it names none, on any.
func (x *exchange) unsettles() bool {
	switch x.Op {
	case journal.DoSignal, journal.DoRestart, journal.DoUpset, journal.DoDelete, journal.DoLeave, journal.DoCloseStdin, journal.DoCloseStdout, journal.DoCloseStderr:
		return true
	}
	return false
}

func (x *exchange) excuse(by *exchange) { x.excused, x.provocation = true, by.Probe.Sent }

func (x *exchange) meet(other *exchange) {
	x.beside, x.crowded = true, x.crowded || other.On == x.On
	if other.Call != 0 {
		x.firstBeside = min(x.firstBeside, other.Call)
	}
}

// provoke notes a step that asks more of a server than one client that calls and waits.
func (m *model) provoke(x *exchange, s *visit) {
	cause := ServerAnswers
	switch {
	case x.Op == journal.DoOpen && (x.Manner == "" || x.Manner == journal.Afterwards):
		if x.Index == 1 {
			return
		}
		cause = SecondClientWorks
	case x.Manner == journal.Unknown:
		cause = RefusesUnknownMethods
	case x.Manner == journal.Gzip:
		cause = CompressionWorks
	case x.Op == journal.DoRepeat:
		s.pestered = true
		if m.provoked != nil {
			return
		}
	case x.Manner == journal.Long:
		cause = LongCallSurvives
	case x.plain() || slices.Contains([]journal.Op{journal.DoAwait, journal.DoIdle, journal.DoRest, journal.DoHear, journal.DoListen}, x.Op):
		return
	}
	if !slices.Contains(m.provoked, cause) {
		m.provoked = append(m.provoked, cause)
	}
	s.pestered = s.pestered || cause != SecondClientWorks && cause != LongCallSurvives
	if x.Manner != journal.Afterwards {
		m.lastProvocation = x.Probe.Sent
	}
}

func (m *model) end(x *exchange, s *visit) {
	ours := x.Manner != journal.Forged && x.Manner != journal.Borrowed
	x.owed = !x.excused && x.Outcome != journal.Missed && ours && (x.state == live || x.Op == journal.DoOpen)
	x.blame, x.provocation = ServerAnswers, cmp.Or(x.provocation, m.lastProvocation)
	x.interrupted = m.interrupted
	x.provoked = slices.ContainsFunc(m.provoked, func(cause journal.Check) bool { return cause != SecondClientWorks })
	if len(m.provoked) == 1 && (len(m.only) == 0 || slices.Contains(m.only, string(m.provoked[0]))) && !x.crowded {
		x.blame = m.provoked[0]
	}
	m.refused = m.refused || !ours || x.Op == journal.DoUpset || x.Manner == journal.Unknown || x.Manner == journal.Wrong || x.Manner == journal.Early || x.Manner == journal.Large || x.Outcome == journal.Errored && !x.excused || x.Outcome == journal.Rejected && x.Status != 405
	switch ok := x.Outcome == journal.OK; {
	case x.Op == journal.DoOpen && x.Manner != journal.Half && x.Manner != journal.Early && ok && !x.excused:
		s.state, s.since, s.stateful = live, x.At, x.Stateful
	case x.Op == journal.DoDelete && ok:
		s.state, s.since = deleted, x.At
	case x.Op == journal.DoDelete && x.Status == 405:
		s.state = x.state
	case x.Op == journal.DoRestart && ok:
		for _, each := range m.sessions {
			if each.stateful {
				each.state = lost
			}
		}
	case x.Op == journal.DoCancel && ok && m.underWay[x.Of] != nil:
		m.underWay[x.Of].told = cmp.Or(m.underWay[x.Of].told, x.At)
	case x.Op == journal.DoListen && ok:
		s.listening = true
	case x.Op == journal.DoList:
		x.relisted = s.listed != 0 && !m.called && (!ok || s.listed == x.Reply)
		s.listed = x.Reply
	}
	// A server may end a session that has given it trouble.
	if x.owed && x.Status == 404 && x.stateful && x.asks() && x.Manner != journal.Unknown {
		s.state, x.owed, x.evicted = unsure, !s.pestered, x.blame != LongCallSurvives
	}
}

// asks is true of a JSON-RPC request on a session.
func (x *exchange) asks() bool {
	return x.Op == journal.DoPing || x.Op == journal.DoList || x.Op == journal.DoCall || x.Op == journal.DoRequest
}

// plain is true of a request that any server must take in its stride.
func (x *exchange) plain() bool {
	return x.asks() && (x.Manner == "" || x.Manner == journal.Steady || x.Manner == journal.Identity || x.Manner == journal.Afterwards)
}

// broke is true if the step got none of the answers that were allowed.
func (x *exchange) broke() bool {
	switch {
	case !x.owed || !x.asks() && x.Op != journal.DoOpen:
		return false
	// A server may hang up on a request that is too large for it, and a high number may just take long.
	case x.Manner == journal.Large:
		return x.Outcome == journal.TimedOut
	case x.Manner == journal.Raised:
		return x.Outcome == journal.Broken || x.Outcome == journal.Lost
	}
	// Only a tool's trouble can explain a 500.
	failed := crashed(x.Event) || x.Status == 500 && (x.Op == journal.DoPing || x.Op == journal.DoOpen)
	return unanswered(x.Event) || failed || x.Status == 404 && x.stateful && x.Manner != journal.Unknown
}

// afterDelete gives a server a moment to tear a session down, unless it is seen to have.
func (x *exchange) afterDelete() bool {
	const moment = 500 * time.Millisecond
	return x.state == deleted && (x.Status == 404 || x.began-x.since > moment)
}

// aftermathFor picks an ordinary step that broke, if that is the check's to name.
func (x *exchange) aftermathFor(check journal.Check) journal.Step {
	if x.broke() && x.blame == check && (x.plain() || x.Op == journal.DoOpen) {
		return journal.Aftermath
	}
	return ""
}

func trialIf(picked bool) journal.Step {
	if picked {
		return journal.Trial
	}
	return ""
}

func controlIf(picked bool) journal.Step {
	if picked {
		return journal.Control
	}
	return ""
}
