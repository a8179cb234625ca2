package probe

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
)

func unknownMethod(a *attempt) error {
	c, err := a.session()
	if err != nil {
		return err
	}
	const method = "mcpquake/no-such-method"
	a.note(journal.Trial, "a request for the method "+method, a.do(c, bare.Request{Method: method, Params: bare.Object{}}))
	return nil
}

// compression sends a list and a call each way, since servers compress only what is long, or only streams.
func compression(a *attempt) error {
	c, err := a.own()
	if err != nil {
		return err
	}
	requests := []func() bare.Request{func() bare.Request { return bare.Request{Method: "tools/list"} }}
	if a.Usual > 0 {
		requests = append(requests, func() bare.Request { return a.call().Request })
	}
	for _, next := range requests {
		with := func(encoding string) bare.Answer {
			r := next()
			if r.Header == nil {
				r.Header = http.Header{}
			}
			r.Header.Set("Accept-Encoding", encoding)
			return a.do(c, r)
		}
		var packed, plain bare.Answer
		for range tries {
			if packed, plain = with("gzip"), with("identity"); packed.Outcome == journal.TimedOut || packed.OK() && packed.Took < 2*plain.Took+settle {
				break
			}
		}
		if packed.OK() {
			packed.Text = packed.Header.Get("Content-Encoding")
		}
		a.note(journal.Control, "the same without gzip", plain)
		a.note(journal.Trial, next().Method+" with Accept-Encoding: gzip", packed)
	}
	return nil
}

// outputSchemas records what a validator says, so that no result has to be kept in the journal.
func outputSchemas(a *attempt) error {
	validated := func(sent string, err error) {
		answer := bare.Answer{Outcome: journal.OK}
		if err != nil {
			answer = bare.Answer{Outcome: journal.Errored, Text: err.Error()}
		}
		a.note(journal.Trial, sent, answer)
	}
	var called *jsonschema.Schema
	for _, tool := range a.tools {
		declared, name := tool.Get("outputSchema"), tool.Get("name").Str
		if declared.Type == gjson.Null {
			continue
		}
		schema, err := toolschema.Compile([]byte(declared.Raw))
		// A schema that refers to another document may well be valid.
		if _, elsewhere := errors.AsType[*jsonschema.LoadURLError](err); elsewhere {
			continue
		}
		if err == nil && a.revision != bare.Modern && declared.Get("type").Str != "object" {
			err = errors.New(`an outputSchema without "type": "object" at its root: ` + text.Line(declared.Raw, 80))
		}
		if validated("tools/list, which has the tool "+text.Line(name, 60), err); err == nil && name == a.Call.Tool {
			called = schema
		}
	}
	if called == nil || a.Usual == 0 {
		if a.sent == "" {
			return cannot{why: "no tool has an outputSchema"}
		}
		return nil
	}
	c, err := a.session()
	if err != nil {
		return err
	}
	request := a.call()
	answer := a.do(c, request.Request)
	if !answer.OK() || cmp.Or(answer.Result.Get("resultType").Str, "complete") != "complete" {
		return nil
	}
	content, err := jsonschema.UnmarshalJSON(strings.NewReader(answer.Result.Get("structuredContent").Raw))
	if err != nil {
		err = errors.New("a result with no structuredContent, though the tool has an outputSchema")
	} else {
		err = called.Validate(content)
	}
	validated(request.shown, err)
	a.note(journal.Called, request.shown, answer)
	return nil
}

// relist lists the tools as a client does that is told of a change, and counts what it is told.
func relist(a *attempt) error {
	if a.revision == bare.Modern {
		return cannot{why: "on 2026-07-28 a server tells only those who ask"}
	}
	c, err := a.own()
	if errors.Is(err, errNotHTTP) {
		c, err = a.session()
	} else if err == nil && !a.hold(c, nil) {
		err = errNoGETStream
	}
	if err != nil {
		return err
	}
	var told atomic.Int64
	a.onMessage.Store(new(func(message gjson.Result) {
		if message.Get("method").Str == "notifications/tools/list_changed" {
			told.Add(1)
		}
	}))
	defer a.onMessage.Store(nil)
	before, _ := a.list(c)
	for range tries {
		a.pause(settle)
		n := told.Swap(0)
		now, answer := a.list(c)
		if !slices.EqualFunc(before, now, func(a, b gjson.Result) bool { return a.Raw == b.Raw }) {
			n = 0
		}
		e := a.event(a.check, journal.Trial, "tools/list", answer)
		e.N, before = n, now
		if a.Record(e); n == 0 {
			break
		}
	}
	return nil
}
