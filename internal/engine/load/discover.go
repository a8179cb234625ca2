package load

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
)

// Discover meets each upstream on the arm's own session, and settles what to call.
func (g *Generator) Discover(ctx context.Context, length upstream.CallLength) error {
	sc := g.servers.Scenario
	for _, u := range g.servers.Servers {
		mix := slices.DeleteFunc(slices.Clone(sc.Mix), func(op scenario.Operation) bool { return op.Upstream != u.Index })
		needsTools := len(sc.Mix) == 0 || slices.ContainsFunc(mix, func(op scenario.Operation) bool { return op.Tool != "" })
		if len(sc.Journeys) > 0 {
			mix = toolSteps(sc, u.Index)
			needsTools = len(mix) > 0
		}
		title := u.Title
		if sc.Audit != nil {
			title = "the subject"
		}
		var found driver.Discovery
		var tools []mcp.Tool
		ask := func() error {
			tools, found = nil, driver.Discovery{}
			if err := g.await(ctx, "Discover", driver.Question{Upstream: u.Index, Tools: needsTools}, &found, nil, nil); err != nil {
				return err
			}
			if found.Status != 0 {
				return refusal{found.Refusal, found.Status}
			}
			return json.Unmarshal(found.Tools, &tools)
		}
		listed := func() bool {
			return !needsTools || u.FindTool(tools, "wait") != "" ||
				len(mix) > 0 && slices.ContainsFunc(tools, func(t mcp.Tool) bool { return t.Name == mix[0].Tool }) && len(sc.Upstreams) == 1
		}
		if err := g.askUntil(ctx, ask, listed); err != nil {
			return cmp.Or(ctx.Err(), g.misrouted(ctx, err.Error()), g.servers.Scrubbed(fmt.Errorf("%s: %w%s", title, err, hintFor(u, err))))
		}
		if sc.Audit != nil && len(sc.Mix) == 0 && !listed() {
			return scenario.Usagef("the subject has no tool wait of %s, and did not come to list one in %s. %s", u.Title, g.servers.Startup(), upstream.ListTools(tools))
		}
		mix, err := g.settleMix(ctx, u, title, mix, tools, length)
		if err != nil {
			return err
		}
		if len(sc.Journeys) == 0 {
			g.mix = append(g.mix, mix...)
		} else if err := g.admitAgents(u, found); err != nil {
			return err
		}
		g.describe(u, found)
		u.Spoken = found.Protocol
		u.Behind.Started()
	}
	return nil
}

// askUntil gives an audited program, which may still be reaching its servers, the time to start in. Anything else is asked once.
func (g *Generator) askUntil(ctx context.Context, ask func() error, listed func() bool) (first error) {
	deadline := time.Now().Add(g.servers.Startup())
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for {
		err := ask()
		if first = cmp.Or(first, err); err == nil {
			first = nil
		}
		// Waiting cures no 401.
		if err == nil && listed() || unauthorized(err) || g.SubjectRunning == nil || !g.SubjectRunning() || time.Now().After(deadline) {
			return first
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// refusal is an HTTP status that ended a discovery.
type refusal struct {
	words  string
	status int
}

func (r refusal) Error() string { return r.words }

func unauthorized(err error) bool {
	refused, _ := errors.AsType[refusal](err)
	return refused.status == http.StatusUnauthorized
}

func hintFor(u *upstream.Server, err error) string {
	if unauthorized(err) && u.Credentials.MadeUp() {
		return "; mcpquake made that token up, as it does for --users above 1 and for token faults: give real ones with --token-cmd, or run without those"
	}
	if unauthorized(err) {
		return "; give a token that it accepts with --token-env or --token-cmd"
	}
	if strings.Contains(err.Error(), "initialize:") {
		return "; if it mishandles server/discover, skip that with --protocol 2025-11-25"
	}
	return ""
}

func (g *Generator) describe(u *upstream.Server, found driver.Discovery) {
	w := &g.workload
	add := func(field *string, value string) {
		if *field != "" && !slices.Contains(strings.Split(*field, ", "), value) {
			value = *field + ", " + value
		} else if *field != "" {
			return
		}
		*field = value
	}
	transport := u.Spec.Transport
	if u.Address != nil && u.Address.Scheme == "https" {
		transport += "+tls"
	}
	if found.Redirect != "" {
		g.notes = append(g.notes, fmt.Sprintf("The URL redirects each request (%s), and the latency includes that round trip. Give that path in the URL.", found.Redirect))
	}
	add(&w.Upstream, u.Title)
	add(&w.Transport, transport)
	add(&w.Protocol, text.Line(found.Protocol, 20))
	w.Users = g.servers.Users()
	if audit := g.servers.Scenario.Audit; audit != nil {
		w.Subject = audit.Subject.Shown
	} else {
		add(&w.Server, text.Line(found.Server, 80))
	}
}

func (g *Generator) settleMix(ctx context.Context, u *upstream.Server, title string, mix []scenario.Operation, tools []mcp.Tool, length upstream.CallLength) (_ []scenario.Operation, err error) {
	if sc := g.servers.Scenario; len(sc.Mix) == 0 && len(sc.Journeys) == 0 {
		var note string
		if mix, note, err = u.ChooseCalls(ctx, title, tools, length); err != nil {
			return nil, err
		}
		if note != "" {
			g.notes = append(g.notes, note)
		}
	}
	for i := range mix {
		op := &mix[i]
		op.Upstream = u.Index
		if op.Tool != "" && !slices.ContainsFunc(tools, func(t mcp.Tool) bool { return t.Name == op.Tool }) {
			return nil, scenario.Usagef("%s%s has no tool %q. %s", op.Place, title, op.Tool, upstream.ListTools(tools))
		}
		if op.Args == nil {
			op.Args = u.DefaultArgs(cmp.Or(u.ToolOf(tools, op.Tool), op.Tool))
		}
	}
	if sc := g.servers.Scenario; sc.Audit != nil && len(sc.Upstreams) > 1 {
		// The subject routes by the tool's name, so a named tool is a call to its own server only.
		mix = slices.DeleteFunc(mix, func(op scenario.Operation) bool {
			owner := slices.IndexFunc(g.servers.Servers, func(s *upstream.Server) bool { return s.ToolOf(tools, op.Tool) != "" })
			return max(owner, 0) != u.Index
		})
	}
	return mix, nil
}

func describeMix(sc *scenario.Scenario, mix []scenario.Operation) string {
	var parts []string
	for _, op := range mix {
		part := op.String()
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
