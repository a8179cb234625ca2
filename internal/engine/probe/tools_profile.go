package probe

import (
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/survey"
	"github.com/mcpquake/mcpquake/results/journal"
)

// profile times each entry alone, since its first call may have had caches to fill. One that gets no time keeps that call's figures.
func (b *bench) profile(until time.Time) {
	working := b.survey.Working()
	for i, e := range working {
		var cpu time.Duration
		left := time.Until(until)
		free := b.survey.Gate.Free(e.Name)
		if free && (left > e.Took && e.Took < tooSlow || b.named(e)) || e == b.opener && !e.Writes() {
			cpu = b.time(e, time.Now().Add(left/time.Duration(len(working)-i)))
		}
		if free && time.Now().Before(until) || free && e == b.opener {
			b.lookForEcho(e)
		}
		b.noteProfile(e, cpu)
	}
	b.chooseSlow()
}

// time sets the entry's median, and returns the CPU that each call took, or 0.
func (b *bench) time(e *survey.Entry, until time.Time) time.Duration {
	most := 15
	if e.Writes() || !b.survey.Gate.Cheap(e.Name) {
		most = 1
	}
	b.about(usual(e))
	before, err := b.usage()
	var times []time.Duration
	// A few slow calls give as good a median as many.
	for made, began := 0, time.Now(); made == 0 || made < most && time.Now().Before(until) && (made < 3 || time.Since(began) < 300*time.Millisecond); made++ {
		answer := b.call(usual(e))
		if !answer.OK() {
			b.failedAgain(usual(e), answer)
		}
		switch {
		case answer.OK():
			b.note(analysis.ServerAnswers, journal.Called, usual(e), answer)
			times = append(times, answer.Took)
		case !outcomeOf(answer).Errored:
			b.close()
			return 0
		case made == 0:
			b.survey.Renew(b.ctx, e)
		case !internal(answer):
			return 0
		}
	}
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	if len(times) == 1 {
		times[0] = min(times[0], e.Took)
	}
	e.Took = times[(len(times)-1)/2]
	after, errAfter := b.usage()
	if err != nil || errAfter != nil {
		return 0
	}
	if !e.Writes() && len(times) >= 3 {
		read := b.event(analysis.IdleIsQuiet, journal.Called, usual(e), bare.Answer{Outcome: journal.OK, Took: e.Took})
		read.N, read.Probe.Bytes, read.Probe.Sent = int64(len(e.First.Raw)), (after.Written-before.Written)/int64(len(times)), b.Scrub(read.Probe.Sent)
		b.Record(read)
	}
	return max(after.CPU-before.CPU, 0) / time.Duration(len(times))
}

// lookForEcho tries a fresh word in place of the text that we made up. A replayed backend would give each call another's.
func (b *bench) lookForEcho(e *survey.Entry) {
	if args, ok := e.Args.Marked(); ok && !e.Writes() && e.Took < tooSlow/3 {
		b.survey.Gate.LookAgain(e.Name)
		word := freshWord()
		answer := b.call(request{Entry: e, args: args, word: word})
		e.Repeats = answer.OK() && strings.Contains(answer.Result.Raw, word) && len(b.server.Behind.Reach(e.Name).Hosts) == 0
	}
}

func (b *bench) noteProfile(e *survey.Entry, cpu time.Duration) {
	event := b.event(analysis.RepliesFit, journal.Profiled, usual(e), bare.Answer{Outcome: journal.OK, Took: e.Took})
	event.N, event.Probe.Bytes, event.Probe.CPU = textLength(e.First), int64(len(e.First.Raw)), cpu
	b.keep(event)
}

// textLength counts the characters that a host gives its model: the text or, with none, the structured content.
func textLength(result gjson.Result) (n int64) {
	for _, path := range []string{"content.#.text", "content.#.resource.text", "contents.#.text", "messages.#.content.text"} {
		for _, part := range result.Get(path).Array() {
			n += int64(utf8.RuneCountInString(part.Str))
		}
	}
	if n == 0 && !result.Get("content.0").Exists() {
		return int64(utf8.RuneCountInString(result.Get("structuredContent").Raw))
	}
	return n
}
