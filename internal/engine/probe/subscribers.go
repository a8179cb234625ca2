package probe

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
)

// slowReader counts one subscriber's updates before, while and after another stops reading its own.
func slowReader(a *attempt) error {
	if err := a.withSessions(); err != nil {
		return err
	} else if !a.stateful {
		return play.ErrNoSessions
	} else if len(a.sc.Subscriptions) == 0 {
		return cannot{"nothing was subscribed to", "add --subscribe URI"}
	} else if !a.run.Play(open.At("b")).OK() {
		return a.run.Obstacle()
	}
	a.run.Spoil(play.First)
	var stopped atomic.Pointer[chan struct{}]
	var updates, bytes atomic.Int64
	stall := func(gjson.Result) {
		if resumed := stopped.Load(); resumed != nil {
			play.Watch(a.ctx, time.Minute, *resumed)
		}
	}
	count := func(message gjson.Result) {
		if bytes.Add(int64(len(message.Raw))); message.Get("method").Str == "notifications/resources/updated" {
			updates.Add(1)
		}
	}
	if err := cmp.Or(a.subscribe(a.session(), stall), a.subscribe(a.run.Session("b"), count)); err != nil {
		return err
	}
	tally := func(step journal.Step, sent string, length time.Duration) {
		a.pause(length)
		e := a.event(a.check, step, sent, bare.Answer{Outcome: journal.OK, Took: length})
		e.N, e.Probe.Bytes = updates.Swap(0), bytes.Swap(0)
		a.Record(e)
	}
	tally(journal.Control, "two subscribers that read", 2*time.Second)
	resumed := make(chan struct{})
	stopped.Store(&resumed)
	for range 3 {
		tally(journal.Trial, "one of two subscribers stopped reading", 3*time.Second)
	}
	close(resumed)
	tally(journal.Aftermath, "it read again", 2*time.Second)
	return nil
}

func (a *attempt) subscribe(c *play.Client, read func(gjson.Result)) error {
	stream, _ := a.run.Stream(c, "")
	if stream == nil {
		return play.ErrNoStream
	}
	a.run.Go(func() { _ = stream.Each(read) }) // it ends with the attempt
	if answer := a.run.Do(c, bare.Request{Method: "resources/subscribe", Params: bare.Object{"uri": a.sc.Subscriptions[0].Resource}}); !answer.OK() {
		return play.Refusal{Method: "resources/subscribe", Answer: answer}
	}
	return nil
}
