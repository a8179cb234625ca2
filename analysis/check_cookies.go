package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var keepsCookiesCheck = gatewayCheck(definition{
	name: "keeps-cookies",
	rule: "A cookie that the server sets comes back with the requests of its session.",
	note: "It only warns.",
	harm: "Behind a load balancer that sticks by cookie, calls reach replicas that do not know the session.",
	fix:  "Keep a cookie jar for each session.",
	new: func(l *ledger) check {
		k := &keepsCookies{}
		k.probed = probed{base: base{ledger: l}, names: []string{journal.ProbeUsers}, judge: k.judgeRun}
		return k
	},
})

// keepsCookies relies on the server having set its cookie when the session opened.
type keepsCookies struct {
	probed
	kept int
}

func (k *keepsCookies) judgeRun(r *probeRun) {
	for _, c := range r.calls {
		for _, request := range c.all(journal.Request) {
			switch {
			case request.Session == 0 || k.upstreams[request.Upstream].Stdio:
			case request.Cookie:
				k.kept++
			default:
				k.warn(fmt.Sprintf("call %d came without the cookie that was set with session %d", c.id(), request.Session), c.started, request)
			}
		}
	}
}

func (k *keepsCookies) conclude() results.Check {
	if k.kept == 0 {
		return k.nothingSeen("no call went on an HTTP session")
	}
	return pass("%s came with the server's cookie", text.Count(k.kept, "call"))
}
