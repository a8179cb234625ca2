package probe

import (
	"context"
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
)

// attempt is one measurement under way. It is a history too, which may play steps and is looked over at its end.
type attempt struct {
	*prober
	run *play.Run
	// ctx ends with the attempt.
	ctx   context.Context
	check journal.Check
}

// measure opens the first session for f, which returns a cannot if it could not be made.
func (p *prober) measure(ctx context.Context, check journal.Check, f func(*attempt) error) (err error) {
	run := p.player.Begin(ctx, p.revision)
	if run.Play(open).OK() {
		err = f(&attempt{prober: p, run: run, ctx: run.Context(), check: check})
	} else {
		err = run.Obstacle()
	}
	run.End()
	if run.Broke {
		p.Record(journal.Event{Kind: journal.Untried, Outcome: journal.Lost, Text: "the server stopped working under the probe", Probe: &journal.Probe{For: string(check)}})
	}
	return err
}

// session is the first, which later scenes may use too.
func (a *attempt) session() *play.Client { return a.run.Session(play.First) }

// own returns a session over streamable HTTP that the attempt may spoil.
func (a *attempt) own() (*play.Client, error) {
	if err := a.overHTTP(); err != nil {
		return nil, err
	}
	a.run.Spoil(play.First)
	return a.session(), nil
}

// open returns a new session, which the caller releases.
func (a *attempt) open(user int) (*play.Client, bare.Answer, error) {
	c, answer, err := a.player.Open(a.ctx, a.revision, user)
	if err != nil {
		err = fmt.Errorf("no further session could be opened: %w", err)
	}
	return c, answer, err
}

func (a *attempt) pause(length time.Duration) { play.Pause(a.ctx, length) }

func (a *attempt) event(check journal.Check, step journal.Step, sent string, answer bare.Answer) journal.Event {
	// What an interruption cut short says nothing of the server.
	if a.ctx.Err() != nil {
		return journal.Event{Kind: journal.Untried, Outcome: journal.Lost, Text: "interrupted", Probe: &journal.Probe{For: string(check)}}
	}
	return probed(check, step, sent, answer)
}

func probed(check journal.Check, step journal.Step, sent string, answer bare.Answer) journal.Event {
	return journal.Event{Kind: journal.Probed, Outcome: answer.Outcome, Status: answer.Status, Text: answer.Text,
		Probe: &journal.Probe{For: string(check), Step: step, Sent: sent, Took: answer.Took, Code: answer.Code}}
}
