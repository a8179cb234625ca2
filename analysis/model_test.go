package analysis

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// tale writes the events of one history.
type tale struct {
	events []journal.Event
	now    time.Duration
	steps  int
}

func (s *tale) add(e journal.Event) {
	s.now += time.Millisecond
	e.At, e.Probe.History = s.now, 1
	s.events = append(s.events, e)
}

// begin returns what ends the step, with a result that has that hash or with a failure.
func (s *tale) begin(op journal.Op, on string, changes ...func(*journal.Move)) func(outcome journal.Outcome, status int, reply uint32) {
	s.steps++
	move := journal.Move{Index: s.steps, Op: op, On: on, Stateful: true, Question: 1}
	for _, change := range changes {
		change(&move)
	}
	s.add(journal.Event{Kind: journal.Played, Probe: &journal.Probe{Move: new(move), Sent: string(op)}})
	began := s.now
	return func(outcome journal.Outcome, status int, reply uint32) {
		move.Reply = reply
		s.add(journal.Event{Kind: journal.Answered, Outcome: outcome, Status: status, Probe: &journal.Probe{Move: &move, Sent: string(op), Took: s.now - began}})
	}
}

func (s *tale) ok(op journal.Op, on string, changes ...func(*journal.Move)) {
	s.begin(op, on, changes...)(journal.OK, 200, 1)
}

func in(manner journal.Manner) func(*journal.Move) {
	return func(m *journal.Move) { m.Manner = manner }
}
func of(index int) func(*journal.Move) { return func(m *journal.Move) { m.Of = index } }

func TestEachViolationBelongsToTheCheckThatNamesItsCause(t *testing.T) {
	const open, ping, call = journal.DoOpen, journal.DoPing, journal.DoCall
	listens := func(s *tale) {
		s.ok(journal.DoListen, "a")
		s.events[len(s.events)-1].Text = "no"
	}
	steady, afterwards := in(journal.Steady), in(journal.Afterwards)
	hangUp := func(s *tale) {
		end := s.begin(call, "a")
		s.ok(journal.DoHangUp, "a", of(s.steps))
		end(journal.Cancelled, 0, 0)
	}
	wedged := func(s *tale) { s.begin(ping, "a", afterwards)(journal.TimedOut, 0, 0) }
	beside := func(reply, after uint32) func(*tale) {
		return func(s *tale) {
			s.ok(open, "b")
			s.ok(call, "a", steady)
			s.begin(call, "b", steady)(journal.OK, 200, 2)
			end := s.begin(call, "a", steady)
			s.begin(call, "b", steady)(journal.OK, 200, 2)
			end(journal.OK, 200, reply)
			s.begin(call, "a", steady)(journal.OK, 200, after)
		}
	}
	held := func(outcome journal.Outcome, status int) func(*tale) {
		return func(s *tale) {
			end := s.begin(call, "a", in(journal.Long))
			s.now += time.Minute
			end(outcome, 200, 1)
			s.begin(ping, "a", afterwards)(map[int]journal.Outcome{200: journal.OK, 404: journal.Rejected}[status], status, 0)
		}
	}
	rests := func(cpu time.Duration) func(*tale) {
		return func(s *tale) {
			end := s.begin(journal.DoRest, "a")
			s.now += 3 * time.Second
			end(journal.OK, 0, 0)
			s.events[len(s.events)-1].N = int64(cpu)
		}
	}
	traces := func(s *tale) { s.add(journal.Event{Kind: journal.Logged, Text: "Traceback", Probe: &journal.Probe{}}) }
	unrepeated := func(check journal.Check) func(*tale) {
		return func(s *tale) {
			s.add(journal.Event{Kind: journal.Repeated, Text: "it", Probe: &journal.Probe{For: string(check)}})
		}
	}
	exits := func(s *tale) {
		s.add(journal.Event{Kind: journal.ServerExited, Text: "exit status 1", Probe: &journal.Probe{}})
	}
	second := func(s *tale) { s.ok(open, "b") }
	unknown := func(s *tale) { s.begin(journal.DoRequest, "a", in(journal.Unknown))(journal.Errored, 200, 0) }
	runsOn := func(after time.Duration) func(*tale) {
		return func(s *tale) {
			end := s.begin(call, "a", func(m *journal.Move) { m.Usual = time.Second })
			s.now += after
			s.ok(journal.DoCancel, "a", of(s.steps))
			s.now += time.Second - after
			end(journal.OK, 200, 1)
		}
	}
	reopens := func(s *tale) {
		listens(s)
		s.ok(journal.DoDrop, "a", of(s.steps))
		s.begin(journal.DoListen, "a")(journal.Rejected, 404, 0)
		s.events[len(s.events)-1].Method = "GET"
	}
	type parts = []func(*tale)
	for story, c := range map[string]struct {
		parts parts
		want  string
	}{
		"a dropped stream ends its session":    {parts{reopens}, "fail listening-stream-works"},
		"a hang-up had ended it":               {parts{hangUp, reopens}, ""},
		"a second client breaks the first":     {parts{second, wedged}, "fail second-client-works"},
		"an unknown method wedges it":          {parts{unknown, wedged}, "fail refuses-unknown-methods"},
		"a hang-up wedges it":                  {parts{second, hangUp, wedged}, "fail server-answers"},
		"once, and not again":                  {parts{hangUp, wedged, unrepeated(ServerAnswers)}, "warn server-answers"},
		"a crash explains the rest":            {parts{second, wedged, traces, exits, unrepeated(ServerStaysUp)}, "fail server-stays-up"},
		"a call that was given up is not owed": {parts{hangUp}, ""},
		"it may end a session that hung up":    {parts{hangUp, func(s *tale) { s.begin(ping, "a")(journal.Rejected, 404, 0) }}, ""},
		"but not a bystander's":                {parts{second, func(s *tale) { s.ok(journal.DoDelete, "b"); s.begin(ping, "a")(journal.Rejected, 404, 0) }}, "fail server-answers"},
		"a deleted session owes nothing":       {parts{func(s *tale) { end := s.begin(call, "a"); s.ok(journal.DoDelete, "a"); end(journal.Lost, 200, 0) }}, ""},
		"a lost one gets 404":                  {parts{func(s *tale) { s.ok(journal.DoRestart, ""); s.begin(ping, "a")(journal.Rejected, 400, 0) }}, "fail lost-session-gets-404"},
		"it may hang up on a large request":    {parts{func(s *tale) { s.begin(call, "a", in(journal.Large))(journal.Broken, 0, 0) }}, ""},
		"a raised call may take long":          {parts{func(s *tale) { s.begin(call, "a", in(journal.Raised))(journal.TimedOut, 0, 0) }}, ""},
		"but must not be cut":                  {parts{func(s *tale) { s.begin(call, "a", in(journal.Raised))(journal.Broken, 0, 0) }}, "fail server-answers"},
		"a second stream may be refused":       {parts{listens, func(s *tale) { s.begin(journal.DoListen, "a")(journal.Rejected, 409, 0) }}, ""},
		"its own answer":                       {parts{beside(1, 1)}, ""},
		"another's answer":                     {parts{beside(2, 1)}, "fail same-beside-others"},
		"the other got this one's": {parts{second, func(s *tale) {
			s.ok(call, "a", steady)
			s.begin(call, "b", steady)(journal.OK, 200, 2)
			end := s.begin(call, "a", steady)
			s.ok(call, "b", steady)
			end(journal.OK, 200, 1)
			s.ok(call, "a", steady)
		}}, "fail same-beside-others"},
		"some other answer":                      {parts{beside(3, 1)}, "warn same-beside-others"},
		"an answer that was not steady":          {parts{beside(3, 3)}, ""},
		"a long call that is answered":           {parts{held(journal.OK, 200)}, ""},
		"a long call that is cut":                {parts{held(journal.Broken, 200)}, "warn long-call-survives"},
		"a session that expires within a minute": {parts{held(journal.OK, 404)}, "warn long-call-survives"},
		"cancellations that are ignored":         {parts{runsOn(250 * time.Millisecond), runsOn(250 * time.Millisecond)}, "warn cancel-stops-work"},
		"or that overtake their calls":           {parts{runsOn(0), runsOn(0)}, ""},
		"an exit that leaves a child":            {parts{func(s *tale) { s.ok(journal.DoCloseStdin, "a"); s.events[len(s.events)-1].Probe.Children = 1 }}, "warn exits-when-asked"},
		"silence before a handshake": {parts{func(s *tale) {
			s.ok(journal.DoOpen, "b", in(journal.Early))
			s.ok(journal.DoList, "b", in(journal.Early))
			s.events[len(s.events)-1].Outcome = journal.TimedOut
		}}, "warn refuses-unknown-methods"},
		"too long to try again":        {parts{hangUp, wedged, unrepeated(ServerAnswers), func(s *tale) { s.events[len(s.events)-1].N = journal.NotTried }}, "warn server-answers"},
		"at rest":                      {parts{rests(30 * time.Millisecond)}, ""},
		"spinning":                     {parts{hangUp, rests(2 * time.Second)}, "warn idle-is-quiet"},
		"writing at rest":              {parts{rests(0), func(s *tale) { s.events[len(s.events)-1].Probe.Bytes = 3e6 }}, "warn idle-is-quiet"},
		"a result that does not fit":   {parts{func(s *tale) { s.ok(call, "a", func(m *journal.Move) { m.Misfit = "no note" }) }}, "fail replies-match-schema"},
		"a trace after a hang-up":      {parts{hangUp, traces}, "warn clean-stderr"},
		"a text that comes back whole": {parts{func(s *tale) { s.ok(call, "a", func(m *journal.Move) { m.Repeats = true }) }}, ""},
		"or garbled":                   {parts{func(s *tale) { s.ok(call, "a", func(m *journal.Move) { m.Repeats, m.Garbled = true, true }) }}, "warn text-stays-whole"},
		"a trace after a refusal":      {parts{unknown, traces}, ""},
	} {
		s := &tale{}
		s.ok(open, "a")
		for _, part := range c.parts {
			part(s)
		}
		s.add(journal.Event{Kind: journal.HistoryEnded, Outcome: journal.OK, Probe: &journal.Probe{}})
		var got []string
		for _, found := range Findings(Setup{Upstreams: []Upstream{{}}, Probes: true, Audit: ServerAudit, Timeout: time.Second}, s.events) {
			got = append(got, string(found.Verdict)+" "+found.Name)
			if len(found.Evidence) == 0 || found.Fix == "" {
				t.Errorf("%s: %s lacks its evidence or its fix", story, found.Name)
			}
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", story, got, c.want)
		}
	}
}

func TestCallsInTurnStayOnOneSessionBehindAGateway(t *testing.T) {
	calls := func(on string, sessions ...int64) func(*tale) {
		return func(s *tale) {
			for _, session := range sessions {
				s.ok(journal.DoCall, on, func(m *journal.Move) { m.Behind = session })
			}
		}
	}
	for story, c := range map[string]struct {
		parts []func(*tale)
		want  results.Verdict
	}{
		"one session":               {[]func(*tale){calls("a", 1, 1, 1)}, results.Pass},
		"a pool of sessions":        {[]func(*tale){calls("a", 1, 2, 1)}, results.Warn},
		"one for each client":       {[]func(*tale){func(s *tale) { s.ok(journal.DoOpen, "b") }, calls("a", 1), calls("b", 2), calls("a", 1)}, results.Pass},
		"a new one after a fault":   {[]func(*tale){calls("a", 1), func(s *tale) { s.ok(journal.DoUpset, "") }, calls("a", 2)}, results.Skipped},
		"a server without sessions": {[]func(*tale){calls("a", 0, 0)}, results.Skipped},
	} {
		t.Run(story, func(t *testing.T) {
			s := &tale{}
			s.ok(journal.DoOpen, "a")
			for _, part := range c.parts {
				part(s)
			}
			s.add(journal.Event{Kind: journal.HistoryEnded, Outcome: journal.OK, Probe: &journal.Probe{}})
			h := newHistory(func(s *Setup) { s.Probes, s.Front, s.Upstreams[0].BuiltIn = true, true, false })
			for _, e := range s.events {
				h.add(e)
			}
			h.want(t, string(KeepsSessionState), c.want, "")
		})
	}
}

func TestACallMayEndBeforeItsCancellationIsAcknowledged(t *testing.T) {
	s := &tale{}
	s.ok(journal.DoOpen, "a")
	end := s.begin(journal.DoCall, "a", func(m *journal.Move) { m.Usual = time.Second })
	s.now += time.Second / 4
	acknowledge := s.begin(journal.DoCancel, "a", of(s.steps))
	end(journal.Lost, 202, 0)
	acknowledge(journal.OK, 202, 0)
	s.add(journal.Event{Kind: journal.HistoryEnded, Outcome: journal.OK, Probe: &journal.Probe{}})
	h := probing("")
	began := h.now
	for _, e := range s.events {
		h.now = began + e.At
		h.add(e)
	}
	h.want(t, string(CancelStopsWork), results.Pass, "gave no result")
}

func TestReadsAndOutagesAreQuietToo(t *testing.T) {
	for want, probe := range map[string]journal.Probe{
		"each call of find, which only reads, writes 5.0 MB": {Step: journal.Called, Tool: "find", Bytes: 5e6},
		"with its backend down, it used 33% of a core":       {Step: journal.Aftermath, Took: 3 * time.Second},
	} {
		h := probing("")
		probe.For = string(IdleIsQuiet)
		h.add(journal.Event{Kind: journal.Probed, Outcome: journal.OK, N: int64(probe.Took / 3), Probe: &probe})
		h.want(t, string(IdleIsQuiet), results.Warn, want)
	}
}

func TestAnEvictionIsAFindingOnlyIfItShowsOnAFreshServer(t *testing.T) {
	for repeats, want := range []results.Verdict{results.Skipped, results.Fail} {
		s := &tale{}
		s.ok(journal.DoOpen, "a")
		s.begin(journal.DoPing, "a", in(journal.Afterwards))(journal.Rejected, 404, 0)
		s.add(journal.Event{Kind: journal.Repeated, N: int64(repeats), Text: "it", Probe: &journal.Probe{For: string(ServerAnswers)}})
		s.add(journal.Event{Kind: journal.HistoryEnded, Outcome: journal.OK, Probe: &journal.Probe{}})
		h := probing("")
		for _, e := range s.events {
			h.add(e)
		}
		h.want(t, string(ServerAnswers), want, "")
	}
}

func TestAStoryLeavesOutWhatWentWellAfterwards(t *testing.T) {
	s := &tale{}
	s.ok(journal.DoOpen, "a")
	s.ok(journal.DoPing, "a", in(journal.Afterwards))
	s.begin(journal.DoOpen, "new", in(journal.Afterwards))(journal.Rejected, 500, 0)
	want := []results.Turn{{Session: "a", Words: "open"}, {Session: "new", Words: "open"}, {Session: "new", FromServer: true, Words: "HTTP 500"}}
	if got := Tell(s.events); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
