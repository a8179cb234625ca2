package driver

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results/journal"
)

// agent is one journey under way.
type agent struct {
	*service
	journey *journey
	number  int64
	user    int
	row     []string
	crowd   *crowd
	member  *member
	// dice is the steps'. The agent is at a step, which it has yet to take left more times, and then goes to next.
	dice       dice
	at         *step
	left, next int
	goOn       loadgen.Play // a method value, made once

	mu    sync.Mutex // guards the fields below, which parallel steps and handlers share
	saved map[string]string
	// delays is drawn from as the server asks, so it is apart from the steps' dice.
	delays dice
}

// dice gives the same draws for the same seed.
type dice struct{ rand.PCG }

func (d *dice) draw() float64 { return float64(d.Uint64()>>11) / (1 << 53) }

func (d *dice) split() dice { return dice{*rand.NewPCG(d.Uint64(), d.Uint64())} }

// playJourneys runs a load whose stages count agents.
func (s *service) playJourneys(options loadgen.Options) loadgen.Totals {
	options.Operations = s.script.labels
	// On stdio each agent is a process.
	if slices.ContainsFunc(s.plan.Servers, func(server Server) bool { return len(server.Command) > 0 }) {
		options.Stages = slices.Clone(options.Stages)
		for i := range options.Stages {
			if stage := &options.Stages[i]; stage.Concurrency > MaxChildren() || stage.Concurrency == 0 && stage.Rate > 0 {
				stage.Concurrency = MaxChildren()
			}
		}
	}
	totals := loadgen.RunAgents(s.ctx, loadgen.Agents{Journeys: s.script.names(), Play: s.play, Ramp: s.script.ramp(), Grace: scenario.Grace}, options)
	totals.Vanished = s.script.vanished.Swap(0)
	return totals
}

func (s *service) play(on *loadgen.Agent) (journeyIndex int, err error) {
	a := &agent{service: s, crowd: s.client().(*crowd)}
	a.number, a.journey, a.row = s.script.deal()
	a.user = int((a.number - 1) % int64(s.plan.Users))
	a.dice, a.goOn = dice{*rand.NewPCG(uint64(s.plan.Seed), uint64(a.number))}, a.advance
	a.delays = a.dice.split()
	vanishes := a.dice.draw() < a.journey.Vanish && !a.crowd.shared

	if a.member, err = a.crowd.join(a.user, a.handlers(a.journey.answers, 0), a.journey.Listen, vanishes); err != nil {
		if errors.Is(err, pool.ErrClosed) {
			err = loadgen.ErrCancelled
		}
		return a.journey.index, err
	}
	if vanishes {
		s.script.vanished.Add(1)
	}
	a.announce(journal.AgentBegan, vanishes)
	for _, upstream := range a.journey.upstreams {
		if s.plan.PerCall || a.crowd.shared {
			break
		}
		if err := on.Call(handshakeFigures, handshake{a, upstream}); err != nil {
			return a.leave(err)
		}
	}
	return a.advance(on)
}

// advance takes the steps up to the next pause.
func (a *agent) advance(on *loadgen.Agent) (journeyIndex int, _ error) {
	for a.left > 0 || a.next < len(a.journey.steps) {
		if a.left <= 0 {
			a.at = &a.journey.steps[a.next]
			a.left, a.next = a.at.Repeat.At(a.dice.draw()), a.next+1
			continue
		}
		a.left--
		if err := a.take(on, a.at, &a.dice); err != nil {
			return a.leave(err)
		}
		if pause := a.at.Think.At(a.dice.draw()); pause > 0 {
			return on.Rest(pause, a.goOn)
		}
	}
	return a.leave(nil)
}

func (a *agent) leave(outcome error) (journeyIndex int, _ error) {
	a.crowd.leave(a.member)
	a.announce(journal.AgentLeft, a.member.vanishes)
	return a.journey.index, outcome
}

func (a *agent) announce(kind journal.Kind, vanishes bool) {
	for _, upstream := range a.journey.upstreams {
		e := journal.Event{Kind: kind, Upstream: upstream, Agent: a.number, User: a.user}
		if vanishes {
			e.N = 1
		}
		a.note(e)
	}
}

// take takes a step once.
func (a *agent) take(on *loadgen.Agent, st *step, d *dice) (err error) {
	switch {
	case a.client() != Client(a.crowd):
		return loadgen.ErrCancelled // Its host has shut down.
	case st.branches != nil:
		return a.takeAll(on, st.branches, d)
	case st.request.Method != "":
		for c := (&stepCall{agent: a, step: st, on: on, more: true}); c.more && err == nil; {
			err = on.Call(st.figures, c)
		}
	}
	return err
}

func (a *agent) takeAll(on *loadgen.Agent, branches []step, d *dice) error {
	own := make([]dice, len(branches))
	for i := range own {
		own[i] = d.split()
	}
	return on.Parallel(len(branches), func(i int, on *loadgen.Agent) error {
		st, d := &branches[i], &own[i]
		for range st.Repeat.At(d.draw()) {
			if err := a.take(on, st, d); err != nil {
				return err
			}
			on.Pause(st.Think.At(d.draw()))
		}
		return nil
	})
}

// value returns the JSON that a placeholder stands for in a call.
func (a *agent) value(name string, call int64) string {
	switch name {
	case scenario.CallID:
		return string(append(a.plan.Marker.Append([]byte{'"'}, call), '"'))
	case scenario.AgentID:
		// It is as unique as a call's marker, and must not be taken for one.
		return `"agent-` + strings.TrimPrefix(string(a.plan.Marker), "mq") + strconv.FormatInt(a.number, 10) + `"`
	}
	if i := slices.Index(a.journey.Data.Names, name); i >= 0 {
		return a.row[i]
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if value, ok := a.saved[name]; ok {
		return value
	}
	return "null" // Only an answer can be needed before the step that saves its value.
}

func (a *agent) save(name, value string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.saved == nil {
		a.saved = map[string]string{}
	}
	a.saved[name] = value
}

func (a *agent) handlers(all answers, call int64) pool.Handlers {
	if len(all) == 0 {
		return pool.Handlers{}
	}
	draw := func() float64 {
		a.mu.Lock()
		defer a.mu.Unlock()
		return a.delays.draw()
	}
	return all.handlers(draw, func(name string) string { return a.value(name, call) })
}

// failed gives an error the name of its step.
func (a *agent) failed(label string, err error) error {
	if err == nil || errors.Is(err, loadgen.ErrCancelled) {
		return err
	}
	if label != scenario.Handshake || !errors.Is(err, pool.ErrHandshake) {
		err = fmt.Errorf("%s: %w", label, err)
	}
	return a.troubles.failed(a.scrubbed(err))
}

// handshake is the call that opens an agent's session.
type handshake struct {
	*agent
	upstream int
}

func (h handshake) Call(ctx context.Context, n int64) error {
	e := journal.Event{Kind: journal.CallStarted, Call: n, Upstream: h.upstream, User: h.user, Agent: h.number, Method: scenario.Handshake, Text: journal.Preliminary}
	h.note(e)
	_, _, err := h.member.Discover(ctx, h.upstream, 0, false)
	if e.Kind, e.Outcome, e.Text = journal.CallEnded, OutcomeOf(ctx, err), ""; err != nil {
		e.Text = h.scrubbed(err).Error()
	}
	h.note(e)
	return h.failed(scenario.Handshake, err)
}
