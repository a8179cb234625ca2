package contract

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

type errorCase struct {
	subject
	Reason   yamlfile.Object `yaml:"reason"`
	Contains string          `yaml:"contains"`
}

// errorTrials gives a trial for each case, and then one that compares their replies.
func errorTrials(cases []yamlfile.At[errorCase], envelope []string) (trials []trial) {
	var refusals []reply
	for _, at := range cases {
		c := at.Value
		trials = append(trials, trial{kind: "errors", label: c.label(), tools: []string{c.Tool},
			rule: "The call fails, and its error keeps the reason in a form that a program can read.",
			run: func(ctx context.Context, s *session) finding {
				id := newID()
				r := s.call(ctx, c.Tool, c.args(id))
				if r.outcome == refused || r.outcome == crashed {
					refusals = append(refusals, r)
				}
				return c.judge(r, id)
			}})
	}
	if len(cases) > 1 || len(envelope) > 0 {
		trials = append(trials, trial{kind: "errors", label: "one envelope",
			rule: "All errors come in the same way, with the same fields.",
			run:  func(context.Context, *session) finding { return judgeEnvelope(refusals, len(cases), envelope) }})
	}
	return trials
}

func (c errorCase) judge(r reply, id string) finding {
	switch {
	case r.outcome == accepted:
		return failed("the call succeeded; an error must set isError, or be a JSON-RPC error").because(r.String())
	case r.outcome == crashed:
		return failed("the error came as HTTP 500, with no reason").because(r.String())
	case r.outcome != refused:
		return unclear("the call got no answer").because(r.String())
	case !strings.Contains(r.Text, strings.ReplaceAll(c.Contains, idMark, id)):
		return failed("the error does not contain %q", c.Contains).because(r.String())
	case c.Reason == nil && c.Contains != "":
		return passed("contains %q, in %s", c.Contains, r.Carrier)
	case !r.At("").IsObject():
		return failed("the error is %s, with no structured reason", r.Carrier).because(r.String())
	}
	if difference := r.Lacks(string(call{Args: c.Reason}.args(id))); difference != "" {
		return failed("%s", difference).because(r.String())
	}
	return passed("the reason is kept, in %s", r.Carrier)
}

// judgeEnvelope lets errors differ in their details. Unless the file names the
// fields, it is enough that they have one in common.
func judgeEnvelope(refusals []reply, cases int, required []string) finding {
	var evidence, carriers []string
	count := map[string]int{}
	for _, r := range refusals {
		evidence = append(evidence, fmt.Sprintf("%s: %s", r.Carrier, r))
		if !slices.Contains(carriers, r.Carrier) {
			carriers = append(carriers, r.Carrier)
		}
		for _, path := range required {
			if !r.At(path).Exists() {
				return failed("an error lacks %s", path).because(r.String())
			}
		}
		for path := range leaves(decode(r.JSON)) {
			count[path]++
		}
	}
	shared := slices.DeleteFunc(slices.Sorted(maps.Keys(count)), func(path string) bool { return count[path] < len(refusals) })
	switch {
	case len(carriers) > 1:
		return failed("errors come as %s", strings.Join(carriers, ", and as ")).because(evidence...)
	case len(refusals) > 1 && len(shared) == 0 && len(required) == 0:
		return failed("the errors have no field in common").because(evidence...)
	case len(refusals) < cases:
		return unclear("only %d of %s gave an error", len(refusals), text.Count(cases, "case"))
	}
	f := passed("%s, in %s", text.Count(cases, "error"), carriers[0])
	if fields := strings.Join(shared, ", "); fields != "" {
		f.summary += ", with " + fields
	}
	return f
}
