package analysis

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// subscriptionsSurvive counts an update only if it comes after a call has
// succeeded again; an earlier one may have been on its way before the fault.
type subscriptionsSurvive struct {
	base
	subscribers map[int64]*subscriber
	subscribed  map[key]*session
	resumed     int64
	// silenced is true once a stream was dropped without a word, which no client can notice.
	silenced bool
}

type subscriber struct {
	upstream *upstream
	last     journal.Event
	// pace is its shortest gap between updates.
	pace time.Duration
	// judged is the end of the latest fault that it has been judged on.
	judged time.Duration
}

var subscriptionsSurviveCheck = definition{
	name:   "subscriptions-survive",
	rule:   "After a fault, updates reach every subscriber again, on the session that calls use.",
	note:   "Once calls succeed, a subscriber gets the bound plus its shortest gap between updates.",
	harm:   "Subscribers stop hearing of changes, with no error.",
	fix:    "Subscribe again on the new session.",
	judges: results.Client,
	new: func(l *ledger) check {
		return &subscriptionsSurvive{base: base{ledger: l}, subscribers: map[int64]*subscriber{}, subscribed: map[key]*session{}}
	},
}

func (k *subscriptionsSurvive) observe(e *journal.Event, c *call) {
	switch {
	case e.Kind == journal.Updated:
		k.updated(e)
	case e.Kind == journal.Silenced && listens(e):
		k.silenced = true
	case e.Kind != journal.Request || k.Subscribers == 0:
	case e.Method == "resources/subscribe":
		k.subscribed[k.keyOf(e)] = k.sessionOf(e)
	case c != nil && c.session != nil && k.Policy == Shared && c.upstream.drain.draining(e.At) == 0:
		if s := k.subscribed[c.session.key]; s != nil && s != c.session && inUse(s) && inUse(c.session) {
			k.flag("a subscription and a call used two sessions at once", s.opened, *e)
		}
	}
}

func inUse(s *session) bool { return !s.gone() && !s.retired }

func (k *subscriptionsSurvive) updated(e *journal.Event) {
	u := k.upstreams[e.Upstream]
	s := k.subscribers[e.N]
	if s == nil {
		k.subscribers[e.N] = &subscriber{upstream: u, last: *e, judged: u.healing.since}
		return
	}
	if gap := e.At - s.last.At; s.pace == 0 || gap < s.pace {
		s.pace = gap
	}
	s.last = *e
	if s.due() {
		s.judged = u.healing.since
		k.resumed++
	}
}

// due is true while the subscriber owes an update for a fault that calls have recovered from.
func (s *subscriber) due() bool {
	h := &s.upstream.healing
	return s.judged != h.since && h.firstOK != 0
}

func (k *subscriptionsSurvive) tick() {
	for _, id := range slices.Sorted(maps.Keys(k.subscribers)) {
		s := k.subscribers[id]
		h := &s.upstream.healing
		if k.loading && !k.silenced && s.due() && h.active == 0 && k.overdue(h.firstOK, k.bound(s.upstream)+s.pace) {
			s.judged = h.since
			k.flagOverdue(h.firstOK, fmt.Sprintf("subscriber %d had no update in the %s after calls recovered", id, text.Duration(k.now-h.firstOK)), s.last)
		}
	}
	for of, s := range k.subscribed {
		if s == nil || s.gone() {
			delete(k.subscribed, of)
		}
	}
}

func (k *subscriptionsSurvive) waiting() bool {
	for _, s := range k.subscribers {
		if !k.silenced && s.due() && s.upstream.healing.active == 0 {
			return true
		}
	}
	return false
}

func (k *subscriptionsSurvive) conclude() results.Check {
	switch {
	case k.Subscribers == 0:
		return skipped("the scenario has no subscription")
	case k.silenced:
		return skipped("a quiet stream was dropped, which survives-idle-cut judges")
	case len(k.subscribers) < k.Subscribers:
		return inconclusive("%d of %s never got an update", k.Subscribers-len(k.subscribers), text.Count(k.Subscribers, "subscriber"))
	case len(k.faults.kept) == 0:
		return skipped("no fault was scheduled")
	case k.resumed == 0 || k.waiting():
		return inconclusive("the load ended before updates were due again")
	}
	return pass("%s; updates flowed again %s", text.Count(k.Subscribers, "subscriber"), text.Count(k.resumed, "time"))
}

type freshCatalogue struct {
	base
	// expected holds each upstream's Upgraded event until a list is judged against it.
	expected map[int]journal.Event
	judged   int64
}

var freshCatalogueCheck = definition{
	name:       "fresh-catalogue",
	rule:       "After an upgrade, the tool list is the new one.",
	harm:       "Agents miss new tools, and call ones that are gone.",
	fix:        "Drop the cached list with its session.",
	judges:     results.Client,
	provokedBy: journal.ChangesTools,
	new: func(l *ledger) check {
		return &freshCatalogue{base: base{ledger: l}, expected: map[int]journal.Event{}}
	},
}

func (k *freshCatalogue) observe(e *journal.Event, _ *call) {
	switch {
	case e.Kind == journal.FaultBegan && e.Effects.Has(journal.ChangesTools):
		delete(k.expected, e.Upstream)
	case e.Kind == journal.Upgraded:
		k.expected[e.Upstream] = *e
	case e.Kind == journal.Catalogue:
		upgrade, ok := k.expected[e.Upstream]
		if !ok {
			return
		}
		delete(k.expected, e.Upstream)
		k.judged++
		if !slices.Contains(strings.Fields(e.Text), upgrade.Text) {
			k.flag("after the upgrade, the tool list lacks "+upgrade.Text, upgrade, *e)
		}
	}
}

func (k *freshCatalogue) conclude() results.Check {
	if verdict, ok := k.faults.unjudged("upgrade", journal.ChangesTools); ok {
		return verdict
	}
	if k.judged == 0 {
		return inconclusive("the tools could not be listed after the upgrade")
	}
	return pass("the new tool was listed after %s", text.Count(k.judged, "upgrade"))
}

// listens is true of the request that opens a stream for notifications.
func listens(e *journal.Event) bool {
	return e.Call == 0 && (e.Method == "GET" || e.Method == "subscriptions/listen")
}
