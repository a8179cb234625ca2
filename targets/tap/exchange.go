package tap

import (
	"bytes"
	"hash/crc32"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	initialize = "initialize"
	cancelled  = "notifications/cancelled"
	// quoted bounds the server's words that an event keeps.
	quoted = 300
)

// exchange is one message from the client, until it is answered or lost.
type exchange struct {
	tap *Tap
	// event is the Request, which the Reply repeats.
	event journal.Event
	// id is the JSON-RPC id, or "" if no reply is due.
	id string
	// modern is true if its "_meta" names a revision, as only 2026-07-28 does.
	modern bool
	// withdraws is the id that a cancellation names.
	withdraws string
	// posting is true while an HTTP+SSE message's POST is unanswered. That answer,
	// not the end of the stream, then says whether the message can have run.
	posting atomic.Bool
	ended   atomic.Bool
}

// begin records a client's message. base has what its transport knows about it.
func (t *Tap) begin(base journal.Event, message []byte) *exchange {
	x := &exchange{tap: t, event: base}
	x.event.Kind = journal.Request
	if method := gjson.GetBytes(message, "method"); method.Exists() {
		x.event.Method = method.Str
		x.id = idOf(message, "id")
	}
	x.modern = t.opts.Inspect && bytes.Contains(message, []byte("protocolVersion")) &&
		gjson.GetBytes(message, `params._meta.io\.modelcontextprotocol/protocolVersion`).Exists()
	switch x.event.Method {
	case cancelled:
		x.withdraws = idOf(message, "params.requestId")
	case "tools/call", "resources/read":
		x.event.Call = t.opts.Marker.Find(message)
	}
	if id := x.id + x.withdraws; id != "" {
		x.event.RPC = crc32.ChecksumIEEE([]byte(id))
	}
	x.open()
	return x
}

func (x *exchange) open() {
	if x.event.Call != 0 {
		x.tap.inFlight.Add(1)
	}
	x.tap.opts.Record(x.event)
}

// owed reports whether a reply is due and has not come.
func (x *exchange) owed() bool { return x.id != "" && !x.ended.Load() }

// idOf spells equal ids alike, since a peer may write back 1 as 1.0, or a string with other escapes.
func idOf(message []byte, path string) string {
	switch id := gjson.GetBytes(message, path); {
	case id.Type == gjson.Number && strings.ContainsAny(id.Raw, ".eE"):
		return strconv.FormatFloat(id.Num, 'f', -1, 64)
	case id.Type == gjson.String && strings.Contains(id.Raw, `\`):
		return `"` + id.Str + `"`
	default:
		return id.Raw
	}
}

// end records the exchange's Reply, unless it has one.
func (x *exchange) end(outcome journal.Outcome, status int, text string) {
	x.endWith(journal.Event{Outcome: outcome, Status: status, Text: text})
}

func (x *exchange) endWith(reply journal.Event) {
	if x.ended.Swap(true) {
		return
	}
	if x.event.Call != 0 {
		x.tap.inFlight.Add(-1)
	}
	e := x.event
	e.Kind, e.Outcome, e.Status, e.Echo, e.N = journal.Reply, reply.Outcome, reply.Status, reply.Echo, reply.N
	e.Replica, e.Text = reply.Replica, reply.Text[:min(len(reply.Text), quoted)]
	if reply.Session != 0 {
		e.Session = reply.Session
	}
	x.tap.opts.Record(e)
}

// replyID returns the id of a JSON-RPC response, or "" for any other message.
func replyID(message []byte) string {
	id := idOf(message, "id")
	// Most replies need no second scan to show that they are not requests.
	if id != "" && bytes.Contains(message, []byte(`"method"`)) && gjson.GetBytes(message, "method").Exists() {
		return ""
	}
	return id
}

// read says what a JSON-RPC response means for the exchange.
func (x *exchange) read(message []byte) journal.Event {
	reply := journal.Event{Outcome: journal.OK}
	if x.event.Call != 0 {
		reply.Echo = x.tap.opts.Marker.Find(message)
	}
	if x.event.Method == initialize {
		reply.Text = gjson.GetBytes(message, "result.protocolVersion").Str
	}
	x.inspect(message, reply.Text)
	if bytes.Contains(message, []byte(`"input_required"`)) || bytes.Contains(message, []byte(`"task"`)) {
		switch gjson.GetBytes(message, "result.resultType").Str {
		case "input_required":
			reply.Outcome = journal.InputRequired
		case "task":
			reply.Outcome = journal.Deferred
		}
	}
	if !bytes.Contains(message, []byte(`rror"`)) {
		return reply
	}
	if problem := gjson.GetBytes(message, "error"); problem.IsObject() {
		reply.Outcome, reply.Text = journal.Errored, problem.Get("message").String()
	} else if gjson.GetBytes(message, "result.isError").Bool() {
		reply.Outcome, reply.Text = journal.Errored, gjson.GetBytes(message, "result.content.0.text").String()
	}
	return reply
}

// complaint returns the words of an HTTP error's body.
func complaint(body []byte) string {
	if message := gjson.GetBytes(body, "error.message"); message.Exists() {
		return message.String()
	}
	return strings.TrimSpace(string(body[:min(len(body), quoted)]))
}
