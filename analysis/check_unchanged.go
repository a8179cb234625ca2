package analysis

import (
	"fmt"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var repliesUnchangedCheck = gatewayCheck(definition{
	name: "replies-unchanged",
	rule: "The caller gets the text, the structured content and the isError that the server sent.",
	note: "The probe has 300 kB of non-ASCII text, a tool's error, a 90 kB argument, a resumed stream and, on 2026-07-28, an `Mcp-Param-*` header. A reply that " +
		"is lost or added to, or lacks its `structuredContent`, only warns.",
	harm: "The model works on data that the tool never returned.",
	fix:  "Decode UTF-8 across chunks, not chunk by chunk, and pass results on whole.",
	new: func(l *ledger) check {
		k := &repliesUnchanged{}
		k.probed = probed{base: base{ledger: l}, judge: k.judgeRun}
		return k
	},
})

// repliesUnchanged fails what was altered, and warns of what was only left out or refused.
type repliesUnchanged struct {
	probed
	same, largest int
	// hard is true once the probe of hard replies has run.
	hard        bool
	resumeWords string
}

func (k *repliesUnchanged) judgeRun(r *probeRun) {
	k.hard = k.hard || r.name == journal.ProbeReplies
	for _, c := range r.calls {
		sent := c.all(journal.ServerReplied)
		broken := slices.ContainsFunc(c.all(journal.Reply), func(e journal.Event) bool { return e.Text == journal.Resumable })
		switch {
		case c.started.Method == journal.Direct:
		case len(sent) > 0 && c.ended.Digest != nil:
			if k.compare(r, c, *sent[len(sent)-1].Digest, *c.ended.Digest); broken {
				k.resumeWords = ", and one on a resumed stream"
			}
		case r.name != journal.ProbeReplies || c.ok():
		// Resuming is optional, so long as the caller is told.
		case broken && c.ended.Outcome != journal.TimedOut:
			k.resumeWords = "; it does not resume a stream, and says so"
		case broken:
			k.warnOf(r, c, "a call whose stream was to be resumed "+c.failure())
		case len(sent) > 0 && sent[0].Digest.IsError && c.ended.Outcome == journal.Errored:
			k.warn("a tool's error reached the caller as a protocol error, which a model does not see", r.story(c)...)
		case len(sent) > 0:
			k.warnOf(r, c, fmt.Sprintf("a call %s, though the server sent its reply of %s", c.failure(), text.Count(sent[0].Digest.Bytes, "byte")))
		case c.started.Digest != nil:
			k.warnOf(r, c, fmt.Sprintf("a call with an argument of %s %s", text.Count(c.started.Digest.Bytes, "byte"), c.failure()))
		default:
			k.warnOf(r, c, fmt.Sprintf("a call to %s %s", c.started.Text, c.failure()))
		}
	}
}

func (k *repliesUnchanged) compare(r *probeRun, c *probeCall, sent, got journal.Digest) {
	about := "the reply of " + c.started.Text
	switch asked := c.started.Digest; {
	case asked != nil && asked.Text != sent.Text:
		k.flag(fmt.Sprintf("an argument of %s reached the server changed", text.Count(asked.Bytes, "byte")), r.story(c)...)
	case got.Text != sent.Text && c.ended.Echo != 0 && c.ended.Echo != c.id():
		// Whose it was decides how grave it is, and other checks say that.
		k.warn(fmt.Sprintf("call %d got the reply to call %d", c.id(), c.ended.Echo), r.story(c)...)
	case got.Text != sent.Text && !got.Wrapped:
		k.flag(fmt.Sprintf("%s was changed: the server sent %s of text, and the caller got %s others", about,
			text.Count(sent.Bytes, "byte"), text.Number(got.Bytes)), r.story(c)...)
	case got.IsError != sent.IsError:
		k.flag(fmt.Sprintf("%s had isError %t, and arrived with %t", about, sent.IsError, got.IsError), r.story(c)...)
	case sent.Structured != 0 && got.Structured == 0:
		k.warn(about+" lost its structuredContent", r.story(c)...)
	case sent.Structured != 0 && got.Structured != sent.Structured:
		k.flag(about+" arrived with other structuredContent", r.story(c)...)
	case got.Wrapped || got.Blocks != sent.Blocks:
		k.warn(about+" gained content on its way", r.story(c)...)
	default:
		k.same++
		k.largest = max(k.largest, sent.Bytes)
	}
}

func (k *repliesUnchanged) conclude() results.Check {
	if k.same == 0 || !k.hard {
		return k.nothingSeen("no reply was seen on both sides")
	}
	return pass("%s arrived as sent, with up to %s of text%s", text.Count(k.same, "result"), text.Count(k.largest, "byte"), k.resumeWords)
}
