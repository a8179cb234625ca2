package contract

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results"
)

const (
	maxEvidence = 12  // lines for one case
	maxLine     = 300 // characters
)

// A Target is the server under contract.
type Target struct {
	Server pool.Server
	// Token is the right bearer token, if there is one.
	Token string
	// Timeout bounds connecting, and each call that has no deadline of its own.
	Timeout time.Duration
	// Scrub hides secrets in text that the server wrote. It must be set.
	Scrub func(string) string
	// Eyes show which calls reach another machine.
	Eyes leave.Eyes

	after func(time.Duration) <-chan time.Time // time.After, unless a test skips the wait
}

// A trial is one case, ready to run.
type trial struct {
	kind, label string
	rule        string
	tools       []string // it is not run unless the server lists them all
	run         func(context.Context, *session) finding
}

// A finding is what came of a trial. Its text is foreign until report cleans it.
type finding struct {
	verdict  results.Verdict
	summary  string
	evidence []string
}

func found(verdict results.Verdict, format string, args ...any) finding {
	return finding{verdict: verdict, summary: fmt.Sprintf(format, args...)}
}

func passed(format string, args ...any) finding  { return found(results.Pass, format, args...) }
func failed(format string, args ...any) finding  { return found(results.Fail, format, args...) }
func unclear(format string, args ...any) finding { return found(results.Inconclusive, format, args...) }

func (f finding) because(evidence ...string) finding {
	f.evidence = append(f.evidence, evidence...)
	return f
}

// Run carries out the cases in turn, telling begin of each. The result has one
// arm, with a check for each case. The error is for a server that could not be
// reached, or would not list its tools.
func Run(ctx context.Context, f *File, target Target, begin func(name string) (done func())) (*results.Result, error) {
	started := time.Now()
	if target.after == nil {
		target.after = time.After
	}
	s, err := connect(ctx, target)
	if err != nil {
		return nil, err
	}
	defer s.close()
	s.gate = leave.NewGate(leave.Terms{}, s.tools.described(), target.Eyes)
	if s.folder, err = toolargs.NewFolder(); err != nil {
		return nil, err
	}
	defer os.RemoveAll(s.folder)

	arm := results.Arm{Name: "contract", Faults: []results.Fault{}}
	names := map[string]int{}
	for _, t := range f.trials(s.tools) {
		name := text.Line(t.kind+": "+t.label, maxLine)
		if names[name]++; names[name] > 1 {
			name = fmt.Sprintf("%s (%d)", name, names[name])
		}
		done := begin(name)
		arm.Checks = append(arm.Checks, s.report(name, t.rule, s.try(ctx, t)))
		done()
	}
	arm.Calls = s.calls
	arm.DurationMS = float64(time.Since(started)) / float64(time.Millisecond)
	result := &results.Result{
		Format: results.Format, Verb: "contract", Started: started, DurationMS: arm.DurationMS,
		Machine: results.ThisMachine(), Arms: []results.Arm{arm},
		Workload: results.Workload{
			Server:   s.clean(s.info.Server.Name + " " + s.info.Server.Version),
			Protocol: s.info.Protocol, Users: 1,
		},
	}
	if ctx.Err() != nil {
		result.Partial = "interrupted"
	}
	result.Decide()
	return result, nil
}

func (s *session) try(ctx context.Context, t trial) finding {
	for _, name := range t.tools {
		if _, listed := s.tools[name]; !listed {
			return unclear("not run: %v", s.tools.unknown(name))
		}
	}
	if ctx.Err() == nil {
		if f := t.run(ctx, s); ctx.Err() == nil {
			return f
		}
	}
	return unclear("not judged: the run was interrupted")
}

func (s *session) report(name, rule string, f finding) results.Check {
	check := results.Check{Name: name, Rule: rule, Verdict: f.verdict, Summary: s.clean(f.summary)}
	for i, line := range f.evidence {
		if i == maxEvidence {
			check.Evidence = append(check.Evidence, fmt.Sprintf("and %d more", len(f.evidence)-i))
			break
		}
		check.Evidence = append(check.Evidence, s.clean(line))
	}
	return check
}

// clean hides credentials, which a server may quote, before it shortens the text.
func (s *session) clean(foreign string) string { return text.Line(s.Scrub(foreign), maxLine) }
