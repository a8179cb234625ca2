package analysis

import (
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// StreamsSurviveProxies is a check of a server.
const StreamsSurviveProxies journal.Check = "streams-survive-proxies"

var streamsSurviveProxiesCheck = ofServer(definition{
	name:    string(StreamsSurviveProxies),
	rule:    "A quiet stream sends something within 30 s, and asks proxies not to buffer it.",
	harm:    "Behind nginx, events are held back. Behind most load balancers, a quiet stream is cut after a minute.",
	clause:  "2026-07-28, Streamable HTTP: servers SHOULD send X-Accel-Buffering: no, and are encouraged to send comments as keep-alives.",
	fix:     "Send X-Accel-Buffering: no on event streams, and a comment line every 15 s.",
	warnsIf: always,
	sees: func(x *exchange) journal.Step {
		if x.Op == journal.DoListen && x.Outcome == journal.OK {
			return journal.Unbuffered
		}
		if x.Op == journal.DoListen {
			return trialIf(x.owed && x.Probe.Took >= 30*time.Second)
		}
		return trialIf(x.Op == journal.DoHear && x.Manner != journal.Long && (x.Outcome != journal.TimedOut || x.Probe.Took >= 30*time.Second))
	},
}, func(k *trail) results.Check {
	header, quiet := k.last(journal.Unbuffered), k.last(journal.Trial)
	if moveOf(quiet).Op == journal.DoListen {
		verdict := k.accuse("its stream was held back for 30 s, headers and all", quiet)
		verdict.Fix = "Pass a stream's headers on at once, and then each event as it comes."
		return verdict
	}
	verdict := results.Check{Verdict: results.Fail}
	var faults []string
	if quiet.Outcome == journal.TimedOut {
		faults, verdict.Evidence = append(faults, "sent nothing for 30 s"), exchanges(quiet)
	}
	// A proxy that obeys the header also takes it off.
	if !strings.EqualFold(header.Text, "no") && header.N != journal.ThroughNginx {
		faults = append(faults, "does not ask proxies not to buffer it")
		verdict.Evidence = append(verdict.Evidence, "sent  "+header.Probe.Sent, "got   an event stream without X-Accel-Buffering: no")
	}
	switch {
	case faults != nil:
		verdict.Summary = "its stream " + strings.Join(faults, ", and ")
		return verdict
	case quiet.Outcome == journal.OK:
		return pass("a quiet stream sent something after %s", text.Duration(quiet.Probe.Took))
	case quiet.Outcome == journal.Lost:
		return skipped("it ended the quiet stream itself, after %s", text.Duration(quiet.Probe.Took))
	case quiet.Outcome == journal.Broken:
		return results.Check{Verdict: results.Skipped, Summary: "the stream could not be kept open", Fix: "try it with --only " + string(StreamsSurviveProxies)}
	}
	return whyUntried(k.untried)
})
