package explore

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Repertoire is what a client may do to one server.
type Repertoire struct {
	Revisions []string
	// Stdio and Streamable name the transport; with neither it is HTTP+SSE. Stateful is true if it issues session ids.
	Stdio, Streamable, Stateful bool
	// Several is true if it takes more than one client. With Strangers, its Users have tokens that it tells apart.
	Several, Strangers bool
	Users              int
	// Ours is true if its process may be ended. Gentle leaves out whatever an ordinary client would not do.
	Ours, Gentle bool
	// Calls may be made at will. Extremes are those that are Large or Raised, and Requests all else that it offers.
	Calls, Extremes, Requests []play.Step
	// Mistakes are requests that it must refuse.
	Mistakes []play.Step
	// Upsets are the faults that may strike behind a gateway.
	Upsets []string
	// Patience bounds the work that is under way at once, which a server may do in turn.
	Patience time.Duration
	// Startup is about how long a new process takes.
	Startup time.Duration
}

// draft is a history that is being drawn, with just enough of its state to keep the steps legal.
type draft struct {
	*search
	random *rand.Rand
	play.History
	// live, half and ended are sessions: that work, whose handshake is not complete, and whose id has been deleted or lost.
	live, half, ended []string
	// running are calls that have not been waited for, done those that are over, and streams those that are open.
	running, done, streams []play.Step
	sessions, names        int
	// moves has the index of each that it has made.
	moves []int
	// abandoned is true once a client has given something up, and over once nothing can follow.
	abandoned, over bool
}

// draw gives the same history for the same choices, as long as nothing new is to be avoided.
func (s *search) draw(choices []uint64) *draft {
	d := &draft{search: s, random: rand.New(rand.NewPCG(choices[0], 0)), live: []string{play.First}, sessions: 1}
	d.Revision = pick(d.random, s.Revisions)
	d.add(play.On(play.First, journal.DoOpen))
	if d.random.IntN(6) == 0 {
		d.openOddly()
	}
	for _, choice := range choices[1:] {
		d.random = rand.New(rand.NewPCG(choice, 0))
		for tries, made := 0, false; tries < 20 && !d.over && !made; tries++ {
			i, first := d.pickMove(), len(d.Steps) == 1 && d.Steps[0].Manner == ""
			made = (first || !moves[i].leads || s.made[i]) && d.make(moves[i])
			if made {
				d.moves = append(d.moves, i)
			}
		}
		if len(d.Upsets) > 0 && !d.over && d.random.IntN(3) == 0 {
			d.make(move{add: (*draft).upset})
		}
	}
	if d.abandoned && !d.over {
		d.make(move{serves: analysis.IdleIsQuiet, add: (*draft).rest})
	}
	return d
}

// openOddly changes the first handshake. Over HTTP the further sessions stop half-way or declare more; stdio has only this one.
func (d *draft) openOddly() {
	first := d.Steps[0].In(pick(d.random, []journal.Manner{journal.TextIDs, journal.Half, journal.Capable}))
	if d.avoided[kindOf(first)] || first.Manner != journal.TextIDs && (!d.Stdio || !d.Ours || d.modern()) {
		return
	}
	d.Steps[0] = first
	if first.Manner != journal.TextIDs {
		d.goOn(first)
		d.endStdio()
	}
}

// make adds a move's steps, unless it does not apply or is to be avoided.
func (d *draft) make(m move) bool {
	if m.rough && d.Gentle || m.serves != "" && d.found[m.serves] {
		return false
	}
	before := *d
	for _, list := range []*[]string{&d.live, &d.half, &d.ended} {
		*list = slices.Clone(*list)
	}
	d.running, d.done, d.streams = slices.Clone(d.running), slices.Clone(d.done), slices.Clone(d.streams)
	var work time.Duration
	fits := m.add(d)
	for _, call := range d.running {
		work += d.takes(call)
	}
	if fits && work <= d.Patience && !slices.ContainsFunc(d.Steps[len(before.Steps):], func(step play.Step) bool { return d.avoided[kindOf(step)] }) {
		return true
	}
	*d = before
	return false
}

// takes is the work that a request is expected to be. Only a call has been timed by itself.
func (d *draft) takes(request play.Step) time.Duration {
	if request.Do != journal.DoCall {
		return d.listing
	}
	return time.Duration(request.Usual)
}

func pick[T any](random *rand.Rand, among []T) (one T) {
	if len(among) == 0 {
		return one
	}
	return among[random.IntN(len(among))]
}

// take removes one at random, and returns it.
func take[T any](random *rand.Rand, among *[]T) (one T, found bool) {
	if len(*among) == 0 {
		return one, false
	}
	i := random.IntN(len(*among))
	one = (*among)[i]
	*among = slices.Delete(*among, i, i+1)
	return one, true
}

var abandoning = []journal.Op{journal.DoCancel, journal.DoHangUp, journal.DoTear, journal.DoDrop, journal.DoDelete, journal.DoLeave, journal.DoUpset}

func (d *draft) add(steps ...play.Step) bool {
	for _, step := range steps {
		d.abandoned = d.abandoned || slices.Contains(abandoning, step.Do)
	}
	d.Steps = append(d.Steps, steps...)
	return true
}

func (d *draft) modern() bool { return d.Revision == bare.Modern }

// identified is true if the history's sessions have ids.
func (d *draft) identified() bool { return d.Stateful && !d.modern() }

func (d *draft) name() string {
	d.names++
	return fmt.Sprint("x", d.names)
}

// on adds steps on one live session.
func (d *draft) on(steps ...play.Step) bool {
	session := pick(d.random, d.live)
	for _, step := range steps {
		if session == "" || step.Do == "" {
			return false
		}
		if step.Of == "" && step.Do != journal.DoIdle {
			step.On = session
		}
		d.add(step)
	}
	return true
}

// call is a zero step if there is none that fits. Slow ones cost time, so they are drawn less often.
func (d *draft) call(fits func(play.Step) bool) play.Step {
	calls := slices.DeleteFunc(slices.Clone(d.Calls), func(call play.Step) bool { return fits != nil && !fits(call) })
	call := pick(d.random, calls)
	if other := pick(d.random, calls); other.Usual < call.Usual {
		return other
	}
	return call
}

func isSlow(call play.Step) bool { return time.Duration(call.Usual) >= journal.SlowCall }

// begin starts a call on a live session, and leaves it running.
func (d *draft) begin(call play.Step) (play.Step, bool) {
	if !d.on(call.Named(d.name())) {
		return call, false
	}
	call = d.Steps[len(d.Steps)-1]
	d.running = append(d.running, call)
	return call, true
}

// victims are up to n running calls to do something to, at some moment of them. They are then no longer counted as running.
func (d *draft) victims(n int) (calls []play.Step) {
	if len(d.running) < n || d.random.IntN(2) == 0 {
		call := pick(d.random, slices.Concat(d.Calls, d.Calls, d.Calls, d.Extremes, d.Requests, []play.Step{list}))
		if slow := d.call(isSlow); slow.Do != "" && d.random.IntN(2) == 0 {
			call = slow
		}
		for range n {
			d.begin(call)
		}
	}
	if len(d.running) < n {
		return nil
	}
	d.running, calls = d.running[:len(d.running)-n], slices.Clone(d.running[len(d.running)-n:])
	usual := time.Duration(calls[0].Usual)
	if moment := pick(d.random, []time.Duration{0, 2 * time.Millisecond, usual / 4, usual / 4, usual}); moment > 0 {
		d.add(play.Idle(moment))
	}
	d.done = append(d.done, calls...)
	return calls
}

func (d *draft) victim() (play.Step, bool) {
	calls := d.victims(1)
	return pick(d.random, calls), calls != nil
}

func (d *draft) awaitAll() {
	for _, call := range d.running {
		d.add(play.Of(call.Name, journal.DoAwait))
	}
	d.running, d.done = nil, append(d.done, d.running...)
}

// newSession is the step that opens one more, for any user.
func (d *draft) newSession() (play.Step, bool) {
	most := 4
	if d.Gentle {
		most = 2
	}
	d.sessions++
	return play.On(string(rune('a'+d.sessions-1)), journal.DoOpen).By(d.random.IntN(max(d.Users, 1))), d.Several && d.sessions <= most
}

// forget takes a session's calls and streams out of the state.
func (d *draft) forget(session string) {
	for _, list := range []*[]play.Step{&d.running, &d.done, &d.streams} {
		*list = slices.DeleteFunc(*list, func(step play.Step) bool { return step.On == session })
	}
}

// leaver takes out of the state a session that is about to be ended, in mid-call as often as not.
func (d *draft) leaver() (string, bool) {
	session, found := take(d.random, &d.half)
	if !found && len(d.live) > 0 {
		session, found = pick(d.random, d.live), true
		if d.random.IntN(2) == 0 {
			if call, running := d.victim(); running {
				session = call.On
			}
		}
	}
	d.live = slices.DeleteFunc(d.live, func(name string) bool { return name == session })
	d.forget(session)
	return session, found
}
