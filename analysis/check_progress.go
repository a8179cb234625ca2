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

var progressPassesCheck = gatewayCheck(definition{
	name: "progress-passes",
	rule: "Progress reaches its own call promptly, and so does a list_changed that the subject declared.",
	note: "It fails if progress goes to another user. It warns if progress is lost, goes to another call or is held over 750 ms, or a `list_changed` does not " +
		"come in 3 s.",
	harm: "A long call looks hung, and a client that resets its timeout on progress gives up.",
	fix:  "Pass the progress token on, and flush each event as it comes (in nginx: proxy_buffering off).",
	new: func(l *ledger) check {
		k := &progressPasses{}
		k.probed = probed{base: base{ledger: l}, names: []string{journal.ProbeProgress, journal.ProbeNotices}, judge: k.judgeRun}
		return k
	},
})

const (
	listChanged = "notifications/tools/list_changed"
	// heldBack is three quarters of the time for which the probe's calls report.
	heldBack = 750 * time.Millisecond
)

type progressPasses struct {
	probed
	delivered int
	slowest   time.Duration
	notice    string
}

func (k *progressPasses) judgeRun(r *probeRun) {
	if r.name == journal.ProbeNotices {
		k.judgeNotices(r)
		return
	}
	for _, c := range r.calls {
		for _, got := range c.all(journal.FrontGot) {
			if got.User != c.started.User {
				k.flag(fmt.Sprintf("the progress of call %d of user %d went to user %d", c.id(), c.started.User, got.User), c.started, got)
			} else if got.Echo != c.id() {
				k.warn(fmt.Sprintf("the progress of call %d came with the token of another call", c.id()), c.started, got)
			}
		}
		sent := c.all(journal.ServerSent)
		switch {
		case !c.ok():
			k.warnOf(r, c, "a call that asked for progress "+c.failure())
		case len(sent) == 0:
			k.warn("the progress token did not reach the server, so it sent none", r.story(c)...)
		default:
			k.time(r, c, sent)
		}
	}
}

func (k *progressPasses) time(r *probeRun, c *probeCall, sent []journal.Event) {
	got := c.all(journal.FrontGot)
	for _, report := range sent {
		i := slices.IndexFunc(got, func(e journal.Event) bool { return e.N == report.N })
		if i < 0 {
			k.warn(fmt.Sprintf("%d of the %s of call %d arrived", len(got), text.Count(len(sent), "progress report"), c.id()), r.story(c)...)
			return
		}
		took := got[i].At - report.At
		if took > heldBack {
			k.warnSlow(report.At, got[i].At, "progress was held back for "+text.Duration(took), r.story(c)...)
			return
		}
		k.delivered++
		k.slowest = max(k.slowest, took)
	}
}

func (k *progressPasses) judgeNotices(r *probeRun) {
	declared, sent, got := ofKind(r.events, journal.Declared, listChanged), ofKind(r.events, journal.ServerSent, listChanged), ofKind(r.events, journal.FrontGot, listChanged)
	switch {
	case len(sent) > 0 && len(got) > 0:
		k.notice = "list_changed took " + text.Duration(max(got[0].At-sent[0].At, 0))
	// A subject with a session for each call has none on which to hear of a change.
	case len(declared) == 0 || len(r.calls) == 0 || !r.calls[0].ok() || k.Policy == PerCall:
	default:
		k.warnSlow(r.began, r.ended, fmt.Sprintf("it declares listChanged, but sent none in the %s after the server's tools changed", text.Duration(r.ended-r.calls[0].ended.At)),
			slices.Concat(declared, r.story(r.calls[0]), sent[:min(len(sent), 1)])...)
	}
}

func (k *progressPasses) conclude() results.Check {
	if k.delivered == 0 {
		return k.nothingSeen("no progress was sent")
	}
	return pass("%s arrived, the slowest in %s%s", text.Count(k.delivered, "report"), text.Duration(k.slowest), strings.TrimSuffix("; "+k.notice, "; "))
}
