package analysis

import (
	"slices"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// clientCase is a few events, and what one check must make of them.
type clientCase struct {
	name    string
	verdict results.Verdict
	words   string
	// play begins once session 1 has served a call, unless it begins anew with p.given. The arm ends after it.
	play func(p *player)
}

// runClientCases also demands a pass, a failure and a case with nothing to judge.
func runClientCases(t *testing.T, check string, cases []clientCase) {
	t.Helper()
	var seen []results.Verdict
	for _, c := range cases {
		seen = append(seen, c.verdict)
		t.Run(c.name, func(t *testing.T) {
			p := &player{history: underLoad()}
			if c.play(p); !p.ended {
				p.end()
			}
			p.want(t, check, c.verdict, c.words)
		})
	}
	unjudged := slices.Contains(seen, results.Skipped) || slices.Contains(seen, results.Inconclusive)
	if !slices.Contains(seen, results.Pass) || !slices.Contains(seen, results.Fail) || !unjudged {
		t.Errorf("the cases of %s give only %v", check, seen)
	}
}

// player adds the steps that the cases of the client's checks share.
type player struct {
	*history
	// ended is true if the case has ended the arm itself.
	ended bool
}

func (p *player) given(adjust ...func(*Setup)) { p.history = underLoad(adjust...) }

// givenNoCall begins anew, before any handshake.
func (p *player) givenNoCall(adjust ...func(*Setup)) {
	p.history = newHistory(adjust...)
	p.note(journal.LoadBegan)
}

func (p *player) givenStdio(adjust ...func(*Setup)) {
	p.givenNoCall(append(adjust, func(s *Setup) { s.Upstreams[0].Stdio = true })...)
	p.call(p.spawn())
}

func foreignClient(s *Setup) { s.Foreign, s.Upstreams[0].Identified = true, false }
func perCallClient(s *Setup) { s.Policy = PerCall }

func (p *player) note(kind journal.Kind) { p.add(journal.Event{Kind: kind}) }

func (p *player) nothing() {}

func (p *player) spawn() int64 {
	p.sessions++
	p.add(journal.Event{Kind: journal.Spawned, Session: p.sessions})
	p.exchange(journal.Event{Method: initialize, Session: p.sessions}, journal.OK)
	p.exchange(journal.Event{Method: initialized, Session: p.sessions}, journal.OK)
	return p.sessions
}

// pending starts a call and delivers it, with the revision in its header.
func (p *player) pending(revision string) journal.Event {
	call := p.start()
	request := journal.Event{Kind: journal.Request, Method: "tools/call", Call: call, Session: p.sessions, RPC: uint32(call), Text: revision}
	p.add(request)
	return request
}

func (p *player) reply(request journal.Event, outcome journal.Outcome) {
	request.Kind, request.Outcome, request.Text = journal.Reply, outcome, ""
	p.add(request)
}

// attempt is a whole call on the latest session: what the wire saw, and what the caller did.
func (p *player) attempt(wire, caller journal.Outcome) {
	p.send(p.start(), p.sessions, wire)
	p.finish(p.calls, caller)
}

// unanswered is a call that is never sent, and times out.
func (p *player) unanswered(meanwhile func()) {
	call := p.start()
	meanwhile()
	p.wait(2 * time.Second)
	p.finish(call, journal.TimedOut)
}

func (p *player) stall(lasted time.Duration) {
	p.add(journal.Event{Kind: journal.Stalled, N: int64(lasted)})
}

func (p *player) interrupt() {
	p.note(journal.LoadEnded)
	p.add(journal.Event{Kind: journal.ArmEnded, Outcome: journal.Cancelled})
	p.ended = true
}

func (p *player) repeat(times int, step func()) {
	for range times {
		step()
	}
}
