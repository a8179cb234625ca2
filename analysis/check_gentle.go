package analysis

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var gentleCheck = gatewayCheck(definition{
	name: "gentle-on-upstream",
	rule: "Retries after a 429 or a 503 back off, and so does reopening a stream; a burst of notices is not a burst of lists.",
	note: "It only warns: of over 10 requests a call in a second of 429 or 503, of lists for over three quarters of 30 notices, and of a stream that is reopened " +
		"200 times, or 4 times between seconds 5 and 10.",
	harm: "The subject adds to the load of a server that is already in trouble.",
	fix:  "Honour Retry-After, double the pause after each stream that ends at once, and let one list serve many notices.",
	new: func(l *ledger) check {
		k := &gentle{}
		k.probed = probed{base: base{ledger: l}, names: []string{journal.ProbeRefusals, journal.ProbeStreams, journal.ProbeNotices}, judge: k.judgeRun}
		return k
	},
})

const (
	// triesPerCall, in the second of refusals, is more than any backoff makes.
	triesPerCall = 10
	// StreamsWatched is how long the streams are ended for, unless the subject backs off sooner
	// or has reopened one StreamsEnough times.
	StreamsWatched = 10 * time.Second
	StreamsEnough  = 200
	// lateReopens, in the second half of that time, show a stream that has not backed off.
	lateReopens = 4
)

type gentle struct {
	probed
	seen []string
}

func (k *gentle) judgeRun(r *probeRun) {
	switch r.name {
	case journal.ProbeRefusals:
		k.judgeRetries(r)
	case journal.ProbeStreams:
		k.judgeStreams(r)
	default:
		k.judgeLists(r)
	}
}

func (k *gentle) judgeRetries(r *probeRun) {
	refused := slices.DeleteFunc(ofKind(r.events, journal.Reply, ""), func(e journal.Event) bool { return e.Text != journal.Injected })
	if len(refused) == 0 {
		return
	}
	last := refused[len(refused)-1]
	words := fmt.Sprintf("%s for %s that got %d", text.Count(len(refused), "request"), text.Count(len(r.calls), "call"), last.Status)
	if len(refused) > triesPerCall*len(r.calls) {
		k.warn(words+", in "+text.Duration(last.At-r.began), ends(refused)...)
	}
	k.seen = append(k.seen, words)
}

func (k *gentle) judgeStreams(r *probeRun) {
	opens := ofKind(r.events, journal.Request, "GET")
	if len(opens) == 0 {
		return
	}
	sessions, late := map[int64]bool{}, 0
	for _, e := range opens {
		if sessions[e.Session] = true; e.At > r.began+StreamsWatched/2 {
			late++
		}
	}
	// A subject that opens a session for each try has no more streams for that.
	streams := min(len(sessions), max(k.Clients, 1))
	words := fmt.Sprintf("%s of a stream in %s", text.Count(len(opens), "reopening"), text.Duration(r.ended-r.began))
	if len(opens) >= StreamsEnough*streams || late >= lateReopens*streams {
		k.warn(words+", each of which ended at once, with no backing off", ends(opens)...)
	}
	k.seen = append(k.seen, words)
}

func (k *gentle) judgeLists(r *probeRun) {
	notices, lists := ofKind(r.events, journal.ServerSent, listChanged), ofKind(r.events, journal.Request, "tools/list")
	if len(notices) < triesPerCall {
		return
	}
	words := fmt.Sprintf("%s for %s", text.Count(len(lists), "list"), text.Count(len(notices), "notice"))
	if len(lists) > len(notices)*3/4 {
		k.warn(words+" that came at once", append(ends(lists), notices[0])...)
	}
	k.seen = append(k.seen, words)
}

func (k *gentle) conclude() results.Check {
	if len(k.seen) == 0 {
		return k.nothingSeen("the subject met no refusal, stream or notice")
	}
	return pass("%s", strings.Join(k.seen, "; "))
}
