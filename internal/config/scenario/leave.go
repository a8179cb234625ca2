package scenario

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/template"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
)

const leastBudget = 5 * time.Second

// leave settles which tools may be called, for how long, and whether the user asked for load.
func (b *builder) leave() error {
	d := b.document
	for _, list := range d.Tools.Value {
		for pattern := range strings.SplitSeq(string(list), ",") {
			if pattern = strings.TrimSpace(pattern); pattern != "" {
				b.Tools = append(b.Tools, pattern)
			}
		}
	}
	b.ListsWillDo = b.verb == soak
	if !b.ServerAudit {
		b.LoadAsked = !b.ChosenLoad || b.Duration > 0 || b.Calls > 0
	}
	switch {
	case b.Audit != nil && b.Audit.NoProbes && d.Budget.Given():
		return d.Budget.Errorf("this is for the probes of the front, which --no-probes leaves out; for the load, use --duration")
	case (b.ServerAudit || b.Audit != nil) && b.Budget < leastBudget:
		return d.Budget.Errorf("this is too short for an audit; give %s or more, or pick checks with --only", leastBudget)
	}
	chosen := len(b.Mix) > 0 || len(b.Journeys) > 0
	switch terms := b.Terms(); {
	case !d.Tools.Given():
	case len(b.Tools) == 0:
		return d.Tools.Errorf("this names no tool; give names or patterns such as 'get_*', or none")
	case terms.NoTools() && (len(b.Tools) > 1 || len(terms.Named) > 0):
		return d.Tools.Errorf("none asks that no tool be called, and others are named; remove one or the other")
	case b.Audit != nil || !slices.ContainsFunc(b.Upstreams, func(u Upstream) bool { return !u.BuiltIn() }):
		return d.Tools.Errorf("this is for the tools of your own server, and the built-in one is called; remove it")
	case chosen && !b.ServerAudit && d.Tools.Node.InFile():
		b.note(d.Tools, "not used, because what to call is given")
	case chosen && !b.ServerAudit:
		return d.Tools.Errorf("%s calls only what it is told to, and it has been; remove this", b.Verb)
	}
	return nil
}

// calls lists what the user asked to have called.
func (s *Scenario) calls() []Operation {
	calls := slices.Clone(s.Mix)
	for _, j := range s.Journeys {
		for step := range j.Requests() {
			if !step.ExpectError {
				calls = append(calls, step.Operation)
			}
		}
	}
	return slices.DeleteFunc(calls, func(op Operation) bool { return op.Tool == "" })
}

// Terms are the tools that the user has allowed.
func (s *Scenario) Terms() leave.Terms {
	terms := leave.Terms{Patterns: s.Tools}
	for _, op := range s.calls() {
		terms.Named = append(terms.Named, op.Tool)
	}
	return terms
}

// GivenArgs has the user's first arguments for each tool, with the first row of a journey's data
// filled in. Those that rest on an earlier step are left out.
func (s *Scenario) GivenArgs() map[string]json.RawMessage {
	given := map[string]json.RawMessage{}
	keep := func(tool, args string) {
		rest := strings.NewReplacer(toolargs.Mark, "", "{{{{", "").Replace(args)
		if tool != "" && given[tool] == nil && !strings.Contains(rest, "{{") {
			given[tool] = json.RawMessage(strings.ReplaceAll(args, "{{{{", "{{"))
		}
	}
	for _, op := range s.Mix {
		if op.Tool != "" && given[op.Tool] == nil {
			given[op.Tool] = json.RawMessage(cmp.Or(string(op.Args), "{}"))
		}
	}
	for _, j := range s.Journeys {
		for step := range j.Requests() {
			if !step.ExpectError {
				keep(step.Tool, template.Parse(cmp.Or(string(step.Args), "{}"), true).Fill(j.firstValue))
			}
		}
	}
	return given
}

// firstValue is the JSON that a placeholder stands for in the first agent's steps, or the placeholder if only a run can tell.
func (j Journey) firstValue(name string) string {
	if i := slices.Index(j.Data.Names, name); i >= 0 && len(j.Data.Rows) > 0 {
		return j.Data.Rows[0][i]
	}
	if name == AgentID {
		name = CallID
	}
	return jsonString("{{" + name + "}}")
}
