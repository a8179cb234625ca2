package analysis

import (
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// CleanStderr is a check of a server.
const CleanStderr journal.Check = "clean-stderr"

var cleanStderrCheck = ofServer(definition{
	name:    string(CleanStderr),
	rule:    "Legal traffic, and the ordinary ways of leaving, print no stack trace.",
	note:    "Node's warning of leaked listeners counts as one, and an HTTP server's stdout is read too. A history in which the server refused anything is not judged.",
	harm:    "Real errors drown among those of every client that leaves, and each sets off whatever watches the log.",
	fix:     "Catch the error that the trace names. A client that cancels, hangs up or closes a pipe is nothing exceptional.",
	warnsIf: always,
	sees:    func(x *exchange) journal.Step { return trialIf(x.Kind == journal.Logged && !x.refused) },
}, func(k *trail) results.Check {
	for _, e := range k.steps {
		if e.Text == "" {
			continue
		}
		evidence := []string{"sent  " + text.Line(e.Probe.Sent, 300), "got   on stderr:"}
		for line := range strings.Lines(e.Text) {
			evidence = append(evidence, "  "+text.Line(line, 200))
		}
		if strings.Contains(e.Text, "MaxListenersExceededWarning") {
			return results.Check{Verdict: results.Fail, Summary: "legal traffic made it warn of leaked listeners", Evidence: evidence,
				Fix: "Remove a listener when its call or session ends. node --trace-warnings shows where it was added."}
		}
		return results.Check{Verdict: results.Fail, Summary: "legal traffic made it print a stack trace", Evidence: evidence}
	}
	return pass("it printed no stack trace")
})
