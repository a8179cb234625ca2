package analysis

import (
	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var largeRepliesCheck = gatewayCheck(definition{
	name: "large-replies-are-freed",
	rule: "The subject's memory does not grow with the large replies that it has passed on.",
	note: "Replies of 500 kB pass for up to 6 s, or 20 s while memory grows. Little growth only warns.",
	harm: "A few users who fetch files or screenshots run the gateway out of memory, for everyone.",
	fix:  "Bound whatever holds replies, such as a log, a cache or a store of events for resuming, by bytes and not by count.",
	new: func(l *ledger) check {
		k := &largeReplies{}
		k.probed = probed{base: base{ledger: l}, names: []string{journal.ProbeLarge}, judge: k.judgeRun}
		return k
	},
})

type largeReplies struct {
	probed
	verdict results.Check
}

func (k *largeReplies) judgeRun(r *probeRun) {
	var readings []leak.Held
	for _, e := range ofKind(r.events, journal.Probed, "") {
		if e.Probe != nil {
			readings = append(readings, leak.Held{N: e.N, Bytes: e.Probe.Bytes})
		}
	}
	if len(readings) == 0 {
		return
	}
	left := leak.Kept(readings)
	k.verdict.Verdict, k.verdict.Summary = left.Judge("call of " + leak.Size(journal.LargeReply))
	if k.verdict.Verdict == results.Fail || k.verdict.Verdict == results.Warn {
		k.verdict.Evidence = []string{left.Evidence()}
	}
}

func (k *largeReplies) conclude() results.Check {
	if k.verdict.Verdict == "" {
		return k.nothingSeen("too few large replies came through, or the subject's memory cannot be read")
	}
	return k.verdict
}
