package analysis

import (
	"maps"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

type cleanHandshake struct {
	base
	// early holds a stream's first request, in case an initialize turns out to follow it.
	early map[*session]journal.Event
	begun map[*session]bool
}

var cleanHandshakeCheck = definition{
	name: "clean-handshake",
	rule: "An initialize carries nothing of an old session, and only pings come before it completes.",
	note: "That is no session id and no revision header; `server/discover` may come first too. An audited program may send the header, and over streamable HTTP " +
		"its request may overtake `notifications/initialized`.",
	harm:   "A strict server refuses the handshake or the early calls.",
	fix:    "Clear the session id and the revision first, and hold calls until the handshake is done.",
	judges: results.Client,
	new: func(l *ledger) check {
		return &cleanHandshake{base{ledger: l}, map[*session]journal.Event{}, map[*session]bool{}}
	},
}

func (k *cleanHandshake) observe(e *journal.Event, _ *call) {
	if e.Kind != journal.Request {
		return
	}
	s := k.sessionOf(e)
	switch e.Method {
	case initialize:
		k.initialize(e, s)
	case "ping", discover, initialized, cancelled, "GET", "DELETE", "EOF", "POST", "":
	default:
		k.request(e, s)
	}
}

func (k *cleanHandshake) initialize(e *journal.Event, s *session) {
	switch {
	case s != nil && s.multiplexed:
		k.begun[s] = true
		if first, ok := k.early[s]; ok {
			k.flag(text.Line(first.Method, 40)+" was sent before initialize", first, *e)
		}
	case e.Session != 0:
		k.flag("an initialize carried an old session's id", *e)
	// The spec does not forbid this header, so only our own pool is held to it.
	case e.Text != "" && !k.Foreign:
		k.flag("an initialize carried an old session's revision header", *e)
	}
}

func (k *cleanHandshake) request(e *journal.Event, s *session) {
	sent := func(when string) { k.flag(text.Line(e.Method, 40)+" was sent "+when, *e) }
	switch {
	case s == nil:
		if e.Session == 0 && e.Text != modern && k.upstreams[e.Upstream].issuesIDs {
			sent("with no session, before a handshake had given one")
		}
	case s.gone():
	case !s.answered && k.begun[s]:
		sent("before initialize was answered")
	case !s.answered:
		if _, ok := k.early[s]; !ok {
			k.early[s] = *e
		}
	// On separate connections, a foreign client's request may overtake its notification.
	case !s.ready && (!k.Foreign || s.multiplexed):
		sent("before notifications/initialized")
	}
}

func (k *cleanHandshake) tick() {
	maps.DeleteFunc(k.early, func(s *session, _ journal.Event) bool { return s.gone() })
	maps.DeleteFunc(k.begun, func(s *session, _ bool) bool { return s.gone() })
}

func (k *cleanHandshake) conclude() results.Check {
	if k.wire.Initializes == 0 {
		return skipped("there was no handshake")
	}
	return pass("%s, each clean and in order", text.Count(k.wire.Initializes, "handshake"))
}
