package analysis

import (
	"fmt"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

type noStaleToken struct {
	base
	// owed holds how many refreshes each user's current grant may still make.
	owed    map[*user]int
	revoked map[*user]bool

	afterRotation, expiries, refreshes int64
}

var noStaleTokenCheck = definition{
	name:       "no-stale-token",
	rule:       "No call that began after a rotation carries the old token, and an expiry causes one refresh.",
	note:       "It is skipped on stdio.",
	harm:       "Calls go with a token that was withdrawn, or the issuer gets a storm of refreshes.",
	fix:        "Read the token for each request, and share one refresh.",
	judges:     results.Client,
	provokedBy: journal.ChangesTokens,
	new: func(l *ledger) check {
		return &noStaleToken{base: base{ledger: l}, owed: map[*user]int{}, revoked: map[*user]bool{}}
	},
}

func (k *noStaleToken) observe(e *journal.Event, c *call) {
	u := k.upstreams[e.Upstream]
	switch {
	case u.SelfRefreshing:
		k.observeSubject(u.user(0), e)
	case u.Stdio || !u.Identified:
	case e.Kind == journal.Request && c != nil && c.grant > 0:
		k.afterRotation++
		if e.Grant < c.grant {
			k.flag(fmt.Sprintf("call %d began after the rotation, and carried the old token", c.id), c.history...)
		}
	case e.Kind == journal.Rotated:
		delete(k.revoked, u.user(e.User))
	case e.Kind == journal.Revoked:
		k.revoked[u.user(e.User)] = true
	case e.Kind == journal.Expired:
		k.expiries++
		k.owed[u.user(e.User)]++
	// The upstream may expire a token by itself.
	case e.Kind == journal.Reply && e.Outcome == journal.Unauthorized && e.Text != journal.Injected:
		k.owed[u.user(e.User)] = max(k.owed[u.user(e.User)], 1)
	case e.Kind == journal.Refreshed && e.Grant == u.user(e.User).grant && !k.revoked[u.user(e.User)]:
		k.refreshes++
		if k.owed[u.user(e.User)] == 0 {
			k.flag(fmt.Sprintf("user %d's token was refreshed more than once for one expiry", e.User), *e)
		} else {
			k.owed[u.user(e.User)]--
		}
	}
}

// observeSubject counts from an expiry to the next fault, since another program may fetch a token for each new session.
func (k *noStaleToken) observeSubject(subject *user, e *journal.Event) {
	switch owed, expired := k.owed[subject]; {
	case e.Kind == journal.FaultBegan:
		delete(k.owed, subject)
	case e.Kind == journal.Expired:
		k.expiries++
		k.owed[subject] = k.sessionsPerKey()
	case e.Kind == journal.Refreshed && expired:
		k.refreshes++
		if k.owed[subject]--; owed <= 0 && k.Policy != PerCall {
			k.warn("the subject fetched more than one token for one expiry", *e)
		}
	}
}

func (k *noStaleToken) conclude() results.Check {
	if !slices.ContainsFunc(k.upstreams, func(u *upstream) bool { return !u.Stdio }) {
		return skipped("stdio carries no token")
	}
	if verdict, ok := k.faults.unjudged("rotation or expiry", journal.ChangesTokens); ok {
		return verdict
	}
	rotations := text.Count(k.afterRotation, "call") + " after a rotation carried the new token"
	refreshes := text.Count(k.refreshes, "refresh") + " for " + text.Count(k.expiries, "expired token")
	switch {
	case k.afterRotation > 0 && k.refreshes > 0:
		return pass("%s; %s", rotations, refreshes)
	case k.afterRotation > 0:
		return pass("%s", rotations)
	case k.refreshes > 0:
		return pass("%s", refreshes)
	}
	return inconclusive("no call followed a rotation, and no refresh an expiry")
}
