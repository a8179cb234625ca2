package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var usersApartCheck = gatewayCheck(definition{
	name: "users-stay-apart",
	rule: "No call travels with another user's token, and no reply reaches another user.",
	note: "Under `--policy per-client`, nor may a call go on another's session. One service credential for all is fine. The spec lets only a transparent proxy " +
		"pass on a user's own token, and a pass says so.",
	harm: "One user acts with another's rights, or sees another's data.",
	fix: "Find out from each request whose it is, and keep sessions and credentials by user. " +
		"Only a transparent proxy may pass the user's own token on; any other gateway must use one that was issued for the server.",
	new: func(l *ledger) check {
		k := &usersApart{firstOn: map[sessionID]usedBy{}}
		k.probed = probed{base: base{ledger: l}, judge: k.judgeRun}
		return k
	},
})

// usersApart follows the calls of the load, and those of every probe.
type usersApart struct {
	probed
	// firstOn holds the first call on each session.
	firstOn map[sessionID]usedBy
	// own counts the calls that carried their user's token, and other those with nobody's.
	own, other, onSession int64
}

type usedBy struct{ started, request journal.Event }

func (k *usersApart) observe(e *journal.Event, c *call) {
	if k.Clients < 2 {
		return
	}
	if k.probed.observe(e, c); e.Kind == journal.ProbeBegan {
		// The subject may have been started again, before taps that count from 1.
		clear(k.firstOn)
	}
	if c != nil && e.Kind == journal.Request {
		k.follow(c.history[0], *e)
	}
}

func (k *usersApart) sessionGone(s *session) {
	delete(k.firstOn, sessionID{s.key.upstream, s.opened.Session})
}

func (k *usersApart) judgeRun(r *probeRun) {
	for _, c := range r.calls {
		if c.started.Method == journal.Direct {
			continue
		}
		for _, request := range c.all(journal.Request) {
			k.follow(c.started, request)
		}
		if owner := r.byID[c.ended.Echo]; owner != nil && owner.started.User != c.started.User {
			k.flag(fmt.Sprintf("user %d got a reply that belongs to call %d of user %d", c.started.User, owner.id(), owner.started.User), owner.started, c.started, c.ended)
		}
	}
}

func (k *usersApart) follow(started, request journal.Event) {
	switch bearer := request.Bearer - 1; {
	case bearer == started.User:
		k.own++
	case bearer < 0:
		k.other++
	default:
		k.flag(fmt.Sprintf("call %d of user %d carried the token of user %d", started.Call, started.User, bearer), started, request)
	}
	if !k.promisesSessions() || request.Session == 0 {
		return
	}
	k.onSession++
	id := sessionID{request.Upstream, request.Session}
	if first, used := k.firstOn[id]; !used {
		k.firstOn[id] = usedBy{started, request}
	} else if first.started.User != started.User {
		k.flag(fmt.Sprintf("call %d of user %d went on the session of user %d", started.Call, started.User, first.started.User),
			first.started, first.request, started, request)
	}
}

func (k *usersApart) promisesSessions() bool { return k.Policy == PerClient && !k.InfersPolicy }

func (k *usersApart) conclude() (verdict results.Check) {
	const needs = "Give an HTTP front --users 4 and --token-cmd."
	switch {
	case k.Clients < 2:
		verdict = skipped("the subject had one client")
		verdict.Fix = needs
	case k.own > 0 && k.onSession > 0:
		verdict = pass("%s carried their own user's token, and no session served two users", text.Count(k.own, "call"))
	case k.own > 0:
		verdict = pass("%s carried their own user's token", text.Count(k.own, "call"))
	case k.onSession > 0:
		verdict = pass("no session served two users, in %s", text.Count(k.onSession, "call"))
	case k.other > 0 && k.ClientTokens:
		verdict = pass("none of %s carried a user's token upstream", text.Count(k.other, "call"))
	case k.other > 0:
		verdict = skipped("the users had no tokens of their own")
		verdict.Fix = needs
	default:
		verdict = skipped("no call reached the server")
	}
	if k.own > 0 {
		verdict.Summary += "; the spec lets only a transparent proxy pass a user's token on"
	}
	if k.promisesSessions() {
		verdict.Rule = "No call travels with another user's token or on their session, and no reply reaches another user."
	}
	return verdict
}
