package probe

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/survey"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

const (
	// batchOfWrites fits in a list that shows only the latest ten.
	batchOfWrites = 8
	// races is how often a batch is sent at once, unless one is lost sooner.
	races = 4
	// showsWithin is how long a write may take to show.
	showsWithin = 1500 * time.Millisecond
)

// local is true of an entry with no backend that we might answer for.
func (p *prober) local(e *survey.Entry) bool {
	return p.survey.Gate.Cheap(e.Name) && !p.server.Behind.Reach(e.Name).Replayed
}

func (b *bench) writers() []*survey.Entry {
	return slices.DeleteFunc(b.survey.Working(), func(e *survey.Entry) bool { return !e.Writes() || destroys(e) || !b.local(e) || e.Took > time.Second })
}

// lostWrites races the writes of each tool whose writes a read shows, and then kills the server after them.
func lostWrites(b *bench) error {
	writers := b.writers()
	if len(writers) == 0 {
		if slices.ContainsFunc(b.survey.Entries, func(e *survey.Entry) bool { return e.Refusal != nil && e.Writes() && !destroys(e) }) {
			return cannot{"no tool that writes was allowed", "allow one with --tools, on data that you can throw away"}
		}
		return cannot{why: "no tool that writes on this machine worked"}
	}
	var seen []readback
	until := b.until(0.2)
	inTurn(b, analysis.WritesSurvive, writers, until, func(writer *survey.Entry, _ time.Time) {
		if !b.works(writer).OK() {
			return
		}
		before, lost := len(seen), false
		for _, k := range b.findMarks(writer) {
			if len(seen) == before && b.inOrder(k, nil) {
				seen, lost = append(seen, k), b.race(k, journal.AtOnce, nil)
			}
		}
		if k, ok := b.findCounter(writer, len(seen) > before); ok && !lost && b.inOrder(k, nil) {
			b.race(k, journal.AtOnce, nil)
			if len(seen) == before {
				seen = append(seen, k)
			}
		}
		if len(seen) == before {
			b.note(analysis.WritesSurvive, journal.Control, usual(writer), bare.Answer{Outcome: journal.OK})
		}
	})
	if len(seen) == 0 {
		return nil
	}
	if time.Until(b.until(0.1)) <= 0 {
		return cannot{"there was no time for a second process or a kill", "raise --budget"}
	}
	if b.server.Stdio() {
		b.besideAnother(seen)
	}
	if b.ours() == nil {
		b.acrossKill(seen)
	}
	return nil
}

// writeBatch writes in turn or at once, on the bench's session and on the other if there is one. It returns those that were acknowledged.
func (b *bench) writeBatch(k readback, other *play.Client, atOnce bool) []write {
	writes := make([]write, batchOfWrites)
	b.about(usual(k.writer))
	var writers sync.WaitGroup
	for i, word := range batchWords(batchOfWrites) {
		r := request{Entry: k.writer, args: k.writer.Args, word: word}
		if k.counter != "" {
			r.word = k.word
		}
		if i%2 == 1 {
			r.on = other
		}
		writers.Go(func() { writes[i] = write{r.word, b.call(r)} })
		if !atOnce {
			writers.Wait()
		}
	}
	writers.Wait()
	return slices.DeleteFunc(writes, func(w write) bool { return !acknowledges(k.writer, w.answer) })
}

// acknowledges is true of a success that says what the tool's first did. Another, such as {"saved": false}, may be a refusal.
func acknowledges(writer *survey.Entry, answer bare.Answer) bool {
	gist := func(result gjson.Result) (words []string) {
		reply := writer.Content(result).At("")
		if inner := reply.Get("result"); inner.Exists() {
			reply = inner
		}
		// Prose goes by its first word, unless that is an id or a number.
		if first, _, _ := strings.Cut(reply.Str, " "); first != "" && !strings.ContainsAny(first, "0123456789") {
			return []string{first}
		}
		for name, value := range reply.Map() {
			if value.IsBool() || name == "status" {
				name += value.Raw
			}
			words = append(words, name)
		}
		return slices.Sorted(slices.Values(words))
	}
	return answer.OK() && slices.Equal(gist(answer.Result), gist(writer.First))
}

// weigh records how many of the writes show, given a moment, and reports whether all do.
func (b *bench) weigh(k readback, step journal.Step, how string, writes []write, count func([]write) (int, string)) bool {
	shown, words := count(writes)
	for began := time.Now(); shown < len(writes) && time.Since(began) < showsWithin && b.ctx.Err() == nil; shown, words = count(writes) {
		play.Pause(b.ctx, showsWithin/4)
	}
	e := b.event(analysis.WritesSurvive, step, usual(k.writer), bare.Answer{Outcome: journal.OK})
	e.N, e.Probe.Shown = int64(len(writes)), int64(shown)
	if len(writes) > 0 {
		word := writes[0].word
		if k.counter == "" {
			word = fmt.Sprintf("%s[a-%c]", stem(word), 'a'+batchOfWrites-1)
		}
		e.Probe.Sent = fmt.Sprintf("%d× %s, %s", batchOfWrites, strings.ReplaceAll(e.Probe.Sent, "{{id}}", word), how)
	}
	if shown < len(writes) {
		e.Text = words
	}
	b.keep(e)
	return shown == len(writes)
}

// inOrder is the control: a whole batch, made in turn, must show.
func (b *bench) inOrder(k readback, other *play.Client) bool {
	count := b.tally(k)
	writes := b.writeBatch(k, other, false)
	return b.weigh(k, journal.Control, "in turn", writes, count) && len(writes) == batchOfWrites
}

// race follows a control. It reports whether a write was lost, and then makes the control again.
func (b *bench) race(k readback, step journal.Step, other *play.Client) (lost bool) {
	how := "at once"
	if other != nil {
		how += ", every second one to another process"
	}
	for range races {
		count := b.tally(k)
		if !b.weigh(k, step, how, b.writeBatch(k, other, true), count) {
			return b.inOrder(k, other)
		}
	}
	return false
}

// besideAnother shares the writes with a second process, as when a user has two windows open.
func (b *bench) besideAnother(all []readback) {
	other, _, err := b.player.Open(b.ctx, b.revision, 0)
	if err != nil {
		return
	}
	defer other.Release()
	for _, k := range all {
		if b.inOrder(k, other) {
			b.race(k, journal.TwoProcesses, other)
		}
	}
}

// acrossKill compares a kill with a polite stop, before and after. A server that keeps nothing through either is not accused.
func (b *bench) acrossKill(all []readback) {
	round := func(all []readback, step journal.Step, how string) (held, lost []readback) {
		if len(all) == 0 {
			return nil, nil
		}
		counts, writes := make([]func([]write) (int, string), len(all)), make([][]write, len(all))
		for i, k := range all {
			b.works(k.writer)
			counts[i] = b.tally(k)
			writes[i] = b.writeBatch(k, nil, false)
		}
		b.stop(step == journal.Killed)
		for i, k := range all {
			if b.weigh(k, step, how, writes[i], counts[i]) {
				held = append(held, k)
			} else {
				lost = append(lost, k)
			}
		}
		return held, lost
	}
	// Another tool's writes might move a counter, or push words off a shared list, but then the controls fail too.
	held, _ := round(all, journal.Control, "in turn; then a polite stop")
	_, lost := round(held, journal.Killed, "in turn; then SIGKILL, and a new start")
	round(lost, journal.Control, "in turn; then a polite stop")
}

// stop ends the server by a kill, or as a host or an orchestrator would. The next call starts it again.
func (b *bench) stop(kill bool) {
	process, c := b.process(), b.session()
	switch {
	case process == nil || c == nil:
	case kill:
		_, _ = targets.Kill(process.PID()) // one that has gone already has lost no less
	default:
		if c.Stdin != nil {
			_ = c.Stdin.Close() // it fails only if it is closed already
			play.Watch(b.ctx, journal.ExitWithin, process.Done())
		}
		_, _ = targets.Terminate(process.PID(), journal.ExitWithin) // the keeper ends whatever this leaves
	}
	b.anew()
}
