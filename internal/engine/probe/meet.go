package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
)

// meet learns which revisions the server speaks, what to call, and how long that takes.
func (a *attempt) meet() error {
	defer a.finish()
	if err := a.shakeHands(); err != nil {
		return err
	}
	tools, listed := a.list(a.main)
	if a.tools = tools; !listed.OK() && listed.Code != methodNotFound {
		a.note(journal.Aftermath, "tools/list", listed)
	}
	if err := a.choose(); err != nil {
		return err
	}
	a.noPing = !a.do(a.main, a.light()).OK() && listed.OK()
	idle := a.do(a.main, a.light())
	if !a.server.Stdio() {
		a.Record(a.event("direct-endpoint", journal.Control, a.light().Method, idle))
	}
	// The first call may have caches to fill.
	for i := 0; i < 2 && a.Call.Weight > 0; i++ {
		c := a.call()
		answer := a.do(a.main, c.Request)
		if a.noteCall(c, c.number, answer); answer.OK() {
			a.Usual = min(cmp.Or(a.Usual, answer.Took), answer.Took)
		} else if answer.Outcome == journal.TimedOut {
			break
		}
	}
	if a.Call.Weight == 0 {
		a.untried(errNoCall, answers)
	}
	a.work = max(a.Usual-idle.Took, 0)
	a.mark()
	a.survived()
	return nil
}

// mark puts each call's marker where we made up a text, if the tool then repeats it. That is how crossed replies show.
func (a *attempt) mark() {
	plain := a.Call
	marked := strings.ReplaceAll(string(plain.Args), `:"`+toolargs.MadeUpText+`"`, `:"{{id}}"`)
	if len(a.sc.Mix) > 0 || a.Usual == 0 || marked == string(plain.Args) {
		return
	}
	a.Call.Args = json.RawMessage(marked)
	c := a.call()
	if answer := a.do(a.main, c.Request); !answer.OK() || !strings.Contains(answer.Result.Raw, c.marker) {
		a.Call = plain
	}
}

const (
	methodNotFound = -32601
	newestSession  = "2025-11-25"
)

// shakeHands prefers a revision with sessions, since more can go wrong in one.
func (a *attempt) shakeHands() (err error) {
	asked, began := a.server.Spec.Protocol, time.Now()
	if a.revision = asked; asked == "auto" {
		a.revision = newestSession
	}
	var answer bare.Answer
	if a.main, answer, err = a.open(0); err == nil {
		a.Revisions = []string{a.main.Revision}
	}
	modernToo := asked == "auto" && a.server.Spec.Transport != scenario.SSE && answer.Outcome != journal.TimedOut
	if (modernToo || err == nil && asked != bare.Modern && a.sc.Wants(unknown)) && a.discoverFirst(time.Since(began)) && modernToo {
		if a.Revisions = append(a.Revisions, bare.Modern); err != nil {
			a.revision = bare.Modern
			a.main, answer, err = a.open(0)
		}
	}
	if err != nil {
		if answer.Status == http.StatusUnauthorized {
			err = fmt.Errorf("%w; give a token that it accepts with --token-env or --token-cmd", err)
		}
		return fmt.Errorf("%s: %w", a.server.Title, err)
	}
	about := answer.Result.Get("serverInfo")
	if a.revision == bare.Modern {
		about = answer.Result.Get(`_meta.io\.modelcontextprotocol/serverInfo`)
	}
	a.Server = text.Line(about.Get("name").Str+" "+about.Get("version").Str, 80)
	return nil
}

// discoverFirst opens as a new client does, and reports whether the server then speaks 2026-07-28.
func (a *attempt) discoverFirst(startup time.Duration) bool {
	c, err := a.connect(0)
	if err != nil {
		return false
	}
	defer a.release(c)
	ctx, cancel := context.WithTimeout(a.ctx, 3*startup+3*time.Second)
	defer cancel()
	c.Revision = bare.Modern
	answer := c.Do(ctx, bare.Request{Method: "server/discover"})
	if answer.Outcome == journal.Broken {
		if process := cmp.Or(c.process, a.listener()); process != nil {
			if _, ended := watch(a.ctx, time.Second, process.Done()); ended {
				answer.Text = "the server ended (" + process.Exit() + ")" + upstream.StderrOf(process)
			}
		}
		if !a.server.Stdio() && a.main != nil && !a.do(a.main, a.light()).OK() {
			a.release(a.main)
			if a.main = nil; a.restart() == nil {
				a.main, _, _ = a.open(0)
			}
		}
	}
	a.Record(a.event(unknown, journal.Premature, "server/discover, as a new client's first message", answer))
	return slices.ContainsFunc(answer.Result.Get("supportedVersions").Array(), func(v gjson.Result) bool { return v.Str == bare.Modern })
}

// list returns every page of tools, and the last answer.
func (a *attempt) list(c *client) (tools []gjson.Result, answer bare.Answer) {
	const mostPages = 1000
	request := bare.Request{Method: "tools/list"}
	for range mostPages {
		answer = a.do(c, request)
		tools = append(tools, answer.Result.Get("tools").Array()...)
		cursor := answer.Result.Get("nextCursor").Str
		if cursor == "" {
			break
		}
		request.Params = bare.Object{"cursor": cursor}
	}
	return tools, answer
}

// choose settles on what a run would call first.
func (a *attempt) choose() error {
	var tools []mcp.Tool
	for _, listed := range a.tools {
		// A tool that the library cannot read in full still has its name.
		tool := mcp.Tool{Name: listed.Get("name").Str}
		_ = json.Unmarshal([]byte(listed.Raw), &tool)
		tool.RawInputSchema = json.RawMessage(listed.Get("inputSchema").Raw)
		tools = append(tools, tool)
	}
	if len(a.sc.Mix) > 0 {
		if a.Call = a.sc.Mix[0]; a.Call.Tool != "" && !a.tool().Exists() {
			return scenario.Usagef("%s has no tool %q. %s", a.server.Title, a.Call.Tool, upstream.ListTools(tools))
		}
		return nil
	}
	mix, note, err := a.server.ChooseCalls(a.ctx, a.server.Title, tools, upstream.Instant)
	if err != nil {
		note = err.Error()
	} else {
		a.Call = mix[0]
	}
	if err == nil && len(a.sc.Journeys) > 0 {
		note = "The probes call " + text.Line(a.Call.Tool, 80) + ", which the server marks read-only. The load plays the journeys."
	}
	a.Notes = append(a.Notes, note)
	return nil
}

// tool is the one that is called, as it was listed.
func (p *prober) tool() (tool gjson.Result) {
	if i := slices.IndexFunc(p.tools, func(t gjson.Result) bool { return t.Get("name").Str == p.Call.Tool }); i >= 0 {
		return p.tools[i]
	}
	return tool
}

// call is a request of the chosen operation.
type call struct {
	bare.Request
	number int64
	// marker is in its arguments if they hold {{id}}, and is its progress token.
	marker string
	// shown describes it.
	shown string
}

func (a *attempt) call() call {
	c := call{number: a.calls.Add(1)}
	c.ID, c.marker = bare.NextID(), string(a.marker.Append(nil, c.number))
	c.shown = text.Line(a.Set.Secrets.Scrub(strings.ReplaceAll(a.Call.String(), "{{id}}", c.marker)), 120)
	method, params := a.Call.Request()
	params = strings.ReplaceAll(params, "{{id}}", c.marker)
	c.Method, c.Params = method, bare.Object{"_meta": bare.Object{"progressToken": c.marker}}
	for name, value := range gjson.Parse(params).Map() {
		if c.Params[name] = json.RawMessage(value.Raw); value.Type == gjson.String {
			c.Params[name] = value.Str
		}
	}
	if a.Call.Tool != "" {
		c.shown = method + " " + c.shown
	}
	c.Header = http.Header{}
	if a.revision == bare.Modern {
		for _, binding := range mcp.ExtractParamHeaderBindings(&mcp.Tool{RawInputSchema: json.RawMessage(a.tool().Get("inputSchema").Raw)}) {
			argument := gjson.Get(params, "arguments")
			for _, step := range binding.Path {
				argument = argument.Get(gjson.Escape(step))
			}
			if value, ok := mcp.EncodeHeaderValue(argument.Value()); ok {
				c.Header.Set(binding.HeaderName(), value)
			}
		}
	}
	return c
}

// noteCall records a call that ran beside those from first on.
func (a *attempt) noteCall(c call, first int64, answer bare.Answer) {
	e := a.event(answers, journal.Called, c.shown, answer)
	e.Call, e.N, e.Echo = c.number, first, a.marker.Echo([]byte(answer.Result.Raw), c.number)
	a.Record(e)
}

// slow says why there is no call that lasts long enough to do something in the middle of.
func (p *prober) slow() error {
	switch {
	case p.Usual == 0:
		return errNoCall
	case p.work < 190*time.Millisecond:
		return errNoSlowCall
	}
	return nil
}
