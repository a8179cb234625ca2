package run

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

// discover meets each upstream on the arm's own session, and settles what to call.
func (r *Rig) discover(ctx context.Context) error {
	sc := r.site.sc
	for _, u := range r.site.upstreams {
		mix := slices.DeleteFunc(slices.Clone(sc.Mix), func(op scenario.Operation) bool { return op.Upstream != u.index })
		needsTools := len(sc.Mix) == 0 || slices.ContainsFunc(mix, func(op scenario.Operation) bool { return op.Tool != "" })
		title := u.title()
		if sc.Audit != nil {
			title = "the subject"
		}
		var found driver.Discovery
		var tools []mcp.Tool
		if err := r.await(ctx, "Discover", driver.Question{Upstream: u.index, Tools: needsTools}, &found); err != nil {
			return cmp.Or(ctx.Err(), r.site.scrubbed(fmt.Errorf("%s: %w%s", title, err, hintFor(err))))
		}
		if err := json.Unmarshal(found.Tools, &tools); err != nil {
			return err
		}
		mix, err := r.settleMix(u, title, mix, tools)
		if err != nil {
			return err
		}
		r.mix = append(r.mix, mix...)
		r.describe(u, found)
		u.spoken = found.Protocol
	}
	return nil
}

func hintFor(err error) string {
	if strings.Contains(err.Error(), "401") {
		return "; give a token that it accepts with --token-env or --token-cmd"
	}
	if strings.Contains(err.Error(), "initialize:") {
		return "; if it mishandles server/discover, skip that with --protocol 2025-11-25"
	}
	return ""
}

func (r *Rig) describe(u *upstream, found driver.Discovery) {
	w := &r.workload
	add := func(field *string, value string) {
		if *field != "" && !slices.Contains(strings.Split(*field, ", "), value) {
			value = *field + ", " + value
		} else if *field != "" {
			return
		}
		*field = value
	}
	transport := u.Transport
	if u.address != nil && u.address.Scheme == "https" {
		transport += "+tls"
	}
	add(&w.Upstream, u.title())
	add(&w.Transport, transport)
	add(&w.Protocol, text.Line(found.Protocol, 20))
	w.Users = r.site.users()
	if audit := r.site.sc.Audit; audit != nil {
		w.Subject = audit.Subject.Shown
	} else {
		add(&w.Server, text.Line(found.Server, 80))
	}
}

func (r *Rig) settleMix(u *upstream, title string, mix []scenario.Operation, tools []mcp.Tool) ([]scenario.Operation, error) {
	// A gateway may rename the tools that it passes on.
	named := func(name string) string {
		for _, tool := range tools {
			if rest, ok := strings.CutSuffix(tool.Name, name); ok && (rest == "" || strings.ContainsAny(rest[len(rest)-1:], "_-.:/")) {
				return tool.Name
			}
		}
		return name
	}
	switch {
	case len(r.site.sc.Mix) > 0:
	case u.builtIn:
		mix = builtInMix(r.site.sc, r.name, named)
	default:
		op, found := scenario.ChooseTool(tools)
		if !found {
			return nil, usage("%s marks no tool as read-only, so none is safe to pick; name one with --tool. %s", title, listTools(tools))
		}
		mix = []scenario.Operation{op}
		r.notes = append(r.notes, fmt.Sprintf("No tool was named, so the calls go to %s, which the server marks read-only. Choose another with --tool and --args.",
			text.Line(op.Tool, 80)))
	}
	for i := range mix {
		op := &mix[i]
		op.Upstream = u.index
		if op.Tool != "" && !slices.ContainsFunc(tools, func(t mcp.Tool) bool { return t.Name == op.Tool }) {
			return nil, usage("%s has no tool %q. %s", title, op.Tool, listTools(tools))
		}
		if op.Args == nil && u.builtIn {
			op.Args = json.RawMessage(builtInArgs[op.Tool])
		}
	}
	return mix, nil
}

var builtInArgs = map[string]string{
	"echo":   `{"message":"{{id}}"}`,
	"wait":   `{"ms":100,"message":"{{id}}"}`,
	"effect": `{"key":"{{id}}"}`,
	"bytes":  `{"n":1024}`,
}

// builtInMix is cheap where latency is compared. Under faults its calls are slow,
// so that thousands are in flight, and half have their reply stream open.
func builtInMix(sc *scenario.Scenario, arm string, named func(string) string) []scenario.Operation {
	if !observed(arm) {
		return []scenario.Operation{{Tool: named("echo"), Args: json.RawMessage(builtInArgs["echo"]), Weight: 1}}
	}
	length := `"ms":100,"jitter_ms":700`
	if sc.Audit != nil || sc.Verb == "soak" || sc.Rate > 0 || sc.Concurrency > 0 && sc.Concurrency < 500 {
		length = `"ms":20,"jitter_ms":160`
	}
	return []scenario.Operation{
		{Tool: named("wait"), Args: json.RawMessage(`{` + length + `,"message":"{{id}}"}`), Weight: 1},
		{Tool: named("wait"), Args: json.RawMessage(`{` + length + `,"message":"{{id}}","stream":true}`), Weight: 1},
	}
}

func listTools(tools []mcp.Tool) string {
	const shown = 60
	if len(tools) == 0 {
		return "It lists no tools."
	}
	var names []string
	for _, tool := range tools[:min(len(tools), shown)] {
		names = append(names, text.Line(tool.Name, 60))
	}
	if len(tools) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(tools)-shown))
	}
	return "Its tools: " + strings.Join(names, ", ")
}

func describeMix(sc *scenario.Scenario, mix []scenario.Operation) string {
	var parts []string
	for _, op := range mix {
		part := strings.TrimSpace(op.Tool + " " + string(op.Args))
		if op.Resource != "" {
			part = "read " + op.Resource
		}
		if len(sc.Upstreams) > 1 {
			part = sc.Upstreams[op.Upstream].Name + ": " + part
		}
		if op.Weight != 1 {
			part += fmt.Sprintf(" ×%g", op.Weight)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

// Direct is a scenario's first upstream, running, for a caller that brings its own client.
type Direct struct {
	Server pool.Server
	// Token is one that the server accepts, or "".
	Token string
	// Workload describes the server for a result.
	Workload results.Workload
	site     *site
}

// Connect starts the upstream, if it is ours to start.
func Connect(ctx context.Context, sc *scenario.Scenario) (*Direct, error) {
	s, err := openSite(ctx, sc)
	if err != nil {
		return nil, err
	}
	u := s.upstreams[0]
	d := &Direct{site: s, Workload: results.Workload{Upstream: u.title(), Transport: u.Transport, Protocol: u.Protocol, Users: 1}}
	if d.Server, err = u.direct().Pool(); err != nil {
		return nil, errors.Join(err, s.close())
	}
	if grants := u.credentials.current(); len(grants) > 0 && !u.stdio() {
		d.Token = grants[0].Access
	}
	// The caller's pool starts a stdio server, and the marker is how the watchdog finds it.
	d.Server.Env = append(d.Server.Env, s.keeper.Marker("direct"))
	return d, nil
}

// Scrub hides the scenario's secrets in text that the server wrote.
func (d *Direct) Scrub(words string) string { return d.site.secrets.Scrub(words) }

// Close ends what Connect started.
func (d *Direct) Close() error { return d.site.close() }

// Tools lists the tools of the scenario's first upstream.
func Tools(ctx context.Context, sc *scenario.Scenario) (tools []mcp.Tool, err error) {
	s, err := openSite(ctx, sc)
	if err != nil {
		return nil, err
	}
	defer func() { err = s.scrubbed(errors.Join(err, s.close())) }()
	plan := s.plan(scenario.Pooled)
	plan.Servers = []driver.Server{s.upstreams[0].direct()}
	r, err := s.newRig(scenario.Pooled, plan, targets.Command{})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	var found driver.Discovery
	if err := r.await(ctx, "Discover", driver.Question{Tools: true}, &found); err != nil {
		return nil, fmt.Errorf("%s: %w%s", s.upstreams[0].title(), err, hintFor(err))
	}
	return tools, json.Unmarshal(found.Tools, &tools)
}
