package results

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// Backend is an API or a database behind the server, as mcpquake saw it from between the two.
type Backend struct {
	Host string `json:"host"`
	// Tools are those that were seen to call it, which takes a call with no other tool's beside it.
	Tools []string `json:"tools"`
	// Forwarded requests reached it. Replayed ones were answered from memory, and Refused ones met the cap on real calls.
	Forwarded int64 `json:"forwarded"`
	Replayed  int64 `json:"replayed"`
	Refused   int64 `json:"refused,omitempty"`
	// Connections are those that the server opened to it.
	Connections int64 `json:"connections"`
	// Relayed is true if it got bytes that mcpquake does not read as requests, such as a database's.
	Relayed bool `json:"relayed,omitempty"`
	// Aside says why mcpquake stood aside, if it did.
	Aside string `json:"aside,omitempty"`
}

// backendRemarks say what stood behind the server, and which figures rest on replay.
func (r *Result) backendRemarks() (remarks []string) {
	const most = 5
	shown := slices.Clone(r.Backends)
	slices.SortStableFunc(shown, func(a, b Backend) int { return len(b.Tools) - len(a.Tools) })
	for _, b := range shown[:min(len(shown), most)] {
		remarks = append(remarks, b.words())
	}
	if len(shown) > most {
		remarks = append(remarks, fmt.Sprintf("result.json lists %s more.", text.Count(len(shown)-most, "backend")))
	}
	// An audit learns every tool's backends, so one with no tool served only the server's start, as a check for updates does.
	if slices.ContainsFunc(shown, func(b Backend) bool { return b.Replayed > 0 && (len(b.Tools) > 0 || r.Verb != "audit") }) {
		remarks = append(remarks, "The figures of calls that use a backend rest on replay: mcpquake answered in its place, "+
			"at the speed first seen. --backends live forwards everything.")
	}
	return remarks
}

func (b Backend) words() string {
	words := "Backend " + b.Host
	if len(b.Tools) > 0 {
		words += " (" + text.Line(strings.Join(b.Tools, ", "), 120) + ")"
	}
	var parts []string
	if b.Forwarded+b.Replayed > 0 || !b.Relayed {
		parts = append(parts, text.Count(b.Forwarded, "request")+" forwarded", text.Number(b.Replayed)+" replayed")
	}
	if b.Refused > 0 {
		parts = append(parts, text.Number(b.Refused)+" refused at the cap on real calls")
	}
	if b.Relayed {
		parts = append(parts, "bytes relayed unread")
	}
	words += ": " + strings.Join(parts, ", ") + ", over " + text.Count(b.Connections, "connection") + "."
	if b.Aside != "" {
		words += " mcpquake stood aside, since " + b.Aside + "."
	}
	return words
}

// mergeBackends adds a part's counts to the sum.
func mergeBackends(sum, part []Backend) []Backend {
	for _, b := range part {
		i := slices.IndexFunc(sum, func(other Backend) bool { return other.Host == b.Host })
		if i < 0 {
			i, sum = len(sum), append(sum, Backend{Host: b.Host, Tools: []string{}})
		}
		all := &sum[i]
		all.Tools = appendNew(all.Tools, b.Tools...)
		all.Forwarded, all.Replayed, all.Refused = all.Forwarded+b.Forwarded, all.Replayed+b.Replayed, all.Refused+b.Refused
		all.Connections, all.Relayed, all.Aside = all.Connections+b.Connections, all.Relayed || b.Relayed, cmp.Or(all.Aside, b.Aside)
	}
	return sum
}
