package contract

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/observe"
	probes "github.com/mcpquake/mcpquake/internal/engine/probe"
	"github.com/mcpquake/mcpquake/targets"

	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	maxEvidence = 12  // lines for one case
	maxLine     = 300 // characters
)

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
	// timed is true if it rests on a reply that did not come, so that a stall of ours may explain it.
	timed bool
}

func found(verdict results.Verdict, format string, args ...any) finding {
	return finding{verdict: verdict, summary: fmt.Sprintf(format, args...)}
}

func passed(format string, args ...any) finding  { return found(results.Pass, format, args...) }
func failed(format string, args ...any) finding  { return found(results.Fail, format, args...) }
func unclear(format string, args ...any) finding { return found(results.Inconclusive, format, args...) }

func (f finding) late() finding {
	f.timed = true
	return f
}

func (f finding) because(evidence ...string) finding {
	f.evidence = append(f.evidence, evidence...)
	return f
}

const arm = "contract"

// Run carries out the cases in turn. The result has one arm, with a check for each case. The error
// is for a server that could not be reached, or would not list its tools. The folder may be nil.
func Run(ctx context.Context, f *File, sc *scenario.Scenario, folder *results.Folder, display *progress.Display) (_ *results.Result, err error) {
	result := load.NewResult(sc)
	set, err := upstream.Open(ctx, sc, upstream.Options{Folder: folder, Arms: arm})
	if err != nil {
		return nil, err
	}
	defer func() { err = set.Scrubbed(errors.Join(err, set.Close())) }()
	server := set.Servers[0]
	observer, end, err := observe.Probes(folder, arm, observe.Options{Secrets: &set.Secrets, Full: true,
		Setup: sc.Judging(arm, analysis.Setup{Contract: true, Upstreams: []analysis.Upstream{{Stdio: server.Stdio()}}})})
	if err != nil {
		return nil, err
	}
	s := &session{set: set, server: server, timeout: sc.Timeout, record: observer.Record, after: f.after}
	err = s.play(ctx, f, display)
	if err := errors.Join(err, end(err == nil && ctx.Err() == nil)); err != nil {
		return nil, err
	}
	report := observer.Report()
	result.DurationMS = load.Millis(time.Since(result.Started))
	result.Arms = []results.Arm{{Name: arm, Faults: []results.Fault{}, Checks: report.Checks, Calls: s.calls, DurationMS: load.Millis(observer.Now())}}
	report.Book(&result.Arms[0])
	result.Workload = results.Workload{Upstream: server.Title, Transport: server.Spec.Transport, Protocol: s.Revision, Users: 1,
		Server: s.clean(s.About.Get("name").Str + " " + s.About.Get("version").Str)}
	if ctx.Err() != nil {
		result.Partial = "interrupted"
	}
	sc.Decide(result)
	return result, nil
}

func (s *session) play(ctx context.Context, f *File, display *progress.Display) (err error) {
	if s.Visit, err = probes.Enter(ctx, s.set, s.record); err != nil {
		return fmt.Errorf("no case was run: cannot connect to %w", err)
	}
	defer s.Close()
	if err := s.list(ctx); err != nil {
		return fmt.Errorf("no case was run: %w", err)
	}
	s.gate = leave.NewGate(leave.Terms{}, s.tools.described(), s.server.Eyes())
	if s.folder, err = toolargs.NewFolder(); err != nil {
		return err
	}
	defer func() { _ = targets.RemoveFolder(s.folder) }() // it is a temporary one
	names := map[string]int{}
	for _, t := range f.trials(s.tools) {
		name := text.Line(t.kind+": "+t.label, maxLine)
		names[name]++
		if names[name] > 1 {
			name = fmt.Sprintf("%s (%d)", name, names[name])
		}
		bar := display.Begin(name, 0)
		s.record(journal.Event{Kind: journal.CaseBegan, Text: name, Probe: &journal.Probe{Sent: t.rule}})
		s.record(s.ending(s.try(ctx, t)))
		bar.Done()
	}
	return nil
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

func (s *session) ending(f finding) journal.Event {
	var evidence []string
	for _, line := range f.evidence[:min(len(f.evidence), maxEvidence)] {
		evidence = append(evidence, s.clean(line))
	}
	if more := len(f.evidence) - maxEvidence; more > 0 {
		evidence = append(evidence, fmt.Sprintf("and %d more", more))
	}
	e := journal.Event{Kind: journal.CaseEnded, Text: s.clean(f.summary), Probe: &journal.Probe{Step: journal.Step(f.verdict), Sent: strings.Join(evidence, "\n")}}
	if f.timed {
		e.Outcome = journal.TimedOut
	}
	return e
}

// clean hides credentials, which a server may quote, before it shortens the text.
func (s *session) clean(foreign string) string {
	return text.Line(s.set.Secrets.Scrub(foreign), maxLine)
}
