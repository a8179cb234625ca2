package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// books has every call of an arm that ended and was not cancelled, once, under its operation.
type books struct {
	tallies map[string]*tally
	// silence is the failures since the last success.
	silence silence
	// shortage is the limit of this machine that the load met, if any, with what to do.
	shortage string
}

// tally is what became of one operation's calls.
type tally struct {
	// nearFault is those of ok that a fault touched. Like the failed ones, they show no rate of errors.
	ok, nearFault int64
	failed        [journal.Failures]int64
	slowest       time.Duration
	// words and evidence are of the first failure of each kind.
	words    [journal.Failures]string
	evidence [journal.Failures][]string
}

// silence begins with the last success.
type silence struct {
	// since and until count from the start of the load. served is the successes before it.
	since, until   time.Duration
	served, failed int64
}

// lasting is true once it is too long, and has too many calls in it, to be bad luck.
func (s silence) lasting() bool {
	return s.served > 0 && s.failed >= 3 && s.until-s.since >= time.Second
}

func (b *books) of(name string) *tally {
	if b.tallies == nil {
		b.tallies = map[string]*tally{}
	}
	if b.tallies[name] == nil {
		b.tallies[name] = &tally{}
	}
	return b.tallies[name]
}

// fail books a call. describe is asked only of the first of its kind.
func (a *tally) fail(how journal.Failure, describe func() (words string, evidence []string)) {
	a.failed[how]++
	if a.evidence[how] == nil {
		a.words[how], a.evidence[how] = describe()
	}
}

func (a *tally) failures() (n int64) {
	for _, each := range a.failed {
		n += each
	}
	return n
}

// cause indexes the fields of results.Causes.
type cause int

const (
	byServer cause = iota
	byClient
	byFault
	byMachine
	byInput
	byUnknown
)

// blame is the one rule for whose doing a failure is. Where that leaves the run in doubt, it says what would settle it.
func (b *books) blame(a *tally, how journal.Failure, s Setup) (_ cause, advice string) {
	unanswered := how == journal.Late || how == journal.Cut
	switch {
	case how == journal.Faulted:
		return byFault, ""
	case how == journal.Mishandled, how == journal.Declined && s.Forgetful && !s.OnlyArm:
		return byClient, ""
	case b.shortage != "":
		return byMachine, "and " + b.shortage
	case how == journal.Starved:
		return byMachine, "because this machine was too busy; lower the load, or use a quieter one"
	case how == journal.Unexplained:
		return byUnknown, "and nothing that mcpquake saw says why"
	case unanswered && !usersServer(s):
		return byMachine, "because the built-in server did not keep up on this machine; lower the load, or raise --timeout"
	case !usersServer(s):
		return byServer, ""
	case how == journal.Declined && s.Forgetful:
		return byInput, "in an arm that opens a session for each step, and so loses the journey's state; add the pooled arm"
	case how == journal.Throttled && s.ChosenLoad:
		return byInput, "at a rate limit or a quota, under a load that mcpquake chose; give one that is allowed with --rate"
	case how == journal.Denied && (a.ok == 0 || b.silence.lasting()):
		return byInput, "for want of a token that allows them; give one with --token-env or --token-cmd"
	case how == journal.Declined && s.MadeUpArgs && a.ok == 0:
		return byInput, "with arguments that mcpquake made up; if those are the cause, give real ones with --tool and --args"
	case how == journal.Late && a.ok == 0 && a.failed[how] == a.failures() && b.silence.served == 0:
		return byUnknown, "all by timeout; if the tool is that slow, raise --timeout"
	case how == journal.Late && s.ChosenLoad && a.slowest > s.Timeout/2:
		return byInput, "by timeout, and others nearly did: they queued, under a load that mcpquake chose; lower --concurrency or raise --timeout"
	}
	return byServer, ""
}

func (b *books) causesOf(a *tally, s Setup) results.Causes {
	var n [byUnknown + 1]int64
	for how, failed := range a.failed {
		whose, _ := b.blame(a, journal.Failure(how), s)
		n[whose] += failed
	}
	return results.Causes{Server: n[byServer], Client: n[byClient], Fault: n[byFault], Machine: n[byMachine], Input: n[byInput], Unknown: n[byUnknown]}
}

// causes has each operation's, by its name.
func (b *books) causes(s Setup) map[string]results.Causes {
	all := map[string]results.Causes{}
	for name, a := range b.tallies {
		all[name] = b.causesOf(a, s)
	}
	return all
}

// commonest is the kind of failure that has the most calls, among those that are the server's or among those in doubt.
func (b *books) commonest(a *tally, s Setup, servers bool) (most journal.Failure, advice string) {
	var calls int64
	for i, failed := range a.failed {
		whose, words := b.blame(a, journal.Failure(i), s)
		if failed > calls && (servers && whose == byServer || !servers && words != "") {
			most, advice, calls = journal.Failure(i), words, failed
		}
	}
	return most, advice
}

// verdict fails if too many calls failed by the server, and is inconclusive if too many failed with nobody to blame.
// The built-in server errs only on request, so it cannot fail.
func (b *books) verdict(s Setup) results.Check {
	worst := skipped("no call was made outside faults")
	if len(s.ErrorsAsserted) > 0 {
		worst = skipped("your errors assertion takes its place")
	}
	var ok int64
	var failed results.Causes
	for _, name := range slices.Sorted(maps.Keys(b.tallies)) {
		a := b.tallies[name]
		ok += a.ok
		failed.Add(b.causesOf(a, s))
		if !slices.Contains(s.ErrorsAsserted, "") && !slices.Contains(s.ErrorsAsserted, name) {
			worst = results.Worse(worst, b.verdictOn(name, s))
		}
	}
	if worst.Verdict == results.Pass {
		worst.Summary = fmt.Sprintf("%s of %s succeeded", text.Number(ok), text.Count(ok+failed.Sum(), "call"))
		if failed.Sum() > 0 {
			worst.Summary += results.SomeFailed + failed.Words()
		}
	}
	return worst
}

func (b *books) verdictOn(name string, s Setup) results.Check {
	a := b.tallies[name]
	by := b.causesOf(a, s)
	if !usersServer(s) {
		by.Server = 0
	}
	percent := max(1, s.ErrorsExpected[""], s.ErrorsExpected[name])
	unclear := by.Machine + by.Input + by.Unknown
	judged := a.ok - a.nearFault + by.Server + unclear
	tooMany := func(failed int64) bool {
		// The probes make too few calls for one failure to show a rate.
		return float64(failed)*100 > percent*float64(judged) && (!s.Probes || failed > 1 || a.ok <= 1)
	}
	calls := text.Count(a.ok+a.failures(), "call")
	if len(b.tallies) > 1 && name != "" {
		calls += " of " + text.Line(name, 60)
	}
	counts := fmt.Sprintf("%s of %s failed (%.3g%%)", text.Number(a.failures()), calls, 100*float64(a.failures())/float64(max(a.ok+a.failures(), 1)))
	how, _ := b.commonest(a, s, true)
	stopped := b.silence.lasting() && percent == 1 && by.Server > 0 && by.Server >= unclear && how != journal.Throttled
	switch {
	case stopped && b.silence.failed*2 > b.byServer(s), stopped && !tooMany(by.Server):
		return results.Check{Verdict: results.Fail, Evidence: a.evidence[how],
			Summary: fmt.Sprintf("it stopped serving %s into the load, after %s, and never came back",
				text.Duration(b.silence.since), text.Count(b.silence.served, "successful call")),
			Harm: "From then on every call fails, until someone restarts the server.",
			Fix:  "Read its stderr at that time. If it still runs, look for what calls take and never give back, such as a pool's connections."}
	case tooMany(by.Server):
		verdict := results.Check{Verdict: results.Fail, Summary: counts, Evidence: a.evidence[how]}
		if s.Probes && name != "" {
			verdict.Tools = []string{name}
		}
		if by.Server < a.failures() {
			verdict.Summary += ": " + by.Words()
		}
		if a.ok == 0 {
			verdict.Fix = "None succeeded, so first hold the reply above against the arguments, and against what the step expects or saves."
		}
		return verdict
	case tooMany(by.Server + unclear):
		how, advice := b.commonest(a, s, false)
		verdict := results.Check{Verdict: results.Inconclusive, Summary: counts + ", " + advice, Evidence: a.evidence[how]}
		if a.words[how] != "" {
			verdict.Summary += fmt.Sprintf(". The first got %q", text.Line(a.words[how], 160))
		}
		return verdict
	case judged == 0:
		return skipped("no call was made outside faults")
	}
	return pass("")
}

func (b *books) byServer(s Setup) (n int64) {
	for _, a := range b.tallies {
		n += b.causesOf(a, s).Server
	}
	return n
}

// doubt is for an arm that has no server-answers, which would say this.
func (b *books) doubt(s Setup) string {
	if verdict := b.verdict(s); !usersServer(s) && len(s.Only) == 0 && verdict.Verdict == results.Inconclusive {
		return verdict.Summary
	}
	return ""
}

// notes explains the errors that an arm brings about by its nature.
func (b *books) notes(s Setup) []string {
	for _, a := range b.tallies {
		if s.Forgetful && !s.OnlyArm && a.failed[journal.Declined] > 0 {
			return []string{"An arm that opens a session for each step loses a journey's state, so its errors are not held against the server."}
		}
	}
	return nil
}

// Book gives an arm's failed calls the causes that the report has for them.
func (r Report) Book(arm *results.Arm) {
	arm.Doubt, arm.Calls.FailedBy = r.Doubt, results.Causes{}
	for _, causes := range r.Causes {
		arm.Calls.FailedBy.Add(causes)
	}
	for i := range arm.Operations {
		op := &arm.Operations[i]
		op.Calls.FailedBy = cmp.Or(r.Causes[op.Name], op.Calls.FailedBy)
	}
}
