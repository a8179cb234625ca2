package probe

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	// tries is how often a probe that rests on timing is made before its server is given up on.
	tries = 3
	// settle is a moment for what a server does just after it has answered.
	settle = 200 * time.Millisecond
)

// strays gathers the messages that came on the wrong stream.
type strays struct {
	mu     sync.Mutex
	events []journal.Event
}

// watchFor returns a hook that keeps any response, and the progress of calls that are not among its own.
func (s *strays) watchFor(a *attempt, stream string, own func(call int64) bool, id int64) func(gjson.Result) {
	return func(message gjson.Result) {
		whose := a.marker.Find([]byte(message.Get("params.progressToken").Str))
		answered := message.Get("id").Int()
		if whose != 0 && !own(whose) || message.Get("result").Exists() && answered != id {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.events = append(s.events[:min(len(s.events), 9)], journal.Event{Kind: journal.Probed, Outcome: journal.OK, Echo: whose,
				Text: describeStray(message), Probe: &journal.Probe{For: a.check, Step: journal.Stray, Sent: stream}})
		}
	}
}

// describeStray leaves out a result's content, which is the user's data.
func describeStray(message gjson.Result) string {
	if method := message.Get("method"); method.Exists() {
		return text.Line(method.Str, 40) + " for another call"
	}
	return "the result of another request, with id " + text.Line(message.Get("id").Raw, 20)
}

func (s *strays) record(a *attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.events {
		a.Record(e)
	}
}

// crowd has several sessions call at once, each counting its request ids from 1 and holding its GET stream.
func crowd(a *attempt) error {
	if a.Usual == 0 {
		return errNoCall
	}
	// Even a server that takes calls one at a time must be able to answer them all in time.
	width := int(min(max(a.sc.Timeout/2/a.Usual, 2), 8))
	var clients []*client
	for len(clients) < min(width, 4) && !a.server.Stdio() {
		c, _, err := a.another(len(clients) % a.Set.Users())
		if err != nil {
			break
		}
		clients = append(clients, c)
	}
	if len(clients) == 0 {
		c, err := a.session()
		if err != nil {
			return err
		}
		clients = append(clients, c)
	}
	var found strays
	defer found.record(a)
	var callers sync.Map
	var holding sync.WaitGroup
	for _, c := range clients {
		own := func(call int64) bool { caller, _ := callers.Load(call); return caller == c }
		holding.Go(func() { a.hold(c, found.watchFor(a, "GET, while several sessions called", own, 0)) })
	}
	holding.Wait()
	// A server that is not ours gets a taste, and no load.
	for round, began := 0, time.Now(); round < 2 || round < 12 && a.server.Spec.Owned() && time.Since(began) < time.Second; round++ {
		calls, answers := make([]call, width), make([]<-chan bare.Answer, width)
		for i := range calls {
			c, caller := a.call(), clients[i%len(clients)]
			callers.Store(c.number, caller)
			c.ID = int64(1 + round*width + i/len(clients))
			c.shown += fmt.Sprintf(" with id %d, one of %d calls at once on %s", c.ID, width, text.Count(len(clients), "session"))
			c.Message = found.watchFor(a, c.shown, func(call int64) bool { return call == c.number }, c.ID)
			calls[i] = c
			answers[i], _ = a.start(caller, c.Request)
		}
		timedOut := false
		for i, c := range calls {
			answer := <-answers[i]
			a.noteCall(c, calls[0].number, answer)
			timedOut = timedOut || answer.Outcome == journal.TimedOut
		}
		if timedOut {
			break
		}
	}
	return nil
}

// resume asks for what followed the first event of one call's stream, after another call has been answered.
func resume(a *attempt) error {
	if a.Usual == 0 || a.revision == bare.Modern {
		return nil
	}
	c, err := a.own()
	if err != nil {
		return nil
	}
	earlier := a.call()
	from := a.do(c, earlier.Request).FirstEvent
	if from == "" {
		return nil
	}
	a.do(c, a.call().Request)
	a.sent = "two calls; then GET with the Last-Event-ID of the first one's stream"
	var found strays
	if stream, _ := a.stream(c, from); stream != nil {
		defer time.AfterFunc(2*settle, stream.Close).Stop()
		_ = stream.Each(found.watchFor(a, a.sent, func(call int64) bool { return call == earlier.number }, earlier.ID))
	}
	found.record(a)
	return nil
}

// cancel cancels a call early, and goes on listening for its result.
func cancel(a *attempt) error {
	c, err := a.session()
	switch {
	case err != nil:
		return err
	case a.Usual == 0:
		return errNoCall
	case a.revision == bare.Modern && c.Streamable():
		return cannot{why: "on 2026-07-28 a call is cancelled by closing its stream, so no result could be seen"}
	}
	for range tries {
		request := a.call()
		answered, hangUp := a.start(c, request.Request)
		a.pause(a.work / 4)
		ctx, stop := context.WithTimeout(a.ctx, a.sc.Timeout)
		c.Notify(ctx, "notifications/cancelled", bare.Object{"requestId": request.ID})
		stop()
		answer, came := watch(a.ctx, a.Usual*5/4+settle, answered)
		if hangUp(); !came {
			answer = <-answered
		}
		// A quick call is cancelled too, since the race may crash the server.
		if a.sent = fmt.Sprintf("%s; then, after %s, notifications/cancelled", request.shown, text.Duration(a.work/4)); a.slow() != nil {
			continue
		}
		if a.note(journal.Trial, a.sent, answer); !answer.OK() {
			break
		}
	}
	return a.slow()
}

// hangUp closes a call's connection before its reply.
func hangUp(a *attempt) error {
	c, err := a.session()
	if err != nil || a.Usual == 0 || !c.Streamable() {
		return err
	}
	for range tries {
		request := a.call()
		answered, hangUp := a.start(c, request.Request)
		a.pause(a.work / 4)
		hangUp()
		<-answered
		a.sent = request.shown + "; then the connection was closed before the reply"
	}
	// It is the reply that has nowhere to go.
	a.pause(a.Usual + settle)
	return nil
}

// responsiveness sends a light request in the middle of a slow call.
func responsiveness(a *attempt) error {
	c, err := a.session()
	if err != nil || a.slow() != nil {
		return cmp.Or(err, a.slow())
	}
	for range tries {
		request := a.call()
		answered, _ := a.start(c, request.Request)
		a.pause(a.work / 5)
		beside := a.do(c, a.light())
		<-answered
		a.note(journal.Control, a.light().Method+", by itself", a.do(c, a.light()))
		e := a.event(a.check, journal.Trial, request.shown+"; then, while it ran, "+a.light().Method, beside)
		e.N = int64(a.work)
		if a.Record(e); beside.Took < a.work/4 {
			break
		}
	}
	return nil
}
