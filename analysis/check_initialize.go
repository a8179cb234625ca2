package analysis

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// oneInitialize gives each key a credit. A handshake spends it on a ticket, and
// a ticket is refunded once, by a cause that the wire or the suite itself shows.
type oneInitialize struct {
	base
	accounts  map[key]*account
	bySession map[*session]*ticket
	// unproven holds answered handshakes that the client may never have seen the end of.
	unproven map[*ticket]bool
	suspects []*ticket

	renewals, raced, atStartup int64
}

type account struct {
	key     key
	credit  int
	tickets []*ticket
	// sessionless is true from the loss of a session until the next handshake begins.
	sessionless bool
	// failingSince is when a call first failed for want of that handshake.
	failingSince time.Duration
}

type ticket struct {
	account *account
	request journal.Event
	// answered is true once it has a result, and complete once its notification was accepted.
	answered, complete bool
	renewal            bool
	session            *session
}

// reorderSlack covers a client that hangs up on one connection and is heard first on another.
const reorderSlack = 200 * time.Millisecond

var oneInitializeCheck = definition{
	name: "one-initialize-per-restart",
	rule: "The client shakes hands once for each session that it needs, and once more for each loss of one.",
	note: "It needs one for each stdio server, each user and token of an HTTP server, and each agent; `--policy` sets a gateway's. A rotated token is new, and a " +
		"refreshed one is not. One more is allowed after a failed or abandoned handshake, a `reconfigure`, a `shutdown`, and the closing of a session that " +
		"idled for 90% of `--idle-ttl` (audited: 1 s) or was over `--max-entries`; unused ones do not add up. An audited program's handshakes before the load " +
		"are free. Too few fail too: calls that fail for half the bound, with no `initialize`. A pass needs two calls to have waited for one handshake; if the " +
		"load could race (4 in flight or 12 calls a second, for each session) and never did, it is inconclusive. Where no session can be lost, zero is right, " +
		"and it is skipped.",
	harm:       "Each restart brings a storm of handshakes when the server is weakest, or the client never comes back.",
	fix:        "Let all callers share one renewal.",
	judges:     results.Client,
	provokedBy: journal.EndsSessions,
	new: func(l *ledger) check {
		if l.apart() {
			return newOneInitializeEach(l)
		}
		return &oneInitialize{base: base{ledger: l}, accounts: map[key]*account{}, bySession: map[*session]*ticket{}, unproven: map[*ticket]bool{}}
	},
}

func (k *oneInitialize) account(of key) *account {
	if k.accounts[of] == nil {
		k.accounts[of] = &account{key: of, credit: k.sessionsPerKey()}
	}
	return k.accounts[of]
}

func (k *oneInitialize) observe(e *journal.Event, c *call) {
	switch {
	case e.Kind == journal.CallStarted && k.Policy == PerCall:
		k.account(key{upstream: e.Upstream}).credit++
	case e.Kind == journal.CallEnded && c != nil:
		k.callEnded(c, e)
	case e.Kind == journal.Request && e.Method == initialize:
		k.spend(e)
	case e.Kind == journal.Reply && e.Method == initialize:
		k.answer(e)
	case e.Kind == journal.Request && len(k.unproven) > 0 && e.Method != initialized:
		delete(k.unproven, k.ticketOf(e))
	case e.Kind == journal.Reply && e.Method == initialized && !redirected(e):
		if t := k.ticketOf(e); t != nil && e.Outcome == journal.OK {
			t.complete = true
		} else {
			k.refund(t, true)
		}
	case e.Kind == journal.ConnDropped && e.Outcome != journal.OK || e.Kind == journal.ConnRefused:
		for t := range k.unproven {
			if t.account.key.upstream == e.Upstream {
				k.refund(t, true)
			}
		}
	case e.Kind == journal.SessionsLost:
		k.refundAll(func(t *ticket) bool { return t.request.Upstream == e.Upstream && t.answered && t.session == nil })
	case retires(e):
		if e.Kind != journal.FaultEnded {
			k.allowUnseen(e)
		}
		k.refundAll(func(t *ticket) bool { return retiresAt(e, t.request.Upstream) })
	case e.Kind == journal.LoadBegan && k.Foreign && k.Policy != PerCall:
		// Discovery was one client's doing, however many probes it took.
		for _, a := range k.accounts {
			a.credit = max(a.credit, k.sessionsPerKey()-1)
		}
	}
}

// allowUnseen pays for a connect that a retired entry has begun, and that has yet to reach the tap.
func (k *oneInitialize) allowUnseen(e *journal.Event) {
	for of, a := range k.accounts {
		if retiresAt(e, of.upstream) && len(a.tickets) == 0 && k.waitingOn(of) > 0 {
			a.credit++
		}
	}
}

func (k *oneInitialize) lonely() bool {
	if !k.CanRace || k.raced > 0 {
		return false
	}
	pending := false
	for of, a := range k.accounts {
		if slices.ContainsFunc(a.tickets, func(t *ticket) bool { return t.renewal && !t.answered }) {
			if k.waitingOn(of) >= 2 {
				return false
			}
			pending = true
		}
	}
	return pending
}

// waitingOn counts the key's calls that the upstream does not have.
func (k *oneInitialize) waitingOn(of key) int64 {
	u := k.upstreams[of.upstream]
	calls := u.traffic
	if !k.pooledAlone(u) {
		calls = u.user(of.user).traffic
	}
	return calls.inFlight - calls.onWire
}

func (k *oneInitialize) spend(e *journal.Event) {
	a := k.account(k.keyOf(e))
	t := &ticket{account: a, request: *e, renewal: a.sessionless && k.loadBegan > 0}
	a.tickets = append(a.tickets, t)
	a.sessionless, a.failingSince = a.sessionless && a.credit > 1, 0
	if t.renewal {
		k.renewals++
	}
	switch replaced := k.upstreams[e.Upstream].drain.draining(e.At); {
	case a.credit > 0:
		a.credit--
	case replaced > 0 && len(a.tickets) <= k.sessionsPerKey()+replaced:
		// A replaced entry has a session of its own.
	// A foreign program may probe its upstream while it starts.
	case k.Foreign && !k.loading && !k.loaded:
		k.atStartup++
	default:
		k.suspects = append(k.suspects, t)
	}
}

func (k *oneInitialize) answer(e *journal.Event) {
	a := k.account(k.keyOf(e))
	i := slices.IndexFunc(a.tickets, func(t *ticket) bool {
		return !t.answered && t.request.Conn == e.Conn && t.request.RPC == e.RPC && (e.Conn != 0 || t.request.Session == e.Session)
	})
	if i < 0 {
		return
	}
	t := a.tickets[i]
	if e.Outcome != journal.OK {
		k.refund(t, t.renewal)
		k.payForEarly(t, e)
		return
	}
	t.answered, t.session = true, k.sessionOf(e)
	if t.session != nil {
		k.bySession[t.session] = t
		if t.session.gone() {
			k.sessionGone(t.session)
		}
	}
	if slices.Contains(a.tickets, t) && (t.session == nil || !t.session.multiplexed) {
		k.unproven[t] = true
	}
	if waiting := k.waitingOn(a.key); t.renewal && waiting >= 2 {
		k.raced += waiting
	}
}

// payForEarly lets the credit of an abandoned handshake pay for one that was seen just before the hang-up.
func (k *oneInitialize) payForEarly(t *ticket, e *journal.Event) {
	i := slices.IndexFunc(k.suspects, func(s *ticket) bool {
		return s.account == t.account && s.request.At > t.request.At+reorderSlack
	})
	if e.Outcome == journal.HungUp && i >= 0 && t.account.credit > 0 {
		t.account.credit--
		k.suspects = slices.Delete(k.suspects, i, i+1)
	}
}

// ticketOf finds the handshake that a later message belongs to.
func (k *oneInitialize) ticketOf(e *journal.Event) *ticket {
	if e.Session != 0 {
		return k.bySession[k.sessionOf(e)]
	}
	if a := k.accounts[k.keyOf(e)]; a != nil && len(a.tickets) > 0 {
		return a.tickets[len(a.tickets)-1]
	}
	return nil
}

func (k *oneInitialize) sessionGone(s *session) {
	t := k.bySession[s]
	switch {
	// Its ticket went back when the host changed the entry, but the next handshake still renews it.
	case t == nil && s.retired && s.faulted && s.answered:
		k.account(s.key).sessionless = true
	case t == nil:
		// The client gave up on a stream whose initialize was still unanswered.
		k.refundAll(func(t *ticket) bool { return s.multiplexed && !t.answered && k.sessionOf(&t.request) == s })
	case s.closed && (!s.ready || k.unproven[t] && !t.complete):
		k.refund(t, t.renewal)
	// A stdio server that dies unasked behind a foreign program was killed by that program.
	case s.lost && (s.faulted || !k.Foreign || !k.upstreams[s.key.upstream].Stdio):
		k.refund(t, true)
	case s.closed && k.Policy != PerCall && (k.Crowded || s.retired || k.upstreams[s.key.upstream].drain.draining(k.now) > 0 || s.idleFor >= k.IdleTTL):
		k.refund(t, false)
	default:
		k.void(t)
	}
}

// void ends a ticket, and reports whether it was still good.
func (k *oneInitialize) void(t *ticket) bool {
	if t == nil {
		return false
	}
	delete(k.unproven, t)
	delete(k.bySession, t.session)
	i := slices.Index(t.account.tickets, t)
	if i >= 0 {
		t.account.tickets = slices.Delete(t.account.tickets, i, i+1)
	}
	return i >= 0
}

func (k *oneInitialize) refund(t *ticket, loss bool) {
	if !k.void(t) {
		return
	}
	a := t.account
	if a.credit < k.sessionsPerKey() || k.Policy == PerCall {
		a.credit++
	}
	a.sessionless = a.sessionless || loss
}

func (k *oneInitialize) refundAll(chosen func(*ticket) bool) {
	for _, a := range k.accounts {
		for _, t := range slices.Clone(a.tickets) {
			if chosen(t) {
				k.refund(t, t.renewal && !t.answered)
			}
		}
	}
}

// callEnded looks for a key that goes on failing after its session is lost, and never shakes hands.
func (k *oneInitialize) callEnded(c *call, e *journal.Event) {
	a := k.accounts[k.keyOf(&journal.Event{Upstream: e.Upstream, User: c.userIndex, Grant: c.user.grant})]
	switch {
	case a == nil || !a.sessionless:
	case c.outcome == journal.OK || c.upstream.healing.active > 0 || !c.upstream.stateful:
		a.failingSince = 0
	case !c.failed() || c.started < c.upstream.healing.since:
	case a.failingSince == 0:
		a.failingSince = e.At
	case e.At > a.failingSince+k.bound(c.upstream)/2:
		a.sessionless = false
		k.flagSlow(a.failingSince, e.At, fmt.Sprintf("the session was lost, calls kept failing for %s, and no initialize came",
			text.Duration(e.At-a.failingSince)), c.history...)
	}
}

func (k *oneInitialize) tick() {
	for len(k.suspects) > 0 && (k.suspects[0].request.At+reorderSlack < k.now || k.loaded) {
		k.flag("an initialize came with no lost session to account for it", k.suspects[0].request)
		k.suspects = k.suspects[1:]
	}
	for of, a := range k.accounts {
		if u := k.upstreams[of.upstream]; len(a.tickets) == 0 && !k.pooledAlone(u) && of.grant+2 < u.user(of.user).grant {
			delete(k.accounts, of)
		}
	}
	// Nothing ends a per-call ticket on a server without sessions.
	if a := k.accounts[key{}]; a != nil && k.Policy == PerCall {
		for _, t := range slices.Clone(a.tickets) {
			if t.answered && t.session == nil && t.request.At+linger < k.now {
				k.void(t)
			}
		}
	}
}

func (k *oneInitialize) conclude() results.Check {
	verdict := k.tally()
	verdict.Rule = map[Policy]string{
		PerClient: "The subject shakes hands once for each of its clients, and once more for each loss of that session.",
		PerCall:   "There is at most one handshake for each call.",
	}[k.Policy]
	return verdict
}

func (k *oneInitialize) tally() results.Check {
	if verdict, ok := k.faults.unjudged("restart", journal.EndsSessions); ok {
		return verdict
	}
	losses := k.faults.hit.with(journal.EndsSessions) + k.faults.hit.with(journal.StrikesTwice)
	restarts := text.Count(losses, "restart")
	if k.faults.hit.with(journal.EndsSessions) > k.faults.hit.with(journal.Restarts) {
		restarts = text.Count(losses, "lost session")
	}
	switch {
	case k.wire.Initializes == 0:
		return skipped("%s and no initialize: zero is right, as this revision has no handshake", restarts)
	case !slices.ContainsFunc(k.upstreams, func(u *upstream) bool { return u.stateful }):
		return skipped("%s: zero new initializes is right, as this server issues no sessions", restarts)
	case k.Policy == PerCall:
		return pass("%s, %s: no more than one for each call", restarts, text.Count(k.wire.Initializes, "initialize"))
	case k.renewals == 0 && slices.ContainsFunc(k.faults.kept, sessionOutlived):
		return skipped("%s: zero new initializes is right, as calls went on without one", restarts)
	case k.renewals == 0:
		return inconclusive("%s, but no call or handshake followed", restarts)
	case k.raced == 0 && k.CanRace:
		return inconclusive("%s, %s, but no two calls ever waited for one together", restarts, text.Count(k.renewals, "initialize"))
	}
	race := text.Count(k.raced, "call") + " raced for them"
	if k.raced == 0 {
		race = "no calls raced for one"
	}
	summary := fmt.Sprintf("%s, %s, %s; %s in all, with the first of each session", restarts,
		text.Count(k.renewals, "initialize"), race, text.Count(k.wire.Initializes, "initialize"))
	if k.atStartup > 0 {
		summary += fmt.Sprintf(" and %s at start-up", text.Count(k.atStartup, "probe"))
	}
	return pass("%s", summary)
}

func sessionOutlived(f *fault) bool {
	return f.recovery != nil && f.began.Effects.Has(journal.EndsSessions)
}
