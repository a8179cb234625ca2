package analysis

import (
	"cmp"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// CancelStopsWork is a check of a server.
const CancelStopsWork journal.Check = "cancel-stops-work"

var cancelStopsWorkCheck = ofServer(definition{
	name:    string(CancelStopsWork),
	rule:    "A call that is cancelled early gives no result at its usual time.",
	harm:    "Work that nobody wants goes on using the server and whatever it calls, and may still take effect.",
	clause:  "Cancellation: a receiver SHOULD stop processing the request, and not send a response.",
	fix:     "Pass the request's cancellation signal on to what the tool waits for. Without sessions, the notification cannot find its call.",
	warnsIf: always,
	unseen:  "no slow call was cancelled early where its result could be seen",
	sees: func(x *exchange) journal.Step {
		// A prompt server ends the call before it acknowledges the cancellation.
		if x.told == 0 && (x.Outcome == journal.Lost || x.Outcome == journal.Errored) {
			x.told = x.At
		}
		// A cancellation that follows at once may overtake its call, and a call that we stopped listening to shows nothing.
		return trialIf(x.plain() && x.cancelledAt > x.began+x.Usual/8 && x.told != 0 && cancelledEarly(x.told-x.began, x.Usual) && (x.Outcome != journal.Cancelled || x.Probe.Took >= x.Usual))
	},
	traffic: func(k *trail) check {
		return &cancelStopsWork{trail: k, quickest: map[string]time.Duration{}, early: map[sentRequest]*earlyCancel{}}
	},
}, func(k *trail) results.Check {
	var ranOn, stopped []journal.Event
	for _, e := range k.steps {
		switch {
		case e.Outcome == journal.OK:
			ranOn = append(ranOn, e)
		case e.Outcome != journal.Broken && !turnedAway(e):
			stopped = append(stopped, e)
		}
	}
	switch {
	// Over HTTP a cancellation can now and then overtake its call.
	case len(ranOn) > len(stopped) && (len(ranOn) > 1 || !k.Probes):
		verdict := k.accuse("a call that was cancelled early ran to its result, "+text.Count(len(ranOn), "time"), ranOn[0])
		if tool := moveOf(ranOn[0]).Tool; tool != "" {
			verdict.Tools = []string{tool}
		}
		return verdict
	case len(stopped) == 0:
		return k.unclear(k.steps[0])
	}
	return pass("a call that was cancelled early gave no result")
})

func cancelledEarly(after, usual time.Duration) bool {
	return usual >= journal.SlowCall && after < usual/2
}

type sentRequest struct {
	upstream int
	session  int64
	rpc      uint32
}

type earlyCancel struct {
	call int64
	// told is when the server got the cancellation.
	told time.Duration
}

// cancelStopsWork finds the trials in traffic.
type cancelStopsWork struct {
	*trail
	// quickest is the least time that each operation has taken.
	quickest map[string]time.Duration
	early    map[sentRequest]*earlyCancel
}

func (k *cancelStopsWork) observe(e *journal.Event, c *call) {
	id := sentRequest{e.Upstream, e.Session, e.RPC}
	switch cancel := k.early[id]; {
	case e.Kind == journal.CallEnded && c != nil && c.outcome == journal.OK:
		took, name := c.ended-c.sent.At, c.history[0].Method
		k.quickest[name] = min(cmp.Or(k.quickest[name], took), took)
	case e.Kind == journal.CallCancelled && c != nil && c.onWire() > 0:
		// Over streamable HTTP the client hangs up, and so would not see a result.
		if usual := k.quickest[c.history[0].Method]; cancelledEarly(e.At-c.sent.At, usual) && usual < linger && c.session != nil && c.session.multiplexed {
			k.early[sentRequest{e.Upstream, c.sent.Session, c.sent.RPC}] = &earlyCancel{call: c.id}
		}
	case cancel == nil:
	case e.Kind == journal.Request && e.Method == cancelled:
		cancel.told = e.At
	case e.Kind == journal.Reply && c != nil && c.id == cancel.call && e.Outcome != journal.HungUp && e.Outcome != journal.Errored && e.Outcome != journal.Cancelled:
		delete(k.early, id)
		if e.Outcome == journal.OK && cancel.told != 0 && e.At > cancel.told+journal.SlowCall/2 {
			k.overhear(*e, c.sent.At, c.sent.Method+"; then, after "+text.Duration(cancel.told-c.sent.At)+", "+cancelled)
		}
	}
}

func (k *cancelStopsWork) callClosed(c *call) {
	id := sentRequest{c.sent.Upstream, c.sent.Session, c.sent.RPC}
	cancel := k.early[id]
	if cancel == nil || cancel.call != c.id {
		return
	}
	delete(k.early, id)
	if cancel.told != 0 && (!c.session.gone() || c.session.goneAt > c.sent.At+2*k.quickest[c.history[0].Method]) {
		k.overhear(journal.Event{At: k.now, Outcome: journal.Cancelled}, c.sent.At, c.sent.Method+"; then "+cancelled)
	}
}
