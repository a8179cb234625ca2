package leave

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/toolschema"
)

const (
	// PerTool and InAll cap the real calls of tools that reach another machine.
	PerTool, InAll = 3, 30
	// closeLooks is how many of a tool's successes are watched from start to end. After them Eyes.Watch will do.
	closeLooks = 2
	// giveUpAfter is how many errors in a row, from a service that worked, are taken for a quota that is used up.
	giveUpAfter = 5

	lookEvery = 2 * time.Millisecond
)

// Eyes show whether a call reaches another machine. All are optional.
type Eyes struct {
	// Sockets names the server's connections to other machines. With none, or an error, it cannot be watched.
	Sockets func() ([]string, error)
	// Watch has strayed called for each new one of those from now on, between calls too.
	Watch func(strayed func())
	// Calling tells the proxy behind the server of a call.
	Calling func(tool string) (end func() Proxied)
	// Replays reports whether that proxy answers all of a tool's requests from memory.
	Replays func(tool string) bool
	// Renews reports whether every call of a tool so far has fetched a token through it.
	Renews func(tool string) bool
}

// Proxied is what the proxy behind the server saw of a call.
type Proxied struct {
	// Real and Replayed say that a request reached another machine, and that one was answered from memory.
	Real, Replayed bool
	// Hindered says that it failed because of the proxy, which now stands aside.
	Hindered bool
	// Refused says that the proxy's own cap kept a request back.
	Refused bool
}

// Outcome is what came of a call.
type Outcome struct {
	// OK is a success, and Errored an error that the server sent. Text is its words.
	OK, Errored bool
	Text        string
}

// Passage is what the gate knows of a call that it let through.
type Passage struct {
	Proxied
	// Outside is true if the answer depended on another machine, so that an error may be no fault of the server's.
	Outside bool
}

// Gate is what every call of a tool that mcpquake chose must pass. It may be used from several goroutines.
type Gate struct {
	terms Terms
	eyes  Eyes

	mu      sync.Mutex
	tools   map[string]*account
	sockets map[string]bool
	real    int
	// latest is when a call last began.
	latest time.Time
}

// account is one tool's. Its Gate's mu guards it.
type account struct {
	toolschema.Tool
	uncapped bool
	// real counts the calls that reached another machine or may have, with those under way.
	real int
	// seen is true once it has reached another machine through the proxy, and roundUs past it.
	seen, roundUs bool
	// watched counts the successes that were watched closely, and blind says that it could not be.
	watched int
	blind   bool
	// suspect has its next call watched.
	suspect bool
	// underWay and ended count its calls.
	underWay, ended       int
	firstEnded, lastEnded time.Time
	// successes counts them all.
	successes int64
	errors    int
	words     string
}

// NewGate guards a catalogue. A tool that is not in it is never let through.
func NewGate(terms Terms, tools []toolschema.Tool, eyes Eyes) *Gate {
	g := &Gate{terms: terms, eyes: eyes, tools: map[string]*account{}, sockets: map[string]bool{}}
	for _, tool := range tools {
		g.tools[tool.Name] = &account{Tool: tool, uncapped: slices.Contains(terms.Named, tool.Name), blind: eyes.Sockets == nil}
	}
	if eyes.Watch != nil {
		eyes.Watch(g.Strayed)
	}
	return g
}

// Lift takes the cap off a tool, because the user asked for load and that goes to it. It gives no leave.
func (g *Gate) Lift(tool string) {
	g.with(tool, func(a *account) { a.uncapped = true })
}

// LookAgain watches the tool's next call closely, since other arguments may take it elsewhere.
func (g *Gate) LookAgain(tool string) {
	g.with(tool, func(a *account) { a.suspect = true })
}

// Free reports whether a tool may be called any number of times.
func (g *Gate) Free(tool string) (free bool) {
	g.settle(tool, 1)
	g.with(tool, func(a *account) { free = g.refuse(a) == nil && (a.uncapped || a.successes > 0 && !g.remote(a)) })
	return free
}

// Cheap is Free, unless the calls are known to reach another machine, which the user may have to pay for.
func (g *Gate) Cheap(tool string) (cheap bool) {
	g.with(tool, func(a *account) { cheap = !a.reaches() || !g.remote(a) })
	return cheap && g.Free(tool)
}

// Successes counts a tool's.
func (g *Gate) Successes(tool string) (n int64) {
	g.with(tool, func(a *account) { n = a.successes })
	return n
}

// Reaches reports whether a tool says that it reaches another machine, or was seen to.
func (g *Gate) Reaches(tool string) (reaches bool) {
	g.with(tool, func(a *account) { reaches = a.reaches() })
	return reaches
}

// RoundUs reports whether a tool was seen to reach another machine past the proxy.
func (g *Gate) RoundUs(tool string) (round bool) {
	g.with(tool, func(a *account) { round = a.roundUs })
	return round
}

// Refuse says why the tool's next call would be held back, or returns nil.
func (g *Gate) Refuse(tool string) *Refusal {
	refusal := &Refusal{Unmarked, "the server does not list it", ""}
	g.with(tool, func(a *account) { refusal = g.refuse(a) })
	return refusal
}

// Cap says what keeps a tool from being Free.
func (g *Gate) Cap(tool string) *Refusal {
	refusal := g.Refuse(tool)
	if refusal == nil {
		g.with(tool, func(a *account) { refusal = a.capped() })
	}
	return refusal
}

func (g *Gate) with(tool string, f func(*account)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if a := g.tools[tool]; a != nil {
		f(a)
	}
}

func (g *Gate) remote(a *account) bool {
	if !a.roundUs && g.eyes.Replays != nil && g.eyes.Replays(a.Name) {
		return false
	}
	return a.reaches() || a.blind && !a.ClosedWorld
}

// counts reports whether the next call is to be taken for a real one until it is seen not to be.
func (g *Gate) counts(a *account) bool {
	return !a.uncapped && (g.remote(a) || a.watched == 0 && !a.ClosedWorld)
}

func (g *Gate) refuse(a *account) *Refusal {
	if refusal := g.terms.Refuse(a.Tool); refusal != nil {
		return refusal
	}
	switch {
	case a.errors >= giveUpAfter:
		return &Refusal{Exhausted, fmt.Sprintf("%s worked and then failed %d times in a row, as when a quota is used up: %s", a.Name, giveUpAfter, a.words), ""}
	case !g.counts(a):
		return nil
	case a.real >= PerTool:
		return a.capped()
	case g.real >= InAll:
		return Spent()
	}
	return nil
}

// Spent is the refusal of a call once the real ones of all tools together have been made.
func Spent() *Refusal {
	return &Refusal{Capped, fmt.Sprintf("the %d calls that may reach other machines are used up", InAll), "name it with --tool"}
}

func (a *account) reaches() bool { return a.OpenWorld || a.seen || a.roundUs }

func (a *account) capped() *Refusal {
	why := "it reaches another machine"
	switch {
	case a.seen || a.roundUs:
	case a.OpenWorld:
		why = "it says that it reaches other machines"
	default:
		why = "it may reach other machines unseen"
	}
	return &Refusal{Capped, fmt.Sprintf("%s, so it gets %d calls", why, PerTool), "name it with --tool for more"}
}

type provoking struct{}

// Provoking marks calls that are meant to fail, so that their errors are not taken for a quota's.
func Provoking(ctx context.Context) context.Context { return context.WithValue(ctx, provoking{}, true) }

// Pass calls send, unless the tool lacks leave or has had its calls.
func (g *Gate) Pass(ctx context.Context, tool string, send func() Outcome) (Passage, *Refusal) {
	g.settle(tool, PerTool)
	var counted, closely, glanced bool
	refusal := &Refusal{Unmarked, "the server does not list it", ""}
	g.with(tool, func(a *account) {
		if refusal = g.refuse(a); refusal != nil {
			return
		}
		counted, closely = g.counts(a), a.watched < closeLooks && !a.roundUs
		glanced, a.suspect = a.suspect || counted, false
		a.underWay++
		g.latest = time.Now()
		if counted {
			g.count(a, 1)
		}
	})
	if refusal != nil {
		return Passage{}, refusal
	}

	endProxied := func() Proxied { return Proxied{} }
	if g.eyes.Calling != nil {
		endProxied = g.eyes.Calling(tool)
	}
	endWatch := g.watch(closely, glanced)
	outcome := send()
	sight := endWatch()
	passage := Passage{Proxied: endProxied()}

	g.with(tool, func(a *account) {
		a.underWay, a.ended, a.lastEnded = a.underWay-1, a.ended+1, time.Now()
		a.firstEnded = cmp.Or(a.firstEnded, a.lastEnded)
		a.seen, a.roundUs = a.seen || passage.Real, a.roundUs || sight == reached
		if closely && sight != unseen {
			a.blind = sight == blind
		}
		if closely && outcome.OK {
			a.watched++
		}
		fromMemory := (passage.Replayed || passage.Hindered || passage.Refused) && !passage.Real && !a.roundUs
		real := passage.Real || g.remote(a) && !fromMemory
		switch {
		case counted && !real:
			g.count(a, -1)
		case !counted && real && !a.uncapped:
			g.count(a, 1)
		}
		passage.Outside = real && a.reaches()
		if outcome.OK {
			a.successes++
		}
		switch {
		case outcome.OK && a.errors < giveUpAfter:
			a.errors = 0
		case outcome.Errored && passage.Outside && a.successes > 0 && ctx.Value(provoking{}) == nil:
			a.errors, a.words = a.errors+1, outcome.Text
		}
	})
	return passage, nil
}

func (g *Gate) count(a *account, n int) {
	a.real += n
	g.real += n
}

// sight is what the server's sockets showed of a call.
type sight int

const (
	unseen sight = iota
	blind
	stayed
	reached
)

// watch looks at the sockets all through a call, if it is one of the first or a doubtful one.
func (g *Gate) watch(closely, glanced bool) (end func() sight) {
	if g.eyes.Sockets == nil {
		return func() sight { return blind }
	}
	if !closely && !glanced {
		return func() sight { return unseen }
	}
	done, saw := make(chan struct{}), make(chan sight)
	go func() {
		most, began := blind, time.Now()
		for over := false; !over && most != reached; {
			select {
			case <-done:
				over = true
			case <-time.After(max(lookEvery, time.Since(began)/10)):
			}
			// A connection that is already open may carry a tool's first calls too.
			most = max(most, g.look(closely))
		}
		saw <- most
	}()
	return func() sight {
		close(done)
		return <-saw
	}
}

func (g *Gate) look(oldToo bool) sight {
	sockets, err := g.eyes.Sockets()
	if err != nil {
		return blind
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	saw := stayed
	for _, socket := range sockets {
		if oldToo || !g.sockets[socket] {
			g.sockets[socket], saw = true, reached
		}
	}
	return saw
}
