package explore

// This file says what is new about a history, before it is played.

import (
	"cmp"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
)

// situation is a kind of step, in some circumstance or in any.
type situation struct {
	modern             bool
	kind, circumstance string
}

// What a new situation is worth. Most bugs need one kind of step, many need it in one circumstance, and few need more.
const forKind, forCalm, forCircumstance, forTool, forPair = 100, 20, 3, 3, 1

// Every move is made once before any is varied.
const forMove = 10 * forKind

// A step that meets a tool at work meets the server's own code, and is worth more than one that meets only its SDK.
const forWork = 3

// forecast follows a history as a sound server would take it.
type forecast struct {
	// situations has the worth of each, and now is how long the steps so far take.
	situations map[situation]int
	now        time.Duration

	revision string
	named    map[string]*begun
	sessions map[string]*standing
	// upset is true once a step has asked more of the server than one client that calls and waits.
	upset bool
	// last is the previous step's kind and session, and kinds counts them all.
	lastKind, lastSession string
	kinds                 map[string]int
}

// begun is a step that is not waited for.
type begun struct {
	play.Step
	at time.Duration
	// over is true once it has been waited for, given up or dropped, and overtaken once its session has made a later call.
	over, overtaken bool
}

// standing is a session's. state is "" while there is nothing to say of it.
type standing struct {
	user  int
	state string
	since time.Duration
}

// foresee returns a history's situations, and about how long it takes.
func (s *search) foresee(h play.History) (map[situation]int, time.Duration) {
	f := forecast{situations: map[situation]int{}, revision: h.Revision, named: map[string]*begun{}, sessions: map[string]*standing{}, kinds: map[string]int{}}
	var extra time.Duration
	for _, step := range h.Steps {
		f.take(step)
		switch step.Do {
		case journal.DoSignal, journal.DoCloseStdin:
			extra += s.Startup
			if s.lingers() {
				extra += journal.ExitWithin
			}
		case journal.DoStall:
			extra += time.Duration(step.For)
		case journal.DoRestart, journal.DoUpset:
			extra += s.Startup
		}
	}
	for _, b := range f.named {
		f.now = max(f.now, b.at+time.Duration(b.Usual))
	}
	// On stdio each change of revision or of handshake costs a process.
	if s.Stdio && (h.Revision != s.lastRevision || h.Steps[0].Manner != "") {
		extra += s.Startup
	}
	return f.situations, f.now + extra
}

func (f *forecast) take(step play.Step) {
	of, session := f.named[step.Of], step.Session()
	if of != nil {
		session = of.Session()
	}
	switch step.Do {
	case journal.DoIdle:
		f.now += time.Duration(step.For)
		return
	case journal.DoAwait:
		f.now, of.over = max(f.now, of.at+time.Duration(of.Usual)), true
		return
	case journal.DoOpen:
		f.sessions[session] = &standing{user: step.User}
	}
	if len(f.sessions) > 1 || step.Do != journal.DoOpen || step.Manner != "" {
		f.note(step, of, session)
	}
	f.apply(step, of, session)
}

func (f *forecast) note(step play.Step, of *begun, session string) {
	kind, subject := kindOf(step), cmp.Or(step.Tool, step.Method)
	times := 1
	if step.Do == journal.DoCall || of != nil && of.Do == journal.DoCall && (f.moment(of) == midCall || step.Do == journal.DoResume) {
		times = forWork
	}
	switch {
	case of != nil && of.Do == journal.DoOpen:
		kind += " handshake"
	case of != nil && of.Do != journal.DoListen:
		kind, subject = kind+" "+f.moment(of), cmp.Or(of.Tool, of.Method)
	case step.Times > 1:
		kind += " piled up"
	case step.Name != "":
		kind += " begun"
	}
	add := func(worth int, circumstance string, holds bool) {
		if holds {
			f.situations[situation{f.revision == bare.Modern, kind, circumstance}] = times * worth
		}
	}
	own := f.sessions[session]
	add(forCalm, "calm", !f.upset)
	add(forCalm, "again", f.kinds[kind] > 0)
	add(forCalm, "overtaken", of != nil && of.overtaken)
	// How a client writes its ids matters only to what names one.
	marked := own.state != "" && (own.state != string(journal.TextIDs) || step.Do == journal.DoCancel)
	// A step on a session that is over, or was never whole, shows little of what it does on a sound one.
	add(forKind, "", !marked)
	add(forKind/2, own.state, marked && (own.state == "lost" || own.state == "deleted"))
	add(forCalm, own.state, marked && own.state != "lost" && own.state != "deleted")
	add(forCircumstance, "long "+own.state, marked && f.now-own.since > 2*play.Settle)
	add(forTool, "of "+subject, subject != "")
	add(forCircumstance, "of "+subject+string(step.Args), step.Manner == journal.Wrong)
	add(forPair, "after "+f.lastKind+" "+f.revision, session == f.lastSession)
	add(forPair, "after another's "+f.lastKind+" "+f.revision, session != f.lastSession)
	running := 0
	for _, b := range f.named {
		if b == of || b.over || b.Do != journal.DoListen && f.now > b.at+time.Duration(b.Usual) {
			continue
		}
		whose := "its own "
		if other := f.sessions[b.Session()]; other.user != own.user {
			whose = "another user's "
		} else if other != own {
			whose = "another session's "
		}
		add(forCircumstance, whose+string(b.Do), true)
		add(forCalm, "a stream", b.Do == journal.DoListen)
		// Few histories can end so.
		add(forKind, "a stream", b.Do == journal.DoListen && step.Do == journal.DoSignal)
		if b.Do != journal.DoListen {
			running++
		}
	}
	add(forCalm, "a few", running >= 2)
	add(forCalm, "a crowd", running >= 6)
	add(forCircumstance, "a throng", running >= 20)
	f.lastKind, f.lastSession = kind, session
	f.kinds[kind]++
}

const midCall = "in mid-call"

// moment is how far a request has got.
func (f *forecast) moment(b *begun) string {
	switch age, usual := f.now-b.at, time.Duration(b.Usual); {
	case b.over:
		return "afterwards"
	case age == 0:
		return "at once"
	case age < usual/8 || usual == 0:
		return "early"
	case age < usual/2:
		return midCall
	}
	return "as it ends"
}

func (f *forecast) apply(step play.Step, of *begun, session string) {
	f.upset = f.upset || !ordinary(step) && step.Do != journal.DoListen && step.Manner != journal.Identity && (step.Do != journal.DoOpen || len(f.sessions) > 1)
	for _, b := range f.named {
		b.overtaken = b.overtaken || step.Do == journal.DoCall && b.Do != journal.DoListen && b.Session() == session
		b.over = b.over || b == of || step.Do == journal.DoRestart || (step.Do == journal.DoDelete || step.Do == journal.DoLeave) && b.Session() == session
	}
	if step.Name != "" {
		f.named[step.Name] = &begun{Step: step, at: f.now}
	} else {
		f.now += time.Duration(step.Usual)
	}
	for name, each := range f.sessions {
		switch own := name == session; {
		case step.Do == journal.DoRestart:
			each.state, each.since = "lost", f.now
		case own && step.Do == journal.DoDelete:
			each.state, each.since = "deleted", f.now
		case own && step.Do == journal.DoDrop:
			each.state, each.since = "dropped", f.now
		case own && (step.Do == journal.DoCloseStdout || step.Do == journal.DoCloseStderr):
			each.state, each.since = each.state+string(step.Do), f.now
		case own && step.Do == journal.DoOpen:
			each.state, each.since = string(step.Manner), f.now
		}
	}
}
