package gateway

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

// These probes ask what the subject carries, in each direction.

func (p *prober) everyUser(ctx context.Context) error {
	for server := range p.taps {
		p.together(ctx, p.forUsers(4, call{server: server, args: arguments{"ms": 20}})...)
	}
	return nil
}

func (p *prober) progress(ctx context.Context) error {
	p.together(ctx, p.forUsers(4, call{tool: "progress", args: arguments{"steps": 4, "ms": 250}, within: p.patience + time.Second})...)
	return nil
}

func (p *prober) questions(ctx context.Context) error {
	p.together(ctx, p.listed(slices.Concat(p.forUsers(2, call{tool: "elicit"}), p.forUsers(2, call{tool: "sample"}))...)...)
	return nil
}

func (p *prober) notices(ctx context.Context) error {
	// A subject may gather notices for a while before it acts on them.
	const burst, gathered, settled = 30, 3 * time.Second, 300 * time.Millisecond
	declared := p.announces.Load()
	if declared {
		p.record(journal.Event{Kind: journal.Declared, Method: listChanged})
	}
	if p.call(ctx, call{tool: "change-tools", args: arguments{"times": burst}}) != nil {
		return nil
	}
	changed := p.Observer.Now()
	until(ctx, gathered, func() bool {
		heard, _ := p.count(journal.FrontGot, listChanged)
		_, listed := p.count(journal.Request, "tools/list")
		return (heard > 0 || !declared) && p.Observer.Now() > max(changed, listed)+settled+2*p.usual
	})
	return nil
}

// replies sends the large ones last and alone, since they may be the end of the subject.
func (p *prober) replies(ctx context.Context) error {
	p.together(ctx, p.listed(call{padding: " é世🌍"}, call{tool: "unicode", args: arguments{"n": 20}}, call{tool: "fail"},
		call{tool: "region", args: arguments{"region": "eu"}}, call{tool: "resume"})...)
	// The request spans two reads of 64 KiB, and keeps under the 100 kB that many frameworks allow.
	for _, large := range p.listed(call{padding: strings.Repeat("世🌍界", 9_000)}, call{tool: "unicode", args: arguments{"n": 100_000}}) {
		if p.call(ctx, large) != nil {
			break
		}
	}
	return nil
}

// listed leaves out the calls to tools that the subject does not offer.
func (p *prober) listed(calls ...call) []call {
	return slices.DeleteFunc(calls, func(c call) bool { return c.tool != "" && p.toolName(c.server, c.tool) == "" })
}
