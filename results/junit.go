package results

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

type junitCounts struct {
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr"`
	Time     string `xml:"time,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases  []junitCase `xml:"testcase"`
	Output string      `xml:"system-out,omitempty"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitOutcome `xml:"failure"`
	Error   *junitOutcome `xml:"error"`
	Skipped *junitOutcome `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitOutcome struct {
	Message string `xml:"message,attr"`
	Detail  string `xml:",chardata"`
}

// writeJUnit gives each check a test case, and the run's own verdict one too:
// a run can be inconclusive although every check passed.
func writeJUnit(w io.Writer, r *Result) error {
	all := []Check{{Name: "verdict", Verdict: r.Verdict, Summary: r.outcome()}}
	// CI tools tell tests apart by their suite and name, across all the files of a job.
	prefix := text.Plain(join(".", "mcpquake", r.Scenario))
	report := junitSuites{Name: text.Plain(r.title()), Suites: []junitSuite{r.junitSuite(prefix, all, 0)}}
	report.Suites[0].Output = r.breakdownText()
	for _, arm := range r.Arms {
		if len(arm.Checks) > 0 {
			report.Suites = append(report.Suites, r.junitSuite(prefix+"."+text.Plain(arm.Name), arm.Checks, arm.DurationMS))
			all = append(all, arm.Checks...)
		}
	}
	report.junitCounts = countForJUnit(all, r.DurationMS)
	encoded, err := xml.MarshalIndent(report, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, encoded)
	}
	return err
}

func (r *Result) junitSuite(name string, checks []Check, ms float64) junitSuite {
	suite := junitSuite{Name: name, junitCounts: countForJUnit(checks, ms)}
	for _, c := range checks {
		summary := text.Plain(c.Summary)
		detail := text.Plain(join("\n", c.Summary, strings.Join(c.Evidence, "\n"), labelled(c.advice()),
			labelled(stated(fact{"Run it again", cmp.Or(c.Repeat, r.Repeat)}))))
		test := junitCase{Name: text.Plain(c.Name), Class: name}
		switch c.Verdict {
		case Pass:
			test.Output = summary
		case Warn:
			// Under --strict it is the run's own case that fails.
			test.Output = "warning" + when(c.Allowed, ", allowed") + ": " + detail
		case Fail:
			test.Failure = &junitOutcome{summary, detail}
		case Skipped:
			test.Skipped = &junitOutcome{Message: summary}
		default:
			test.Error = &junitOutcome{"inconclusive: " + summary, detail}
		}
		suite.Cases = append(suite.Cases, test)
	}
	return suite
}

func labelled(facts []fact) string {
	var lines []string
	for _, f := range facts {
		lines = append(lines, f.Label+": "+f.Text)
	}
	return strings.Join(lines, "\n")
}

func countForJUnit(checks []Check, ms float64) junitCounts {
	return junitCounts{Tests: len(checks), Failures: len(having(checks, Fail)), Errors: len(having(checks, Inconclusive)),
		Skipped: len(having(checks, Skipped)), Time: fmt.Sprintf("%.3f", ms/1000)}
}
