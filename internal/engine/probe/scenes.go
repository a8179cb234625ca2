package probe

// This file has the fixed lists of steps. Each follows the opening of the first session.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

type steps = []play.Step

// Steps on the first session, unless At names another.
var (
	open = play.Step{Do: journal.DoOpen}
	ping = play.Step{Do: journal.DoPing}
	list = play.Step{Do: journal.DoList}
	// nonsense is a request that no server knows.
	nonsense = play.Step{Do: journal.DoRequest, Method: "mcpquake/no-such-method", Manner: journal.Unknown}
)

func do(op journal.Op) play.Step { return play.Step{Do: op} }

func await(name string) play.Step { return play.Of(name, journal.DoAwait) }

// into is the pause until that part of a call's usual time.
func into(call play.Step, part time.Duration) play.Step {
	return play.Idle(time.Duration(call.Usual) / part)
}

// trials repeats steps that rest on timing, with a new name each time. A call of seconds needs fewer.
func trials(call play.Step, once func(name string) steps) (all steps) {
	names := []string{"x", "y", "z"}
	if time.Duration(call.Usual) > time.Second {
		names = names[:2]
	}
	for _, name := range names {
		all = append(all, once(name)...)
	}
	return all
}

// request is a call, or failing that a ping.
func (p *prober) request() play.Step {
	call, err := p.pick(quick)
	if err != nil {
		return ping
	}
	return call
}

// slowest is a slow call, or failing that any.
func (p *prober) slowest() (play.Step, error) {
	if call, err := p.pick(slow); err == nil {
		return call, nil
	}
	return p.pick(quick)
}

func (p *prober) overHTTP() error {
	if p.server.Spec.Transport != scenario.HTTP {
		return play.ErrNotHTTP
	}
	return nil
}

func (p *prober) withSessions() error {
	if p.revision == bare.Modern {
		return cmp.Or(p.overHTTP(), play.ErrNoSessions)
	}
	return p.overHTTP()
}

func (p *prober) ours() error {
	if !p.server.Stdio() && p.Listener() == nil {
		return errNotOurs
	}
	return nil
}

func secondClient(p *prober) (steps, error) {
	if p.server.Stdio() {
		return nil, cannot{why: "on stdio each client has a process of its own"}
	}
	return steps{open.At("b"), ping, p.request().Named("x"), p.request().At("b"), await("x")}, nil
}

func unknownMethod(*prober) (steps, error) { return steps{nonsense}, nil }

// cancel cancels a quick call too, since the race may crash the server.
func cancel(p *prober) (steps, error) {
	call, err := p.slowest()
	if p.revision == bare.Modern && p.overHTTP() == nil {
		return nil, cannot{why: "on 2026-07-28 a call is cancelled by closing its stream, so no result could be seen"}
	} else if _, quick := p.pick(slow); err == nil {
		p.untried(quick, analysis.CancelStopsWork)
	}
	return p.thenRest(call, trials(call, func(name string) steps {
		return steps{call.Named(name), into(call, 4), play.Of(name, journal.DoCancel), await(name)}
	})), err
}

func hangUp(p *prober) (steps, error) {
	call, err := p.slowest()
	return p.thenRest(call, trials(call, func(name string) steps {
		return steps{call.Named(name), into(call, 4), play.Of(name, journal.DoHangUp)}
	})), cmp.Or(p.overHTTP(), err)
}

// thenRest looks whether the server comes to rest, once the calls that were given up have had their time.
func (p *prober) thenRest(call play.Step, all steps) steps {
	if p.ours() != nil || !p.wants(analysis.IdleIsQuiet) {
		return all
	}
	return append(all, do(journal.DoRest).Lasting(3*time.Second+6*time.Duration(call.Usual)))
}

// crowd has several sessions call at once, each holding a stream.
func crowd(p *prober) (all steps, err error) {
	call, err := p.pick(marked)
	if err != nil {
		return nil, err
	}
	takes := time.Duration(call.Usual) + p.player.Lag + time.Millisecond
	// Even a server that takes calls one at a time must be able to answer them all in time.
	width, sessions := int(min(max(p.sc.Timeout/2/takes, 2), 8)), []string{play.First}
	for i := 1; i < min(width, 4) && p.player.Newcomer; i++ {
		sessions = append(sessions, string(rune('a'+i)))
		all = append(all, open.At(sessions[i]).By(i%p.Set.Users()))
	}
	for _, session := range sessions {
		if p.withSessions() == nil {
			all = append(all, do(journal.DoListen).At(session))
		}
	}
	rounds := int(min(max(time.Second/takes, 2), 12))
	// A server that is not ours gets a taste, and no load.
	if !p.server.Spec.Owned() {
		rounds = 2
	}
	for round := range rounds {
		var replies steps
		for i := range width {
			name := fmt.Sprint("x", round*width+i)
			all, replies = append(all, call.At(sessions[i%len(sessions)]).Named(name)), append(replies, await(name))
		}
		all = append(all, replies...)
	}
	return all, nil
}

// resume asks for what followed the first event of one call's stream, after another call has been answered. Lists will do.
func resume(p *prober) (steps, error) {
	call, err := p.pick(marked)
	if p.withSessions() != nil {
		return nil, errSilently
	} else if err != nil {
		call = list
	}
	return steps{call.Named("x"), await("x"), call, play.Of("x", journal.DoResume)}, nil
}

func listen(p *prober) (steps, error) {
	if p.revision == bare.Modern {
		return nil, cannot{why: "2026-07-28 has no GET stream"}
	}
	return steps{do(journal.DoListen).Named("x"), play.Idle(play.Settle), play.Of("x", journal.DoDrop), do(journal.DoListen)}, p.overHTTP()
}

// deleteSession goes on using an id after its DELETE, and tries one that was never issued.
func deleteSession(p *prober) (steps, error) {
	return steps{do(journal.DoDelete), play.Idle(3 * play.Settle), ping, ping.In(journal.Forged)}, p.withSessions()
}

// compression sends a list and a call each way, since servers compress only what is long, or only streams.
func compression(p *prober) (steps, error) {
	call := p.request()
	return steps{list.In(journal.Identity), list.In(journal.Gzip), call.In(journal.Identity), call.In(journal.Gzip)}, p.overHTTP()
}

// relist lists the tools as a client does that is told of a change.
func relist(p *prober) (steps, error) {
	again := slices.Repeat(steps{play.Idle(play.Settle), list}, 3)
	if p.revision == bare.Modern {
		return nil, cannot{why: "on 2026-07-28 a server tells only those who ask"}
	} else if p.overHTTP() == nil {
		return append(steps{do(journal.DoListen), list}, again...), nil
	}
	return append(steps{list}, again...), nil
}

func (p *prober) twoUsers() error {
	if p.server.Spec.TokenCmd == "" || p.Token(1) == "" || p.Token(1) == p.Token(0) {
		return cannot{"there are no tokens of two users", "add --users 2 --token-cmd CMD"}
	}
	return nil
}

// borrowSession has the second user send a request on the first user's session.
func borrowSession(p *prober) (steps, error) {
	return steps{open.At("b").By(1), p.request().In(journal.Borrowed).By(1)}, cmp.Or(p.withSessions(), p.twoUsers())
}

// abandon gives up on a call in each way, and on a stream, again and again.
func abandon(p *prober) (all steps, err error) {
	call := p.request()
	moment := play.Idle(min(time.Duration(call.Usual)/4, play.Settle/4))
	if p.overHTTP() == nil {
		all = steps{call.Named("x"), moment, play.Of("x", journal.DoHangUp), do(journal.DoListen).Named("y"), play.Of("y", journal.DoDrop)}
	}
	// Hanging up as well saves waiting out the call's usual time.
	all = append(all, call.Named("z"), moment, play.Of("z", journal.DoCancel), play.Of("z", journal.DoHangUp))
	return append(all, do(journal.DoRepeat)), p.ours()
}

// loseSession restarts the server under a session, and goes on using its id.
func loseSession(p *prober) (steps, error) {
	if err := cmp.Or(p.withSessions(), p.ours()); err != nil || p.stateful {
		return steps{do(journal.DoRestart), ping}, err
	}
	return nil, play.ErrNoSessions
}

func endStdin(p *prober) (steps, error) {
	if !p.server.Stdio() {
		return nil, cmp.Or(p.ours(), errSilently)
	}
	return steps{do(journal.DoCloseStdin)}, nil
}

// terminate ends the server as an orchestrator would, with a stream open and a call running; or as a host that is in a hurry.
func terminate(p *prober) (all steps, err error) {
	if p.server.Stdio() {
		p.untried(cannot{why: "this is about HTTP"}, analysis.DrainsOnSigterm)
		return steps{do(journal.DoSignal)}, nil
	}
	if process := p.Listener(); process != nil {
		if err := targets.CanTerminate(process.PID()); err != nil {
			p.untried(err, analysis.ExitsWhenAsked)
			return nil, err
		}
	}
	if p.overHTTP() == nil {
		all = steps{do(journal.DoListen)}
	}
	call, err := p.pick(slow)
	p.untried(cmp.Or(p.ours(), err), analysis.DrainsOnSigterm)
	if err == nil {
		// The answer to a later request shows that the server has the call.
		all = append(all, call.Named("x"), ping, into(call, 5))
	}
	return append(all, do(journal.DoSignal)), p.ours()
}
