package explore

import (
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
)

// move is one thing that a client may do next: a step, or a few that belong together.
type move struct {
	weight int
	// rough is true if it is only for a server that may be upset.
	rough bool
	// leads is true if its check can judge it only before anything else has upset the server. It comes later only once it has come first.
	leads bool
	// serves is the check, if any, after whose finding it has nothing to add.
	serves journal.Check
	// add returns false if it does not apply.
	add func(*draft) bool
}

// breakages are the checks whose findings leave a server useless.
var breakages = []journal.Check{analysis.ServerStaysUp, analysis.ServerAnswers, analysis.IdleIsQuiet}

var (
	ping = play.Step{Do: journal.DoPing}
	list = play.Step{Do: journal.DoList}
	// notices are those that a server may have no use for, and must live through.
	notices = []play.Step{
		{Do: journal.DoNotify, Manner: journal.Wrong, Method: "notifications/mcpquake/no-such-notice"},
		{Do: journal.DoNotify, Manner: journal.Wrong, Method: "notifications/cancelled", Args: []byte(`{"requestId":"long-over"}`)},
	}
)

var moves = []move{
	{weight: 4, add: func(d *draft) bool { return d.on(d.call(nil)) }},
	{weight: 4, add: func(d *draft) bool { _, begun := d.begin(d.call(nil)); return begun }},
	{weight: 3, add: func(d *draft) bool { return d.on(pick(d.random, slices.Concat([]play.Step{ping, list}, d.Requests))) }},
	{weight: 1, add: func(d *draft) bool {
		return d.add(play.Idle(pick(d.random, []time.Duration{5, 50, 300}) * time.Millisecond))
	}},
	{weight: 3, rough: true, add: (*draft).burst},
	{weight: 2, rough: true, add: func(d *draft) bool { _, begun := d.begin(pick(d.random, d.Extremes)); return begun }},
	{weight: 2, rough: true, add: (*draft).stall},
	// What follows these comes just after an error.
	{weight: 3, add: func(d *draft) bool { return d.on(pick(d.random, d.Mistakes)) }},
	{weight: 2, rough: true, add: func(d *draft) bool { return !d.modern() && d.on(pick(d.random, notices)) }},
	{weight: 2, rough: true, add: func(d *draft) bool { return d.Streamable && d.on(play.Step{Do: journal.DoTear}) }},
	{weight: 4, add: func(d *draft) bool { return d.giveUp(journal.DoCancel) }},
	{weight: 1, add: (*draft).cancelLate},
	{weight: 4, add: func(d *draft) bool { return d.Streamable && d.giveUp(journal.DoHangUp) }},
	{weight: 3, add: (*draft).resume},
	{weight: 5, add: (*draft).open},
	{weight: 2, rough: true, add: (*draft).openBadly},
	{weight: 2, rough: true, serves: analysis.ServerStaysUp, add: (*draft).passBy},
	{weight: 3, add: (*draft).listen},
	{weight: 3, add: (*draft).drop},
	{weight: 2, add: func(d *draft) bool { return d.Stdio && d.modern() && d.on(play.Step{Do: journal.DoListen}, ping) }},
	{weight: 3, add: (*draft).delete},
	{weight: 2, rough: true, add: (*draft).leave},
	{weight: 2, add: (*draft).useEnded},
	{weight: 1, rough: true, add: (*draft).restart},
	{weight: 2, rough: true, add: (*draft).terminate},
	{weight: 2, rough: true, add: (*draft).endStdio},
	{weight: 1, leads: true, serves: analysis.RefusesUnknownMethods, add: func(d *draft) bool { return d.on(Nonsense) }},
	{weight: 1, leads: true, serves: analysis.CompressionWorks, add: (*draft).compress},
	{weight: 1, serves: analysis.SessionBoundToUser, add: (*draft).borrow},
	{weight: 1, leads: true, serves: analysis.QuietCatalogue, add: (*draft).relist},
	{weight: 1, serves: analysis.StaysResponsive, add: (*draft).pingDuring},
	{weight: 2, serves: analysis.SameBesideOthers, add: (*draft).compare},
}

// Nonsense is a request that no server knows.
var Nonsense = play.Step{Do: journal.DoRequest, Method: "mcpquake/no-such-method", Manner: journal.Unknown}

// pickMove returns an index. Every other pick is blind to the weights, and passes over what has been made.
func (d *draft) pickMove() int {
	if i := d.random.IntN(len(moves)); d.random.IntN(2) == 0 {
		for range moves {
			if i = (i + 1) % len(moves); !d.made[i] && !slices.Contains(d.moves, i) {
				return i
			}
		}
	}
	total := 0
	for _, m := range moves {
		total += m.weight
	}
	i := 0
	for left := d.random.IntN(total); left >= moves[i].weight; i++ {
		left -= moves[i].weight
	}
	return i
}

func (d *draft) burst() bool {
	call := d.call(nil)
	if call.Do == "" || d.random.IntN(4) == 0 {
		call = pick(d.random, slices.Concat([]play.Step{list}, d.Requests))
	}
	for range pick(d.random, []int{2, 3, 8, 8, 24}) {
		if _, begun := d.begin(call); !begun {
			return false
		}
	}
	return true
}

// stall is a host that is busy for a moment, while replies pile up in the one stream that they share.
func (d *draft) stall() bool {
	const few, lists = 16, 64
	pile := pick(d.random, append(slices.Repeat(d.Extremes, 4), list)).Named(d.name())
	// The last reply may wait for the stall and then for all the others, and must still come in time.
	work, usual := min(2*time.Second, d.Patience), max(d.takes(pile), time.Millisecond)
	switch {
	case d.Streamable || len(d.live) == 0 || max(few*usual, 2*play.Settle) > work:
		return false
	case pile.Manner == journal.Large:
		pile.Times = min(int(work/usual), mostTimes)
	case pile.Manner == journal.Raised:
		pile.Times = few
	default:
		pile.Times = min(int(work/usual), lists)
	}
	d.add(play.On(d.live[0], journal.DoStall).Lasting(2*play.Settle+time.Duration(pile.Times)*d.takes(pile)), pile.At(d.live[0]))
	if len(d.live) > 1 {
		d.add(ping.At(d.live[1]))
	}
	// What followed would only wait its turn behind them.
	d.over = true
	return true
}

// giveUp cancels or hangs up on one call, or on several at one moment.
func (d *draft) giveUp(op journal.Op) bool {
	calls := d.victims(pick(d.random, []int{1, 1, 3}))
	for _, call := range calls {
		d.add(play.Of(call.Name, op))
	}
	return calls != nil
}

// cancelLate cancels what is over, or has been cancelled before.
func (d *draft) cancelLate() bool {
	return len(d.done) > 0 && d.add(play.Of(pick(d.random, d.done).Name, journal.DoCancel))
}

// resume takes up a call's stream again, after it was cut or had ended, and perhaps after another call.
func (d *draft) resume() bool {
	call, found := d.victim()
	if !found || !d.Streamable || d.modern() {
		return false
	}
	d.add(play.Of(call.Name, pick(d.random, []journal.Op{journal.DoHangUp, journal.DoAwait})))
	if other := d.call(nil); other.Do != "" && d.random.IntN(2) == 0 {
		d.add(other.At(call.On))
	}
	return d.add(play.Of(call.Name, journal.DoResume))
}

// open does not always wait, so that others go on as the client connects.
func (d *draft) open() bool {
	step, allowed := d.newSession()
	if d.random.IntN(3) == 0 {
		step.Name = d.name()
	} else if d.random.IntN(4) == 0 {
		step.Manner = journal.TextIDs
	}
	d.live = append(d.live, step.On)
	return allowed && d.add(step)
}

// openBadly stops in the middle of a handshake, or leaves it out, as a client does whose stream has reconnected by itself.
func (d *draft) openBadly() bool {
	step, allowed := d.newSession()
	if !d.modern() && d.random.IntN(3) == 0 {
		return allowed && d.add(step.In(journal.Early), list.At(step.On).In(journal.Early).Lasting(3*time.Second+d.listing))
	}
	if d.Streamable && d.random.IntN(2) == 0 {
		step.Name = d.name()
		return allowed && d.add(step, play.Idle(time.Duration(1+d.random.IntN(3))*time.Millisecond), play.Of(step.Name, journal.DoHangUp))
	}
	d.half = append(d.half, step.On)
	return allowed && !d.modern() && d.add(step.In(journal.Half)) && d.goOn(step.In(journal.Half))
}

// goOn is what follows an odd handshake. It is no call, since a tool might then wait for an answer that only a user can give.
func (d *draft) goOn(opened play.Step) bool {
	switch session := opened.Session(); {
	case d.random.IntN(2) == 0:
		return true
	case opened.Manner == journal.Half:
		return d.add(list.At(session).Named(d.name()), ping.At(session))
	default:
		return d.add(play.Step{Do: journal.DoNotify, On: session, Method: "notifications/roots/list_changed"}, ping.At(session))
	}
}

// passBy is a host that goes before the server has asked it anything, or just as it does.
func (d *draft) passBy() bool {
	const afterwards = 500 * time.Millisecond
	step, allowed := d.newSession()
	d.add(step.In(journal.Capable))
	if d.Streamable && d.random.IntN(2) == 0 {
		d.add(play.On(step.On, journal.DoListen))
	}
	if !d.modern() {
		d.goOn(step.In(journal.Capable))
	}
	going := journal.DoLeave
	if d.identified() && d.random.IntN(3) > 0 {
		going = journal.DoDelete
	}
	return allowed && d.add(play.On(step.On, going), play.Idle(afterwards))
}

func (d *draft) listen() bool {
	if !d.Streamable || !d.on(play.Step{Do: journal.DoListen, Name: d.name()}) {
		return false
	}
	// A second stream after a drop is asked for again and again, which takes long if it is never given.
	stream := d.Steps[len(d.Steps)-1]
	again := slices.ContainsFunc(d.Steps[:len(d.Steps)-1], func(step play.Step) bool { return step.Do == journal.DoListen && step.On == stream.On })
	d.streams = append(d.streams, stream)
	return !again || !d.found[analysis.ListeningStreamWorks]
}

func (d *draft) drop() bool {
	if len(d.streams) == 0 && !d.listen() {
		return false
	}
	stream, _ := take(d.random, &d.streams)
	d.add(play.Of(stream.Name, journal.DoDrop))
	return d.random.IntN(2) == 0 || d.listen()
}

func (d *draft) delete() bool {
	session, found := d.leaver()
	d.ended = append(d.ended, session)
	return found && d.identified() && d.add(play.On(session, journal.DoDelete))
}

func (d *draft) leave() bool {
	session, found := d.leaver()
	return found && !d.Stdio && d.add(play.On(session, journal.DoLeave))
}

// useEnded goes on with an id that is no more, as a client does that has not been told.
func (d *draft) useEnded() bool {
	if len(d.ended) == 0 && !d.delete() {
		return false
	}
	session := pick(d.random, d.ended)
	if d.random.IntN(2) == 0 {
		d.add(play.On(session, pick(d.random, []journal.Op{journal.DoPing, journal.DoListen, journal.DoDelete})))
	}
	return d.add(play.Idle(3*play.Settle), ping.At(session), ping.At(session).In(journal.Forged))
}

func (d *draft) restart() bool {
	if !d.Ours || !d.identified() || len(d.live) == 0 {
		return false
	}
	d.add(play.On("", journal.DoRestart), ping.At(pick(d.random, d.live)))
	d.ended, d.live, d.half, d.running, d.done, d.streams = append(d.ended, d.live...), nil, nil, nil, nil, nil
	return true
}

// upset strikes behind a gateway, in mid-call as often as not.
func (d *draft) upset() bool {
	if d.random.IntN(2) == 0 {
		d.victim()
	}
	return d.add(play.Step{Do: journal.DoUpset, Method: pick(d.random, d.Upsets)})
}

func (d *draft) terminate() bool {
	if !d.Ours || d.Stdio || d.lingers() {
		return false
	}
	// A server that is in use has a stream open.
	if len(d.streams) == 0 && d.random.IntN(4) > 0 {
		d.make(move{add: (*draft).listen})
	}
	call, _ := d.begin(d.call(isSlow))
	d.over = true
	// The answer to a later request shows that the server has the calls.
	return d.on(ping, play.Idle(time.Duration(call.Usual)/5+time.Millisecond), play.Step{Do: journal.DoSignal})
}

// endStdio leaves in one of the ways in which hosts do.
func (d *draft) endStdio() bool {
	if !d.Stdio || !d.Ours {
		return false
	}
	if (d.Steps[0].Manner == "" || d.Steps[0].Manner == journal.TextIDs) && d.random.IntN(2) == 0 {
		d.victim()
	}
	d.over = true
	stdin, stdout, stderr := play.Step{Do: journal.DoCloseStdin}, play.Step{Do: journal.DoCloseStdout}, play.Step{Do: journal.DoCloseStderr}
	return d.on(pick(d.random, [][]play.Step{
		{stdin}, {{Do: journal.DoSignal}},
		{stdout, ping, play.Idle(play.Settle), stdin},
		// A host that dies lets go of every pipe, though another process may still hold stdin.
		{stderr, stdout, stdin},
		{stderr, stdout, ping, ping, play.Idle(play.Settle), play.Step{Do: journal.DoRest}.Lasting(3 * time.Second), stdin},
	})...)
}

// rest waits out what was given up too, which may still be running.
func (d *draft) rest() bool {
	d.running, d.done = append(d.running, d.done...), nil
	var work play.Duration
	for _, call := range d.running {
		work += call.Usual
	}
	d.awaitAll()
	return d.Ours && d.on(play.Step{Do: journal.DoRest, For: play.Duration(3*time.Second) + 2*work})
}

func (d *draft) compress() bool {
	request := pick(d.random, append([]play.Step{list}, d.Calls...))
	return d.Streamable && d.on(request.In(journal.Identity), request.In(journal.Gzip))
}

func (d *draft) borrow() bool {
	step, allowed := d.newSession()
	request := pick(d.random, append([]play.Step{ping}, d.Calls...))
	allowed = allowed && d.Strangers && d.identified() && slices.Contains(d.live, play.First)
	d.live = append(d.live, step.On)
	return allowed && d.add(step.By(1), request.At(play.First).In(journal.Borrowed).By(1))
}

// relist must come before any call, which may change the list.
func (d *draft) relist() bool {
	steps := slices.Repeat([]play.Step{list, play.Idle(play.Settle / 2)}, 4)
	if d.Streamable {
		steps = slices.Insert(steps, 0, play.Step{Do: journal.DoListen})
	}
	return !d.modern() && len(d.Steps) == 1 && d.on(steps...)
}

func (d *draft) pingDuring() bool {
	d.awaitAll()
	call := d.call(isSlow)
	var steps []play.Step
	for _, name := range []string{d.name(), d.name()} {
		steps = append(steps, call.Named(name), play.Idle(time.Duration(call.Usual)/5), ping, play.Of(name, journal.DoAwait))
	}
	return call.Do != "" && d.on(append(steps, ping)...)
}

func (d *draft) compare() bool {
	d.awaitAll()
	call := d.call(func(call play.Step) bool { return call.Manner == journal.Steady })
	if len(d.live) == 0 || call.Do == "" {
		return false
	}
	if step, allowed := d.newSession(); allowed {
		d.live = append(d.live, step.On)
		d.add(step.By(1 % max(d.Users, 1)))
	}
	other := d.call(func(other play.Step) bool { return other.Manner == journal.Steady && other.Tool == call.Tool })
	return d.add(Comparison(call.At(d.live[0]), other.At(d.live[len(d.live)-1]), d.name())...)
}

// Comparison makes two steady calls: each alone, then together, and the first alone again.
func Comparison(one, other play.Step, name string) []play.Step {
	return []play.Step{one, other, one.Named(name), other, play.Of(name, journal.DoAwait), one}
}
