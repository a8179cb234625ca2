package analysis

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// connectionsReused judges each quiet stretch of each upstream by itself.
type connectionsReused struct {
	base
	current []stretch
	// best is the longest stretch that could have failed.
	best         stretch
	refusesReuse bool
	// leftOpen counts the replies whose stream the server did not end, which leaves a client no connection to use again.
	leftOpen int64
	// newest holds each upstream's latest connection that a request has come on.
	newest []int64
	// suspects are the stretches that broke the limit too lately for the tap to have told which streams stay open.
	suspects []suspect
}

type suspect struct {
	stretch
	upstream int
	at       time.Duration
}

// toldOpenWithin is well over the time that the tap gives a reply's stream to end.
const toldOpenWithin = 300 * time.Millisecond

type stretch struct {
	calls, opened, peak int64
	// spent counts connections that the upstream closed, or that a cancelled call took with it.
	spent int64
	// suspected is when it last became a suspect.
	suspected time.Duration
	flagged   bool
	// latest holds the last few new connections, and the calls that came on them.
	latest []journal.Event
}

var connectionsReusedCheck = definition{
	name: "connections-reused",
	rule: "In a quiet stretch, new connections follow the calls in flight, not the calls made.",
	note: "The limit is 1.25 × peak in flight + 3 × users + 4 + calls / 5 + connections that the server closed + 2 × calls cancelled or timed out, and a breach " +
		"must stand for 300 ms. A stretch counts if it has an eighth more calls than that; a closed loop runs up to 6 s longer to get one. It is skipped on " +
		"stdio, for a per-call client, and if the server closes most connections or leaves a stream open for over 100 ms after its result.",
	harm:   "Each call pays for a new connection, and a busy host runs out of ports.",
	fix:    "Share one HTTP client, read each body to its end, and allow as many idle connections as calls in flight.",
	judges: results.Client,
	new: func(l *ledger) check {
		return &connectionsReused{base: base{ledger: l}, current: make([]stretch, len(l.upstreams)), newest: make([]int64, len(l.upstreams))}
	},
}

// limit leaves room for dials that race, for each user's handshake and listener, and for a fifth of the calls.
func (k *connectionsReused) limit(s stretch) int64 {
	return s.peak + s.peak/4 + 3*int64(k.Users) + 4 + s.spent + s.calls/5
}

// telling is true if a connection for each call would have broken the limit with room to spare.
func (k *connectionsReused) telling(s stretch) bool { return s.calls > k.limit(s)+k.limit(s)/8 }

func (k *connectionsReused) observe(e *journal.Event, c *call) {
	u, s := k.upstreams[e.Upstream], &k.current[e.Upstream]
	if u.Stdio || k.Policy == PerCall {
		return
	}
	if e.Kind == journal.LeftOpen && e.Outcome != journal.HungUp {
		k.leftOpen++
		for i := range k.suspects {
			if k.suspects[i].upstream == e.Upstream {
				k.suspects[i].spent++
			}
		}
	}
	opens := e.Kind == journal.Request && e.Conn > k.newest[e.Upstream]
	if opens {
		k.newest[e.Upstream] = e.Conn
	}
	if !u.calm() || !k.loading {
		*s = stretch{}
		return
	}
	s.peak = max(s.peak, u.inFlight)
	switch {
	// An agent opens connections of its own, so only a call that follows another counts.
	case k.apart() && (e.Kind == journal.ConnOpened || e.Kind == journal.Request && !k.followsOn(c)):
		return
	case k.apart() && opens:
		s.calls, s.opened = s.calls+1, s.opened+1
		s.keep(e)
	case e.Kind == journal.ConnOpened:
		s.opened++
		s.keep(e)
	case e.Kind == journal.ConnDropped, e.Kind == journal.LeftOpen && e.Outcome != journal.HungUp:
		s.spent++
	case e.Kind == journal.CallEnded && c != nil && (c.outcome == journal.Cancelled || c.outcome == journal.TimedOut):
		s.spent += 2
	case e.Kind == journal.Request && c != nil:
		if s.calls++; slices.ContainsFunc(s.latest, func(kept journal.Event) bool { return kept.Conn == e.Conn && kept.Kind == journal.ConnOpened }) {
			s.keep(e)
		}
	default:
		return
	}
	if !k.telling(*s) {
		return
	}
	i := slices.IndexFunc(k.suspects, func(other suspect) bool { return other.upstream == e.Upstream })
	switch {
	case s.flagged && k.count == 1:
		k.first = describeStretch(*s)
	case s.flagged:
	case s.opened <= k.limit(*s) && s.calls > k.best.calls:
		k.best = *s
	case s.opened > k.limit(*s) && i < 0:
		s.suspected = e.At
		k.suspects = append(k.suspects, suspect{*s, e.Upstream, e.At})
		s.latest = slices.Clone(s.latest)
	}
}

// settle reports whether the suspect's time is up, and then flags it unless open streams explain its connections.
func (k *connectionsReused) settle(s suspect) bool {
	if k.now < s.at+toldOpenWithin {
		return false
	}
	// A fault that ends the stretch may cut its streams before they are told of.
	now := &k.current[s.upstream]
	lasts := now.suspected == s.at
	if s.opened > k.limit(s.stretch) && (lasts || k.leftOpen == 0) {
		shown := s.stretch
		if lasts {
			now.flagged, shown = true, *now
		}
		k.flagSlow(s.at, k.now, describeStretch(shown), s.latest...)
	}
	return true
}

func (s *stretch) keep(e *journal.Event) {
	if len(s.latest) == 8 {
		s.latest = slices.Delete(s.latest, 0, 1)
	}
	s.latest = append(s.latest, *e)
}

func describeStretch(s stretch) string {
	return fmt.Sprintf("%s for %s, with at most %s in flight", text.Count(s.opened, "new connection"), text.Count(s.calls, "call"), text.Number(s.peak))
}

func (k *connectionsReused) applies() bool {
	return k.Policy != PerCall && slices.ContainsFunc(k.upstreams, func(u *upstream) bool { return !u.Stdio })
}

func (k *connectionsReused) rested() bool {
	// A server that closes every connection leaves nothing to wait for.
	return !k.applies() || k.Agents || k.best.calls > 0 || k.count > 0 || slices.ContainsFunc(k.current, stretch.unreusable)
}

func (s stretch) unreusable() bool { return s.calls >= 20 && s.spent > s.calls/2 }

func (k *connectionsReused) tick() {
	k.suspects = slices.DeleteFunc(k.suspects, k.settle)
	for _, s := range k.current {
		k.refusesReuse = k.refusesReuse || s.unreusable()
	}
}

func (k *connectionsReused) conclude() results.Check {
	switch {
	case k.Policy == PerCall:
		return skipped("a client that connects for each call promises no reuse")
	case !k.applies():
		return skipped("stdio has no connections")
	case k.leftOpen == 0 && len(k.suspects) > 0:
		return inconclusive("%s, just as the run ended; lengthen it", describeStretch(k.suspects[0].stretch))
	case k.best.calls == 0 && k.leftOpen > 0:
		return skipped("the server left the stream of %s open after the result, so no client could use the connection again", text.Count(k.leftOpen, "reply"))
	case k.best.calls > 0:
		return pass("%s", describeStretch(k.best))
	case k.refusesReuse:
		return skipped("the server, or a timeout, closes most connections after one call")
	case k.Agents:
		return skipped("too few calls came soon after another of the same agent, outside the faults")
	}
	return inconclusive("no quiet stretch had enough calls to tell; lengthen the run or lower the concurrency")
}

// boundedRetries counts the connections, or spawns, that the tap turned away in each outage.
type boundedRetries struct {
	base
	current []outage
	judged  int64
	worst   outage
}

type outage struct {
	began                 journal.Event
	lasted                time.Duration
	attempts, calls, peak int64
}

var boundedRetriesCheck = definition{
	name: "bounded-retries",
	rule: "Attempts to connect during an outage back off.",
	note: "In an outage of s seconds the pool may try 2 × peak in flight + users × (10 + 20 s) times, and an audited or per-call client calls × (5 + 10 s) + 10 + " +
		"20 s. On stdio there is an outage only if the fault has a `for`.",
	harm:   "The client burns CPU in an outage, and swamps the server as it comes back.",
	fix:    "Back off, with jitter.",
	judges: results.Client,
	new: func(l *ledger) check {
		return &boundedRetries{base: base{ledger: l}, current: make([]outage, len(l.upstreams))}
	},
}

func (k *boundedRetries) observe(e *journal.Event, _ *call) {
	u, o := k.upstreams[e.Upstream], &k.current[e.Upstream]
	switch e.Kind {
	case journal.OutageBegan:
		*o = outage{began: *e, calls: u.inFlight + k.agents.present(), peak: u.inFlight}
	case journal.CallStarted:
		o.calls++
		o.peak = max(o.peak, u.inFlight)
	case journal.ConnRefused:
		o.attempts++
	case journal.OutageEnded:
		if o.lasted = e.At - o.began.At; o.attempts == 0 {
			return
		}
		k.judged++
		if o.attempts > k.worst.attempts {
			k.worst = *o
		}
		if o.attempts > k.allowed(*o) {
			k.flag(o.String(), o.began, *e)
		}
	}
}

// allowed gives our pool one dial for each call that set out before it knew, and
// then a trickle. Any other client gets a few for each call.
func (k *boundedRetries) allowed(o outage) int64 {
	trickle := 10 + 20*o.lasted.Seconds()
	if k.Foreign || k.Policy == PerCall || k.Agents {
		return int64(float64(o.calls)*(5+10*o.lasted.Seconds()) + trickle)
	}
	return 2*o.peak + int64(float64(k.Users)*trickle)
}

func (o outage) String() string {
	return fmt.Sprintf("%s to connect in an outage of %s, for %s", text.Count(o.attempts, "attempt"), text.Duration(o.lasted), text.Count(o.calls, "call"))
}

func (k *boundedRetries) conclude() results.Check {
	if k.judged == 0 {
		return skipped("the client met no outage; on stdio, give a kill a downtime with for=")
	}
	return pass("%s; at worst %s", text.Count(k.judged, "outage"), k.worst)
}
