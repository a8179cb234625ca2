package analysis

import (
	"cmp"
	"fmt"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// DirectEndpoint is a check of a server.
const DirectEndpoint journal.Check = "direct-endpoint"

var directEndpointCheck = ofServer(definition{
	name:     string(DirectEndpoint),
	rule:     "The URL answers without a redirect.",
	harm:     "Clients follow it for every request, which doubles their round trips, and some do not follow it at all.",
	fix:      "Serve the path with and without its last slash, or publish the URL that the redirect names.",
	warnsIf:  always,
	unseen:   "no HTTP server answered",
	outright: true,
	sees: func(x *exchange) journal.Step {
		return cmp.Or(trialIf(x.Kind == journal.Redirected), controlIf(x.Index == 1 && x.Status != 0))
	},
	traffic: func(k *trail) check { return directEndpoint{k} },
}, func(k *trail) results.Check {
	for _, e := range k.steps {
		if redirected(&e) {
			return k.accuse(fmt.Sprintf("the URL answers with a redirect (%d)", e.Status), e)
		}
	}
	return pass("the URL answered without a redirect")
})

// directEndpoint finds the trials in traffic.
type directEndpoint struct{ *trail }

func (k directEndpoint) observe(e *journal.Event, _ *call) {
	if e.Kind == journal.Reply && e.Status != 0 && (len(k.steps) == 0 || redirected(e)) {
		k.overhear(*e, e.At, "a request to the URL")
	}
}
