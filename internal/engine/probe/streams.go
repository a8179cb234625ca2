package probe

import (
	"cmp"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	reopenWithin = 5 * time.Second
	// quietFor is a little over the 30 s at which some servers send their keep-alives.
	quietFor = 31 * time.Second
)

// opening is the answer to a GET. One that is no event stream is Lost.
func opening(stream *bare.Stream, answer bare.Answer) bare.Answer {
	if stream == nil && answer.OK() {
		answer.Outcome, answer.Text = journal.Lost, "Content-Type: "+cmp.Or(answer.Header.Get("Content-Type"), "none")+"; "+answer.Text
	}
	return answer
}

// listen opens the GET stream, drops it, and asks again until it gets another.
func listen(a *attempt) error {
	if a.revision == bare.Modern {
		return cannot{why: "2026-07-28 has no GET stream"}
	}
	c, err := a.own()
	if err != nil {
		return err
	}
	stream, answer := a.stream(c, "")
	if a.note(journal.Trial, "GET with Accept: text/event-stream", opening(stream, answer)); stream == nil {
		return nil
	}
	stream.Close()
	dropped := time.Now()
	for stream = nil; stream == nil && time.Since(dropped) < reopenWithin && a.ctx.Err() == nil; {
		a.pause(settle)
		stream, answer = a.stream(c, "")
	}
	if answer.Took = time.Since(dropped); stream != nil {
		stream.Close()
	}
	a.note(journal.Reopened, "GET; a drop of that stream; then GET again and again", opening(stream, answer))
	return nil
}

var errDisturbed = cannot{"the stream could not be kept open beside the other probes", "try it with --only " + proxyable}

// quietStream holds a GET stream on an idle session until the server sends something on it.
func quietStream(a *attempt) error {
	if a.revision == bare.Modern {
		return cannot{why: "2026-07-28 has no GET stream"}
	}
	c, err := a.own()
	if err != nil {
		if !errors.Is(err, errNotHTTP) {
			err = errDisturbed
		}
		return err
	}
	stream, answer := a.stream(c, "")
	if stream == nil {
		return errNoGETStream
	}
	answer.Text = answer.Header.Get("X-Accel-Buffering")
	e := a.event(a.check, journal.Unbuffered, "GET with Accept: text/event-stream", answer)
	if via := strings.ToLower(answer.Header.Get("Server")); strings.Contains(via, "nginx") || strings.Contains(via, "openresty") {
		e.N = 1
	}
	a.Record(e)
	began, heard := time.Now(), make(chan bare.Answer, 1)
	tell := func(outcome journal.Outcome) {
		select {
		case heard <- bare.Answer{Outcome: outcome, Took: time.Since(began)}:
		default:
		}
	}
	stream.Line = func() {
		// What comes with the headers is a greeting.
		if time.Since(began) > 900*time.Millisecond {
			tell(journal.OK)
		}
	}
	a.helpers.Go(func() {
		if stream.Each(nil) != nil {
			tell(journal.Broken)
		}
		tell(journal.Lost)
	})
	answer, came := watch(a.ctx, quietFor, heard)
	switch {
	case !came:
		answer = bare.Answer{Outcome: journal.TimedOut, Took: quietFor}
	case answer.Outcome == journal.Broken:
		return errDisturbed
	}
	a.note(journal.Trial, "GET, on a session that then stayed idle", answer)
	return nil
}

// slowReader counts one subscriber's updates before, while and after another stops reading its own.
func slowReader(a *attempt) error {
	var stopped atomic.Pointer[chan struct{}]
	var updates, bytes atomic.Int64
	stall := func(gjson.Result) {
		if resumed := stopped.Load(); resumed != nil {
			watch(a.ctx, time.Minute, *resumed)
		}
	}
	count := func(message gjson.Result) {
		if bytes.Add(int64(len(message.Raw))); message.Get("method").Str == "notifications/resources/updated" {
			updates.Add(1)
		}
	}
	for _, read := range []func(gjson.Result){stall, count} {
		if err := a.subscribe(read); err != nil {
			return err
		}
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

func (a *attempt) subscribe(read func(gjson.Result)) error {
	c, err := a.identified()
	switch {
	case err != nil:
		return err
	case len(a.sc.Subscriptions) == 0:
		return cannot{"nothing was subscribed to", "add --subscribe URI"}
	case !a.hold(c, read):
		return errNoGETStream
	}
	if answer := a.do(c, bare.Request{Method: "resources/subscribe", Params: bare.Object{"uri": a.sc.Subscriptions[0].Resource}}); !answer.OK() {
		return refusal{"resources/subscribe", answer}
	}
	return nil
}
