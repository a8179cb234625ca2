package mcpwire

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/results/journal"
)

// Heard is one message from a server.
type Heard struct {
	Message gjson.Result
	// Answers is the method of the request that it is the reply to, if one was waiting.
	Answers string
	// Revision is empty until a handshake has settled it.
	Revision string
	Batched  bool
}

// mostInspected bounds the events of each outcome, whatever a server sends.
const mostInspected = 32

// Inspector holds a server's messages to their revision. Its zero value is ready, and it is safe for concurrent use.
type Inspector struct {
	mu     sync.Mutex
	seen   map[[2]string]bool
	counts map[journal.Outcome]int
}

// rooms spare each message its garbage.
var rooms = sync.Pool{New: func() any { return new([room]value) }}

// Inspect records an Inspected event, unless a message that fared alike has had one.
func (in *Inspector) Inspect(h Heard, record func(journal.Event)) {
	values := rooms.Get().(*[room]value)
	defer rooms.Put(values)
	message := &value{Result: h.Message, spare: new(values[:])}
	e := journal.Event{Kind: journal.Inspected, Outcome: journal.OK, Method: cmp.Or(h.Answers, message.member("method").Str)}
	if e.Method == "" {
		return
	}
	if h.Answers == "initialize" {
		h.Revision = h.Message.Get("result.protocolVersion").Str
	}
	found := inspect(message, h.Answers, h.Revision)
	if h.Batched && h.Revision != Batching && h.Revision != "" {
		found = worse(found, &flaw{path: "it", problem: "came in a batch", forgiven: true})
	}
	if found != nil {
		e.Outcome, e.Text = journal.Rejected, strings.TrimPrefix(found.path, ".")+" "+found.problem
		if h.Revision != "" {
			e.Text += fmt.Sprintf(", on %.10s", h.Revision)
		}
		if found.forgiven {
			e.Outcome = journal.Errored
		}
	}
	if in.first(&e) {
		record(e)
	}
}

func (in *Inspector) first(e *journal.Event) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.seen[[2]string{e.Method, e.Text}] || in.counts[e.Outcome] == mostInspected {
		return false
	}
	if in.seen == nil {
		in.seen, in.counts = map[[2]string]bool{}, map[journal.Outcome]int{}
	}
	// The message may be only borrowed.
	e.Method = strings.Clone(e.Method[:min(len(e.Method), 80)])
	in.seen[[2]string{e.Method, e.Text}] = true
	in.counts[e.Outcome]++
	return true
}
