package probe

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/survey"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	methodNotFound = -32601
	newestSession  = "2025-11-25"
)

// meet learns which revisions the server speaks, what to call, and how long that takes.
func (p *prober) meet(ctx context.Context) error {
	hello, err := p.shakeHands(ctx)
	if err != nil {
		return err
	}
	p.capabilities = hello.Get("capabilities")
	var others []*survey.Entry
	err = p.measure(ctx, analysis.ServerAnswers, func(a *attempt) error {
		a.lookAround(hello.Get("capabilities.tools").Exists())
		if p.Set.Gateway() != nil {
			return a.keepOurTools()
		}
		others = a.listOthers(hello.Get("capabilities"))
		return nil
	})
	if err != nil {
		return err
	}
	p.holdToSchemas()
	return p.findCalls(ctx, others)
}

// shakeHands prefers a revision with sessions, since more can go wrong in one. It returns the server's greeting.
func (p *prober) shakeHands(ctx context.Context) (gjson.Result, error) {
	asked, began := p.server.Spec.Protocol, time.Now()
	p.revision = asked
	if asked == "auto" {
		p.revision = newestSession
	}
	c, answer, err := p.player.Meet(ctx, p.revision)
	p.startup = max(time.Since(p.began), time.Second/10)
	if err != nil && p.speaksSSE(ctx, answer) {
		p.server.Spec.Transport, p.SSE = scenario.SSE, true
		c, answer, err = p.player.Meet(ctx, p.revision)
	}
	if err == nil {
		p.Revisions, p.revision, p.stateful = []string{c.Revision}, c.Revision, c.ID != ""
	}
	modernToo := asked == "auto" && p.server.Spec.Transport != scenario.SSE && answer.Outcome != journal.TimedOut
	if modernToo || err == nil && asked != bare.Modern && p.wants(analysis.RefusesUnknownMethods) {
		if p.discoverFirst(ctx, time.Since(began)) && modernToo {
			p.Revisions = append(p.Revisions, bare.Modern)
			if err != nil {
				p.revision = bare.Modern
				_, answer, err = p.player.Meet(ctx, p.revision)
			}
		}
	}
	if err != nil {
		if answer.Status == http.StatusUnauthorized {
			err = fmt.Errorf("%w; give a token that it accepts with --token-env or --token-cmd", err)
		}
		return gjson.Result{}, fmt.Errorf("%s: %w", p.server.Title, err)
	}
	about := answer.Result.Get("serverInfo")
	if p.revision == bare.Modern {
		about = answer.Result.Get(`_meta.io\.modelcontextprotocol/serverInfo`)
	}
	p.Server = text.Line(about.Get("name").Str+" "+about.Get("version").Str, 80)
	return answer.Result, nil
}

// speaksSSE tries the older transport after a refusal, as the specification tells clients to.
func (p *prober) speaksSSE(ctx context.Context, refusal bare.Answer) bool {
	if p.overHTTP() != nil {
		return false
	}
	c, err := p.Connect(ctx, 0, bare.Hooks{})
	defer c.Release()
	return err == nil && c.SpeaksSSE(ctx, refusal)
}

// discoverFirst opens as a new client does, and reports whether the server then speaks 2026-07-28.
func (p *prober) discoverFirst(ctx context.Context, startup time.Duration) bool {
	limited, cancel := context.WithTimeout(ctx, 3*startup+3*time.Second)
	defer cancel()
	c, err := p.Connect(limited, 0, p.player.Hooks(nil))
	if err != nil {
		return false
	}
	defer c.Release()
	c.Revision = bare.Modern
	answer := c.Do(limited, bare.Request{Method: "server/discover"})
	if process := cmp.Or(c.Process, p.Listener()); answer.Outcome == journal.Broken && process != nil {
		if _, ended := play.Watch(ctx, time.Second, process.Done()); ended {
			answer.Text = "the server ended (" + process.Exit() + ")" + upstream.StderrOf(process)
		}
		if c.Process == nil {
			p.player.Fresh()
		}
	}
	p.discovers = answer.Status != 0 && !slices.Contains([]journal.Outcome{journal.Broken, journal.TimedOut, journal.Lost}, answer.Outcome)
	if ctx.Err() == nil && !p.NoScenes {
		p.Record(probed(analysis.RefusesUnknownMethods, journal.Premature, "server/discover, as a new client's first message", answer))
	}
	return slices.ContainsFunc(answer.Result.Get("supportedVersions").Array(), func(v gjson.Result) bool { return v.Str == bare.Modern })
}

// lookAround lists the tools, and finds the lightest request. A server that declares no tools may refuse to list any.
func (a *attempt) lookAround(hasTools bool) {
	ctx, cancel := context.WithTimeout(a.ctx, a.sc.Timeout)
	defer cancel()
	tools, listed := a.session().List(ctx, "tools")
	if !listed.OK() && listed.Code != methodNotFound && (hasTools || listed.Outcome != journal.Errored) {
		e := a.event(analysis.ServerAnswers, journal.Aftermath, "tools/list", listed)
		e.Method = "tools/list"
		a.Record(e)
	}
	a.player.Tools, a.player.Listing = tools, listed.Took
	a.player.NoPing = !a.run.Do(a.session(), a.run.Light()).OK() && listed.OK()
	a.player.Lag = a.run.Do(a.session(), a.run.Light()).Took
}
